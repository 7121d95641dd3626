"""Ranking evaluations, and deciding when to stop."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tf_summarizer.config import Monitor
from tf_summarizer.runtime.console import counted


@dataclass
class Progress:
    """The training loop's state. It is saved with the weights, so that a run can resume."""

    step: int = 0
    evaluated_step: int = -1
    best: list[tuple[int, float]] = field(default_factory=list)  # (step, score), the best first
    since_best: int = 0
    train_loss: float | None = None  # as last logged
    window: dict[str, float] = field(default_factory=dict)  # sums over the updates not yet logged
    skipped: int = 0
    skipped_in_a_row: int = 0
    metric_rows: int = 0

    def record(self, score: float, keep: int) -> None:
        self.evaluated_step = self.step
        self.since_best = 0 if not self.best or score > self.best[0][1] else self.since_best + 1
        self.best = sorted([*self.best, (self.step, score)], key=lambda entry: (-entry[1], entry[0]))[:keep]

    def rescore(self, scores: Mapping[int, float]) -> None:
        """Replace the scores of these steps, and rank again."""
        entries = [(step, scores.get(step, score)) for step, score in self.best]
        self.best = sorted(entries, key=lambda entry: (-entry[1], entry[0]))

    def may_evaluate(self, monitor: Monitor) -> bool:
        limit = monitor.start_when_loss_below
        return limit is None or (self.train_loss is not None and self.train_loss < limit)

    def stop_reason(self, monitor: Monitor, total_steps: int) -> str | None:
        if self.step >= total_steps:
            return f"it reached its limit of {counted(total_steps, 'step')}"
        if monitor.patience is not None and self.since_best >= monitor.patience:
            return f"{self.since_best} evaluations in a row brought no new best (monitor.patience)"
        if (
            monitor.min_train_loss is not None
            and self.train_loss is not None
            and self.train_loss < monitor.min_train_loss
        ):
            return f"the training loss fell below {monitor.min_train_loss} (monitor.min_train_loss)"
        return None
