"""The few shapes that a compiled run pads its micro-batches to, since XLA compiles again for each."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

MOST_SHAPES = 8
_MULTIPLE = 8  # of each length, for a GPU's matrix units
_PAIRS_PER_TOKEN = 4096  # attention between this many pairs costs about what one token does elsewhere
_WORTH_PACKING = 0.9  # a field whose rows are fuller than this keeps them, and needs no gathers


class Shape(NamedTuple):
    """A micro-batch's size. A packed field's tokens leave their rows, and share one of its `capacities`."""

    rows: int
    widths: dict[str, int]
    capacities: dict[str, int]


def _needs(lengths: np.ndarray) -> np.ndarray:
    """Lengths [rows, F] of F fields to the least shape that holds them: rows, F widths and F capacities."""
    lengths = np.maximum(lengths, 1)
    sizes = np.concatenate([lengths.max(0), lengths.sum(0)])
    return np.array([len(lengths), *(sizes + -sizes % _MULTIPLE)])


def _costs(shapes: np.ndarray) -> np.ndarray:
    widths, capacities = np.split(shapes[..., 1:], 2, -1)
    return capacities.sum(-1) + shapes[..., 0] * widths.sum(-1) ** 2 / _PAIRS_PER_TOKEN


def _clustered(needs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shapes, and how many of `needs` each serves. Each merge is the one that adds the least work."""
    shapes, counts = np.unique(needs, axis=0, return_counts=True)
    while len(shapes) > MOST_SHAPES:
        merged, work = np.maximum(shapes[:, None], shapes), _costs(shapes) * counts
        added = _costs(merged) * (counts[:, None] + counts) - work[:, None] - work
        np.fill_diagonal(added, np.inf)
        kept, gone = np.unravel_index(added.argmin(), added.shape)
        shapes[kept], counts[kept] = merged[kept, gone], counts[kept] + counts[gone]
        shapes, counts = np.delete(shapes, gone, 0), np.delete(counts, gone)
    order = np.argsort(_costs(shapes), kind="stable")
    return shapes[order], counts[order]


class Shapes:
    def __init__(
        self, sample: Sequence[np.ndarray], longest: Mapping[str, int], ids: Collection[str]
    ) -> None:
        """Fit a `sample` of micro-batches, each as lengths [rows, F], and any one example.

        `longest` has the F fields' greatest lengths. Those that are token `ids` may be packed.
        """
        self._names = list(longest)
        self._table, counts = _clustered(np.array([*map(_needs, [*sample, np.array([[*longest.values()]])])]))
        widths, capacities = np.split(self._table[:, 1:], 2, 1)
        grids = self._table[:, :1] * widths
        fills = counts @ np.minimum(capacities, grids) / (counts @ grids)
        self._is_packed = (fills < _WORTH_PACKING) & [name in ids for name in longest]
        capacities[:] = np.where(self._is_packed, capacities, np.maximum(capacities, grids))

    def holding(self, lengths: np.ndarray) -> Shape | None:
        """The cheapest shape for a micro-batch of these lengths [rows, F]. None says to cut it in two."""
        needs = _needs(lengths)
        fitting = self._table[(self._table >= needs).all(1)]
        if not len(fitting) and len(lengths) > 1:
            return None
        # Only an example that is drawn anew in each epoch can be longer than was planned for.
        rows, *sizes = (fitting[0] if len(fitting) else 1 << np.ceil(np.log2(needs)).astype(int)).tolist()
        fields = list(zip(self._names, sizes, sizes[len(self._names) :], self._is_packed, strict=False))
        return Shape(
            rows,
            {name: width for name, width, _, _ in fields},
            {name: min(capacity, rows * width) for name, width, capacity, is_packed in fields if is_packed},
        )
