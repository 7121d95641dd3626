"""A run's course: its main stage, and perhaps one that prepares for it."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Train
from tf_summarizer.data.cache import Example
from tf_summarizer.errors import InputError
from tf_summarizer.runtime.hardware import compute_dtype
from tf_summarizer.runtime.placement import has_gpu
from tf_summarizer.training.devices import Devices
from tf_summarizer.training.feed import Feed, update_size
from tf_summarizer.training.loss import Loss
from tf_summarizer.training.optimizer import Groups
from tf_summarizer.training.step import ReplicaBatch, Sums, TrainStep

_LARGE_MODEL, _FLOAT32_TOKENS = 30_000_000, 1536


@dataclasses.dataclass(frozen=True)
class Stage:
    """Some updates of some weights, with their own loss, optimizer and schedule."""

    loss: Loss
    groups: Groups
    train: Train
    examples: Sequence[Example]
    lengths: np.ndarray  # each example's tokens
    steps: int | None = None  # None for the main stage, whose length the config gives
    # From the stage's epochs to further fields of its examples. It is called once the weights are filled.
    cached_fields: Callable[[float], Sequence[Example] | None] = lambda epochs: None

    finish: Callable[[], None] = lambda: None  # part of its last update, so a checkpoint has both or neither

    def feed(self, devices: Devices, epochs: float = 1) -> Feed:
        extra = self.cached_fields(epochs)
        stores = [self.examples] if extra is None else [self.examples, extra]
        return Feed(stores, self.lengths, self.train, devices, self.loss.rows_at_once)


def within_cpu_memory(stage: Stage, parameters: int) -> Stage:
    """A limit on a micro-batch's tokens, where none is set. On a CPU, it costs a large model little."""
    train = stage.train
    tokens = _FLOAT32_TOKENS * tf.float32.size // compute_dtype(train.precision).size
    is_small = parameters < _LARGE_MODEL or stage.lengths.max(initial=0) * train.batch_size <= tokens
    if train.max_batch_tokens or has_gpu() or is_small:
        return stage
    return dataclasses.replace(stage, train=dataclasses.replace(train, max_batch_tokens=tokens))


class Stages:
    """Makes each update with the stage that it belongs to. Only the last stage is evaluated."""

    def __init__(self, stages: Sequence[Stage], devices: Devices) -> None:
        *earlier, main = self._stages = stages
        self._devices, train = devices, main.train
        self.steps_per_epoch = self._steps_per_epoch(main)
        self._starts = [0, *itertools.accumulate(stage.steps or 0 for stage in earlier)]
        self.main_start = self._starts[-1]
        self.total_steps = train.max_steps or self.main_start + (train.epochs or 1) * self.steps_per_epoch
        if self.total_steps <= self.main_start:
            raise InputError(
                f"train.max_steps is {train.max_steps}, but stage one alone takes {self.main_start}. "
                "Raise it."
            )
        self._spans = list(itertools.pairwise([*self._starts, self.total_steps]))
        self._updates = [
            TrainStep(stage.loss, stage.groups, stage.train, devices, end - start)
            for stage, (start, end) in zip(stages, self._spans, strict=True)
        ]

    def _steps_per_epoch(self, stage: Stage) -> int:
        return math.ceil(len(stage.examples) / update_size(stage.train, self._devices))

    def _at(self, step: int) -> tuple[TrainStep, int]:
        index = sum(start <= step for start in self._starts) - 1
        return self._updates[index], step - self._starts[index]

    def batches_from(self, step: int) -> Iterator[tuple[ReplicaBatch, ...]]:
        """This machine's batches for each update that follows `step` finished ones."""
        streams = []
        for stage, (start, end) in zip(self._stages, self._spans, strict=True):
            if (first := max(start, step)) < end:
                epoch = self._steps_per_epoch(stage)
                feed = stage.feed(self._devices, (end - start) / epoch)
                # A stage opens a new epoch, or its first would repeat some examples and miss others.
                streams.append(itertools.islice(feed.from_step(first + -start % epoch), end - first))
        return itertools.chain(*streams)

    def update(self, batches: Sequence[ReplicaBatch], step: int) -> Sums:
        """Make the update that follows `step` finished ones."""
        update, own_step = self._at(step)
        sums = update(batches, own_step)
        for stage, (_, end) in zip(self._stages, self._spans, strict=True):
            if step + 1 == end:
                stage.finish()
        return sums

    def rates(self, number: int) -> dict[str, float]:
        """Each group's rate in the update of this number, counted from 1."""
        update, own_step = self._at(number - 1)
        return update.optimizer.rates(own_step + 1)

    def trained_parameters(self) -> int:
        """How many numbers the main stage trains."""
        return sum(math.prod(weight.shape) for weight in self._updates[-1].optimizer.weights.values())

    def variables(self) -> dict[str, tf.Variable]:
        """All state but the weights, by its name in checkpoints."""
        return {
            "prelude." * (len(self._updates) - number) + name: variable
            for number, update in enumerate(self._updates, 1)
            for name, variable in update.variables().items()
        }
