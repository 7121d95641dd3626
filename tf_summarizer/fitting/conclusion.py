"""The work around a run's updates: score the starting model, then search for settings and give a verdict."""

import logging
import math
import time

from tf_summarizer.data.corpus import Corpus
from tf_summarizer.fitting import tuning, verdict
from tf_summarizer.fitting.decoding_trials import Trials, store_decode
from tf_summarizer.fitting.examples import evaluation_setup
from tf_summarizer.fitting.obedience import report_obedience
from tf_summarizer.fitting.open_run import OpenRun
from tf_summarizer.fitting.ranker_training import MOST_ROWS, learn_ranker
from tf_summarizer.models.roles import named_weights
from tf_summarizer.runtime.console import counted, progress_bar
from tf_summarizer.runtime.hardware import compute_dtype
from tf_summarizer.training import checkpoints
from tf_summarizer.training.journal import read_metrics

log = logging.getLogger("tf_summarizer")


def score_start(run: OpenRun, corpus: Corpus) -> None:
    """Store what the model writes before its first update."""
    if run.config.model.row_kind == "pairs":
        setup = evaluation_setup(run.task, corpus.validation)
        records = setup.records[: verdict.MOST_ROWS]
        with setup.adapted(), progress_bar("Scoring the starting model", len(records)) as bar:
            results = run.unranked().summarize(records, bar.update)
        run.directory.write_predictions("before", (result.to_dict() for result in results))


def conclude(run: OpenRun, corpus: Corpus, last_step: int) -> None:
    """It leaves the best weights in the task. After a kill it starts again, from the stored trials."""
    notes = run.directory.notes()
    is_settled = notes.concluded_at == last_step
    needs_ranker = run.config.decode.candidates > 1 and not (is_settled and notes.ranker is not None)
    if run.config.model.row_kind != "pairs" or (is_settled and not needs_ranker):
        return
    best = checkpoints.load_weights(
        run.directory.path, "best", named_weights(run.task.model), run.directory.rescored()
    )
    if not is_settled:
        run = _choose_settings(run, corpus, best, last_step)
    if needs_ranker:
        learn_ranker(run, corpus.unseen(MOST_ROWS))


def _choose_settings(run: OpenRun, corpus: Corpus, best: int, last_step: int) -> OpenRun:
    """Choose the decoding settings, and give the verdict."""
    notes = run.directory.notes()
    trials, reasons = Trials(run, best, corpus.validation), {}
    evaluated = run.directory.predictions(f"step-{best}") or []
    if notes.ranked_with == trials.decode.shaping_text() and len(evaluated) == len(trials.records):
        trials.start_from(evaluated)

    keys = [key for key in tuning.SEARCHED if f"decode.{key}" in notes.ours()]
    if keys and not trials.decode.samples:
        if obstacle := _obstacle(run, corpus, len(trials.records), budget := _budget(run, trials, last_step)):
            log.info("No search for decoding settings: %s.", obstacle)
        else:
            log.info("Searching for better decoding settings, with the weights of step %d:", best)
            decode, tried = trials.search(keys, budget, _deadline(run))
            run = run.with_decode(decode)
            reasons = tuning.reasons_for(tried)

    records, before = trials.records[: verdict.MOST_ROWS], run.directory.predictions("before")
    after = trials.results(run.config.decode, len(records))
    is_whole = before is not None and len(before) == len(records)
    if not is_whole:
        log.warning(
            "%s is missing or incomplete, so the starting model is left out of the comparison.",
            run.directory.path / "predictions" / "before.jsonl",
        )
    split = "training" if corpus.validates_on_training else "validation"
    before, checker = before if is_whole else None, run.summarizer.checker
    verdict.report_verdict(records, before, after, run.scorer, run.config, checker, split)
    log.info("%s Use `evaluate` on a test file for a figure to report.", run.directory.caveat(records))
    report_obedience(run.unranked(), trials.records)
    store_decode(run, reasons, concluded_at=last_step, ranker=None)
    trials.forget()
    return run


def _obstacle(run: OpenRun, corpus: Corpus, rows: int, budget: float) -> str | None:
    if corpus.validates_on_training:
        return "the validation data is the training data"
    if run.config.monitor.used_weights().keys() == {"bleu"}:
        return "BLEU has no score for each row. `tf-summarizer tune RUN` searches by ROUGE"
    if rows < tuning.FEWEST_ROWS:
        return f"a gain cannot be told from noise on {counted(rows, 'validation row')}"
    if budget < rows:
        return "it would take more than a fifth of so short a run. `tf-summarizer tune RUN` does it anyway"
    return None


def _budget(run: OpenRun, trials: Trials, steps: int) -> float:
    prompts = run.summarizer.prompter.prompts(trials.records)
    evaluations = sum(row["split"] == "validation" for row in read_metrics(run.directory.path))
    return tuning.training_budget(
        [len(prompt.ids) for prompt in prompts],
        trials.reference_lengths,
        trained=steps * run.directory.identity()["effective batch"],
        validated=evaluations * len(trials.records),
        is_half_precision=compute_dtype(run.config.train.precision).size < 4,
    )


def _deadline(run: OpenRun) -> float:
    """For when the estimate is too kind: a quarter of the time so far is a fifth of the whole."""
    if run.config.train.deterministic:
        return math.inf
    times = [row["time"] for row in read_metrics(run.directory.path)] or [0]
    return time.monotonic() + (times[-1] - times[0]) / 4
