"""MTL-ABS (Chen and Shuai 2021): learn adapters that a few updates fit to a new domain."""

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_summarizer.config import Meta, PreSumm
from tf_summarizer.data.batching import pad
from tf_summarizer.data.cache import Example
from tf_summarizer.data.reading import Record
from tf_summarizer.decoding.searcher import IDS
from tf_summarizer.errors import InputError
from tf_summarizer.families.meta.episodes import Episodes
from tf_summarizer.families.presumm.task import PreSummTask
from tf_summarizer.families.seq2seq.task import Seq2SeqTask
from tf_summarizer.families.task import EvaluationSetup, Task
from tf_summarizer.objectives.likelihood import count_rows
from tf_summarizer.objectives.outputs import Objective, Outputs
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch, Term
from tf_summarizer.training.stages import Stage

Offsets = dict[str, tf.Tensor]  # adapted weights minus the shared ones, by name
_BETAS, _EPSILON = (0.9, 0.999), 1e-8
_OFFSET = "offset/"
_MOST_TO_ADAPT_ON = 32  # they make one batch


class MetaTask(Task[Meta, keras.Model]):
    """The trainer sees an episode as one example. Each adapts its own weights, so a micro-batch holds one."""

    rows_at_once = 1

    def build(self) -> keras.Model:
        if self.options.second_order and self.config.train.gradient_checkpointing:
            raise InputError(
                "model.second_order cannot be used with train.gradient_checkpointing. Turn one off."
            )
        spec = self.spec.unwrapped(self.pretrained)
        learner = PreSummTask if isinstance(spec.options, PreSumm) else Seq2SeqTask
        self._learner = learner(dataclasses.replace(self.config, model=spec.options), self.pretrained, spec)
        return self._learner.model

    def backbones(self) -> list[tuple[Any, Pretrained]]:
        return self._learner.backbones()

    def encode(self, records: Sequence[Record]) -> list[Example]:
        pairs = zip(self._learner.encode(records), records, strict=True)
        return [example | {"corpus": np.array([record.get("corpus", 0)])} for example, record in pairs]

    def stages(self, examples: Sequence[Example], lengths: np.ndarray, update_size: int) -> list[Stage]:
        options = self.options
        episodes = Episodes(
            examples,
            options.support_size,
            options.query_size,
            self.config.train.seed,
            options.length_bands,
            options.style_bands,
        )
        # Grouping by length would fill each update with episodes of a single corpus.
        return super().stages(episodes, np.zeros(len(episodes), np.int64), update_size)

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        return {"episodes": count_rows(batch["query_target"][:, :, 0])}

    def _means(self, batch: Batch, ctx: Context) -> dict[str, tf.Tensor]:
        """The wrapped task's mean loss terms on an ordinary batch, and their weighted sum as `loss`."""
        counts, terms = self._learner.counts(batch), self._learner.losses(batch, ctx)
        means = {name: tf.math.divide_no_nan(term.total, counts[term.per]) for name, term in terms.items()}
        weighted = [term.weight * means[name] for name, term in terms.items() if term.weight is not None]
        return means | {"loss": tf.add_n(weighted)}

    def _inner_loop(
        self, support: Batch, steps: int, ctx: Context, unrolled: bool = False
    ) -> tuple[Offsets, tf.Tensor]:
        """Offsets after `steps` updates from fresh optimizer state, and the mean of their losses."""
        rate = self.options.inner_learning_rate

        def update(
            number: Any, offsets: Offsets, means: Offsets, squares: Offsets, total: tf.Tensor
        ) -> tuple:
            seed = (
                None
                if ctx.seed is None
                else ctx.seed + tf.stack([(tf.cast(number, tf.int64) + 1) * 2**24, 0])
            )
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(offsets)
                loss = self._means(support, dataclasses.replace(ctx, offsets=offsets, seed=seed))["loss"]
            moves = {
                name: tf.convert_to_tensor(gradient)
                for name, gradient in tape.gradient(loss, offsets).items()
            }
            if self.options.inner_optimizer == "adam":
                means = {
                    name: _BETAS[0] * means[name] + (1 - _BETAS[0]) * move for name, move in moves.items()
                }
                squares = {
                    name: _BETAS[1] * squares[name] + (1 - _BETAS[1]) * move**2
                    for name, move in moves.items()
                }
                first, second = (1 - beta ** tf.cast(number + 1, tf.float32) for beta in _BETAS)
                # With epsilon under the root, the step stays differentiable where a gradient is zero.
                moves = {
                    name: means[name] / first * tf.math.rsqrt(squares[name] / second + _EPSILON**2)
                    for name in moves
                }
            offsets = {name: offsets[name] - rate * move for name, move in moves.items()}
            shaped = tf.nest.map_structure(
                lambda new, old: tf.ensure_shape(new, old.shape), (offsets, means, squares), (zeros,) * 3
            )
            return number + 1, *shaped, total + loss

        zeros = {variable.name: tf.zeros(variable.shape) for variable in self.model.trainable_weights}
        state = (tf.constant(0), zeros, zeros, zeros, tf.constant(0.0))
        if unrolled:
            for _ in range(steps):
                state = update(*state)
        else:
            state = tf.while_loop(lambda number, *_: number < steps, update, state, parallel_iterations=1)
        return state[1], state[4] / steps

    @staticmethod
    def _set(batch: Batch, role: str) -> Batch:
        return {side: tf.transpose(batch[f"{role}_{side}"][0]) for side in ("source", "target")}

    def prepare(self, batch: Batch, ctx: Context) -> Batch:
        """For first-order MAML, run the inner loop here, outside the gradient tape."""
        if self.options.second_order:
            return batch
        offsets, loss = self._inner_loop(self._set(batch, "support"), self.options.inner_steps, ctx)
        return batch | {_OFFSET + name: offset for name, offset in offsets.items()} | {"inner_loss": loss}

    def objectives(self, training: bool) -> list[Objective]:
        return [self._query_loss]

    def _query_loss(self, batch: Batch, _: Outputs, ctx: Context) -> dict[str, Term]:
        """The learner's loss on the query set, once it has adapted to the support set."""
        if self.options.second_order:
            offsets, inner_loss = self._inner_loop(
                self._set(batch, "support"), self.options.inner_steps, ctx, unrolled=True
            )
        else:
            offsets = {
                name.removeprefix(_OFFSET): value for name, value in batch.items() if name.startswith(_OFFSET)
            }
            inner_loss = batch["inner_loss"]
        query = self._means(self._set(batch, "query"), dataclasses.replace(ctx, offsets=offsets))
        logged = {"inner_loss": inner_loss, "nll": query["nll"], "accuracy": query["accuracy"]}
        return {"outer_loss": Term(query["loss"], "episodes", 1.0)} | {
            name: Term(value, "episodes", None) for name, value in logged.items()
        }

    def for_evaluation(
        self,
        records: Sequence[Record] | None = None,
        support: Sequence[Record] | None = None,
        read: Callable[[Sequence[Record]], Sequence[Record]] = list,
    ) -> EvaluationSetup:
        if records is None:
            return EvaluationSetup(self._learner, [])
        if support is None:
            support, records = self._split(records)
        elif len(support) > _MOST_TO_ADAPT_ON:
            raise InputError(
                f"Meta adapts on at most {_MOST_TO_ADAPT_ON} rows at once, not {len(support):,}. Use adapt."
            )
        return EvaluationSetup(self._learner, records, functools.partial(self._adapted_to, read(support)))

    def _split(self, records: Sequence[Record]) -> tuple[Sequence[Record], Sequence[Record]]:
        """The records to adapt on, and those to score."""
        if len(records) < 2:
            raise InputError("Meta needs two validation rows: one to adapt on and one to score. Add rows.")
        # Held-out training rows can span several corpora. Adapt and score within the largest one.
        ((corpus, size),) = Counter(record.get("corpus") for record in records).most_common(1)
        records = [record for record in records if size < 2 or record.get("corpus") == corpus]
        count = min(self.options.support_size, len(records) // 2)
        return records[:count], records[count:]

    @functools.cached_property
    def _adapt(self) -> Callable[..., tuple[Offsets, tf.Tensor]]:
        def adapt(source: tf.Tensor, target: tf.Tensor) -> tuple[Offsets, tf.Tensor]:
            return self._inner_loop(
                {"source": source, "target": target}, self.options.validation_steps, Context()
            )

        return tf.function(adapt, input_signature=[IDS, IDS], autograph=False)

    @contextlib.contextmanager
    def _adapted_to(self, records: Sequence[Record]) -> Iterator[dict[str, float]]:
        examples, variables = self._learner.encode(records), self.model.trainable_weights
        offsets, loss = self._adapt(
            *(pad([example[side] for example in examples]) for side in ("source", "target"))
        )
        kept = [variable.numpy() for variable in variables]
        try:
            for variable, values in zip(variables, kept, strict=True):
                variable.assign(values + offsets[variable.name].numpy())
            yield {"inner_loss": float(loss)}
        finally:
            for variable, values in zip(variables, kept, strict=True):
                variable.assign(values)

    def perfect_output(self, record: Record) -> str | None:
        return self._learner.perfect_output(record)
