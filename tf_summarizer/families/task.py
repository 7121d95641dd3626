"""What every family provides: its model, examples, objectives and predictions."""

import abc
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar, cast

import keras
import numpy as np
import tensorflow as tf

from tf_summarizer.config import Config, Decode
from tf_summarizer.data.cache import Example
from tf_summarizer.data.reading import Record
from tf_summarizer.decoding.ranking import Ranker
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.bertscore import BertScorer
from tf_summarizer.families.predicting import for_each_record
from tf_summarizer.families.spec import Options, Spec
from tf_summarizer.models.roles import declare, freeze, published_weights, role_of, trainable_groups
from tf_summarizer.models.stock_layers import seeded_dropout, seeded_initializers
from tf_summarizer.objectives.outputs import HostObjective, Objective, Outputs
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.results import OnProgress, Result
from tf_summarizer.runtime.context import Context
from tf_summarizer.runtime.memory import FOR_DECODING, FOR_THE_MODEL, needing_memory
from tf_summarizer.training.loss import Batch, Term
from tf_summarizer.training.stages import Stage

Model = TypeVar("Model", bound=keras.Model)


@dataclasses.dataclass(frozen=True)
class EvaluationSetup:
    """How a task is scored. Only one that adapts to a few examples first differs from the plain case."""

    task: "Task"  # the one that predicts
    records: Sequence[Record]  # those to score
    # Inside, the weights are as they would be in use. It gives any metrics of getting there.
    adapted: Callable[[], contextlib.AbstractContextManager[dict[str, float]]] = lambda: (
        contextlib.nullcontext({})
    )


