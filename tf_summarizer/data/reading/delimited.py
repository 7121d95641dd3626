"""CSV, TSV and their relatives. Every cell stays text."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.output import is_output, unguarded
from tf_summarizer.data.reading.rows import Needs, Row
from tf_summarizer.data.reading.streams import Text
from tf_summarizer.data.reading.tables import HEADER_SEARCH_ROWS, Cells, Header, find_header, name_cells

_SEPARATORS = ",\t;|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
_FENCE = re.compile(r"```\w*\s*")


def looks_like_table(text: Text, needs: Needs) -> bool:
    """For a file whose name does not say so. Prose must never pass, so this asks for two known names."""
    first_line = text.head.lstrip().partition("\n")[0]
    _, header = _find_layout(text.name, first_line, _SEPARATORS, needs)
    return header is not None and header.wanted > 1


def read_delimited(text: Text, needs: Needs, usual_separator: str = ",") -> Iterator[Row]:
    declared = _SEPARATOR_LINE.match(text.head)
    separators = declared[1] if declared else usual_separator + _SEPARATORS.replace(usual_separator, "")
    separator, header = _find_layout(text.name, text.head, separators, needs)
    if header:
        grid = _split(text.name, text.lines(), separator, header)
        if is_output(header.names):
            header = header._replace(names=list(map(unguarded, header.names)))
            grid = (cells._replace(values=list(map(unguarded, cells.values))) for cells in grid)
        yield from name_cells(text.name, header, grid, needs)


def _find_layout(name: str, head: str, separators: str, needs: Needs) -> tuple[str, Header | None]:
    """The separator that gives the best header. Counting separators fails on prose, full of commas."""
    lines = list(enumerate(head.split("\n", 4 * HEADER_SEARCH_ROWS)[: 4 * HEADER_SEARCH_ROWS], 1))
    headers = {
        separator: find_header(islice(_split(name, lines, separator), HEADER_SEARCH_ROWS), needs)
        for separator in separators
    }

    def merit(item: tuple[str, Header | None]) -> tuple[int, ...]:
        separator, header = item
        if header is None or header.wanted:
            return (header.wanted, header.width > 1, -header.line) if header else (-1,)
        # With no name to go by: a space follows the commas of prose, and seldom a separator.
        tight = sum(bool(re.search(re.escape(separator) + r"\S", line)) for _, line in lines)
        return (0, -1) if header.is_data and header.width > 1 and not tight else (0, header.width > 1, tight)

    return max(headers.items(), key=merit)


def _split(
    name: str, lines: Iterable[tuple[int, str]], separator: str, header: Header | None = None
) -> Iterator[Cells]:
    """The cells of each row, checked against the header once that is known."""
    width, room = (header.width, len(header.names)) if header else (0, 0)
    # The module's limit is global and only 128 kB. Ours is enforced by the feed.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_CHARACTERS + 1))
    unread = iter(lines)
    again: deque[tuple[int, str]] = deque()  # Lines that a stray quote swallowed.
    row: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        size = 0
        while numbered := again.popleft() if again else next(unread, None):
            row.append(numbered)
            size += len(numbered[1])
            if size > limits.MAX_ROW_CHARACTERS + 1 or len(row) > limits.MAX_ROW_LINES:
                fix = f"or {limits.MAX_ROW_LINES:,} lines: close the quote, or split the document"
                raise limits.row_too_long(f"{name}:{row[0][0]}", fix)
            yield numbered[1]

    while True:
        row.clear()
        values = _parse(feed(), separator)
        if not row:
            return
        number, line = row[0]
        # Programs often write TSV without quoting, and then two quotation marks may pair up by chance.
        if values is None or (len(row) > 1 and all(_is_whole_tsv(text, separator, width) for _, text in row)):
            again.extendleft(reversed(row[1:]))
            yield _split_despite_quotes(number, line, separator, width)
        elif _FENCE.fullmatch(line) or line == "\x1a":
            continue
        elif width == 1 and line.strip() == '""':
            yield Cells(number, [None])  # An empty cell written on purpose, unlike an empty line.
        elif room == 1 and any(values[1:]) and len(row) == 1:
            yield Cells(number, [line])  # With one column, a separator can only be text.
        elif width and len(values) > room and any(value.strip() for value in values[width:]):
            problem = f"{len(values)} cells under a header of {width}; quote text that holds {separator!r}"
            yield Cells(number, ["".join(text for _, text in row)], problem)
        else:
            yield Cells(number, values)


def _parse(lines: Iterable[str], separator: str) -> list[str] | None:
    """The first row's cells, or None if its quotes are wrong."""
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), None)
    except csv.Error:
        return None


def _is_whole_tsv(line: str, separator: str, width: int) -> bool:
    return separator == "\t" and width > 1 and line.count("\t") == width - 1


def _split_despite_quotes(number: int, line: str, separator: str, width: int) -> Cells:
    if _is_whole_tsv(line, separator, width or line.count("\t") + 1):
        return Cells(number, line.split("\t"))
    values = _parse([re.sub(rf'" +(?={re.escape(separator)}|$)', '"', line)], separator)
    if values is None or (width and any(values[width:])):
        return Cells(
            number, [line], 'a quote is unclosed or stray; close it, and write "" for one inside a cell'
        )
    return Cells(number, values)
