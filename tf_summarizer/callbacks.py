"""A user's own code inside a training run."""

from collections.abc import Mapping
from typing import Any


class Callback:
    """Override any of these methods, and pass an instance to `fit(..., callbacks=[...])`.

    `step` counts finished updates. Set `self.stop_training = True` to end the run: it is evaluated and
    saved, and the same `fit` call would go on from there. If a method raises, the run is saved first.
    With several machines, only the chief calls these.
    """

    stop_training: bool = False

    def on_start(self, step: int) -> None:
        """Before the first update of this call. `step` is 0 unless the run resumes."""

    def on_log(self, step: int, metrics: Mapping[str, Any]) -> None:
        """With each training row of `metrics.jsonl`."""

    def on_evaluation(self, step: int, metrics: Mapping[str, Any]) -> None:
        """With each validation row. Its `score` is the mix that ranks checkpoints."""

    def on_end(self, step: int) -> None:
        """After the last save, when the run has finished or was stopped by a callback."""
