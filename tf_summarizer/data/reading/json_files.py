"""JSON Lines and JSON files, told apart by content because people use both names for both."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.rows import Request, Row, row_from_value
from tf_summarizer.data.reading.streams import Text
from tf_summarizer.data.reading.turns import is_turns, names_a_speaker
from tf_summarizer.errors import InputError

_CHUNK = 1 << 18
_DECODER = json.JSONDecoder(strict=False)  # A raw tab inside a string is harmless.
_USUAL_KEYS_OF_ROWS = ("data", "rows", "records", "examples", "items")
_COMMENT_STARTS = ("//", "#", "```")
_GAP = re.compile(r"(?:[\s,\ufeff\x1a]+|(?://|#|```)[^\n]*)*+")
_OBJECT_START = re.compile(r'\s*(?:```\w*\s*)?(?:\[\s*)?\{\s*"[^"\n]*"\s*:')


def looks_like_json(head: str) -> bool:
    return bool(_OBJECT_START.match(head))


def read_json(text: Text, request: Request) -> Iterator[Row]:
    start = text.head[_gap_end(text.head, 0) :]
    if start.startswith("["):
        yield from _Scanner(text).array()
        return
    rows = _json_lines(text, request) if _has_one_value_a_line(start) else _Scanner(text).values()
    first = list(islice(rows, 2))
    may_be_table = len(first) == 1 and ".jsonl" not in Path(text.name).name.lower()
    if may_be_table and (inner := unwrap(first[0].fields, request)) is not None:
        request.report.note(f"{text.name} is one object that holds the rows; they are numbered from 1")
        yield from (row_from_value(text.name, number, value) for number, value in enumerate(inner, 1))
    else:
        yield from chain(first, rows)


def unwrap(table: Mapping[Any, Any], request: Request) -> list[Any] | None:
    """The rows of an object that is a whole table, or None if it is itself a row."""
    values = list(table.values())
    if not values or any(request.wants(str(key)) and _is_talk(table[key], request) for key in table):
        return None
    has_wanted_key = any(request.wants(str(key)) for key in table)
    if all(isinstance(value, Mapping) for value in values):
        if not has_wanted_key:  # Rows under their ids.
            return [{"id": key, **row} for key, row in table.items()]
        keys = dict.fromkeys(chain.from_iterable(values))  # Columns, as pandas writes by default.
        return [{name: column.get(key) for name, column in table.items()} for key in keys]
    if has_wanted_key and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        # Lists of token lists are the sentences of one row, not a column.
        if any(value and not isinstance(value[0], list) for value in values):
            return [dict(zip(table, cells, strict=True)) for cells in zip(*values, strict=True)]
        return None
    names, data = table.get("columns"), table.get("data")
    if isinstance(names, list) and isinstance(data, list) and all(isinstance(row, list) for row in data):
        return [dict(zip(map(str, names), row, strict=False)) for row in data]
    keys_of_rows = [key for key, value in table.items() if _holds_rows(value, request)]
    has_text_of_its_own = any(request.wants(str(key)) and isinstance(table[key], str) for key in table)
    if len(keys_of_rows) == 1 and (not has_text_of_its_own or keys_of_rows[0] in _USUAL_KEYS_OF_ROWS):
        return table[keys_of_rows[0]]
    return None


def _is_talk(value: Any, request: Request) -> bool:
    """Turns have a speaker and a text. Rows with a speaker would also have a summary or an id."""
    return (
        is_turns(value) and names_a_speaker(value[0]) and sum(request.wants(str(key)) for key in value[0]) < 2
    )


def _holds_rows(value: Any, request: Request) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, Mapping) and any(request.wants(str(key)) for key in first)


def _gap_end(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _has_one_value_a_line(start: str) -> bool:
    lines = [line.rstrip(", \t") for line in start.split("\n")]
    if not start.startswith("{") or len(lines) == 1:
        return True
    if lines[0].endswith(("{", "[")):
        return False
    # Any whole line will do, so that a broken first row is only one bad row.
    return lines[0].endswith("}") or any(line.startswith('{"') for line in lines[1:])


def _json_lines(text: Text, request: Request) -> Iterator[Row]:
    for number, line in text.lines():
        line = line.strip().rstrip(",\x1a")
        if not line:
            continue
        if line.startswith(_COMMENT_STARTS):
            request.report.note(f"{text.name}: lines that start with //, # or ``` were taken for comments")
            continue
        if line.endswith((",}", ", }")):
            line = line[: line.rindex(",")] + "}"
        try:
            value = _DECODER.decode(line)
        except RecursionError:
            raise limits.nested_too_deeply(f"{text.name}:{number}") from None
        except ValueError as error:
            yield Row(text.name, number, {}, f"{_reason(error)}; write one JSON object a line")
        else:
            yield _checked_row(text.name, number, value)


def _checked_row(name: str, line: int, value: Any) -> Row:
    cells = value.values() if isinstance(value, dict) else [value]
    if any(isinstance(cell, dict | list) for cell in cells):
        limits.check_nesting(value, f"{name}:{line}")
    return row_from_value(name, line, value)


def _reason(error: ValueError) -> str:
    detail = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else "a huge number"
    return f"not valid JSON ({detail})"


class _Scanner:
    """Values that span lines or share one, decoded from a sliding window with their line numbers."""

    def __init__(self, text: Text) -> None:
        self._text = text
        self._window = ""
        self._position = 0
        self._line = 1

    def array(self) -> Iterator[Row]:
        arrays = 0
        while self._peek() == "[":  # Joined files give several arrays in a row.
            arrays += 1
            self._advance(self._position + 1)
            while (character := self._peek()) != "]":
                if not character:
                    raise self._error("the JSON array is not closed", "check that the file is whole")
                if arrays > 1 and character != "{":
                    raise self._error("a row is a list without field names", "write each row as an object")
                yield self._row()
            self._advance(self._position + 1)
        if self._peek():
            raise self._error("there is text after the JSON array", "remove it")

    def values(self) -> Iterator[Row]:
        while self._peek():
            yield self._row()

    def _peek(self) -> str:
        """The next character that matters, or "" at the end."""
        while True:
            end = _gap_end(self._window, self._position)
            if end < len(self._window) - 2:  # Room to see the whole of a comment's mark.
                break
            # Keep the last line, which may be a comment that goes on.
            self._advance(max(self._position, self._window.rfind("\n", self._position, end) + 1))
            if not self._extend():
                end = _gap_end(self._window, self._position)
                break
        self._advance(end)
        return self._window[end : end + 1]

    def _row(self) -> Row:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._position)
            except RecursionError:
                raise limits.nested_too_deeply(self._place()) from None
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or error.pos > len(self._window) - 16
                if may_be_cut and self._extend():
                    continue
                self._advance(error.pos)
                raise self._error(_reason(error), "correct it there") from error
            except ValueError as error:
                raise self._error(_reason(error), "put it in quotes") from error
            if end - self._position > limits.MAX_ROW_CHARACTERS:
                raise self._too_long()
            row = _checked_row(self._text.name, self._line, value)
            self._advance(end)
            return row

    def _extend(self) -> bool:
        held = len(self._window) - self._position
        if held > limits.MAX_ROW_CHARACTERS:
            raise self._too_long()
        # Doubling keeps the repeated attempts on one long row linear in total.
        more = self._text.read(max(_CHUNK, min(held, limits.MAX_ROW_CHARACTERS + 1 - held)))
        if more:
            self._window, self._position = self._window[self._position :] + more, 0
        return bool(more)

    def _advance(self, position: int) -> None:
        self._line += self._window.count("\n", self._position, position)
        self._position = position

    def _place(self) -> str:
        return f"{self._text.name}:{self._line}"

    def _too_long(self) -> InputError:
        return limits.row_too_long(self._place(), "save the data as JSON Lines, one document a line")

    def _error(self, cause: str, fix: str) -> InputError:
        return InputError(f"{self._place()}: {cause}; {fix}")
