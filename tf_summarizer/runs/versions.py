"""Is a run that went on from another safe to use in its place? Both are scored on the old one's rows."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf_summarizer.data.corpus import document_key
from tf_summarizer.display.tables import text_table
from tf_summarizer.evaluation.scoring import evaluate
from tf_summarizer.evaluation.statistics import paired_test
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.inference.summarizer import Summarizer
from tf_summarizer.runtime.console import counted, in_file, on_screen, progress_bar

log = logging.getLogger("tf_summarizer")
_MOST_ROWS, _FEWEST_ROWS = 100, 10
_TOLERATED_LOSS = 2.0  # points of ROUGE-1


def verdict(rouge1: dict[str, Any], doubts: dict[str, Any], rows: int) -> tuple[bool, str]:
    """From the paired tests of the new model less the old: whether it is safe, and that in words."""
    for test, sign, fault in ((rouge1, -1, "scores worse"), (doubts, 1, "is doubted more often")):
        if sign * test["difference"] > 0 and test["p_value"] < 0.05:
            return False, (
                f"The new model is NOT safe to use in place of the old: it {fault} on the old rows. Train "
                "on the old and the new files together."
            )
    if rouge1["interval"][0] < -_TOLERATED_LOSS or rows < _FEWEST_ROWS:
        return False, (
            f"The new model is not shown to be safe: {counted(rows, 'row')} cannot rule out a loss on the "
            "old data. Use `compare` on more of it."
        )
    return True, "The new model is safe to use in place of the old, as far as the old rows show."


def compare_versions(
    old: RunDirectory,
    open_old: Callable[[], Summarizer],
    new: RunDirectory,
    open_new: Callable[[], Summarizer],
) -> None:
    """It speaks once for each end of the new run, and only if that run learned from new rows."""
    notes, before, trained = new.notes(), old.config(), new.trained_keys()
    is_same_work = before.model.row_kind == "pairs" and type(before.model) is type(new.config().model)
    if (
        not (is_same_work and old.has_validation_records())
        or notes.compared_at == notes.concluded_at
        or np.isin(trained, old.trained_keys()).all()
    ):
        return
    records: Sequence = [each for each in old.validation_records() if document_key(each) not in trained][
        :_MOST_ROWS
    ]
    with on_screen(), in_file(new.path / "train.log"):
        if records:
            _report(records, open_old, open_new)
        else:
            log.warning(
                "The new model is not shown to be safe: it trained on all of the old run's validation rows."
            )
    new.store_decode(new.config().decode, {}, compared_at=notes.concluded_at)


def _report(records: Sequence, *models: Callable[[], Summarizer]) -> None:
    evaluations = []
    with progress_bar("Comparing with the old model", 2 * len(records)) as bar:
        for summarizer in (open_model() for open_model in models):
            results = summarizer.summarize(records, bar.update)
            evaluations.append(evaluate(records, results, None, summarizer.config, brief=True))
    old, new = evaluations
    rouge1 = new.compare(old)["rouge1"]
    doubts = paired_test(*([float(bool(row.get("doubts"))) for row in each.rows] for each in (new, old)))
    title = f"{counted(len(records), 'validation row')} of the old run"
    table: list[dict[str, Any]] = [
        {title: name}
        | {score: each.scores[score] for score in ("rouge1", "rouge2", "rougeLsum")}
        | each.doubted()
        for name, each in (("old model", old), ("new model", new))
    ]
    table[1]["lead in rouge1"] = "{:+.1f} ({:+.1f} to {:+.1f})".format(
        rouge1["difference"], *rouge1["interval"]
    )
    table[1]["p"] = f"{rouge1['p_value']:.3f}"
    log.info(
        "\n%s\nThe old model's settings were chosen on these rows, which favours it a little.",
        text_table(table),
    )
    is_safe, words = verdict(rouge1, doubts, len(records))
    log.log(logging.INFO if is_safe else logging.WARNING, words)
