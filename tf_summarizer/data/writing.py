"""Writing rows as CSV, JSON Lines, Excel or Parquet, a few at a time, so that text stays text.

A cell is a Python value, or an Arrow scalar where the input had types of its own.
"""

import base64
import csv
import datetime
import decimal
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from tf_summarizer.data.batching import chunks
from tf_summarizer.data.reading.output import WRITTEN_SUFFIXES, guarded
from tf_summarizer.errors import InputError

Row = Mapping[str, Any]
Rows = Callable[[], Iterator[Row]]  # each call goes through all of them
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767
_EXCEL_DIGITS = 15
_SURROGATE = re.compile("[\ud800-\udfff]")
_GROUP_ROWS = 1024
# Other programs' notes, such as Spark's, list the columns, and would hide those that we add.
_KEPT_METADATA = (b"pandas", b"huggingface")


def _native(value: Any) -> Any:
    if not isinstance(value, pa.Scalar):
        return value
    if value.is_valid and "[ns" in str(value.type):  # Python's times end at microseconds.
        if isinstance(value, pa.StructScalar):
            return {name: _native(item) for name, item in value.items()}
        if isinstance(value, pa.ListScalar):
            return [_native(item) for item in value.values]
        if value.value % 1000:
            return value.cast(pa.string()).as_py()
        if pa.types.is_timestamp(value.type):
            value = value.cast(pa.timestamp("us", value.type.tz))
    if value.is_valid and value.type == pa.float32():
        return float(value.cast(pa.string()).as_py())  # 0.1, not 0.10000000149
    return value.as_py()


