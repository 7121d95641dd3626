"""The monitor's evaluation: losses, scores of generated text, and the signs of a useless model."""

import logging
from collections.abc import Sequence

from tf_summarizer.config.summarizers import Rewarded
from tf_summarizer.data.reading import Record
from tf_summarizer.evaluation.scoring import evaluate
from tf_summarizer.fitting.examples import as_trained, evaluation_setup
from tf_summarizer.fitting.open_run import OpenRun
from tf_summarizer.results import OnProgress, Result, Table
from tf_summarizer.runtime.console import progress_bar
from tf_summarizer.runtime.hardware import unscaled_dtype
from tf_summarizer.runtime.memory import FOR_DECODING, needing_memory
from tf_summarizer.training.meter import LossMeter

log = logging.getLogger("tf_summarizer")
_SWAPPED = 16  # examples in the test of whether the source matters
_SHOWN = ("loss", "rouge1", "rouge2", "rougeL", "bertscore", "bleu", "faithfulness", "draft_rouge1")


class Validation:
    def __init__(self, run: OpenRun, records: Sequence[Record]) -> None:
        setup = evaluation_setup(run.task, records)
        self._run, self._task, self._records, self._adapted = run, setup.task, setup.records, setup.adapted
        train, read = run.config.train, as_trained(setup.task, setup.records)
        self._meter = LossMeter(setup.task, train.batch_size, unscaled_dtype(train.precision), train.replicas)
        self._examples = setup.task.encode(read)
        # Rows far apart are less likely to share a topic.
        self._stride = max(len(read) // _SWAPPED, 1)
        chosen = read[:: self._stride][:_SWAPPED]
        can_swap = setup.task.depends_on_source and len({record["document"] for record in chosen}) > 1
        pairs = zip(chosen[1:] + chosen[:1], chosen, strict=True)
        self._swapped = setup.task.encode(
            [other | {"summary": own["summary"]} for other, own in pairs if can_swap]
        )

    @needing_memory("validating", FOR_DECODING)
    def __call__(self, step: int, on_progress: OnProgress) -> tuple[dict[str, float], Table]:
        task, records = self._task, self._records
        with self._adapted() as metrics:
            metrics = self._meter.measure(self._examples, step, on_progress) | metrics
            with progress_bar("Validating", len(records)) as bar:
                results = self._run.unranked().summarize(
                    records, lambda count: (bar.update(count), on_progress(count))
                )
            if self._swapped:
                own = self._meter.measure(self._examples[:: self._stride][:_SWAPPED], step, on_progress)[
                    "loss"
                ]
                metrics["swapped_source_loss_gap"] = (
                    self._meter.measure(self._swapped, step, on_progress)["loss"] - own
                )
        measures = task.measure(records, results, on_progress)
        evaluation = evaluate(
            records,
            results,
            self._run.scorer,
            self._run.config,
            measures=measures,
            metrics=self._run.metrics,
            on_progress=on_progress,
            brief=True,
        )
        metrics |= evaluation.scores | evaluation.outputs
        shown = [name for name in dict.fromkeys([*_SHOWN, *measures, *self._run.metrics]) if name in metrics]
        log.info(
            "Validation at step %d: %s", step, ", ".join(f"{name} {metrics[name]:.2f}" for name in shown)
        )
        _show_sample(records[0], results[0])
        for warning in task.warnings(metrics) + self._warnings(metrics):
            log.warning(warning)
        return metrics, evaluation.rows

    def _warnings(self, metrics: dict[str, float]) -> list[str]:
        found, count = [], len(self._records)
        distinct = round(metrics["distinct"] * count)
        references, sources = (
            len({record[side] for record in self._records}) for side in ("summary", "document")
        )
        if distinct <= 0.5 * min(references, sources):
            found.append(
                f"The outputs are much alike: {distinct} distinct among {count}. "
                "If this lasts, train into a new --run-dir with "
                f"--set train.learning_rate={(self._task.config.train.learning_rate or 0) / 3:.1g}."
            )
        if metrics.get("swapped_source_loss_gap", 1) <= 0.01:
            found.append(
                "The loss is no worse with the sources swapped, so the model ignores its input. "
                "If this lasts, check the data's columns, and run train with --check-model-capacity."
            )
        if metrics["at_length_limit"] > 0.25:
            found.append(
                f"{metrics['at_length_limit']:.0%} of the outputs were cut off at decode.max_length. If this "
                f"lasts, {self._for_cut_outputs()}."
            )
        return found

    def _for_cut_outputs(self) -> str:
        config = self._run.config
        if isinstance(config.model, Rewarded) and config.model.policy_weight:
            # More room would only let the reward pay for more length.
            penalty = max(2 * config.model.policy_limit_penalty, 0.1)
            return f"train into a new --run-dir with --set model.policy_limit_penalty={penalty:g}"
        longer = 2 * (config.decode.max_length or 0)
        fits = longer < self._task.pretrained.writer.max_length
        setting = f"max_length={longer}" if fits else "whole_sentences=true"
        return f"add --set decode.{setting} to the same command"


def _show_sample(record: Record, result: Result) -> None:
    for label, text in (
        ("reference", record["summary"]),
        ("draft", result.draft),
        ("generated", result.summary),
    ):
        if text is not None:
            shown = text if len(text) <= 400 else f"{text[:400]} [...]"
            log.info("  %-10s %s", label, shown.replace("\n", "\n" + " " * 13))
