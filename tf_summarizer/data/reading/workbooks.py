"""Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.rows import Request, Row, brief, listing
from tf_summarizer.data.reading.tables import HEADER_SEARCH_ROWS, Cells, Header, find_header, name_cells
from tf_summarizer.errors import InputError

_EXCEL_CELL_CAPACITY = 32_767
_USED_RANGE = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


def read_workbook(path: Path, name: str, request: Request) -> Iterator[Row]:
    from python_calamine import CalamineError

    try:
        _check_size(path, name)
        found = _find_table(path, name, request)
    except (CalamineError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{name} is not a readable workbook ({brief(error)}); unpack it if it is an archive, "
            "or save it as .xlsx or .docx without a password, or as CSV or text"
        ) from error
    if found is None:
        return
    sheet, header = found
    for row in name_cells(name, header, _grid(sheet), request):
        if any(isinstance(cell, str) and len(cell) == _EXCEL_CELL_CAPACITY for cell in row.fields.values()):
            request.report.note(f"{name} has cells of 32,767 characters, where Excel cuts longer text")
        yield row


def _find_table(path: Path, name: str, request: Request) -> tuple[Any, Header] | None:
    """The first visible sheet with the most wanted columns."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    best: tuple[Any, Header] | None = None
    filled = []
    # Given a file rather than a path, the library goes by content and not by extension.
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        for entry in workbook.sheets_metadata:
            if entry.typ != SheetTypeEnum.WorkSheet or entry.visible != SheetVisibleEnum.Visible:
                continue
            sheet = workbook.get_sheet_by_name(entry.name)
            if header := find_header(islice(_grid(sheet), HEADER_SEARCH_ROWS), request):
                filled.append(entry.name)
                if best is None or header.wanted > best[1].wanted:
                    best = sheet, header
    if best and len(filled) > 1:
        filled.remove(best[0].name)
        request.report.note(f"{name}: sheet {listing([best[0].name])} was read, and not {listing(filled)}")
    return best


def _grid(sheet: Any) -> Iterator[Cells]:
    if sheet.start is not None:
        for line, values in enumerate(sheet.iter_rows(), 1):
            if any(value != "" for value in values):
                yield Cells(line, values)


def _check_size(path: Path, name: str) -> None:
    """A sheet is loaded whole, as a full rectangle, so its size must be known beforehand."""
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            for member in archive.namelist():
                if member.startswith("xl/worksheets/"):
                    with archive.open(member) as sheet:
                        _check_used_range(sheet.read(4096), name)
    limits.check_unpacked(size, name)


def _check_used_range(sheet_start: bytes, name: str) -> None:
    if corner := _USED_RANGE.search(sheet_start):
        columns = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(corner[1][::-1]))
        if columns * int(corner[2]) > limits.MAX_SHEET_CELLS:
            raise InputError(
                f"{name} has a sheet that reaches cell {(corner[1] + corner[2]).decode()}, over the limit of "
                f"{limits.MAX_SHEET_CELLS:,} cells; delete the stray cells or save it as CSV"
            )
