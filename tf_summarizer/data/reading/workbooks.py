"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

import xlfmt

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.columns import ID_NAMES, simplify
from tf_summarizer.data.reading.rows import Needs, Row, listing, refusing
from tf_summarizer.data.reading.streams import Bytes
from tf_summarizer.data.reading.tables import HEADER_SEARCH_ROWS, Cells, find_header, name_cells
from tf_summarizer.errors import InputError

_EXCEL_CELL_CAPACITY = 32_767
_USED_RANGE = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


def read_workbook(file: Bytes, needs: Needs) -> Iterator[Row]:
    """The first visible sheet with the most wanted columns."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    name, headers = file.name, {}
    fix = "unpack it if it is an archive, or save it as .xlsx or .docx without a password, or as CSV or text"
    with refusing(f"{name} is not a readable workbook", fix):
        content = file.whole()
        parts = _checked_parts(content, name) if content.startswith(b"PK") else []
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for entry in workbook.sheets_metadata:
            if entry.typ == SheetTypeEnum.WorkSheet and entry.visible == SheetVisibleEnum.Visible:
                sheet = workbook.get_sheet_by_name(entry.name)
                if header := find_header(islice(_grid(sheet), HEADER_SEARCH_ROWS), needs):
                    headers[entry.name] = header
        if not headers:
            return
        best = max(headers, key=lambda title: headers[title].wanted)
        if sheet.name != best:  # Sheets are large, so only the last was kept.
            sheet = workbook.get_sheet_by_name(best)
    header = headers.pop(best)
    if headers:
        needs.report.note(f"{name}: sheet {listing([best])} was read, and not {listing(headers)}")
    offset = (sheet.start or (0, 0))[1]
    shown = {
        key: offset + index
        for index, key in enumerate(header.names)
        if needs.wants(key) and simplify(key) not in ID_NAMES
    }
    # The fast library gives no number formats, so the slow one starts only when a number is to be read.
    formats = _formats(content, best, name) if "xl/workbook.xml" in parts else None
    for row in name_cells(name, header, _grid(sheet), needs):
        if any(isinstance(cell, str) and len(cell) == _EXCEL_CELL_CAPACITY for cell in row.fields.values()):
            needs.report.note(f"{name} has cells of 32,767 characters, where Excel cuts longer text")
        stored = {key: None if cell == "" else cell for key, cell in row.fields.items()}
        numbers = [key for key, cell in stored.items() if type(cell) in (int, float) and key in shown]
        if formats and numbers:
            codes = next(codes for line, codes in formats if line == row.line)
            texts = {key: _as_shown(stored[key], codes[shown[key]]) for key in numbers}
            row = row._replace(fields={**row.fields, **texts})
        yield row._replace(stored=stored)


def _formats(content: bytes, title: str, name: str) -> Iterator[tuple[int, list[str | None]]]:
    import openpyxl

    with refusing(f"the number formats of {name} cannot be read", "save it again, or as CSV"):
        sheet = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)[title]
        sheet.reset_dimensions()  # Some programs state them wrongly.
        for line, cells in enumerate(sheet.iter_rows(), 1):
            yield line, [cell.number_format for cell in cells]


def _as_shown(number: Any, code: str | None) -> Any:
    return number if code in (None, "General", "@") else str(xlfmt.format_value(number, code))


def _grid(sheet: Any) -> Iterator[Cells]:
    if sheet.start is not None:
        for line, values in enumerate(sheet.iter_rows(), 1):
            if any(value != "" for value in values):
                yield Cells(line, list(map(_typed, values)))


def _typed(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value  # 7 is stored as 7.0.


def _checked_parts(content: bytes, name: str) -> list[str]:
    """A sheet is loaded whole, as a full rectangle, so its size must be known beforehand."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    for part in archive.namelist():
        if part.startswith("xl/worksheets/") and (
            corner := _USED_RANGE.search(archive.open(part).read(4096))
        ):
            columns = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(corner[1][::-1]))
            if columns * int(corner[2]) > limits.MAX_SHEET_CELLS:
                raise InputError(
                    f"{name} has a sheet that reaches cell {(corner[1] + corner[2]).decode()}, over the "
                    f"limit of {limits.MAX_SHEET_CELLS:,} cells; delete the stray cells or save it as CSV"
                )
    return archive.namelist()
