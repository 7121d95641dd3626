"""Find the header of a grid of cells, and name the cells below it. Serves CSV and Excel."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tf_summarizer.data.reading.rows import Needs, Row, bad_row, brief, listing
from tf_summarizer.errors import InputError

HEADER_SEARCH_ROWS = 50
_MAX_NAME_LENGTH = 200


class Cells(NamedTuple):
    line: int
    values: Sequence[Any]
    problem: str = ""
    """With a problem, the one value is the row's text."""


class Header(NamedTuple):
    line: int
    names: list[str]
    wanted: int
    """How many of the names are of use."""
    is_data: bool = False
    """Whether the table has no header, so that its line is the first row and its names are numbers."""

    @property
    def width(self) -> int:
        return max(index for index, name in enumerate(self.names, 1) if name)


def find_header(top: Iterable[Cells], needs: Needs) -> Header | None:
    """The first row with the most wanted names; failing that, the first row of the usual width."""
    rows: list[Header] = []
    for cells in top:
        names = [str(value).strip()[:_MAX_NAME_LENGTH] for value in cells.values]
        if any(names):
            row = Header(cells.line, names, sum(map(needs.wants, set(names))))
            rows.append(row._replace(wanted=0) if rows and _looks_like_data(row, rows) else row)
    if not rows:
        return None
    best = max(rows, key=lambda row: (row.wanted, row.width))
    if best.wanted:
        return best
    usual_width = Counter(row.width for row in rows).most_common(1)[0][0]
    first, *below = [row for row in rows if row.width >= usual_width]
    # A form's questions are long for names, but end as no document does.
    longest = max(first.names, key=len)
    if below and _is_sentence(longest) and not longest.endswith(("?", ":")):
        return Header(first.line, [f"column ({index + 1})" for index in range(first.width)], 0, is_data=True)
    return first


def _is_sentence(text: str) -> bool:
    return len(text.encode()) > 60 or (len(text.split()) > 4 and text.endswith((".", "!")))


def _looks_like_data(row: Header, above: list[Header]) -> bool:
    """A cell that says "article" or "review" is as likely a category as a column's name."""
    if any(len(name) == _MAX_NAME_LENGTH for name in row.names):
        return True
    return row.wanted == 1 and 1 < row.width <= max(earlier.width for earlier in above)


def refuse_repeated_names(place: str, names: list[str], needs: Needs) -> None:
    for name, count in Counter(names).items():
        if count > 1 and needs.wants(name):
            raise InputError(
                f"{place}: {count} of the columns {listing(names)} are '{brief(name)}'; rename one"
            )


def name_cells(origin: str, header: Header, grid: Iterable[Cells], needs: Needs) -> Iterator[Row]:
    refuse_repeated_names(f"{origin}:{header.line}", header.names, needs)
    named = {
        index: name for index, name in enumerate(header.names) if name and name not in header.names[:index]
    }
    if header.is_data:
        needs.report.note(f"{origin} starts with a sentence, not a header, so its columns were numbered")
    for line, values, problem in grid:
        if line == header.line and not header.is_data:
            continue
        if problem and line > header.line:
            yield bad_row(origin, line, values[0], problem)
        elif not problem and all(isinstance(value, str) and not value.strip() for value in values):
            continue
        elif line < header.line:
            needs.report.note(f"{origin}: the text above the header on line {header.line} was left out")
        elif list(values) == header.names:
            needs.report.note(f"{origin}: repeats of the header were left out")
        else:
            # Spreadsheets may leave out the separators of empty cells at the end of a row.
            values = [*values, *[""] * (len(header.names) - len(values))]
            fields = {}
            for index, value in enumerate(values):
                if index in named:
                    fields[named[index]] = value
                elif needs.every_column and (index < header.width or value != ""):
                    name = header.names[index] if index < header.width else ""
                    fields[f"{name or 'column'} ({index + 1})"] = value
            yield Row(origin, line, fields)
