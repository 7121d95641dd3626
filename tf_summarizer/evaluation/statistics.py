"""Seeded confidence intervals and a paired test. Reported scores are plain means, never resampled."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 2000
SEED = 0
_DRAWS_AT_ONCE = 2**20


def _resampled_means(pool: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """[RESAMPLES]: each is the mean of the `factors` [N], times N draws from the `pool`."""
    random, size = np.random.RandomState(SEED), len(factors)
    rows = max(_DRAWS_AT_ONCE // size, 1)
    shapes = ((min(rows, RESAMPLES - done), size) for done in range(0, RESAMPLES, rows))
    return np.concatenate([(factors * random.choice(pool, shape)).mean(1) for shape in shapes])


def interval(values: Sequence[float] | np.ndarray) -> list[float]:
    """The 95% percentile bootstrap interval of the mean."""
    means = _resampled_means(np.asarray(values), np.ones(len(values)))
    return np.percentile(means, [2.5, 97.5]).tolist()


def paired_test(first: Sequence[float], second: Sequence[float]) -> dict[str, float | list[float]]:
    """The mean of `first - second`, its interval, and a two-sided p-value from random sign flips."""
    differences = np.subtract(first, second)
    flipped = _resampled_means(np.array([-1, 1]), differences)
    as_extreme = int(np.sum(np.abs(flipped) >= abs(differences.mean()) - 1e-12))
    return {
        "difference": float(differences.mean()),
        "interval": interval(differences),
        "p_value": (as_extreme + 1) / (RESAMPLES + 1),
    }
