"""Which examples each update trains on, as a function of the seed and the step."""

import math

import numpy as np

_WINDOW = 50  # updates whose examples are sorted by length together
_JITTER = 0.03  # noise on lengths, so that a small corpus gets different batches each epoch


class Order:
    """Every example appears once in each epoch. The epoch's last update takes what is left over."""

    def __init__(self, lengths: np.ndarray, update_size: int, seed: int, group_by_length: bool) -> None:
        self.lengths, self.update_size = lengths, update_size
        self._seed, self._group = seed, group_by_length
        self.steps_per_epoch = math.ceil(len(lengths) / update_size)
        self._epoch, self._indices = -1, np.empty(0, np.int64)

    def examples(self, step: int) -> np.ndarray:
        """The example indices for `step`, counted from 0."""
        epoch, update = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._indices = epoch, self._shuffle(epoch)
        return self._indices[update * self.update_size : (update + 1) * self.update_size]

    def _shuffle(self, epoch: int) -> np.ndarray:
        # NumPy promises that this older generator's stream never changes.
        random = np.random.RandomState([self._seed, epoch])
        indices = random.permutation(len(self.lengths))
        if self._group:
            whole = indices[: len(indices) // self.update_size * self.update_size]
            for start in range(0, len(whole), _WINDOW * self.update_size):
                window = whole[start : start + _WINDOW * self.update_size]
                noisy = self.lengths[window] * random.uniform(1 - _JITTER, 1 + _JITTER, len(window))
                window[:] = window[np.argsort(noisy, kind="stable")]
            whole[:] = random.permutation(whole.reshape(-1, self.update_size)).ravel()
        return indices
