"""Estimators for a latent space. Posteriors are N diagonal Gaussians: means and log-variances [N, Z]."""

import numpy as np

_ROWS_AT_ONCE = 64


def _log_mean_exp(values: np.ndarray) -> np.ndarray:
    return np.logaddexp.reduce(values, -1) - np.log(values.shape[-1])


def _log_density(
    points: np.ndarray, mean: np.ndarray | float, log_variance: np.ndarray | float
) -> np.ndarray:
    return -((points - mean) ** 2 / np.exp(log_variance) + log_variance + np.log(2 * np.pi)).sum(-1) / 2


def kl(mean: np.ndarray, log_variance: np.ndarray) -> np.ndarray:
    """Each posterior's KL divergence from the prior, [N]."""
    return (mean**2 + np.exp(log_variance) - log_variance - 1).sum(1) / 2


def active_units(mean: np.ndarray) -> int:
    """Units whose mean has a variance of at least 0.01 over the texts."""
    return int((mean.var(0, ddof=1) >= 0.01).sum()) if len(mean) > 1 else 0


def mutual_information(mean: np.ndarray, log_variance: np.ndarray, points: np.ndarray) -> float:
    """Mutual information of text and latent, in nats, from one sample [N, Z] of each posterior.

    It is at most ln N. Both densities are taken at the same points, which cancels most of the sampling noise.
    """
    aggregate = [
        _log_mean_exp(_log_density(points[start : start + _ROWS_AT_ONCE, None], mean, log_variance))
        for start in range(0, len(points), _ROWS_AT_ONCE)
    ]
    return float(np.mean(_log_density(points, mean, log_variance) - np.concatenate(aggregate)))


def log_likelihood(
    mean: np.ndarray, log_variance: np.ndarray, points: np.ndarray, reconstruction: np.ndarray
) -> np.ndarray:
    """Importance-weighted log p(text), [N], from M samples [N, M, Z] and their losses [N, M]."""
    posterior = _log_density(points, mean[:, None], log_variance[:, None])
    return _log_mean_exp(_log_density(points, 0.0, 0.0) - posterior - reconstruction)
