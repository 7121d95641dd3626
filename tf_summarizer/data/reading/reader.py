"""Read records: which rows are kept, which are skipped, and what is an error."""

import logging
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, NamedTuple

from tf_summarizer.config import Data
from tf_summarizer.data.reading import summary_lists
from tf_summarizer.data.reading.columns import ColumnFinder, Layout, Named
from tf_summarizer.data.reading.kinds import Kind
from tf_summarizer.data.reading.records import BadRow, Record, RowNumber, listed_summaries, to_record
from tf_summarizer.data.reading.report import ReadReport
from tf_summarizer.data.reading.rows import SURVEYED_ROWS, Request, Row
from tf_summarizer.data.reading.sources import describe_source, iter_rows
from tf_summarizer.data.reading.survey import refuse_longer_column
from tf_summarizer.errors import InputError

logger = logging.getLogger("tf_summarizer")

# A JSON row may lack a key, but a file that starts with this many such rows lacks the column.
_ROWS_TO_FIND_COLUMNS = 1000
_ROWS_TO_JUDGE_LISTS = 200


def iter_records(
    source: Any,
    *,
    need_target: bool = True,
    report: ReadReport | None = None,
    kind: str = "pairs",
    preferred: Collection[str] = (),
    whole_rows: bool = False,
    **options: Any,
) -> Iterator[Record]:
    """Stream the records of a source, in order. `kind` may also be "sentences", "dialogs" or "reviews".

    `options` are those of `read_records`. The column options named in `preferred` give way to the usual
    names in a file that lacks their column.

    With `need_target`, rows that are malformed or lack a document or a summary are skipped and
    counted in `report`, or logged if there is none. Without it, each row gives one record, and a
    malformed row is an error. Bad input raises `InputError`.

    With `whole_rows`, a malformed row is an empty record, and each record also has its row's `fields`, any
    `problem`, and whether its file `has_target`.
    """
    reading = _Reading(
        Data(**options), need_target, need_target, report or ReadReport(), kind, preferred, whole_rows
    )
    return reading.run(source, logged=report is None)


def read_records(
    source: Any,
    *,
    source_column: str | Sequence[str] | None = None,
    target_column: str | None = None,
    request_column: str | Sequence[str] | None = None,
    id_column: str | None = None,
    encoding: str | None = None,
    summary_list: str | None = None,
) -> list[Record]:
    """Every row of a source, as dicts with "id", "document", "summary", "references" and any "request".

    The source is a path, a glob, a folder or a list of these, "hf:NAME[:CONFIG]:SPLIT", a list of
    dicts or of (document, summary) pairs, a DataFrame or a `tf.data.Dataset`. The options are the
    config's `data` keys. A missing document or summary is "". No row is dropped: a malformed one
    raises `InputError` with its file and line.
    """
    options: dict[str, Any] = {
        "source_column": source_column,
        "target_column": target_column,
        "request_column": request_column,
        "id_column": id_column,
        "encoding": encoding,
        "summary_list": summary_list,
    }
    records = _Reading(Data(**options), False, True, ReadReport()).run(source, logged=True)
    return [record | {"id": str(record["id"])} for record in records]  # Plain text, and no `RowNumber`.


def log_report(source: Any, report: ReadReport) -> None:
    # Rows that a program built itself have the columns that it gave them.
    for columns in report.columns if describe_source(source) != "the data" else ():
        logger.info("Columns: %s", columns, extra={"aside": True})
    for note in (*report.notes, *report.warnings):
        logger.warning("%s", note)
    if report.skipped:
        logger.warning("%s: %s", describe_source(source), report.describe())
        for problem in report.problems[1:]:
            logger.warning("also skipped %s", problem)


class _Found(NamedTuple):
    position: int
    row: Row
    layout: Layout
    missing: str = ""
    summary_list: str | None = None
    fields: Any = None  # as the file has them


