"""Where a run's page goes, and the rows that it shows."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tf_summarizer.config import Config
from tf_summarizer.config.plain import flatten, shareable
from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import extractable_sentences
from tf_summarizer.display import markup
from tf_summarizer.display.page import Report, render
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.rouge import words
from tf_summarizer.evaluation.scoring import Evaluation
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.results import Result
from tf_summarizer.runtime.privacy import as_private_as, without_passwords
from tf_summarizer.runtime.storage import local_path, replace_file


def checked_page(name: str | os.PathLike) -> Path:
    out = local_path(name)
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} is no name for a page. Give a file that ends in .html.")
    if out.is_file() and out.stat().st_size and not markup.is_ours(out.read_text("utf-8", "replace")):
        raise InputError(f"{out} is no page of ours, or is damaged, so it is kept. Choose another --out.")
    return out


def stored_results(
    directory: RunDirectory, config: Config, step: int | None, records: Sequence[Record]
) -> list[Result] | None:
    """The monitor's results for this step, if the model would write them again."""
    stored, decode = directory.config(), config.decode
    is_same = (config.model, config.data, config.monitor) == (stored.model, stored.data, stored.monitor)
    is_plain = decode == decode.unranked()
    # When the settings change, only the best checkpoints are scored again.
    notes = directory.notes()
    is_current = notes.ranked_with == decode.shaping_text() and (
        not notes.rescored or str(step) in notes.rescored
    )
    results = directory.predictions(f"step-{step}") if is_same and is_plain and is_current else None
    return results if [each.id for each in results or ()] == [record["id"] for record in records] else None


def warnings_of(directory: RunDirectory) -> list[str]:
    """The distinct warnings in the run's log, in order."""
    file = directory.path / "train.log"
    text = file.read_text("utf-8", "replace") if file.is_file() else ""
    return list(dict.fromkeys(re.findall(r"(?m)^\S+ \S+ WARNING (.+)", without_passwords(text))))


def ranked_rows(records: Sequence[Record], evaluation: Evaluation) -> list[dict[str, Any]]:
    """The evaluation's rows with their records, the best first."""
    language = evaluation.settings["rouge"]["language"]
    rows = [
        {**row, "record": record, "document": record["document"]}
        | {"source_sentences": extractable_sentences(record, language)[0]}
        for record, row in zip(records, evaluation.rows, strict=True)
    ]
    return sorted(rows, key=lambda row: -row["rouge1"])


def page(
    directory: RunDirectory,
    config: Config,
    about: str,
    history: Sequence[Mapping[str, Any]],
    evaluation: Evaluation,
    rows: Sequence[Mapping[str, Any]],
    pictures: Mapping[str, Mapping[str, Any]],
    topics: Sequence[Mapping[str, Any]],
) -> str:
    from tf_summarizer.display.plots import plot_history, plot_lengths

    lengths = {
        "references": [len(words(row["references"][0])) for row in rows],
        "outputs": [len(words(row["summary"])) for row in rows],
    }
    report = Report(
        title=f"Run {directory.path.resolve().name}",
        model=about,
        step=evaluation.settings["step"],
        history=plot_history(history, list(config.monitor.used_weights())) if history else None,
        scores_html=evaluation.html(),
        scores_figure=evaluation.plot() if evaluation.baselines else None,
        shares=evaluation.shares(),
        rows=rows,
        warnings=warnings_of(directory),
        lengths=plot_lengths(lengths),
        pictures=pictures,
        topics=topics,
        config=flatten(shareable(config)),
    )
    return render(report)


def write_page(page: str, out: Path, *sources: Any) -> Path:
    """It is as private as the `sources` of its text."""
    try:
        with as_private_as(out, *sources):
            replace_file(out, page)
    except OSError as error:
        raise InputError(
            f"{out} cannot be written ({error.strerror}). Choose another place with --out."
        ) from error
    return out
