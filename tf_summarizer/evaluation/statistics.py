"""Seeded confidence intervals and a paired test. Reported scores are plain means, never resampled."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 2000
SEED = 0


def interval(values: Sequence[float] | np.ndarray) -> list[float]:
    """The 95% percentile bootstrap interval of the mean."""
    random, array = np.random.RandomState(SEED), np.asarray(values)
    means = [random.choice(array, len(array)).mean() for _ in range(RESAMPLES)]
    return np.percentile(means, [2.5, 97.5]).tolist()


def paired_test(first: Sequence[float], second: Sequence[float]) -> dict[str, float | list[float]]:
    """The mean of `first - second`, its interval, and a two-sided p-value from random sign flips."""
    random, differences = np.random.RandomState(SEED), np.subtract(first, second)
    flipped = [(differences * random.choice([-1, 1], len(differences))).mean() for _ in range(RESAMPLES)]
    as_extreme = int(np.sum(np.abs(flipped) >= abs(differences.mean()) - 1e-12))
    return {
        "difference": float(differences.mean()),
        "interval": interval(differences),
        "p_value": (as_extreme + 1) / (RESAMPLES + 1),
    }
