"""The input pipeline: the batches for each training step."""

import dataclasses
import itertools
import zlib
from collections.abc import Iterator, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Train
from tf_summarizer.data.batching import MicroBatcher, field_lengths
from tf_summarizer.data.cache import CachedExamples, Example
from tf_summarizer.data.order import Order
from tf_summarizer.data.shapes import Shapes
from tf_summarizer.runtime.hardware import uses_xla
from tf_summarizer.training.devices import Devices
from tf_summarizer.training.step import ReplicaBatch, signature_of

_SAMPLED_MICRO_BATCHES, _SAMPLED_EPOCHS = 256, 4  # to choose the compiled shapes by, at most


@runtime_checkable
class ByEpoch(Protocol):
    """Examples that are drawn anew in each epoch."""

    def at(self, index: int, epoch: int) -> Example: ...


def update_size(train: Train, devices: Devices) -> int:
    """The effective batch: examples in one update."""
    return train.update_size(devices.replicas)


def _longest(store: Sequence[Example]) -> dict[str, int]:
    if isinstance(store, CachedExamples):
        return store.longest()
    return dict(zip(store[0], field_lengths(store, store[0]).max(0).tolist(), strict=True))


class Feed:
    """Batches by step. Each store holds other fields of the same examples; `lengths` are token counts."""

    def __init__(
        self,
        stores: Sequence[Sequence[Example]],
        lengths: np.ndarray,
        train: Train,
        devices: Devices,
        rows_at_once: int | None = None,
    ) -> None:
        self._stores, self._seed, self._devices = stores, train.seed, devices
        self.order = Order(lengths, update_size(train, devices), train.seed, train.group_by_length)
        self._batcher = MicroBatcher(rows_at_once or train.batch_size, train.max_batch_tokens)
        self._like = self._example(0)
        if uses_xla(train.xla):
            self._batcher = dataclasses.replace(self._batcher, shapes=self._shapes())

    def _example(self, index: int, epoch: int = 0) -> Example:
        parts = [
            store.at(index, epoch) if isinstance(store, ByEpoch) else store[index] for store in self._stores
        ]
        return {name: values for part in parts for name, values in part.items()}

    def _shares(self, step: int) -> Iterator[tuple[list[int], list[Example]]]:
        """Each local replica's indices and examples. Other machines' examples are not read."""
        indices, epoch = self.order.examples(step), step // self.order.steps_per_epoch
        indices = indices[np.argsort(-self.order.lengths[indices], kind="stable")]
        for replica in self._devices.local_replicas:
            # Round-robin over examples sorted by length, so that replicas get similar amounts of work.
            own = indices[replica :: self._devices.replicas].tolist()
            yield own, [self._example(index, epoch) for index in own]

    def _shapes(self) -> Shapes:
        """They follow from the run's first updates, so a resumed run has the same ones."""
        micro_batches = (
            field_lengths([examples[index] for index in indices], self._like)
            for step in range(_SAMPLED_EPOCHS * self.order.steps_per_epoch)
            for _, examples in self._shares(step)
            for indices in self._batcher.cut(examples)
        )
        longest = {name: length for store in self._stores for name, length in _longest(store).items()}
        ids = [name for name, values in self._like.items() if values.dtype == np.int32 and values.ndim == 1]
        return Shapes(list(itertools.islice(micro_batches, _SAMPLED_MICRO_BATCHES)), longest, ids)

    def replica_batches(self, step: int) -> tuple[ReplicaBatch, ...]:
        """The local replicas' batches for `step`, counted from 0."""
        batches = []
        for indices, examples in self._shares(step):
            seeds = [zlib.crc32(f"{self._seed} {step} {index}".encode()) >> 1 for index in indices]
            batches.append(self._batcher.collate(examples, seeds, self._like))
        return tuple(batches)

    def from_step(self, first: int) -> Iterator[tuple[ReplicaBatch, ...]]:
        dataset = tf.data.Dataset.from_generator(
            lambda: map(self.replica_batches, itertools.count(first)),
            output_signature=signature_of(self.replica_batches(first)),
        )
        options = tf.data.Options()
        # Autotuning gains nothing here, and its thread can delay closing the iterator by up to a minute.
        options.autotune.enabled = False
        return iter(dataset.prefetch(2).with_options(options))
