"""Sharing batches that need no gradient among this machine's replicas."""

import queue
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import tensorflow as tf

from tf_summarizer.data.batching import overlapped
from tf_summarizer.runtime.placement import has_gpu

Item = TypeVar("Item")
Value = TypeVar("Value")


def _lanes(replicas: int | None, on_one_cpu: int) -> list[str]:
    """A device for each batch that runs at one time. A GPU takes one, as two would double its peak memory."""
    kind = "GPU" if has_gpu() else "CPU"
    there = sum(
        len(tf.config.get_logical_device_configuration(device) or [device])
        for device in tf.config.get_visible_devices(kind)
    )
    count = min(replicas or (there if has_gpu() else 1), there)
    return [f"/{kind}:{index}" for index in range(count)] * (1 if has_gpu() or count > 1 else on_one_cpu)


def on_replicas(
    function: Callable[[Item], Value], batches: Iterable[Item], replicas: int | None, on_one_cpu: int = 2
) -> Iterator[tuple[Item, Value]]:
    """Yield (batch, result) in order, each from whichever device was free. `replicas` is `train.replicas`."""
    free: queue.SimpleQueue[str] = queue.SimpleQueue()
    for device in _lanes(replicas, on_one_cpu):
        free.put(device)

    def run(batch: Item) -> Value:
        device = free.get()
        try:
            with tf.device(device):
                return function(batch)
        finally:
            free.put(device)

    return overlapped(run, batches, free.qsize())
