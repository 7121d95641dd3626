"""The input pipeline: the batches for each training step."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Train
from tf_summarizer.data.batching import MicroBatcher
from tf_summarizer.data.cache import Example
from tf_summarizer.data.order import Order
from tf_summarizer.training.devices import Devices
from tf_summarizer.training.step import ReplicaBatch, signature_of


@runtime_checkable
class ByEpoch(Protocol):
    """Examples that are drawn anew in each epoch."""

    def at(self, index: int, epoch: int) -> Example: ...


def update_size(train: Train, devices: Devices) -> int:
    """The effective batch: examples in one update."""
    return train.update_size(devices.replicas)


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
        self._batcher = MicroBatcher(rows_at_once or train.batch_size, train.max_batch_tokens, train.xla)
        self._like = self._example(0)

    def _example(self, index: int, epoch: int = 0) -> Example:
        parts = [
            store.at(index, epoch) if isinstance(store, ByEpoch) else store[index] for store in self._stores
        ]
        return {name: values for part in parts for name, values in part.items()}

    def replica_batches(self, step: int) -> tuple[ReplicaBatch, ...]:
        """The local replicas' batches for `step`, counted from 0. Other machines' examples are not read."""
        indices = self.order.examples(step)
        indices = indices[np.argsort(-self.order.lengths[indices], kind="stable")]
        batches, epoch = [], step // self.order.steps_per_epoch
        for replica in self._devices.local_replicas:
            # Round-robin over examples sorted by length, so that replicas get similar amounts of work.
            own = indices[replica :: self._devices.replicas].tolist()
            seeds = [zlib.crc32(f"{self._seed} {step} {index}".encode()) >> 1 for index in own]
            batches.append(
                self._batcher.collate([self._example(index, epoch) for index in own], seeds, self._like)
            )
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
