"""Scoring summaries that were made elsewhere: which column holds them, and which row each belongs to."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tf_summarizer.checking.checker import Checker
from tf_summarizer.config import Config, Data
from tf_summarizer.data.reading import ReadReport, Record
from tf_summarizer.data.reading.cells import BadCell, as_sentence, as_text, is_prose, unspelled
from tf_summarizer.data.reading.columns import ID_NAMES, simplify
from tf_summarizer.data.reading.output import is_output
from tf_summarizer.data.reading.paths import split_name
from tf_summarizer.data.reading.plain_text import file_lines
from tf_summarizer.data.reading.reader import log_report
from tf_summarizer.data.reading.records import RowNumber
from tf_summarizer.data.reading.rows import Needs, Row, listing
from tf_summarizer.data.reading.sources import iter_rows
from tf_summarizer.data.reading.summary_lists import evident_meaning
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.bertscore import scorer_for
from tf_summarizer.evaluation.scoring import Evaluation, evaluate
from tf_summarizer.results import Result

_PREDICTION = re.compile(
    r"(?:(?:pred|predict|predicted|prediction|candidate|hyp|hypo|hypothesis|gen|generated|generation)s?"
    r"(?:summary|summaries|text|output)?|(?:model|system)(?:summary|output|prediction))\d*"
)
_EITHER = ("output", "summary")  # A reference has these names as often as a prediction has.
_OURS = re.compile(r"summary|prediction(?:_\d+)?")
_BY_LINE = (".txt", ".hypo", ".hyp", ".candidate", ".pred", ".decoded", ".target", ".tgt", ".out")
_RENAME = "Name the one to score 'prediction', and give the others names that say otherwise."


class Prediction(NamedTuple):
    text: str
    identifier: str = ""
    beside: frozenset[str] = frozenset()
    """The texts in the row's other cells, which may show whose prediction it is."""
    is_ours: bool = False


def read_predictions(file: str, data: Data, records: Sequence[Record] = ()) -> list[Prediction]:
    """A text file has a prediction on each line. `records` show if a column only holds their references."""
    ids = [simplify(name) for name in (data.id_column, *ID_NAMES) if name]

    def wants(name: str) -> bool:
        return simplify(name) in (*ids, *_EITHER) or bool(_PREDICTION.fullmatch(simplify(name)))

    needs = Needs(wants, ReadReport(), encoding=data.encoding, every_column=True)
    if split_name(Path(file))[1] in _BY_LINE and Path(file).is_file():
        predictions = [Prediction(line.strip()) for _, line in file_lines(Path(file), needs)]
    else:
        rows = list(iter_rows(file, needs))
        predictions = _from_table(rows, ids, records, needs.report) if rows else []
    log_report(file, needs.report)
    return predictions


def _from_table(
    rows: list[Row], ids: list[str], records: Sequence[Record], report: ReadReport
) -> list[Prediction]:
    for row in rows:
        if row.problem:
            raise InputError(f"{row.place}: {row.problem}")
    names = list(dict.fromkeys(str(name) for row in rows for name in row.fields))
    column = _column(rows[0].origin, names) if rows[0].has_columns else "document"
    identifier = next((name for choice in ids for name in names if simplify(name) == choice), None)
    if rows[0].has_columns:
        report.name_columns({"prediction": [column], "id": identifier and [identifier]})
    lists = [_sentences(row, column) for row in rows]
    if evident_meaning(lists) == "references":
        raise InputError(f"{listing([column])} holds several predictions in a row. Keep one of them.")
    texts = ["\n".join(sentences) for sentences in lists]
    others = {name: [_cell_text(row.fields.get(name)) for row in rows] for name in names if name != column}
    if simplify(column) in _EITHER and not is_output(names):
        _refuse_references(rows[0].origin, column, texts, others, records)
    return [
        Prediction(
            text,
            others[identifier][index] if identifier else "",
            frozenset(cells[index] for cells in others.values()),
            is_output(names),
        )
        for index, text in enumerate(texts)
    ]


def _column(file: str, names: list[str]) -> str:
    if is_output(names):  # The last job's summaries stand just before its stop reasons.
        last = max(place for place, name in enumerate(names) if re.fullmatch(r"stop_reason(_\d+)?", name))
        if last and _OURS.fullmatch(names[last - 1]):
            return names[last - 1]
    found = [name for name in names if _PREDICTION.fullmatch(simplify(name))]
    for choice in _EITHER:
        found = found or [name for name in names if simplify(name) == choice]
    if len(found) > 1:
        raise InputError(f"In {file}, each of {listing(found)} could hold the predictions. {_RENAME}")
    if not found:
        raise InputError(f"{file} has the columns {listing(names)}; name one 'prediction'")
    return found[0]


