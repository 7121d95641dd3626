"""The work around a run's updates: score the starting model, then search for settings and give a verdict."""

import logging
import math
import time

from tf_summarizer.data.corpus import Corpus
from tf_summarizer.evaluation.user_metrics import Metrics
from tf_summarizer.families.task import Task
from tf_summarizer.fitting import tuning, verdict
from tf_summarizer.fitting.decoding_trials import Trials, store_decode
from tf_summarizer.fitting.ranker_training import MOST_ROWS, learn_ranker
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.fitting.validation import monitored_scorer
from tf_summarizer.models.roles import named_weights
from tf_summarizer.runtime.console import counted, progress_bar
from tf_summarizer.runtime.hardware import compute_dtype
from tf_summarizer.training import checkpoints
from tf_summarizer.training.journal import read_metrics

log = logging.getLogger("tf_summarizer")


def score_start(task: Task, directory: RunDirectory, corpus: Corpus) -> None:
    """Store what the model writes before its first update."""
    if task.options.row_kind == "pairs":
        setup = task.for_evaluation(corpus.validation)
        records = setup.records[: verdict.MOST_ROWS]
        with setup.adapted(), progress_bar("Scoring the starting model", len(records)) as bar:
            results = setup.task.predict(records, task.config.decode.unranked(), bar.update)
        directory.write_predictions("before", (result.to_dict() for result in results))


def conclude(task: Task, directory: RunDirectory, corpus: Corpus, metrics: Metrics, last_step: int) -> None:
    """It leaves the best weights in the task. After a kill it starts again, from the stored trials."""
    notes = directory.notes()
    is_settled = notes.concluded_at == last_step
    needs_ranker = task.config.decode.candidates > 1 and not (is_settled and notes.ranker is not None)
    if task.options.row_kind != "pairs" or (is_settled and not needs_ranker):
        return
    best = checkpoints.load_weights(directory.path, "best", named_weights(task.model), directory.rescored())
    if not is_settled:
        _settle(task, directory, corpus, metrics, best, last_step)
    if needs_ranker:
        learn_ranker(task, corpus.unseen(MOST_ROWS), directory)


def _settle(
    task: Task, directory: RunDirectory, corpus: Corpus, metrics: Metrics, best: int, last_step: int
) -> None:
    """Choose the decoding settings, and give the verdict."""
    notes = directory.notes()
    trials, reasons = Trials(task, best, corpus.validation, directory, metrics), {}
    evaluated = directory.predictions(f"step-{best}") or []
    if notes.ranked_with == trials.decode.shaping_text() and len(evaluated) == len(trials.records):
        trials.start_from(evaluated)

    keys = [key for key in tuning.SEARCHED if notes.is_ours(f"decode.{key}")]
    if keys and not trials.decode.samples:
        if obstacle := _obstacle(
            task, corpus, len(trials.records), budget := _budget(task, trials, directory, last_step)
        ):
            log.info("No search for decoding settings: %s.", obstacle)
        else:
            log.info("Searching for better decoding settings, with the weights of step %d:", best)
            decode, tried = trials.search(keys, budget, _deadline(task, directory))
            task.use_decode(decode)
            reasons = tuning.reasons_for(tried)

    records, before = trials.records[: verdict.MOST_ROWS], directory.predictions("before")
    after = trials.results(task.config.decode, len(records))
    is_whole = before is not None and len(before) == len(records)
    if not is_whole:
        log.warning(
            "%s is missing or incomplete, so the starting model is left out of the comparison.",
            directory.path / "predictions" / "before.jsonl",
        )
    split = "training" if corpus.validates_on_training else "validation"
    verdict.report_verdict(
        records, before if is_whole else None, after, monitored_scorer(task), task.config, split
    )
    store_decode(task, directory, reasons, metrics, concluded_at=last_step, ranker=None)
    trials.forget()


def _obstacle(task: Task, corpus: Corpus, rows: int, budget: float) -> str | None:
    if corpus.validates_on_training:
        return "the validation data is the training data"
    if task.config.monitor.used_weights().keys() == {"bleu"}:
        return "BLEU has no score for each row. `tf-summarizer tune RUN` searches by ROUGE"
    if rows < tuning.FEWEST_ROWS:
        return f"a gain cannot be told from noise on {counted(rows, 'validation row')}"
    if budget < rows:
        return "it would take more than a fifth of so short a run. `tf-summarizer tune RUN` does it anyway"
    return None


def _budget(task: Task, trials: Trials, directory: RunDirectory, steps: int) -> float:
    documents = task.tokenizer.encode(
        [record["document"] for record in trials.records], task.config.data.max_source_length
    )
    evaluations = sum(row["split"] == "validation" for row in read_metrics(directory.path))
    return tuning.training_budget(
        [len(document.ids) for document in documents],
        trials.reference_lengths,
        trained=steps * directory.identity()["effective batch"],
        validated=evaluations * len(trials.records),
        is_half_precision=compute_dtype(task.config.train.precision).size < 4,
    )


def _deadline(task: Task, directory: RunDirectory) -> float:
    """For when the estimate is too kind: a quarter of the time so far is a fifth of the whole."""
    if task.config.train.deterministic:
        return math.inf
    times = [row["time"] for row in read_metrics(directory.path)] or [0]
    return time.monotonic() + (times[-1] - times[0]) / 4
