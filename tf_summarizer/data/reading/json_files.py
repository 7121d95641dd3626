"""JSON Lines and JSON files, told apart by content because people use both names for both."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.cells import names_a_speaker
from tf_summarizer.data.reading.rows import Needs, Row, bad_row, numbered_rows, row_from_value
from tf_summarizer.data.reading.streams import Text
from tf_summarizer.errors import InputError

_CHUNK = 1 << 18
_DECODER = json.JSONDecoder(strict=False)  # A raw tab inside a string is harmless.
_USUAL_KEYS_OF_ROWS = ("data", "rows", "records", "examples", "items", "results")
_ONE_A_LINE = "save the data as JSON Lines, one document a line"
_COMMENT_STARTS = ("//", "#", "```")
_GAP = re.compile(r"(?:[\s,\ufeff\x1a]+|(?://|#|```)[^\n]*)*+")
_OBJECT_START = re.compile(r'\s*(?:```\w*\s*)?(?:\[\s*)?\{\s*"[^"\n]*"\s*:')


def looks_like_json(head: str) -> bool:
    return bool(_OBJECT_START.match(head))


def read_json(text: Text, needs: Needs) -> Iterator[Row]:
    start = text.head[_gap_end(text.head, 0) :]
    if start.startswith("["):
        yield from _scan(text, has_arrays=True)
        return
    rows = _json_lines(text, needs) if _has_one_value_a_line(start) else _scan(text, has_arrays=False)
    first = list(islice(rows, 2))
    may_be_table = len(first) == 1 and ".jsonl" not in Path(text.name).name.lower()
    if may_be_table and (inner := unwrap(first[0].fields, needs)) is not None:
        needs.report.note(f"{text.name} is one object that holds the rows; they are numbered from 1")
        yield from numbered_rows(text.name, inner)
    else:
        yield from chain(first, rows)


def unwrap(table: Mapping[Any, Any], needs: Needs) -> list[Any] | None:
    """The rows of an object that is a whole table, or None if it is itself a row."""
    values = list(table.values())
    if not values or any(needs.wants(key) and _is_talk(table[key], needs) for key in table):
        return None
    has_wanted_key = any(needs.wants(key) for key in table)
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
    keys_of_rows = [key for key, value in table.items() if _holds_rows(value, needs)]
    has_text_of_its_own = any(needs.wants(key) and isinstance(table[key], str) for key in table)
    if len(keys_of_rows) == 1 and (not has_text_of_its_own or keys_of_rows[0] in _USUAL_KEYS_OF_ROWS):
        return table[keys_of_rows[0]]
    return None


def _is_talk(value: Any, needs: Needs) -> bool:
    """Turns have a speaker and a text. Rows with a speaker would also have a summary or an id."""
    return names_a_speaker(value) and sum(map(needs.wants, value[0])) < 2


def _holds_rows(value: Any, needs: Needs) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, Mapping) and any(needs.wants(key) for key in first)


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


def _json_lines(text: Text, needs: Needs) -> Iterator[Row]:
    for number, line in text.lines():
        line = line.strip().rstrip(",\x1a")
        if not line:
            continue
        if line.startswith(_COMMENT_STARTS):
            needs.report.note(f"{text.name}: lines that start with //, # or ``` were taken for comments")
            continue
        if line.endswith((",}", ", }")):
            line = line[: line.rindex(",")] + "}"
        try:
            value = _DECODER.decode(line)
        except RecursionError:
            raise limits.nested_too_deeply(f"{text.name}:{number}") from None
        except ValueError as error:
            yield bad_row(text.name, number, line, f"{_reason(error)}; write one JSON object a line")
        else:
            yield _checked_row(text.name, number, value)


def _checked_row(name: str, line: int, value: Any) -> Row:
    """Walks level by level, as recursion is what deep nesting would break."""
    level = [value]
    for _ in range(limits.MAX_NESTING + 1):
        if not (containers := [item for item in level if isinstance(item, dict | list)]):
            return row_from_value(name, line, value)
        level = [child for item in containers for child in (item.values() if type(item) is dict else item)]
    raise limits.nested_too_deeply(f"{name}:{line}")


def _reason(error: ValueError) -> str:
    detail = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else "a huge number"
    return f"not valid JSON ({detail})"


def _scan(text: Text, has_arrays: bool) -> Iterator[Row]:
    """Values that span lines or share one, decoded from a sliding window with their line numbers."""
    window, end, line = "", 0, 1  # `line` is the one at `end`, up to where the window is used.
    arrays, is_inside = 0, False  # Joined files give several arrays in a row.

    def place(position: int) -> str:
        return f"{text.name}:" + str(line + window.count("\n", end, position))

    while True:
        start = _gap_end(window, end)
        if has_arrays and window.startswith("]" if is_inside else "[", start):
            is_inside, stop = not is_inside, start + 1
            arrays += is_inside
        else:
            try:
                value, stop = _DECODER.raw_decode(window, start)
            except RecursionError:
                raise limits.nested_too_deeply(place(start)) from None
            except json.JSONDecodeError as error:
                held = len(window) - end
                may_be_cut = error.msg.startswith("Unterminated") or error.pos > len(window) - 16
                if may_be_cut and held > limits.MAX_ROW_CHARACTERS:
                    raise limits.row_too_long(place(start), _ONE_A_LINE) from None
                # Doubling keeps the repeated attempts on one long row linear in total.
                size = max(_CHUNK, min(held, limits.MAX_ROW_CHARACTERS + 1 - held))
                if may_be_cut and (more := text.read(size)):
                    window, end = window[end:] + more, 0
                    continue
                if start == len(window) and not is_inside:
                    return
                fix = "correct it there, or check that the file is whole"
                raise InputError(f"{place(error.pos)}: {_reason(error)}; {fix}") from error
            except ValueError as error:
                raise InputError(f"{place(start)}: {_reason(error)}; put it in quotes") from error
            if has_arrays and not is_inside:
                raise InputError(f"{place(start)}: there is text after the JSON array; remove it")
            if arrays > 1 and not isinstance(value, dict):
                raise InputError(f"{place(start)}: a row has no field names; write each row as an object")
            yield _checked_row(text.name, line + window.count("\n", end, start), value)
        line, end = line + window.count("\n", end, stop), stop