def _refuse_references(
    file: str, column: str, texts: list[str], others: dict[str, list[str]], records: Sequence[Record]
) -> None:
    """Beside a column of other text, one that repeats the references is no perfect prediction."""
    known = {text for record in records for text in (*record["references"], record["document"])}
    known.update(record.get("request") for record in records)
    if records and 2 * sum(text in known for text in texts) > min(len(texts), len(records)):
        rivals = [
            name for name, cells in others.items() if known.isdisjoint(cells) and any(map(is_prose, cells))
        ]
        if rivals := [name for name in rivals if simplify(name) not in ID_NAMES]:
            raise InputError(
                f"In {file}, {listing([column])} holds the references, so the predictions may be in "
                f"{listing(rivals)}. {_RENAME}"
            )


def _sentences(row: Row, column: str) -> list[str]:
    value = unspelled(row.fields.get(column))
    try:
        return list(filter(None, map(as_sentence, value if isinstance(value, list) else [value])))
    except BadCell as error:
        raise InputError(f"{row.place}: the prediction is not text ({error}); give text") from error


def _cell_text(value: Any) -> str:
    try:
        return as_sentence(value) if isinstance(value, list) else as_text(value)
    except BadCell:
        return ""  # A cell that is not text says nothing of whose row this is.


def _by_id(records: Sequence[Record], rows: list[Prediction]) -> list[Prediction] | None:
    ids, theirs = [record["id"] for record in records], [row.identifier for row in rows]
    if all(isinstance(identity, RowNumber) for identity in ids) and not _are_row_numbers(rows, int(ids[0])):
        return None
    waiting = defaultdict(list)
    for row in reversed(rows):
        waiting[row.identifier].append(row)
    # An id that repeats keeps its order, which needs as many on both sides.
    counts = Counter(theirs)
    if any(counts[identity] != count for identity, count in Counter(ids).items()):
        return None
    return [waiting[identity].pop() for identity in ids]


def _are_row_numbers(rows: list[Prediction], first: int) -> bool:
    """Data without ids is numbered by us. Another program's ids may be numbers too, and mean other rows."""
    theirs = [row.identifier for row in rows]
    if rows and rows[0].is_ours:
        theirs.sort(key=lambda identity: (len(identity), identity))
    return any(theirs == [str(start + step) for step in range(len(rows))] for start in (1, first))


def _by_document(records: Sequence[Record], rows: list[Prediction]) -> list[Prediction] | None:
    holders = defaultdict(list)
    for row in rows:
        for text in row.beside:
            holders[text].append(row)
    matched = []
    for record in records:
        if not (candidates := holders[record["document"]]):
            return None
        # Of rows with the same document, the first that has this record's request and summary.
        marks = {record.get("request"), record["summary"]}
        matched.append(max(candidates, key=lambda row: len(row.beside & marks)))
        candidates.remove(matched[-1])
    return matched


def _by_position(records: Sequence[Record], rows: list[Prediction], file: str) -> list[Prediction]:
    theirs = [row.identifier for row in rows]
    has_ids = not all(isinstance(record["id"], RowNumber) for record in records)
    is_index = not has_ids and theirs == [str(number) for number in range(len(rows))]
    if any(theirs) and not is_index:
        unmatched = Counter(record["id"] for record in records) - Counter(theirs)
        example = f", such as {listing([next(iter(unmatched))])}" if has_ids and unmatched else ""
        raise InputError(
            f"The ids in {file} do not match the data's {'ids' if has_ids else 'row numbers'}{example}. Set "
            "data.id_column to a column that both files have, or remove the id column to match by position."
        )
    if len(rows) != len(records):
        raise InputError(
            f"{file} has {len(rows)} predictions for {len(records)} usable rows. "
            "Give one for each, or give both files ids."
        )
    present = set().union(*(row.beside for row in rows))
    for record, row in zip(records, rows, strict=True):
        if any(
            is_prose(text) and text in present and text not in row.beside
            for text in (record["document"], record["summary"])
        ):
            raise InputError(
                f"The rows of {file} are not in the data's order. Sort them, or give both files ids."
            )
    return rows


def read_results(file: str, records: Sequence[Record], config: Config) -> list[Result]:
    rows = read_predictions(file, config.data, records)
    ways = [_by_id, _by_document]
    if all(isinstance(record["id"], RowNumber) for record in records):
        ways.reverse()  # A document is better proof than a row's number.
    matched = ways[0](records, rows) or ways[1](records, rows) or _by_position(records, rows, file)
    return [
        Result(id=record["id"], summary=row.text, stop_reason="end")
        for record, row in zip(records, matched, strict=True)
    ]


def evaluate_predictions(file: str, records: Sequence[Record], config: Config) -> Evaluation:
    results = read_results(file, records, config)
    scorer = scorer_for(config.monitor, [record["summary"] for record in records])
    return evaluate(
        records, results, scorer, config, checker=Checker.of(config), settings={"predictions": file}
    )