def as_json(value: Any) -> Any:
    """With only what strict JSON has. NaN is a gap, and the rest becomes text."""
    value = _native(value)
    if isinstance(value, Mapping):
        return {str(name): as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _text(value: Any) -> str:
    value = as_json(value)
    if value is None:
        return ""
    return _SURROGATE.sub(
        "\ufffd", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )


def _write_csv(path: Path, columns: list[str], rows: Rows) -> None:
    # Without the byte-order mark, Excel takes UTF-8 for a legacy encoding.
    with open(path, "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(guarded(_text(name)) for name in columns)
        writer.writerows([guarded(_text(row.get(name))) for name in columns] for row in rows())


def _write_json_lines(path: Path, rows: Rows) -> None:
    with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        for row in rows():
            print(json.dumps(as_json(row), ensure_ascii=False), file=file)


def _is_too_long_for_excel(value: Any) -> bool:
    return len(_text(value).encode("utf-16-le")) > 2 * _EXCEL_CHARACTERS  # Excel counts an emoji as two.


def _continued(row: Row) -> Row:
    """A result that is too long for a cell goes on in further columns, so that the job is not lost."""
    cells, size = dict(row), _EXCEL_CHARACTERS // 2
    for name in [name for name, value in row.items() if _is_too_long_for_excel(value)]:
        text = _text(row[name])
        for part, start in enumerate(range(0, len(text), size), 1):
            cells[f"{name} (part {part})" if start else name] = text[start : start + size]
    return cells


def _excel_can_hold(value: Any) -> bool:
    """As a number or a time, and unchanged."""
    if isinstance(value, datetime.date | datetime.time):
        is_too_fine = getattr(value, "microsecond", 0) % 1000
        return getattr(value, "year", 2000) > 1900 and not (getattr(value, "tzinfo", None) or is_too_fine)
    if isinstance(value, decimal.Decimal):
        return len(value.normalize().as_tuple().digits) <= _EXCEL_DIGITS
    return isinstance(value, int | float) and abs(value) < 10**_EXCEL_DIGITS


def _write_excel(path: Path, columns: list[str], rows: Rows) -> None:
    import xlsxwriter

    book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
    book.set_properties({"created": datetime.datetime(2000, 1, 1)})  # so that equal rows give equal files
    sheet, as_text = book.add_worksheet(), book.add_format({"num_format": "@"})
    forms = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd", datetime.time: "hh:mm:ss"}
    as_date = {kind: book.add_format({"num_format": form}) for kind, form in forms.items()}
    sheet.set_column(0, len(columns) - 1, 20)

    def write(line: int, values: Iterable[Any]) -> None:
        for place, value in enumerate(map(_native, values)):
            if _excel_can_hold(value):
                sheet.write(line, place, value, as_date.get(type(value)))
            elif (text := _text(value)).startswith("<r>") and text.endswith("</r>"):
                # The library would take it for markup.
                sheet.write_rich_string(line, place, text[:1], text[1:2], text[2:], as_text)
            elif text:
                sheet.write_string(line, place, text, as_text)

    write(0, columns)
    for line, row in enumerate(rows(), 1):
        write(line, map(row.get, columns))
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise OSError(str(error)) from error


class _ParquetColumn:
    """Finds the type that holds all of a column's values unchanged. Failing that, it is text."""

    def __init__(self) -> None:
        self._stored: set[Any] = set()  # the types that the input gave it
        self._kinds: set[type] = set()
        self._inferred: Any = pa.null()  # None once the values have no one type
        self._has_gaps = self._has_long_numbers = False

    def see(self, values: list[Any]) -> None:
        self._stored |= {value.type if isinstance(value, pa.Scalar) else None for value in _present(values)}
        values = [_native(value) for value in values]
        self._kinds |= set(map(type, _present(values)))
        self._has_gaps |= None in values
        self._has_long_numbers |= any(type(value) is int and abs(value) > 2**53 for value in values)
        if self._inferred is not None:
            try:
                schemas = [pa.schema({"": kind}) for kind in (self._inferred, pa.array(values).type)]
                self._inferred = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
            except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
                self._inferred = None

    @property
    def _is_stored(self) -> bool:
        return len(self._stored) == 1 and None not in self._stored

    @property
    def type(self) -> Any:
        if self._is_stored:
            return next(iter(self._stored))
        if self._kinds == {datetime.date, datetime.datetime}:  # Workbooks give a date for midnight.
            return pa.timestamp("us")
        is_one_kind = len(self._kinds) == 1 or (self._kinds == {int, float} and not self._has_long_numbers)
        if self._inferred is None or not is_one_kind or "struct<>" in str(self._inferred):
            return pa.string()
        return pa.list_(pa.string()) if self._inferred == pa.list_(pa.null()) else self._inferred

    @property
    def is_whole_with_gaps(self) -> bool:
        return not self._is_stored and self._has_gaps and self.type == pa.int64()

    def array(self, values: list[Any]) -> Any:
        kind = self.type
        if self._is_stored:
            return pa.concat_arrays([pa.nulls(1, kind) if v is None else pa.repeat(v, 1) for v in values])
        values = [_native(value) for value in values]
        if kind == pa.string():
            values = [None if value is None else _text(value) for value in values]
        elif pa.types.is_timestamp(kind):
            midnight = datetime.time()
            values = [
                datetime.datetime.combine(v, midnight) if type(v) is datetime.date else v for v in values
            ]
        return pa.array(values, kind)


def _present(values: list[Any]) -> Iterator[Any]:
    return (value for value in values if value is not None)


def _pandas_note(whole_numbers: list[str]) -> bytes:
    """Without it, pandas opens whole numbers with a gap as floats, and changes the long ones."""
    types = {"pandas_type": "int64", "numpy_type": "Int64", "metadata": None}
    columns = [{"name": name, "field_name": name, **types} for name in whole_numbers]
    return json.dumps({"index_columns": [], "column_indexes": [], "columns": columns}).encode()


def _write_parquet(path: Path, names: list[str], rows: Rows, metadata: Mapping[bytes, bytes]) -> None:
    columns = {name: _ParquetColumn() for name in names}
    for group in chunks(rows(), _GROUP_ROWS):
        for name, column in columns.items():
            column.see([row.get(name) for row in group])
    notes = {key: metadata[key] for key in _KEPT_METADATA if key in metadata}
    if whole_numbers := [name for name, column in columns.items() if column.is_whole_with_gaps]:
        notes.setdefault(b"pandas", _pandas_note(whole_numbers))
    schema = pa.schema({name: column.type for name, column in columns.items()}, notes)
    with open(path, "wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for group in chunks(rows(), _GROUP_ROWS):
            arrays = [column.array([row.get(name) for row in group]) for name, column in columns.items()]
            writer.write_table(pa.table(arrays, schema=schema))


def check_name(out: Path) -> None:
    if out.suffix.lower() not in WRITTEN_SUFFIXES:
        raise InputError(f"{out} names no format that we write. End it in {', '.join(WRITTEN_SUFFIXES)}.")


def check_row(out: Path, number: int, row: Row) -> None:
    """Refuse what the format would cut. `number` counts from 1."""
    if out.suffix.lower() == ".xlsx" and (
        number > _EXCEL_ROWS
        or len(row) > _EXCEL_COLUMNS
        or any(map(_is_too_long_for_excel, (*row, *row.values())))
    ):
        raise InputError(
            f"Row {number:,} does not fit Excel, which holds {_EXCEL_ROWS:,} rows, {_EXCEL_COLUMNS:,} "
            f"columns and {_EXCEL_CHARACTERS:,} characters in a cell. Write .csv, .jsonl or .parquet."
        )


def write_rows(
    path: Path, rows: Rows, first_columns: Iterable[str] = (), metadata: Mapping[bytes, bytes] | None = None
) -> None:
    """In the format that `path` ends in. Other columns follow `first_columns` as they occur.

    `metadata` is that of the input's Arrow schema.
    """
    suffix, columns = path.suffix.lower(), dict.fromkeys(first_columns)

    def fitted() -> Iterator[Row]:
        return map(_continued, rows()) if suffix == ".xlsx" else rows()

    for number, row in enumerate(fitted(), 1):
        columns.update(dict.fromkeys(row))
        check_row(path, number, columns)
    if suffix == ".csv":
        _write_csv(path, list(columns), fitted)
    elif suffix == ".xlsx":
        _write_excel(path, list(columns), fitted)
    elif suffix == ".parquet":
        _write_parquet(path, list(columns), fitted, metadata or {})
    else:
        _write_json_lines(path, fitted)
