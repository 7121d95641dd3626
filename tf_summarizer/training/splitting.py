"""Cutting an update's micro-batches smaller, after they were collated."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def largest_micro_batch(batches: Sequence[Mapping[str, Any]]) -> int:
    return max(int(np.diff(batch["starts"]).max()) for batch in batches)


def halved(batch: Mapping[str, Any]) -> dict[str, Any]:
    """The same rows, with each micro-batch of two or more cut in the middle."""
    old = np.asarray(batch["starts"])
    starts = np.union1d(old, (old[:-1] + old[1:]) // 2)
    came_from = np.searchsorted(old, starts[:-1], side="right") - 1
    sizes = {
        kind: {name: np.asarray(own)[came_from] for name, own in batch[kind].items()}
        for kind in ("widths", "capacities")
    }
    return {**batch, **sizes, "starts": starts}
