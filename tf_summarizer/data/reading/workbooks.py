"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.rows import Request, Row, listing, refusing
from tf_summarizer.data.reading.streams import Bytes
from tf_summarizer.data.reading.tables import HEADER_SEARCH_ROWS, Cells, find_header, name_cells
from tf_summarizer.errors import InputError

_EXCEL_CELL_CAPACITY = 32_767
_USED_RANGE = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


def read_workbook(file: Bytes, request: Request) -> Iterator[Row]:
    """The first visible sheet with the most wanted columns."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    name, headers = file.name, {}
    fix = "unpack it if it is an archive, or save it as .xlsx or .docx without a password, or as CSV or text"
    with refusing(f"{name} is not a readable workbook", fix):
        content = file.whole()
        if zipfile.is_zipfile(content):
            _check_used_ranges(zipfile.ZipFile(content), name)
        content.seek(0)
        workbook = CalamineWorkbook.from_filelike(content)
        for entry in workbook.sheets_metadata:
            if entry.typ == SheetTypeEnum.WorkSheet and entry.visible == SheetVisibleEnum.Visible:
                sheet = workbook.get_sheet_by_name(entry.name)
                if header := find_header(islice(_grid(sheet), HEADER_SEARCH_ROWS), request):
                    headers[entry.name] = header
        if not headers:
            return
        best = max(headers, key=lambda title: headers[title].wanted)
        if sheet.name != best:  # Sheets are large, so only the last was kept.
            sheet = workbook.get_sheet_by_name(best)
    header = headers.pop(best)
    if headers:
        request.report.note(f"{name}: sheet {listing([best])} was read, and not {listing(headers)}")
    for row in name_cells(name, header, _grid(sheet), request):
        if any(isinstance(cell, str) and len(cell) == _EXCEL_CELL_CAPACITY for cell in row.fields.values()):
            request.report.note(f"{name} has cells of 32,767 characters, where Excel cuts longer text")
        yield row._replace(stored={name: None if cell == "" else cell for name, cell in row.fields.items()})


def _grid(sheet: Any) -> Iterator[Cells]:
    if sheet.start is not None:
        for line, values in enumerate(sheet.iter_rows(), 1):
            if any(value != "" for value in values):
                yield Cells(line, list(map(_typed, values)))


def _typed(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value  # 7 is stored as 7.0.


def _check_used_ranges(archive: zipfile.ZipFile, name: str) -> None:
    """A sheet is loaded whole, as a full rectangle, so its size must be known beforehand."""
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
