"""Any source to raw rows. Nothing here knows which fields a model needs."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from tf_summarizer.data.reading import arrow
from tf_summarizer.data.reading.files import read_entry, read_standard_input
from tf_summarizer.data.reading.objects import read_mapping, read_table_object
from tf_summarizer.data.reading.output import is_output
from tf_summarizer.data.reading.pairing import Entry, pair_files, without_paired_targets
from tf_summarizer.data.reading.paths import find_files
from tf_summarizer.data.reading.report import ReadReport
from tf_summarizer.data.reading.rows import Request, Row, brief, row_from_value
from tf_summarizer.errors import InputError

_BOUND = r"\s*(-?\d{1,15}|-?\d{1,3}(?:\.\d{1,9})?%|)\s*"
_SLICE = re.compile(rf"\[{_BOUND}:{_BOUND}\]$")


def iter_rows(source: Any, request: Request) -> Iterator[tuple[int, Row]]:
    """Each row with its 1-based position, which a slice does not change."""
    return ((position, row) for position, row in enumerate(_rows(source, request), 1) if row)


def describe_source(source: Any) -> str:
    if _is_name(source):
        return "standard input" if source == "-" else brief(source, 400)
    if isinstance(source, list | tuple) and source and all(map(_is_name, source)):
        return brief(", ".join(map(str, source)), 400)
    return "the data"


def _is_name(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _rows(source: Any, request: Request) -> Iterator[Row | None]:
    """None stands for a row before the start of a slice."""
    if _is_name(source):
        return _sliced_rows(os.fsdecode(source), request)
    if isinstance(source, Mapping):
        return read_mapping(source, request)
    if (rows := read_table_object(source, request)) is not None:
        return rows
    if isinstance(source, set | frozenset):
        raise InputError("a set has no fixed order; give a list")
    if isinstance(source, Iterable) and not isinstance(source, bytes | bytearray | io.IOBase):
        return _item_rows(source, request)
    raise InputError(
        f"data cannot be read from {type(source).__name__}; give a path, a list of rows or a DataFrame"
    )


def _item_rows(items: Iterable[Any], request: Request) -> Iterator[Row | None]:
    if isinstance(items, list | tuple) and all(map(_is_name, items)):
        unpaired = set(without_paired_targets([Path(item) for item in items], request))
        items = [item for item in items if Path(item) in unpaired]
    for number, item in enumerate(items, 1):
        if _is_name(item) or read_table_object(item, request) is not None:
            yield from _rows(item, request)
        else:
            yield row_from_value("<list>", number, item.tolist() if hasattr(item, "tolist") else item)


def _sliced_rows(source: str, request: Request) -> Iterator[Row | None]:
    """A name may end in a slice, such as `[:200]` or `[10%:20%]`."""
    span = None if os.path.exists(source) else _SLICE.search(source)
    name, start, stop = (source[: span.start()].rstrip(), *span.groups()) if span else (source, "", "")
    if not name.strip():
        raise InputError("the data path is empty; give a file, a glob or a folder")
    total = 0
    if re.search("[-%]", start + stop):  # Counting takes a pass over the data.
        if name == "-" or (os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name)):
            raise InputError("a pipe cannot be counted for this slice; use row numbers, as in [:200]")
        total = sum(1 for _ in _named_rows(name, request))
    first, end = _offset(start or "0", total), _offset(stop, total) if stop else None
    rows = islice(_named_rows(name, request), end)
    return (row if index >= first else None for index, row in enumerate(rows))


def _offset(bound: str, total: int) -> int:
    # Exact fractions, so that [:90%] and [-10%:] neither share a row nor lose one.
    offset = Fraction(bound[:-1]) * total / 100 if bound.endswith("%") else Fraction(bound)
    return max(0, int(offset + total if offset < 0 else offset))


def _is_output(request: Request, path: Path) -> bool:
    rows = read_entry(Entry(path, ""), replace(request, report=ReadReport()))
    return path.is_file() and any(is_output(row.fields) for row in islice(rows, 1))


def _named_rows(name: str, request: Request) -> Iterator[Row]:
    name = name if os.path.exists(name) or "\0" in name else os.path.expanduser(name)
    if name == "-":
        yield from read_standard_input(request)
    elif arrow.is_dataset(name):
        yield from arrow.read_dataset(name, request)
    else:
        for entry in pair_files(find_files(name, request, partial(_is_output, request)), request):
            row = None
            for row in read_entry(entry, request):
                yield row
            if row is None:
                request.report.note(f"{brief(entry.path, 400)} has no rows")
