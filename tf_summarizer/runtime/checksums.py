"""Checksums that show damage to a file, a JSON value or one line of a log."""

import json
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

_FIELD = "_checksum"
_TIMINGS = ("time", "tokens_per_second")  # left out, so that two equal runs write equal checksums


def of_files(paths: Iterable[Path]) -> str:
    crc = 0
    for path in paths:
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                crc = zlib.crc32(block, crc)
    return f"{crc:08x}"


def of_value(value: Any) -> str:
    """It ignores how the JSON is laid out: spacing, line ends and the order of keys."""
    return f"{zlib.crc32(json.dumps(value, sort_keys=True).encode()):08x}"


def sealed(row: Mapping[str, Any]) -> dict[str, Any]:
    return {**row, _FIELD: of_value({name: value for name, value in row.items() if name not in _TIMINGS})}


def unsealed(line: bytes) -> dict[str, Any]:
    """The row that was sealed, or a ValueError. Rows of release 0.1.0 have no checksum."""
    row = json.loads(line)
    if not isinstance(row, dict):
        raise ValueError("a line is no JSON object")
    if (checksum := row.pop(_FIELD, None)) is not None and checksum != sealed(row)[_FIELD]:
        raise ValueError("a line does not match its checksum")
    return row
