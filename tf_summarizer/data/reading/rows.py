"""What every format is given, and what it gives back: raw rows, and a report of what it guessed."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tf_summarizer.errors import InputError

MAX_LISTED = 20


class Row(NamedTuple):
    origin: str
    line: int  # where the row starts, or its number in a format without lines
    fields: Mapping[Any, Any]
    problem: str = ""  # why the row is malformed, then "; " and the fix
    has_columns: bool = True  # False where the reader named the fields, so that column options do not apply
    position: int = 0  # in the whole source, from 1
    stored: Mapping[Any, Any] | None = None  # the cells as the file has them, where `fields` differs
    metadata: Mapping[bytes, bytes] | None = None  # of the file's Arrow schema

    @property
    def place(self) -> str:
        return f"{self.origin}:{self.line}"


@dataclass
class ReadReport:
    """Counts and remarks for one source."""

    kept: int = 0
    skipped: int = 0
    doubted: int = 0  # those of the skipped rows whose summary a model wrote and the checker doubts
    problems: list[str] = field(default_factory=list)  # the first skipped rows, as "file:line: reason"
    notes: list[str] = field(default_factory=list)  # guesses, such as a legacy encoding
    warnings: list[str] = field(default_factory=list)  # parts of the input that could not be used
    columns: list[str] = field(default_factory=list)  # those that were taken, in words
    guessed: set[str] = field(default_factory=set)  # the unset `data` keys whose value had to be guessed

    @property
    def read(self) -> int:
        return self.kept + self.skipped

    def skip(self, place: str, reason: str) -> None:
        self.skipped += 1
        if len(self.problems) < MAX_LISTED:
            self.problems.append(f"{place}: {reason}")

    def note(self, text: str) -> None:
        _add(self.notes, text)

    def warn(self, text: str) -> None:
        _add(self.warnings, text)

    def name_columns(self, roles: Mapping[str, Any]) -> None:
        _add(self.columns, ", ".join(f"{role} from {listing(keys)}" for role, keys in roles.items() if keys))

    def describe(self) -> str:
        """The counts and the first problem, in one line."""
        rows = "row" if self.read == 1 else "rows"
        line = f"{self.read:,} {rows} read, {self.kept:,} kept, {self.skipped:,} skipped"
        line += f", {self.doubted:,} of them for their doubts" if self.doubted else ""
        return f"{line} (first: {self.problems[0]})" if self.problems else line


def _add(lines: list[str], text: str) -> None:
    # A thousand shards saved the same way must not give a thousand lines.
    if text not in lines and len(lines) <= MAX_LISTED:
        lines.append(text if len(lines) < MAX_LISTED else "further notes were left out")


class Needs(NamedTuple):
    """What a format must know from whoever will interpret its rows."""

    wants: Callable[[Any], bool]  # whether a column is of use: this is how a header is told from a title
    report: ReadReport
    by_line: bool = False  # whether plain text has a row on each line, and is not one document
    encoding: str | None = None  # for text that is not Unicode, in place of a guess
    every_column: bool = False  # whether to keep columns of no use too, even those without a name


def text_row(origin: str, line: int, **fields: Any) -> Row:
    return Row(origin, line, fields, has_columns=False)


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
        return text_row(origin, line, document=value)
    if isinstance(value, tuple | list) and len(value) == 2:
        return text_row(origin, line, document=value[0], summary=value[1])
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


def brief(text: object, length: int = 400) -> str:
    """Text from a file or a library, made fit for a one-line message."""
    line = " ".join(str(text)[: 4 * length].split())
    line = "".join(character if character.isprintable() else "?" for character in line)
    return line if len(line) <= length else line[: length - 3] + "..."


def listing(names: Iterable[object], most: int = 30) -> str:
    shown = [f"'{brief(name, 40)}'" for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return (", ".join(shown[:most]) or "none") + more
