"""Reviews from a user and an item. Stage one learns their vectors, and stage two writes from them."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.config import ReviewGenerator
from tf_summarizer.data.cache import Example
from tf_summarizer.data.reading import Record
from tf_summarizer.evaluation.bleu import bleu
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.families.review.model import ReviewModel
from tf_summarizer.families.review.vectors import StageOne
from tf_summarizer.families.task import with_adapters
from tf_summarizer.models.backbones.gpt2 import Gpt2
from tf_summarizer.models.roles import trainable_groups
from tf_summarizer.objectives.likelihood import left_to_right
from tf_summarizer.objectives.outputs import Outputs
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.results import OnProgress, Result
from tf_summarizer.runtime.context import Context, uniform_by_row
from tf_summarizer.training.loss import Batch
from tf_summarizer.training.meter import LossMeter
from tf_summarizer.training.stages import Stage


class ReviewTask(GeneratingTask[ReviewGenerator, ReviewModel]):
    """An example's `source` is its user's and its item's rows in the tables, or -1 for an unknown one."""

    def build(self) -> ReviewModel:
        stats, self.depends_on_source = self.pretrained.stats, self.options.conditioning != "none"
        architecture = with_adapters(self.pretrained, self.options)
        return ReviewModel(architecture, self.options, len(stats.users or []), len(stats.items or []))

    def backbones(self) -> list[tuple[Any, Pretrained]]:
        return [(self.model.decoder, self.pretrained)] if isinstance(self.model.decoder, Gpt2) else []

    def stages(self, examples: Sequence[Example], lengths: np.ndarray, update_size: int) -> list[Stage]:
        options, groups = self.options, trainable_groups(self.model)
        groups.pop("vectors", None)
        writing = Stage(self, groups, self.config.train, examples, lengths)
        if self.model.vectors is None or self.pretrained.trained:
            return [writing]
        train = dataclasses.replace(
            self.config.train,
            learning_rate=options.vector_learning_rate,
            weight_decay=options.vector_decay,
            schedule="linear",
            warmup_steps=0,
            groups={},
        )
        steps = math.ceil(options.vector_epochs * math.ceil(len(examples) / update_size))
        loss = StageOne(self.model.vectors)
        first = Stage(loss, {"vectors": loss.weights()}, train, examples, lengths, steps)
        return [dataclasses.replace(first, finish=functools.partial(loss.finish, examples)), writing]

    def prepare(self, batch: Batch, ctx: Context) -> Batch:
        hidden = uniform_by_row(batch["seed"], 2) < (self.options.unknown_rate if ctx.training else 0.0)
        return batch | {"source": tf.where(hidden, -1, batch["source"][:, :2])}

    def forward(self, batch: Batch, ctx: Context) -> Outputs:
        decoder, condition = self.model.decoder, self.model.condition(batch["source"], ctx)

        def logits_at(inputs: tf.Tensor, places: tf.Tensor, ctx: Context) -> tf.Tensor:
            return decoder.logits(tf.gather(decoder.teacher_force(condition, inputs, ctx), places), ctx)

        return {"decoder": left_to_right(logits_at)}

    @functools.cached_property
    def _meter(self) -> LossMeter:
        return LossMeter(self, self.config.decode.batch_size)

    def measure(
        self, records: Sequence[Record], results: Sequence[Result], on_progress: OnProgress
    ) -> dict[str, float]:
        examples = self.encode(records)
        order = np.random.RandomState(self.config.decode.seed).permutation(len(examples))
        shuffled = [
            examples[own] | {"source": examples[other]["source"]}
            for own, other in zip(order, np.roll(order, 1), strict=True)
        ]
        return {
            "perplexity": self._meter.measure(examples, 0, on_progress)["perplexity"],
            "shuffled_perplexity": self._meter.measure(shuffled, 0, on_progress)["perplexity"],
            "bleu": bleu(
                [result.summary for result in results], [record["references"] for record in records]
            ),
        }
