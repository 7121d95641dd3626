"""Raw rows: what every format gives, before any field has a meaning."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from tf_summarizer.data.reading.report import ReadReport
from tf_summarizer.errors import InputError

SURVEYED_ROWS = 20  # These show whether an unused column has longer text than the document's.
_MAX_NAMES_SHOWN = 30


class Row(NamedTuple):
    origin: str
    line: int
    """The line where the row starts, or its number in a format without lines."""
    fields: Mapping[Any, Any]
    problem: str = ""
    """Why the row is malformed, then "; " and the fix."""
    has_columns: bool = True
    """False where the reader named the fields itself, so that column options do not apply."""
    is_line: bool = False
    """True for one line of a text file, which is in `document`."""
    stored: Mapping[Any, Any] | None = None
    """With `every_column`, the cells with the types that the file gave them, where `fields` lacks those."""
    metadata: Mapping[bytes, bytes] | None = None
    """That of the file's Arrow schema."""

    @property
    def place(self) -> str:
        return f"{self.origin}:{self.line}"


@dataclass(frozen=True)
class Request:
    """What a format needs to know from whoever will interpret its rows."""

    wants: Callable[[str], bool]
    """Whether a column of this name is of use: this is how a header is told from a title."""
    report: ReadReport
    by_line: bool = False
    """Whether plain text has a row on each line, and is not one document."""
    encoding: str | None = None
    """The codec for text that is not UTF-8, in place of a guess."""
    every_column: bool = False
    """Whether columns of no use are to be kept too, even those without a name of their own."""


def bad_row(origin: str, line: int, text: str, problem: str) -> Row:
    """It keeps its text, so that an output loses nothing."""
    return Row(origin, line, {"unreadable_row": text.rstrip("\n")}, problem)


def row_from_value(origin: str, line: int, value: Any) -> Row:
    """The row for one item of a JSON array or a Python iterable."""
    if isinstance(value, Mapping):
        return Row(origin, line, value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return Row(origin, line, value._asdict())
    if isinstance(value, str | bytes):
        return Row(origin, line, {"document": value}, has_columns=False)
    if isinstance(value, tuple | list) and len(value) == 2:
        return Row(origin, line, {"document": value[0], "summary": value[1]}, has_columns=False)
    problem = f"{brief(repr(value), 40)} is not a row; give named fields or a (document, summary) pair"
    return bad_row(origin, line, repr(value), problem)


def numbered_rows(origin: str, values: Iterable[Any]) -> Iterator[Row]:
    return (row_from_value(origin, number, value) for number, value in enumerate(values, 1))


@contextmanager
def refusing(cause: str, fix: str) -> Iterator[None]:
    """Turn a library's failure into one line. On damaged input, libraries raise nearly anything."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{cause} ({brief(error, 300)}); {fix}") from error


def brief(text: object, length: int = 200) -> str:
    """Text from a file or a library, made fit for a one-line message."""
    line = " ".join(str(text)[: 4 * length].split())
    line = "".join(character if character.isprintable() else "?" for character in line)
    return line if len(line) <= length else line[: length - 3] + "..."


def listing(names: Iterable[object]) -> str:
    shown = [f"'{brief(name, 40)}'" for name in names]
    more = f" and {len(shown) - _MAX_NAMES_SHOWN} more" if len(shown) > _MAX_NAMES_SHOWN else ""
    return (", ".join(shown[:_MAX_NAMES_SHOWN]) or "none") + more
