"""Any source to raw rows. Nothing here knows which fields a model needs."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

from tf_summarizer.data.reading import arrow, output
from tf_summarizer.data.reading.files import read_bytes, read_file
from tf_summarizer.data.reading.objects import read_table_object
from tf_summarizer.data.reading.pairing import pair_files
from tf_summarizer.data.reading.paths import find_files, without_paired_targets
from tf_summarizer.data.reading.rows import Needs, ReadReport, Row, brief, row_from_value
from tf_summarizer.data.reading.streams import unpack
from tf_summarizer.errors import InputError

_BOUND = r"\s*(-?\d{1,15}|-?\d{1,3}(?:\.\d{1,9})?%|)\s*"
_SLICE = re.compile(rf"\[{_BOUND}:{_BOUND}\]$")


def iter_rows(source: Any, needs: Needs) -> Iterator[Row]:
    """Each row with its 1-based position, which a slice does not change."""
    return (row._replace(position=position) for position, row in enumerate(_rows(source, needs), 1) if row)


def describe_source(source: Any) -> str:
    if _is_name(source):
        return "standard input" if source == "-" else brief(source)
    if isinstance(source, list | tuple) and source and all(map(_is_name, source)):
        return brief(", ".join(map(str, source)), 400)
    return "the data"


def _is_name(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _rows(source: Any, needs: Needs) -> Iterator[Row | None]:
    """None stands for a row before the start of a slice."""
    if _is_name(source):
        return _sliced_rows(os.fsdecode(source), needs)
    if (rows := read_table_object(source, needs)) is not None:
        return rows
    if isinstance(source, set | frozenset):
        raise InputError("a set has no fixed order; give a list")
    if isinstance(source, Iterable) and not isinstance(source, bytes | bytearray | io.IOBase):
        return _item_rows(source, needs)
    raise InputError(
        f"data cannot be read from {type(source).__name__}; give a path, a list of rows or a DataFrame"
    )


def _item_rows(items: Iterable[Any], needs: Needs) -> Iterator[Row | None]:
    if isinstance(items, list | tuple) and all(map(_is_name, items)):
        unpaired = set(without_paired_targets([Path(item) for item in items], needs))
        items = [item for item in items if Path(item) in unpaired]
    for number, item in enumerate(items, 1):
        if _is_name(item) or (not isinstance(item, Mapping) and read_table_object(item, needs) is not None):
            yield from _rows(item, needs)
        else:
            yield row_from_value("<list>", number, item.tolist() if hasattr(item, "tolist") else item)


def _sliced_rows(source: str, needs: Needs) -> Iterator[Row | None]:
    """A name may end in a slice, such as `[:200]` or `[10%:20%]`."""
    span = None if os.path.exists(source) else _SLICE.search(source)
    name, start, stop = (source[: span.start()].rstrip(), *span.groups()) if span else (source, "", "")
    if not name.strip():
        raise InputError("the data path is empty; give a file, a glob or a folder")
    total = 0
    if re.search("[-%]", start + stop):  # Counting takes a pass over the data.
        if name == "-" or (os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name)):
            raise InputError("a pipe cannot be counted for this slice; use row numbers, as in [:200]")
        total = sum(1 for _ in _named_rows(name, needs))
    first, end = _offset(start or "0", total), _offset(stop, total) if stop else None
    rows = islice(_named_rows(name, needs), end)
    return (row if index >= first else None for index, row in enumerate(rows))


def _offset(bound: str, total: int) -> int:
    # Exact fractions, so that [:90%] and [-10%:] neither share a row nor lose one.
    offset = Fraction(bound[:-1]) * total / 100 if bound.endswith("%") else Fraction(bound)
    return max(0, int(offset + total if offset < 0 else offset))


def _named_rows(name: str, needs: Needs) -> Iterator[Row]:
    def is_output(path: Path) -> bool:
        rows = read_file(path, None, needs._replace(report=ReadReport()))
        return path.is_file() and any(output.is_output(row.fields) for row in islice(rows, 1))

    name = name if os.path.exists(name) or "\0" in name else os.path.expanduser(name)
    if name == "-":
        yield from _standard_input(needs)
    elif arrow.is_dataset(name):
        yield from arrow.read_dataset(name, needs)
    else:
        for path, identifier, summary_file in pair_files(find_files(name, needs, is_output), needs):
            summaries, row = read_file(summary_file, None, needs) if summary_file else (), None
            summary = "\n".join(str(each.fields.get("document", "")) for each in summaries)
            for row in read_file(path, identifier, needs):
                yield row._replace(fields={**row.fields, "summary": summary}) if summary_file else row
            if row is None:
                needs.report.note(f"{brief(path)} has no rows")


def _standard_input(needs: Needs) -> Iterator[Row]:
    if sys.stdin is None or sys.stdin.closed:
        raise InputError("standard input is closed; give a file instead")
    # Notebooks and tests replace standard input with a stream that has no bytes beneath it.
    source = getattr(sys.stdin, "buffer", None) or io.BytesIO(sys.stdin.read().encode("utf-8", "replace"))
    file = unpack("<stdin>", source)
    return read_bytes(file, None, None, needs) if file.head.strip() else iter([])
