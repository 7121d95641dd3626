"""The training loop: update, log, evaluate, save, stop."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tf_summarizer.callbacks import Callback
from tf_summarizer.config import Config
from tf_summarizer.errors import InputError, Interrupted, OutOfMemory, TrainingFailed
from tf_summarizer.runtime.console import progress_bar
from tf_summarizer.training.checkpoints import Checkpoints
from tf_summarizer.training.devices import Devices
from tf_summarizer.training.hooks import Hooks
from tf_summarizer.training.journal import Journal
from tf_summarizer.training.meter import with_perplexity
from tf_summarizer.training.monitor import Progress
from tf_summarizer.training.signals import StopRequested, StopSignals
from tf_summarizer.training.stages import Stages
from tf_summarizer.training.step import ReplicaBatch, Sums

log = logging.getLogger("tf_summarizer")

# (step, a callback to run between batches) to the metrics, and a row for each example.
Validate = Callable[[int, Callable[[int], Any]], tuple[dict[str, float], Sequence[Mapping[str, Any]]]]

MOST_SKIPPED_IN_A_ROW = 20  # float16 may need 15 just to find its loss scale
_MOST_SKIPPED_AT_THE_END = 5
_SECONDS_BETWEEN_SAVES = 600


@dataclasses.dataclass
class Loop:
    """Every worker runs this. Only the chief evaluates, writes and decides when to stop."""

    run: Path
    config: Config
    devices: Devices
    stages: Stages
    checkpoints: Checkpoints
    validate: Validate
    progress: Progress
    callbacks: Sequence[Callback] = ()

    def __post_init__(self) -> None:
        self._total = self.stages.total_steps
        self._pending: list[Sums] = []
        self._saved = dataclasses.replace(self.progress)
        self._saved_at = self._timed_from = time.monotonic()
        self._tokens = 0.0
        self._hooks = Hooks(self.callbacks if self.devices.is_chief else ())

    def _stop_reason(self) -> str | None:
        if self._hooks.wants_stop and not self._is_before_main_stage():
            return "a callback asked to stop"
        return self.progress.stop_reason(self.config.monitor, self._total)

    def _is_done(self) -> bool:
        return self._stop_reason() is not None and self.progress.evaluated_step == self.progress.step

    def _tidy_after_restore(self) -> None:
        """Bring the directory in line with the restored state, wherever the last process died."""
        progress = self.progress
        self.checkpoints.set_aside_after(progress.step)
        self._save_if_best()
        self._journal = Journal(self.run, self.config, progress)
        readable = self.checkpoints.readable_best()
        if lost := [step for step, _ in progress.best if step not in readable]:
            self._replace_best(lost, readable)

    def _replace_best(self, lost: Sequence[int], readable: Mapping[int, float]) -> None:
        """Rank again, among the evaluated steps whose weights are still somewhere in the run."""
        progress = self.progress
        scores = {**self._journal.earlier_scores, **readable, **dict(progress.best)}
        if progress.evaluated_step == progress.step:
            scores.setdefault(progress.step, -math.inf)  # its row is lost too, but a run needs a best
        progress.best = []
        for step in sorted(scores, key=lambda step: (-scores[step], step)):
            if len(progress.best) < self.config.monitor.keep_best and (
                step in readable or self.checkpoints.copy_to_best(step, scores[step], progress.step)
            ):
                progress.best.append((step, scores[step]))
        for step in lost:
            if step in dict(progress.best):
                outcome = "It was written again, from checkpoints/."
            elif progress.best:
                outcome = f"The best that is left is step {progress.best[0][0]}."
            else:
                outcome = "A later one will take its place."
            log.warning("%s is gone or damaged. %s", self.run / "best" / f"ckpt-{step}", outcome)

    def train(self) -> None:
        progress, chief = self.progress, self.devices.is_chief
        if len({row[0] for row in self.devices.exchange([progress.step])}) > 1:
            raise InputError(
                f"The workers found different checkpoints. Put {self.run} on a disk that all of them share."
            )
        if chief:
            self._tidy_after_restore()
        if self._is_done():
            if chief:
                self._prune_best()
                self._journal.close(finished=True)
            log.warning(
                "This run is already finished at step %d: %s. Raise that limit to go on, "
                "or start afresh from its weights with --set train.init_from=%s and a new --run-dir.",
                progress.step,
                self._stop_reason(),
                self.run,
            )
            return
        batches = self.stages.batches_from(progress.step)
        self._hooks.call("on_start", progress.step)
        self._bar = progress_bar(
            "Training",
            self._total,
            initial=progress.step,
            bar_format="{desc} {n_fmt}/{total_fmt} |{bar}| {elapsed}<{remaining}{postfix}",
            leave=True,
            delay=0,
            disable=not chief,
        )
        finished = False
        try:
            with StopSignals() as signals:
                self._run_updates(batches, signals)
            finished = True
        finally:
            self._bar.close()
            if chief:
                self._journal.close(finished)
        if chief:
            step, score = progress.best[0]
            log.info(
                "Done at step %d: %s. The best score is %.2f, at step %d.",
                progress.step,
                self._stop_reason(),
                score,
                step,
            )
        self._hooks.call("on_end", progress.step)
        if self._hooks.error is not None:
            raise self._hooks.error

    def _saved_after_error(self) -> Exception:
        """The error of a callback or an evaluation, to raise now that nothing would be lost."""
        if self._hooks.error is None:
            return TrainingFailed("The chief met an error and saved. Run the same command to resume.")
        self._save()
        if self.progress.step:
            log.warning("Saved at step %d after an error. The same command resumes.", self.progress.step)
        return self._hooks.error

    def _run_updates(self, batches: Iterator[Sequence[ReplicaBatch]], signals: StopSignals) -> None:
        progress, chief = self.progress, self.devices.is_chief
        while True:
            if chief:
                self._evaluate_and_save(signals)
            failed = self._hooks.error is not None
            votes = self.devices.exchange([int(self._is_done()), signals.received, int(failed)])
            if votes[0][2]:
                raise self._saved_after_error()
            if votes[0][0]:
                return
            if received := max(vote[1] for vote in votes):
                if chief:
                    self._save()
                raise Interrupted(
                    received, f"Stopped and saved at step {progress.step}. The same command resumes."
                )
            self._pending.append(self.stages.update(next(batches), progress.step))
            progress.step += 1
            if (
                progress.step in (1, self.stages.main_start, self._total)
                or progress.step % self.config.train.log_every == 0
                or self._at_interval()
            ):
                self._log()
            self._bar.update()

    def _is_before_main_stage(self) -> bool:
        return self.progress.step <= self.stages.main_start

    def _at_interval(self) -> bool:
        if self.config.train.eval_every:
            return self.progress.step % self.config.train.eval_every == 0
        return (self.progress.step - self.stages.main_start) % self.stages.steps_per_epoch == 0

    def _collect(self) -> None:
        """Fetch the pending updates' results. This is the only place where the host waits for a device."""
        progress = self.progress
        for sums in self._pending:
            values = {name: float(value) for name, value in sums.items()}
            self._tokens += values.pop("tokens")
            if values.pop("finite"):
                progress.skipped_in_a_row = 0
                for name, value in (values | {"updates": 1}).items():
                    progress.window[name] = progress.window.get(name, 0) + value
            else:
                progress.skipped += 1
                progress.skipped_in_a_row += 1
        self._pending.clear()
        if progress.skipped_in_a_row >= MOST_SKIPPED_IN_A_ROW:
            raise self._diverged(f"the last {progress.skipped_in_a_row} updates were not finite")

    def _diverged(self, cause: str) -> TrainingFailed:
        kept = (
            f"The checkpoint of step {self._saved.step} is kept."
            if self._saved.step
            else "Nothing was saved yet."
        )
        fix = (
            "Use train.precision=bfloat16"
            if self.config.train.precision == "float16"
            else "Lower train.learning_rate"
        )
        return TrainingFailed(
            f"Training diverged at step {self.progress.step}: {cause}. {kept} {fix} in a new run."
        )

    def _log(self) -> None:
        self._collect()
        progress, now = self.progress, time.monotonic()
        window, progress.window = progress.window, {}
        updates = window.pop("updates", 0)
        means = with_perplexity(
            {"loss": math.nan} | {name: window[name] / updates for name in sorted(window)}
        )
        progress.train_loss = means["loss"] if updates and not self._is_before_main_stage() else None
        rates = self.stages.rates(progress.step)
        row = means | {"learning_rate": max(rates.values())}
        if len(set(rates.values())) > 1 or self.config.train.groups:
            row |= {f"learning_rate_{group}": rate for group, rate in rates.items()}
        row |= {
            "epoch": progress.step / self.stages.steps_per_epoch,
            "skipped_updates": progress.skipped,
            "tokens_per_second": self._tokens / max(now - self._timed_from, 1e-9),
        }
        if self.stages.main_start:
            row["stage"] = 1 if self._is_before_main_stage() else 2
        self._tokens, self._timed_from = 0.0, now
        if progress.skipped_in_a_row:
            log.warning("Step %d was not finite and was skipped; %d so far.", progress.step, progress.skipped)
        self._write("train", row)
        self._hooks.call("on_log", progress.step, dict(row))
        shown = {"loss": "loss {:.3f}", "accuracy": "acc {:.1%}", "perplexity": "ppl {:.1f}"}
        shown |= {"learning_rate": "rate {:.1e}", "tokens_per_second": "{:.0f} tok/s"}
        self._bar.set_postfix_str(
            ", ".join(form.format(row[name]) for name, form in shown.items() if name in row), False
        )

    def _write(self, split: str, row: Mapping[str, Any]) -> None:
        self.progress.metric_rows += 1
        if self.devices.is_chief:
            self._journal.write(self.progress.step, split, row)

    def _evaluate_and_save(self, signals: StopSignals) -> None:
        progress, train, started = self.progress, self.config.train, time.monotonic()
        if progress.step == 0 or self._hooks.error is not None:
            return
        # Weights that keep giving non-finite gradients must not push out the last good checkpoint.
        stuck = progress.skipped_in_a_row > 1
        due = self._stop_reason() or (
            self._at_interval()
            and progress.may_evaluate(self.config.monitor)
            and not stuck
            and not self._is_before_main_stage()
        )
        evaluated = False
        if due and progress.evaluated_step != progress.step:
            try:
                signals.check()
                self._evaluate(signals)
            except StopRequested:
                log.info("The evaluation of step %d is left for the resume.", progress.step)
                return
            except Exception as error:  # such as a user's metric's; it is raised after a save
                if isinstance(error, TrainingFailed) and not isinstance(error, OutOfMemory):
                    raise
                self._hooks.error = error
                return
            evaluated = True
        if train.save_every is None:
            due_to_save = started - self._saved_at > _SECONDS_BETWEEN_SAVES
        else:
            due_to_save = progress.step % train.save_every == 0
        if evaluated or due_to_save or progress.step == self.stages.main_start:
            self._collect()
            if evaluated or not progress.skipped_in_a_row:
                self._save()
        self._timed_from += time.monotonic() - started

    def _evaluate(self, signals: StopSignals) -> None:
        progress, monitor = self.progress, self.config.monitor
        if self._stop_reason() and progress.skipped_in_a_row >= min(progress.step, _MOST_SKIPPED_AT_THE_END):
            raise self._diverged(f"the last {progress.skipped_in_a_row} updates were not finite")
        metrics, rows = self.validate(progress.step, signals.check)
        if not math.isfinite(metrics["loss"]):
            raise self._diverged("the validation loss is not finite")
        score = monitor.mix(metrics)
        progress.record(score, monitor.keep_best)
        self._journal.write_predictions(progress.step, rows)
        self._write("validation", metrics | {"score": score})
        best_step, best = progress.best[0]
        log.info(
            "  score      %.2f (%s)",
            score,
            "a new best" if best_step == progress.step else f"the best is {best:.2f}, at step {best_step}",
        )
        self._hooks.call("on_evaluation", progress.step, metrics | {"score": score})

    def _save(self) -> None:
        self._collect()
        progress = self.progress
        if (progress.step, progress.evaluated_step) != (self._saved.step, self._saved.evaluated_step):
            self.checkpoints.save(progress.step, dataclasses.asdict(progress))
            self._save_if_best()
            self._prune_best()
            self._saved, self._saved_at = dataclasses.replace(progress), time.monotonic()

    def _save_if_best(self) -> None:
        score = dict(self.progress.best).get(self.progress.step)
        if score is not None:
            self.checkpoints.save_best(self.progress.step, score)

    def _prune_best(self) -> None:
        # Until the end, what the fallback checkpoint counts as best stays too.
        fallback = [] if self._is_done() else self._saved.best
        self.checkpoints.prune_best({step for step, _ in [*self.progress.best, *fallback]})
