"""What a family gives the trainer: its model, its examples and its loss."""

import abc
import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar, cast

import keras
import numpy as np
import tensorflow as tf

from tf_summarizer.config import Config, Family
from tf_summarizer.data.cache import Example
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.families.spec import Options, Spec
from tf_summarizer.models.roles import declare, freeze, published_weights, role_of, trainable_groups
from tf_summarizer.models.stock_layers import seeded_dropout, seeded_initializers
from tf_summarizer.objectives.outputs import HostObjective, Objective, Outputs
from tf_summarizer.objectives.self_critical import Reward
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.results import OnProgress, Result
from tf_summarizer.runtime.context import Context
from tf_summarizer.runtime.memory import FOR_THE_MODEL, needing_memory
from tf_summarizer.training.loss import Batch, Term
from tf_summarizer.training.stages import Stage

Model = TypeVar("Model", bound=keras.Model)


@dataclasses.dataclass(frozen=True)
class EvaluationSetup:
    """How a task is scored. Only one that adapts to a few examples first differs from the plain case."""

    task: "Task"  # the one that predicts
    records: Sequence[Record]  # those to score
    # Inside, the weights are as they would be in use. It gives any metrics of adapting them.
    adapted: Callable[[], contextlib.AbstractContextManager[dict[str, float]]] = lambda: (
        contextlib.nullcontext({})
    )


class Task(abc.ABC, Generic[Options, Model]):
    """How a family trains, under a settled config. To the trainer, it is a `Loss`."""

    rows_at_once: int | None = None
    reward: Reward | None = None  # for a policy gradient; the trainer sets it
    depends_on_source = True  # false skips the check of the loss with shuffled sources

    def __init__(self, config: Config, pretrained: Pretrained, spec: Spec) -> None:
        self.config, self.pretrained, self.spec = config, pretrained, spec
        self.options, self.tokenizer = cast(Options, config.model), pretrained.tokenizer
        self.source_length = cast(int, config.data.max_source_length)
        self.target_length = cast(int, config.data.max_target_length)
        self.prompter = spec.unwrapped(pretrained).prompter(pretrained, self.source_length)
        with seeded_initializers(config.train.seed), needing_memory("building the model", FOR_THE_MODEL):
            self.model: Model = self.build()
        if not (self.model.built and self.model.weights):
            raise InputError(
                f"{spec.name}'s model has no weights yet. Make it from keras.Input, or call it once in build."
            )
        if self.options.freezes_base:
            _freeze_for_adapters(self)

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
        self,
        records: Sequence[Record] | None = None,
        support: Sequence[Record] | None = None,
        read: Callable[[Sequence[Record]], Sequence[Record]] = list,
    ) -> EvaluationSetup:
        """A task that adapts does so on `support`, or else on some `records`, which are then not scored.

        `read` gives what training would read of them.
        """
        return EvaluationSetup(self, records or [])

    def measure(
        self, records: Sequence[Record], results: Sequence[Result], on_progress: OnProgress
    ) -> dict[str, float]:
        """The family's own scores for a whole set of records."""
        return {}

    def warnings(self, metrics: Mapping[str, float]) -> list[str]:
        """Signs of a useless model in the validation metrics, beyond those that all families share."""
        return []

    # The same for every family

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


def with_adapters(pretrained: Pretrained, options: Family) -> dict[str, Any]:
    """Its architecture, with the adapters or the LoRA that `options` ask for."""
    return pretrained.architecture | {"adapter_size": options.adapter_size, "lora_rank": options.lora_rank}


def _freeze_for_adapters(task: Task) -> None:
    """Freeze what is already trained, but for norms under adapters. New parts train whole."""
    if not any(role_of(variable).is_adapter for variable in task.model.weights):
        what, key = ("adapters", "adapter_size") if task.options.adapter_size else ("LoRA", "lora_rank")
        raise InputError(f"This {task.spec.name} has no place for {what}. Set model.{key}=none.")
    published = (published_weights(layer) for layer, model in task.backbones() if not model.is_random)
    learned = task.model.weights if task.pretrained.trained else [each for own in published for each in own]
    trains_norms = bool(task.options.adapter_size)
    base = [
        each for each in learned if not (role_of(each).is_adapter or (role_of(each).is_norm and trains_norms))
    ]
    freeze(base)
    # A stock layer may change a weight that has no gradient, such as a moving mean.
    declare(*(each for each in base if role_of(each).kind is not None), is_base=True)
