"""Where a run's page goes, and the rows that it shows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import extractable_sentences
from tf_summarizer.display.page import Report, render
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.scoring import Evaluation
from tf_summarizer.system.storage import replace_file


def _is_our_page(file: Path) -> bool:
    page = file.read_bytes()
    return not page or (b"<title>Run " in page and b"<summary>Every key</summary>" in page)


def page_path(run: Path | None, out: Path | None) -> Path:
    if run is None:
        raise InputError("A pretrained model has no run to report on. Give a run directory.")
    if out is None:
        out = run / "report.html"
        if out.is_file() and not _is_our_page(out):
            raise InputError(f"{out} is not a report of ours, or is damaged. Move it, or give --out.")
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} is no name for a page. Give a file that ends in .html.")
    return out


def ranked_rows(records: Sequence[Record], evaluation: Evaluation) -> list[dict[str, Any]]:
    """The evaluation's rows with their records, the best first."""
    language = evaluation.settings["rouge"]["language"]
    rows = [
        {**row, "record": record, "document": record["document"]}
        | {"source_sentences": extractable_sentences(record, language)[0]}
        for record, row in zip(records, evaluation.rows, strict=True)
    ]
    return sorted(rows, key=lambda row: -row["rouge1"])


def write_page(report: Report, out: Path) -> Path:
    page = render(report)
    try:
        replace_file(out, page)
    except OSError as error:
        raise InputError(
            f"{out} cannot be written ({error.strerror}). Choose another place with --out."
        ) from error
    return out