class Task(abc.ABC, Generic[Options, Model]):
    """A family's behaviour, under a resolved config. To the trainer, it is a `Loss`."""

    rows_at_once: int | None = None
    ranker: Ranker | None = None  # the run's own, once it has learned one

    def __init__(self, config: Config, pretrained: Pretrained, spec: Spec) -> None:
        self.config, self.pretrained, self.spec = config, pretrained, spec
        self.options, self.tokenizer = cast(Options, config.model), pretrained.tokenizer
        self.prefix = spec.prefix(pretrained)
        if config.data.long_documents != "truncate" and not (spec.writes_text and self.options.summarizes):
            raise InputError(
                f"This {spec.name} writes no summary of a document. Set data.long_documents=truncate."
            )
        with seeded_initializers(config.train.seed), needing_memory("building the model", FOR_THE_MODEL):
            self.model: Model = self.build()
        if not (self.model.built and self.model.weights):
            raise InputError(
                f"{spec.name}'s model has no weights yet. Make it from keras.Input, or call it once in build."
            )
        if self.options.freezes_base:
            self._freeze_for_adapters()
        positions = getattr(self.model, "max_length", None)
        self._check_length("data.max_source_length", config.data.max_source_length, positions)
        self._check_second_stage(config.decode)
        self.check_decode(config.decode)

    # What a family must define. `GeneratingTask` has all but the first.

    @abc.abstractmethod
    def build(self) -> Model:
        """The Keras model, with its weights made."""

    @abc.abstractmethod
    def encode(self, records: Sequence[Record]) -> list[Example]:
        """Each record as arrays, whose first axis may vary in length. They are cached."""

    @abc.abstractmethod
    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        """The denominators that the terms name, such as the number of target tokens."""

    @abc.abstractmethod
    def objectives(self, training: bool) -> list[Objective]:
        """The parts of the loss. Each is given the batch and what `forward` made of it."""

    @abc.abstractmethod
    def generate(
        self, records: Sequence[Record], decode: Decode, on_progress: OnProgress, attention: bool
    ) -> list[Result]:
        """One result for each record, in order. None is empty, and none has its summary."""

    @abc.abstractmethod
    def perfect_output(self, record: Record) -> str | None:
        """What a model that had memorised `record` would write, or None if it cannot write it."""

    # What a family may define

    def forward(self, batch: Batch, ctx: Context) -> Outputs:
        """The work that the objectives share, by name."""
        return {}

    def prepare(self, batch: Batch, ctx: Context) -> Batch:
        """Work before `forward` that has no gradient, such as drawing noise from each row's seed."""
        return batch

    def backbones(self) -> list[tuple[Any, Pretrained]]:
        """Each layer that published weights fill, with the model that has them."""
        return []

    def derive_weights(self) -> None:
        """In a new run, start new layers as copies of the backbones' filled ones."""

    def stages(self, examples: Sequence[Example], lengths: np.ndarray, update_size: int) -> list[Stage]:
        """What is trained, on what, and in which order. `lengths` are the examples' tokens."""
        return [Stage(self, trainable_groups(self.model), self.config.train, examples, lengths)]

    def for_evaluation(
        self, records: Sequence[Record] | None = None, support: Sequence[Record] | None = None
    ) -> EvaluationSetup:
        """A task that adapts does so on `support`, or else on some `records`, which are then not scored."""
        return EvaluationSetup(self, records or [])

    def check_decode(self, decode: Decode) -> None:
        """Refuse settings that this model cannot decode with."""

    def measure(
        self, records: Sequence[Record], results: Sequence[Result], on_progress: OnProgress
    ) -> dict[str, float]:
        """The family's own scores for a whole set of records."""
        return {}

    def with_source_of(self, other: Record, record: Record) -> Record | None:
        """`record`'s target with `other`'s input, to test if the model reads it. None skips that test."""
        return {**other, "summary": record["summary"], "references": record["references"]}

    def warnings(self, metrics: Mapping[str, float]) -> list[str]:
        """Signs of a useless model in the validation metrics, beyond those that all families share."""
        return []

    def encoding_key(self) -> list[Any]:
        """Everything but the records that `encode` depends on."""
        data, target = self.config.data, self.pretrained.target
        return [
            type(self).__name__,
            self.tokenizer.fingerprint(),
            target and target.tokenizer.fingerprint(),
            self.pretrained.generation,
            dataclasses.asdict(self.pretrained.stats),
            self.prefix,
            data.max_source_length,
            data.max_target_length,
            *([] if data.long_documents == "truncate" else [data.long_documents, data.language]),
        ]

    # The same for every family

    @functools.cached_property
    def bertscorer(self) -> BertScorer | None:
        """The one BERTScore encoder, for the monitor and for rewards. A run sets it to its own copy."""
        return None if self.config.monitor.bertscore_model is None else BertScorer(self.config.monitor)

    def host_inputs(self, fields: Batch) -> dict[str, Any]:
        inputs: dict[str, Any] = {}
        for objective in self.objectives(training=True):
            if isinstance(objective, HostObjective):
                inputs |= objective.host_inputs(fields)
        return inputs

    def losses(self, batch: Batch, ctx: Context) -> dict[str, Term]:
        with seeded_dropout(self.model, ctx):
            outputs = self.forward(batch, ctx)
            parts = [objective(batch, outputs, ctx) for objective in self.objectives(ctx.training)]
        return {name: term for terms in parts for name, term in terms.items()}

    def use_decode(self, decode: Decode) -> None:
        """Make these the settings of its config."""
        for task in (self, self.for_evaluation().task):
            task.config = dataclasses.replace(task.config, decode=task.resolve(decode))

    def use_ranker(self, ranker: Ranker | None) -> None:
        self.ranker = self.for_evaluation().task.ranker = ranker

    def resolve(self, decode: Decode) -> Decode:
        """`decode` with its unset keys filled in, and checked."""
        decode = self.spec.resolve(dataclasses.replace(self.config, decode=decode), self.pretrained).decode
        self._check_second_stage(decode)
        self.check_decode(decode)
        return decode

    def predict(
        self, records: Sequence[Record], decode: Decode, on_progress: OnProgress, attention: bool = False
    ) -> list[Result]:
        """One result for each record, in order. The family never sees the targets."""
        if attention and not self.spec.has_attention:
            fix = "Leave that option out." if self.spec.writes_text else "Its results have sentence_scores."
            raise InputError(f"{self.spec.name} has no attention over its input. {fix}")

        def write(records: Sequence[Record], on_progress: OnProgress) -> list[Result]:
            with needing_memory("summarizing", FOR_DECODING):
                return self.generate(records, self.resolve(decode), on_progress, attention)

        tokenizer = None if self.options.row_kind == "reviews" else self.tokenizer  # their input is two ids
        return for_each_record(write, records, decode, tokenizer, self.config.data.language, on_progress)

    def _architecture(self, pretrained: Pretrained) -> dict[str, Any]:
        options = self.config.model
        return pretrained.architecture | {
            "adapter_size": options.adapter_size,
            "lora_rank": options.lora_rank,
        }

    def _check_length(self, name: str, length: int, positions: int | None) -> None:
        if positions is not None and length > positions:
            raise InputError(
                f"{name} is {length} but the model ({self.pretrained.label}) has only {positions} positions. "
                "Lower it."
            )

    def _check_second_stage(self, decode: Decode) -> None:
        if decode.candidates > 1 and not (self.spec.writes_text and self.options.row_kind == "pairs"):
            raise InputError(f"{self.spec.name} writes no summary of a document. Set decode.candidates=1.")

    def _check_markers(self) -> None:
        if not self.tokenizer.opening or not self.tokenizer.closing:
            raise InputError(f"{self.pretrained.label} lacks a [CLS] or [SEP] token. Use its own tokenizer.")

    def _freeze_for_adapters(self) -> None:
        """Freeze what is already trained, but for norms under adapters. New parts train whole."""
        if not any(role_of(variable).is_adapter for variable in self.model.weights):
            what, key = ("adapters", "adapter_size") if self.options.adapter_size else ("LoRA", "lora_rank")
            raise InputError(f"This {self.spec.name} has no place for {what}. Set model.{key}=none.")
        published = (published_weights(layer) for layer, model in self.backbones() if not model.is_random)
        learned = (
            self.model.weights if self.pretrained.trained else [each for own in published for each in own]
        )
        trains_norms = bool(self.options.adapter_size)
        base = [
            each
            for each in learned
            if not (role_of(each).is_adapter or (role_of(each).is_norm and trains_norms))
        ]
        freeze(base)
        # A stock layer may change a weight that has no gradient, such as a moving mean.
        declare(*(each for each in base if role_of(each).kind is not None), is_base=True)
