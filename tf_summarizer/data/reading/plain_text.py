"""Text without columns: one document, a CNN/DailyMail story, or line-aligned files."""

import re
from collections.abc import Iterator
from itertools import islice, repeat
from pathlib import Path

from tf_summarizer.data.reading.pairing import target_file_of
from tf_summarizer.data.reading.rows import Request, Row, brief
from tf_summarizer.data.reading.streams import Text, open_bytes
from tf_summarizer.errors import InputError

_HIGHLIGHT = re.compile(r"^[ \t]*@highlight[ \t]*$", re.MULTILINE)
_TRAILING_SPACES = re.compile(r"(?<![ \t])[ \t]++(?=\n)")
# The tokenized release of the stories spells brackets as CoreNLP does.
_BRACKETS = {"lrb": "(", "rrb": ")", "lsb": "[", "rsb": "]", "lcb": "{", "rcb": "}"}
_BRACKET_TOKEN = re.compile(r"(?<!\S)-([lr][rsc]b)-(?!\S)", re.IGNORECASE | re.ASCII)


def read_document(text: Text, identifier: str | None) -> Iterator[Row]:
    yield Row(text.name, 1, {"id": identifier, "document": _trimmed(text.whole())}, has_columns=False)


def read_lines(text: Text) -> Iterator[Row]:
    for number, line in text.lines():
        if line.strip():
            yield Row(text.name, number, {"document": line}, has_columns=False, is_line=True)


def read_story(text: Text, identifier: str | None) -> Iterator[Row]:
    story = _BRACKET_TOKEN.sub(lambda token: _BRACKETS[token[1].lower()], _trimmed(text.whole()))
    article, *highlights = _HIGHLIGHT.split(story)
    summary = "\n".join(" ".join(highlight.split()) for highlight in highlights if highlight.strip())
    yield Row(text.name, 1, {"id": identifier, "document": article, "summary": summary}, has_columns=False)


def read_aligned(source: Path, request: Request) -> Iterator[Row]:
    name, target = brief(source, 400), target_file_of(source)
    # Counted first: one lost line spoils every later pair, even in a slice that ends early.
    totals, filled = zip(*(_count_lines(path, request) for path in (source, target) if path), strict=True)
    if target and max(filled) > min(totals):
        raise InputError(
            f"{name} has {filled[0]:,} lines but {brief(target.name)} has {filled[1]:,}; give each "
            "document and its summary one line, at the same number, or rename a file if they are no pair"
        )
    if target:
        request.report.note(f"{name} was paired with {brief(target.name)} line by line")
    summaries = ({"summary": line} for _, line in file_lines(target, request)) if target else repeat({})
    for (number, line), summary in islice(
        zip(file_lines(source, request), summaries, strict=False), max(filled)
    ):
        yield Row(name, number, {"document": line, **summary}, has_columns=False)


def _trimmed(text: str) -> str:
    """Without spaces at the ends of lines, which editors add and remove unseen."""
    return _TRAILING_SPACES.sub("", text) if " \n" in text or "\t\n" in text else text


def file_lines(path: Path, request: Request) -> Iterator[tuple[int, str]]:
    with open_bytes(path) as file:
        # Scraped articles hold stray carriage returns, which must not shift the lines.
        yield from Text(file, request, lone_cr_ends_line=False).lines()


def _count_lines(path: Path, request: Request) -> tuple[int, int]:
    """The number of lines, with and without the blank ones at the end."""
    total = filled = 0
    for total, line in file_lines(path, request):
        if line.strip():
            filled = total
    return total, filled
