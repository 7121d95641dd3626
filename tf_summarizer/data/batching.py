"""Padding examples into arrays. Padding is always -1, so it needs no token of its own."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tf_summarizer.data.cache import Example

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


@dataclass(frozen=True)
class MicroBatcher:
    """How an update's examples are cut into micro-batches."""

    batch_size: int
    max_tokens: int | None = None
    fixed_shapes: bool = False

    def _cut(self, examples: Sequence[Example]) -> Iterator[list[int]]:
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

    def collate(self, examples: Sequence[Example], seeds: Sequence[int], like: Example) -> dict[str, Any]:
        """Pad one replica's examples for an update, and mark where its micro-batches start.

        `fields` holds [rows, longest, ...] arrays and each row's `seed`. Micro-batch m is rows `starts[m]` to
        `starts[m + 1]`, cut to `widths[name][m]`. A row that is all padding adds nothing to the loss, and a
        replica with no examples gets only such rows.
        """
        blank = {name: values[:0] for name, values in like.items()}
        rows: list[Example] = []
        row_seeds: list[int] = []
        starts: list[int] = [0]
        widths: dict[str, list[int]] = {name: [] for name in like}
        for indices in self._cut(examples):
            size = max(len(indices), 1)
            if self.fixed_shapes:
                size = (
                    min(1 << (size - 1).bit_length(), self.batch_size) if self.max_tokens else self.batch_size
                )
            rows += [examples[index] for index in indices] + [blank] * (size - len(indices))
            row_seeds += [seeds[index] for index in indices] + [0] * (size - len(indices))
            starts.append(len(rows))
            for name in like:
                longest = max(2, *(len(row[name]) for row in rows[-size:]))
                widths[name].append(bucket(longest) if self.fixed_shapes else longest)
        fields = {name: pad([row[name] for row in rows], max(widths[name])) for name in like}
        return {
            "fields": fields | {"seed": np.array(row_seeds, np.int32)},
            "starts": np.array(starts, np.int32),
            "widths": {name: np.array(values, np.int32) for name, values in widths.items()},
        }
