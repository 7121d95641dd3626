"""Read records: which rows are kept, which are skipped, and what is an error."""

import logging
import os
from collections.abc import Collection, Iterator, Mapping, Sequence, Sized
from itertools import chain, groupby, islice
from typing import Any

from tf_summarizer.config import Data
from tf_summarizer.data.reading import summary_lists
from tf_summarizer.data.reading.columns import OPTIONS, Columns, Layout
from tf_summarizer.data.reading.records import BadRow, Record, RowNumber, listed_summaries, to_record
from tf_summarizer.data.reading.rows import Needs, ReadReport, Row
from tf_summarizer.data.reading.sources import describe_source, iter_rows
from tf_summarizer.errors import InputError

logger = logging.getLogger("tf_summarizer")

_ROWS_TO_SURVEY = 20
# A JSON row may lack a key, but a file that starts with this many such rows lacks the column.
_ROWS_TO_FIND_COLUMNS = 1000
_ROWS_TO_JUDGE_LISTS = 200
_NO_SUMMARY = "text alone, with no summary; add a .target file or a folder of summaries, or use a table"
Found = tuple[Row, Layout]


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

    With `whole_rows`, a malformed row is an empty record, and each record also has its row's `fields` and
    `metadata`, any `problem`, and whether its file `has_target`.
    """
    reading = _Reading(Data(**options), report or ReadReport(), kind, preferred, whole_rows)
    reading.need_target = reading.check_target = need_target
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
    options: dict[str, Any] = {"encoding": encoding, "summary_list": summary_list, "id_column": id_column}
    options.update(source_column=source_column, target_column=target_column, request_column=request_column)
    records = _Reading(Data(**options), ReadReport()).run(source, logged=True)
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


class _Reading:
    need_target = False
    check_target = True  # whether a summary that is ambiguous or misnamed is an error

    def __init__(
        self,
        data: Data,
        report: ReadReport,
        kind: str = "pairs",
        preferred: Collection[str] = (),
        whole: bool = False,
    ) -> None:
        self.data, self.report, self.kind, self.whole_rows = data, report, kind, whole
        values = {role: getattr(data, option) for role, option in OPTIONS.items()}
        named = {
            role: [value] if isinstance(value, str) else list(value)
            for role, value in values.items()
            if value or (role == "request" and value == ())
        }
        self.columns = Columns(kind, named, preferred, report)
        self._layouts: dict[frozenset[Any], Layout] = {}  # so that shards with equal columns are read alike

    def run(self, source: Any, logged: bool) -> Iterator[Record]:
        report, by_line = self.report, self.kind in ("sentences", "dialogs")
        kept_before, skipped_before = report.kept, report.skipped
        needs = Needs(self.columns.wants, report, by_line, self.data.encoding, self.whole_rows)
        files = groupby(map(self._prepared, iter_rows(source, needs)), key=lambda row: row.origin)
        found = chain.from_iterable(self._laid_out(rows) for _, rows in files)
        try:
            for row, layout, summary_list in self._with_lists_judged(found):
                if record := self._record(row, layout, summary_list):
                    report.kept += 1
                    yield record
        except GeneratorExit:  # The caller stopped early, and should still hear of what was skipped.
            if logged:
                log_report(source, report)
            raise
        if report.kept == kept_before:
            raise _nothing_usable(describe_source(source), report, report.skipped > skipped_before)
        if logged:
            log_report(source, report)

    def _prepared(self, row: Row) -> Row:
        """With the nested fields that were named, and a line of text split into its parts."""
        if (
            not row.has_columns
            and self.kind != "pairs"
            and len(row.fields) == 1
            and isinstance(row.fields["document"], str)
        ):
            first, tab, rest = row.fields["document"].partition("\t")
            if self.kind == "dialogs":
                return row._replace(fields={"document": first, "summary": rest}, stored=row.fields)
            if tab and first.strip().isdigit():  # A label may come before a sentence.
                return row._replace(fields={"document": rest}, stored=row.fields)
        for name in self.columns.dotted:
            value: Any = row.fields
            for step in name.split("."):
                value = value.get(step, ...) if isinstance(value, Mapping) else ...
            if value is not ... and name not in row.fields:
                row = row._replace(fields={**row.fields, name: value}, stored=row.stored or row.fields)
        return row

    def _laid_out(self, rows: Iterator[Row]) -> Iterator[Found]:
        """The rows of one file. Its first ones settle the layout, unless a later one brings a new column."""
        layout, sample, seen = Layout({}), list[Row](), set[Any]()
        for first in rows:
            batch = [first]
            if _is_table(first) and (not sample or any(map(self.columns.wants, first.fields.keys() - seen))):
                layout = self._settled(sample, batch, rows)
                seen.update(key for row in sample for key in row.fields)
            for row in batch:
                yield row, layout if row.has_columns else self._text_layout(row)

    def _settled(self, sample: list[Row], batch: list[Row], rows: Iterator[Row]) -> Layout:
        """Moves `rows` into `batch` and `sample` until these have the columns that are needed."""
        sample.append(batch[0])
        while True:
            more = list(islice(rows, max(len(batch), _ROWS_TO_SURVEY)))
            batch += more
            sample += filter(_is_table, more)
            keys = frozenset(key for row in sample for key in row.fields)
            layout = self._layouts.get(keys) or self.columns.layout(
                sample, self.need_target, self.check_target
            )
            if not layout.missing:
                return self._layouts.setdefault(keys, layout)
            if self.need_target and len(sample) == 1 and not more:
                return layout  # A file of one row, among files of one document each, is only a bad row.
            if not more or len(batch) >= _ROWS_TO_FIND_COLUMNS:
                raise InputError(f"{batch[0].place}: {layout.missing}")

    def _text_layout(self, row: Row) -> Layout:
        """For a row whose fields the reader named itself."""
        layout = Layout({name: [name] for name in row.fields})
        lacks_target = self.need_target and self.kind != "sentences" and not layout.has_target
        return Layout(layout.keys, missing=_NO_SUMMARY) if lacks_target or self.kind == "reviews" else layout

    def _with_lists_judged(self, found: Iterator[Found]) -> Iterator[tuple[Row, Layout, str | None]]:
        """Judge a column's lists once for all files, by the rows that follow its first list."""
        meanings: dict[Any, str] = {}
        must_judge = self.check_target and self.kind == "pairs" and not self.data.summary_list

        def is_open(row: Row, layout: Layout) -> bool:
            return must_judge and _column(layout) not in meanings and bool(listed_summaries(row, layout))

        for first in found:
            batch = [first, *islice(found, _ROWS_TO_JUDGE_LISTS if is_open(*first) else 0)]
            for row, layout in batch:
                if is_open(row, layout):
                    lists = [listed_summaries(*each) for each in batch if _column(each[1]) == _column(layout)]
                    meanings[_column(layout)] = summary_lists.judge(_column(layout), lists, self.report)
                yield row, layout, self.data.summary_list or meanings.get(_column(layout))

    def _record(self, row: Row, layout: Layout, summary_list: str | None) -> Record | None:
        problem = row.problem or layout.missing
        record: Record = {"id": RowNumber(row.position), "document": "", "summary": "", "references": []}
        try:
            record = record if problem else to_record(row, layout, self.kind, summary_list, self.report)
        except BadRow as error:
            problem = str(error)
        if self.whole_rows:
            fields = {str(name): value for name, value in (row.stored or row.fields).items()}
            problem = problem and f"{os.path.basename(row.place)}: {problem}"
            return record | {
                "fields": fields,
                "metadata": row.metadata,
                "problem": problem,
                "has_target": layout.has_target,
            }
        if problem and not self.need_target:
            raise InputError(f"{row.place}: {problem}")
        if self.need_target and not (record["document"] and record["references"]):
            self.report.skip(
                row.place, problem or f"the {'summary' if record['document'] else 'document'} is empty"
            )
            return None
        if self.need_target and _is_doubted(row, layout):
            self.report.doubted += 1
            self.report.skip(row.place, "its summary is doubted; correct it, and empty its 'doubts'")
            return None
        return record


def _is_doubted(row: Row, layout: Layout) -> bool:
    """Whether `summarize --out` wrote its summary, and gave reasons to check it."""
    doubts, predictions = (
        row.fields.get("doubts"),
        [key for key in row.fields if str(key).startswith("prediction")],
    )
    is_ours = "stop_reason" in row.fields and (not predictions or _column(layout) == predictions[-1])
    return is_ours and isinstance(doubts, Sized) and bool(str(doubts).strip("[] \n"))


def _is_table(row: Row) -> bool:
    return row.has_columns and not row.problem


def _column(layout: Layout) -> Any:
    return next(iter(layout["summary"]), None)


def _nothing_usable(name: str, report: ReadReport, has_rows: bool) -> InputError:
    if not has_rows:
        return InputError(f"{name} has no usable rows: it is empty; give data with rows, or a wider slice")
    first = report.problems[0]
    fix = "" if "; " in first else "; fill it in, or check data.source_column and data.target_column"
    return InputError(f"{name} has no usable rows ({report.skipped:,} skipped). {first}{fix}")
