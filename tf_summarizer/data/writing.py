"""Writing rows as CSV, JSON Lines, Excel or Parquet, a few at a time, so that text stays text."""

import csv
import datetime
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tf_summarizer.data.batching import chunks
from tf_summarizer.errors import InputError

Row = Mapping[str, Any]
Rows = Callable[[], Iterator[Row]]  # each call goes through all of them
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?!\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?\Z))|[\t\r]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_GROUP_ROWS = 1024


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _text(value: Any) -> str:
    if _is_missing(value):
        return ""
    if isinstance(value, list | dict | bool):
        value = json.dumps(value, ensure_ascii=False, default=str)
    elif isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)  # spreadsheets store 7 as 7.0
    return _SURROGATE.sub("\ufffd", str(value))


def _write_csv(path: Path, columns: list[str], rows: Rows) -> None:
    def cells(values: Iterable[Any]) -> list[str]:
        return ["'" + text if _FORMULA.match(text) else text for text in map(_text, values)]

    # Without the byte-order mark, Excel takes UTF-8 for a legacy encoding.
    with open(path, "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(cells(columns))
        writer.writerows(cells(map(row.get, columns)) for row in rows())


def _write_json_lines(path: Path, _: list[str], rows: Rows) -> None:
    with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        for row in rows():
            values = {name: None if _is_missing(value) else value for name, value in row.items()}
            print(json.dumps(values, ensure_ascii=False, default=str), file=file)


def _write_excel(path: Path, columns: list[str], rows: Rows) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True, "remove_timezone": True}
    book = xlsxwriter.Workbook(path, options)
    book.set_properties({"created": datetime.datetime(2000, 1, 1)})  # so that equal rows give equal files
    sheet, as_text = book.add_worksheet(), book.add_format({"num_format": "@"})
    forms = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd", datetime.time: "hh:mm:ss"}
    as_date = {kind: book.add_format({"num_format": form}) for kind, form in forms.items()}
    sheet.set_column(0, len(columns) - 1, 20)

    def write(line: int, values: Iterable[Any]) -> None:
        for place, value in enumerate(values):
            if isinstance(value, bool):
                sheet.write_boolean(line, place, value)
            elif isinstance(value, int | float) and abs(value) < 1e15:  # Excel keeps fifteen digits
                sheet.write_number(line, place, value)
            elif type(value) in as_date:
                sheet.write_datetime(line, place, value, as_date[type(value)])
            elif text := _text(value):
                if text.startswith("<r>") and text.endswith("</r>"):  # the library would take it for markup
                    sheet.write_rich_string(line, place, text[:1], text[1:2], text[2:], as_text)
                else:
                    sheet.write_string(line, place, text, as_text)

    write(0, columns)
    for line, row in enumerate(rows(), 1):
        write(line, map(row.get, columns))
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise OSError(str(error)) from error


def _write_parquet(path: Path, columns: list[str], rows: Rows) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    # A column whose values have no one type becomes text.
    types: dict[str, Any] = dict.fromkeys(columns, pa.null())
    as_text: set[str] = set()
    for group in chunks(rows(), _GROUP_ROWS):
        for name in types.keys() - as_text:
            try:
                both = (types[name], pa.array([row.get(name) for row in group]).type)
                schemas = [pa.schema({name: kind}) for kind in both]
                types[name] = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
            except (pa.ArrowException, OverflowError, UnicodeError):
                as_text.add(name)
    as_text |= {name for name, kind in types.items() if kind == pa.null() or "struct<>" in str(kind)}
    schema = pa.schema({name: pa.string() if name in as_text else kind for name, kind in types.items()})

    def cell(row: Row, name: str) -> Any:
        value = row.get(name)
        return _text(value) if name in as_text and value is not None else value

    with open(path, "wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for group in chunks(rows(), _GROUP_ROWS):
            writer.write_table(
                pa.table({name: [cell(row, name) for row in group] for name in columns}, schema)
            )


_WRITERS = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".xlsx": _write_excel,
    ".parquet": _write_parquet,
}


def check_name(out: Path) -> None:
    if out.suffix.lower() not in _WRITERS:
        raise InputError(f"{out} names no format that we write. End it in {', '.join(_WRITERS)}.")


def check_row(out: Path, number: int, row: Row) -> None:
    """Refuse what the format would cut. `number` counts from 1."""
    if out.suffix.lower() == ".xlsx" and (
        number > _EXCEL_ROWS
        or len(row) > _EXCEL_COLUMNS
        or any(len(_text(value)) > _EXCEL_CHARACTERS for value in row.values())
    ):
        raise InputError(
            f"Row {number:,} does not fit Excel, which holds {_EXCEL_ROWS:,} rows, {_EXCEL_COLUMNS:,} "
            f"columns and {_EXCEL_CHARACTERS:,} characters in a cell. Write .csv, .jsonl or .parquet."
        )


def write_rows(path: Path, rows: Rows, first_columns: Iterable[str] = ()) -> None:
    """In the format that `path` ends in. Other columns follow `first_columns` as they occur."""
    columns = dict.fromkeys(first_columns)
    for number, row in enumerate(rows(), 1):
        check_row(path, number, row)
        columns.update(dict.fromkeys(row))
    _WRITERS[path.suffix.lower()](path, list(columns), rows)
