"""Padding examples into arrays. Padding is always -1, so it needs no token of its own."""

import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tf_summarizer.data.cache import Example
from tf_summarizer.data.shapes import Shape, Shapes

Item = TypeVar("Item")
Value = TypeVar("Value")


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while chunk := list(itertools.islice(iterator, size)):
        yield chunk


def by_length(lengths: Sequence[int], size: int, max_tokens: int | None = None) -> Iterator[list[int]]:
    """Batches of indices with similar lengths, longest first, so that running out of memory shows early."""
    order, start = sorted(range(len(lengths)), key=lambda index: -lengths[index]), 0
    while start < len(order):
        rows = size if max_tokens is None else min(size, max(1, max_tokens // lengths[order[start]]))
        yield order[start : start + rows]
        start += rows


def overlapped(
    function: Callable[[Item], Value], batches: Iterable[Item], at_once: int = 2
) -> Iterator[tuple[Item, Value]]:
    """Yield (batch, result) in order. Batches run at once, to use cores that small ops leave idle."""
    with ThreadPoolExecutor(at_once) as pool:
        running: deque[tuple[Item, Future[Value]]] = deque()
        for batch in batches:
            running.append((batch, pool.submit(function, batch)))
            if len(running) == at_once:
                done, future = running.popleft()
                yield done, future.result()
        yield from ((batch, future.result()) for batch, future in running)


def bucket(length: int) -> int:
    """Round a length up to 32, 64, 128, ..., because XLA compiles again for each new shape."""
    return max(32, 1 << (length - 1).bit_length())


def pad(rows: Sequence[np.ndarray], width: int | None = None) -> np.ndarray:
    """Stack rows into [rows, width, ...], padded with -1."""
    padded = np.full((len(rows), width or max(map(len, rows)), *rows[0].shape[1:]), -1, rows[0].dtype)
    for place, row in zip(padded, rows, strict=True):
        place[: len(row)] = row
    return padded


def field_lengths(examples: Sequence[Example], names: Collection[str]) -> np.ndarray:
    """[rows, fields]. With no examples, it has one row of zeros."""
    return np.array([[len(each.get(name, ())) for name in names] for each in examples or [{}]])


@dataclass(frozen=True)
class MicroBatcher:
    """How an update's examples are cut into micro-batches."""

    batch_size: int
    max_tokens: int | None = None
    shapes: Shapes | None = None  # for XLA; without them, each is padded to its own longest row

    def cut(self, examples: Sequence[Example]) -> Iterator[list[int]]:
        """Each micro-batch's indices. With no examples, there is one that is empty."""
        rows: list[int] = []
        widths: dict[str, int] = {}
        for index, example in enumerate(examples):
            own = {name: len(values) for name, values in example.items() if values.ndim == 1}
            widths = {name: max(width, widths.get(name, 0)) for name, width in own.items()}
            too_big = self.max_tokens is not None and (len(rows) + 1) * sum(widths.values()) > self.max_tokens
            if rows and (len(rows) == self.batch_size or too_big):
                yield rows
                rows, widths = [], own
            rows.append(index)
        yield rows

    def _shaped(
        self, indices: list[int], examples: Sequence[Example], like: Example
    ) -> list[tuple[list[int], Shape]]:
        """A micro-batch with its shape, or its parts with theirs if it is too large for all the `shapes`."""
        lengths = field_lengths([examples[index] for index in indices], like)
        if self.shapes is None:
            widths = np.maximum(lengths.max(0), 2).tolist()
            return [(indices, Shape(len(lengths), dict(zip(like, widths, strict=True)), {}))]
        if shape := self.shapes.holding(lengths):
            return [(indices, shape)]
        halves = indices[: len(indices) // 2], indices[len(indices) // 2 :]
        return [part for half in halves for part in self._shaped(half, examples, like)]

    def collate(self, examples: Sequence[Example], seeds: Sequence[int], like: Example) -> dict[str, Any]:
        """Pad one replica's examples for an update, and mark where its micro-batches start.

        `fields` holds [rows, longest, ...] arrays and each row's `seed`. Micro-batch m is rows `starts[m]` to
        `starts[m + 1]`, cut to `widths[name][m]`. A packed field has at most `capacities[name][m]` tokens
        there. A row that is all padding adds nothing to the loss, and a replica with no examples gets only
        such rows.
        """
        parts = [part for indices in self.cut(examples) for part in self._shaped(indices, examples, like)]
        # The index -1 is a row of padding.
        rows = [index for indices, shape in parts for index in indices + [-1] * (shape.rows - len(indices))]
        examples, seeds = [*examples, {name: values[:0] for name, values in like.items()}], [*seeds, 0]
        shapes = [shape for _, shape in parts]
        widths = {name: np.array([shape.widths[name] for shape in shapes], np.int32) for name in like}
        fields = {name: pad([examples[row][name] for row in rows], widths[name].max()) for name in like}
        return {
            "fields": fields | {"seed": np.array([seeds[row] for row in rows], np.int32)},
            "starts": np.cumsum([0, *(shape.rows for shape in shapes)], dtype=np.int32),
            "widths": widths,
            "capacities": {
                name: np.array([shape.capacities[name] for shape in shapes], np.int32)
                for name in shapes[0].capacities
            },
        }
