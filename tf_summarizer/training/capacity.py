"""The capacity check: can this model overfit a few examples at this learning rate?"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tf_summarizer.config import Monitor
from tf_summarizer.runtime.console import progress_bar

if TYPE_CHECKING:
    from tf_summarizer.training.feed import Feed
    from tf_summarizer.training.step import TrainStep

log = logging.getLogger("tf_summarizer")
_SPAN = 20  # updates whose mean loss is compared with the span before
_GENERATE_EVERY = 5


@dataclass(frozen=True)
class Capacity:
    """The result of a capacity check. It is truthy if the check passed."""

    passed: bool
    steps: int
    first_loss: float
    loss: float
    targets: list[str]
    predictions: list[str]
    advice: str

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = []
        for target, prediction in zip(self.targets, self.predictions, strict=True):
            lines += [f"target      {target}", f"prediction  {prediction}", ""]
        right = sum(
            target == prediction for target, prediction in zip(self.targets, self.predictions, strict=True)
        )
        lines.append(
            f"{'PASSED' if self.passed else 'FAILED'}: "
            f"the loss went from {self.first_loss:.3f} to {self.loss:.3f} in "
            f"{self.steps} steps, and {right} of {len(self.targets)} sources got their own target."
        )
        return "\n".join([*lines, self.advice]).strip()


def overfit(
    update: "TrainStep", feed: "Feed", monitor: Monitor, targets: list[str], generate: Callable[[], list[str]]
) -> Capacity:
    losses: list[float] = []
    stalls, generated_at = 0, -_GENERATE_EVERY
    with progress_bar("Overfitting", monitor.capacity_steps, unit="step") as bar:
        for step in range(monitor.capacity_steps):
            losses.append(float(update(feed.replica_batches(step), step)["loss"]))
            bar.set_postfix_str(f"loss {losses[-1]:.3f}", refresh=False)
            bar.update()
            if losses[-1] < monitor.capacity_loss and step >= generated_at + _GENERATE_EVERY:
                generated_at = step
                if (predictions := generate()) == targets:
                    return Capacity(True, len(losses), losses[0], losses[-1], targets, predictions, "")
            if not math.isfinite(losses[-1]):
                break
            if len(losses) % _SPAN == 0 and len(losses) > _SPAN:
                falling = sum(losses[-_SPAN:]) < 0.99 * sum(losses[-2 * _SPAN : -_SPAN])
                stalls = 0 if falling else stalls + 1
                if stalls == 1:
                    log.warning(
                        "The loss has stopped falling, at %.3f after %d steps.", losses[-1], len(losses)
                    )
                if stalls == 3:
                    break
    predictions = generate()
    passed = losses[-1] < monitor.capacity_loss and predictions == targets
    advice = "" if passed else _advice(losses, predictions, monitor, bool(stalls))
    return Capacity(passed, len(losses), losses[0], losses[-1], targets, predictions, advice)


def _advice(losses: list[float], predictions: list[str], monitor: Monitor, stalled: bool) -> str:
    if not losses[-1] <= 1.2 * losses[0]:
        return "The loss rose. Lower train.learning_rate tenfold, and do not use float16."
    if losses[-1] > 0.8 * losses[0]:
        return "The loss hardly moved. Raise train.learning_rate: 1e-4 to 1e-3 suits most models."
    if stalled and len(set(predictions)) < len(predictions):
        return "The model ignores its input: sources share outputs. Lower train.learning_rate."
    if losses[-1] < monitor.capacity_loss:
        return "The loss is low but the text is wrong. Check that the sources differ before they are cut."
    if stalled:
        return "The loss stalled. Try a lower train.learning_rate, or a larger model."
    return "The loss was still falling. Raise train.learning_rate or monitor.capacity_steps."