@dataclass(frozen=True)
class _Reading:
    data: Data
    need_target: bool
    check_target: bool
    """Whether an ambiguous or misnamed summary column is an error."""
    report: ReadReport
    kind: str = "pairs"
    preferred: Collection[str] = ()
    whole_rows: bool = False

    def run(self, source: Any, logged: bool) -> Iterator[Record]:
        report = self.report
        kept_before, skipped_before = report.kept, report.skipped
        try:
            found = self._surveyed(self._find_columns(source))
            if self.check_target:
                found = self._settle_lists(found)
            for _, rows_of_file in groupby(found, key=lambda each: each.row.origin):
                for record in self._read_file(rows_of_file):
                    report.kept += 1
                    yield record
        except GeneratorExit:  # The caller stopped early, and should still hear of what was skipped.
            self._finish(source, logged)
            raise
        if report.kept == kept_before:
            raise _nothing_usable(source, report, has_rows=report.skipped > skipped_before)
        self._finish(source, logged)

    def _find_columns(self, source: Any) -> Iterator[_Found]:
        data = self.data
        requests = None if data.request_column is None else _names(data.request_column)
        named = Named(
            _names(data.source_column), data.target_column, data.id_column, tuple(self.preferred), requests
        )
        kind = None if self.kind == "pairs" else Kind(self.kind, named, self.need_target, self.report)
        by_line = self.kind in ("sentences", "dialogs")
        rows = iter_rows(
            source, Request((kind or named).wants, self.report, by_line, data.encoding, self.whole_rows)
        )
        for _, rows_of_file in groupby(rows, key=lambda item: item[1].origin):
            finder = ColumnFinder(named, self.report)
            for position, row in rows_of_file:
                fields, row = row.stored or row.fields, kind.convert(row) if kind else row
                if row.problem:
                    yield _Found(position, row, Layout(), fields=fields)
                    continue
                layout = finder.layout(row)
                need_target = self.need_target or (self.check_target and bool(layout.named.target))
                yield _Found(position, row, layout, finder.missing(row, layout, need_target), fields=fields)

    def _surveyed(self, found: Iterator[_Found]) -> Iterator[_Found]:
        seen = {Layout()}
        for first in found:
            batch = [first, *islice(found, 0 if first.layout in seen else SURVEYED_ROWS - 1)]
            for layout in dict.fromkeys(each.layout for each in batch if each.layout not in seen):
                refuse_longer_column([each.row for each in batch if each.layout == layout], layout)
                seen.add(layout)
            yield from batch

    def _settle_lists(self, found: Iterator[_Found]) -> Iterator[_Found]:
        """Judge a column's lists once for all files, by the rows that follow its first list."""
        meanings: dict[tuple[Any, ...], str] = {}

        def is_open(each: _Found) -> bool:
            is_settled = self.data.summary_list or each.layout.targets in meanings
            return not is_settled and bool(listed_summaries(each.row, each.layout))

        for first in found:
            if not meanings and not is_open(first):
                yield first
                continue
            batch = [first, *islice(found, _ROWS_TO_JUDGE_LISTS if is_open(first) else 0)]
            for each in batch:
                targets = each.layout.targets
                if is_open(each):
                    lists = (listed_summaries(o.row, o.layout) for o in batch if o.layout.targets == targets)
                    meanings[targets] = summary_lists.judge(
                        str(targets[0]), [*filter(None, lists)], self.report
                    )
                yield each._replace(summary_list=meanings.get(targets))

    def _read_file(self, rows: Iterable[_Found]) -> Iterator[Record]:
        # Until one row has the columns, it is open whether a row or the whole file lacks them.
        has_columns, lacking, complaint = False, 0, ""
        held: list[Record] = []
        for found in rows:
            position, row, layout, missing, summary_list, _ = found
            if row.problem:
                yield from self._rejected(found, row.problem, held)
                continue
            if layout.target_doubt:
                if self.check_target:
                    raise InputError(layout.target_doubt)
                self.report.note(layout.target_doubt)
            if missing:
                lacking += 1
                complaint = complaint or f"{row.place}: {missing}"
                if not has_columns and lacking >= _ROWS_TO_FIND_COLUMNS:
                    raise InputError(complaint)
                if self.need_target and not (layout.sources and layout.has_target):
                    yield from self._rejected(found, missing, held)
                    continue
            else:
                has_columns = True
            try:
                record = to_record(row, layout, position, self.data.summary_list or summary_list, self.report)
            except BadRow as error:
                yield from self._rejected(found, str(error), held)
                continue
            if row.has_columns and layout.sources:
                self.report.name_columns(layout.describe())
            if self.need_target and not (record["document"] and record["references"]):
                self.report.skip(row.place, f"the {'summary' if record['document'] else 'document'} is empty")
                continue
            held.append(record | self._row_of(found, ""))
            if has_columns:
                yield from held
                held.clear()
        # A file of one row, among files of one document each, is only a bad row.
        if not has_columns and (held or lacking > 1):
            raise InputError(complaint)

    def _row_of(self, found: _Found, problem: str) -> Record:
        if not self.whole_rows:
            return {}
        return {
            "fields": {str(name): value for name, value in found.fields.items()},
            "metadata": found.row.metadata,
            "problem": problem,
            "has_target": found.layout.has_target,
        }

    def _rejected(self, found: _Found, problem: str, held: list[Record]) -> Iterator[Record]:
        """Nothing, or with `whole_rows` a record that keeps the row's place behind those that are `held`."""
        place = found.row.place
        if self.whole_rows:
            blank = {"id": RowNumber(found.position), "document": "", "summary": "", "references": []}
            record = blank | self._row_of(found, f"{os.path.basename(place)}: {problem}")
            if held:
                held.append(record)
            else:
                yield record
        elif self.need_target:
            self.report.skip(place, problem)
        else:
            raise InputError(f"{place}: {problem}")

    def _finish(self, source: Any, logged: bool) -> None:
        if logged:
            log_report(source, self.report)


def _names(option: str | Sequence[str] | None) -> tuple[str, ...]:
    return tuple(filter(None, [option] if isinstance(option, str) else option or ()))


def _nothing_usable(source: Any, report: ReadReport, *, has_rows: bool) -> InputError:
    name = describe_source(source)
    if not has_rows:
        return InputError(f"{name} has no usable rows: it is empty; give data with rows, or a wider slice")
    first = report.problems[0]
    fix = "" if "; " in first else "; fill it in, or check data.source_column and data.target_column"
    return InputError(f"{name} has no usable rows ({report.skipped:,} skipped). {first}{fix}")
