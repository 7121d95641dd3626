"""Read summaries that were made elsewhere."""

from pathlib import Path
from typing import NamedTuple

from tf_summarizer.config import Data
from tf_summarizer.data.reading.cells import BadCell, as_sentence, as_text, plain
from tf_summarizer.data.reading.columns import ID_NAMES, simplify
from tf_summarizer.data.reading.paths import split_name
from tf_summarizer.data.reading.reader import log_report
from tf_summarizer.data.reading.report import ReadReport
from tf_summarizer.data.reading.rows import Request, Row, listing
from tf_summarizer.data.reading.sources import iter_rows
from tf_summarizer.data.reading.streams import Text, open_bytes
from tf_summarizer.errors import InputError

# Best first: beside a prediction, "summary" is the reference.
_NAMES = ("prediction", "predictions", "candidate", "hypothesis", "generated", "output", "summary")
_BY_LINE = (".txt", ".hypo", ".hyp", ".candidate", ".pred", ".decoded", ".target", ".tgt", ".out")


class Prediction(NamedTuple):
    identifier: str | None
    text: str


def read_predictions(file: str, data: Data) -> list[Prediction]:
    """A text file has a prediction on each line."""
    ids = [simplify(name) for name in (data.id_column, *ID_NAMES) if name]
    request = Request(lambda name: simplify(name) in (*ids, *_NAMES), ReadReport(), encoding=data.encoding)
    if split_name(Path(file))[1] in _BY_LINE and Path(file).is_file():
        with open_bytes(Path(file)) as content:
            predictions = [Prediction(None, line.strip()) for _, line in Text(content, request).lines()]
    else:
        predictions = [_prediction(row, ids, request.report) for _, row in iter_rows(file, request)]
    log_report(file, request.report)
    return predictions


def _prediction(row: Row, ids: list[str], report: ReadReport) -> Prediction:
    if row.problem:
        raise InputError(f"{row.place}: {row.problem}")
    keys = {simplify(str(key)): key for key in row.fields}
    text, identifier = (
        next((keys[name] for name in names if name in keys), None)
        for names in (_NAMES if row.has_columns else ["document"], ids)
    )
    if text is None:
        raise InputError(
            f"{row.place} has the columns {listing(row.fields)}; name one 'prediction' or 'summary'"
        )
    if row.has_columns:
        report.name_columns(
            f"prediction from {listing([text])}"
            + (f", id from {listing([identifier])}" if identifier else "")
        )
    try:
        value = plain(row.fields[text])
        if isinstance(value, list) and len(value) > 1:
            report.note(f"the lists in {listing([text])} were read as the sentences of one prediction")
        sentences = map(as_sentence, value if isinstance(value, list) else [value])
        return Prediction(as_text(row.fields.get(identifier)) or None, "\n".join(filter(None, sentences)))
    except BadCell as error:
        raise InputError(f"{row.place}: the prediction or its id is not text ({error}); give text") from error
