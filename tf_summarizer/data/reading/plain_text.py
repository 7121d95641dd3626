"""Text without columns: a story of CNN/DailyMail or XSum, or line-aligned files."""

import re
from collections.abc import Iterator
from itertools import islice, repeat
from pathlib import Path

from tf_summarizer.data.reading.paths import target_file_of
from tf_summarizer.data.reading.rows import Needs, Row, brief, text_row
from tf_summarizer.data.reading.streams import Text, open_bytes
from tf_summarizer.errors import InputError

XSUM_MARK = re.compile(r"\s*\[(?:SN|XSUM)\]([A-Z-]+)\[(?:SN|XSUM)\]")
_HIGHLIGHT = re.compile(r"^[ \t]*@highlight[ \t]*$", re.MULTILINE)
# The tokenized release of the stories spells brackets as CoreNLP does.
_BRACKETS = {"lrb": "(", "rrb": ")", "lsb": "[", "rsb": "]", "lcb": "{", "rcb": "}"}
_BRACKET_TOKEN = re.compile(r"(?<!\S)-([lr][rsc]b)-(?!\S)", re.IGNORECASE | re.ASCII)


def trimmed(text: Text) -> str:
    """All of it, without spaces at the ends of lines, which editors add and remove unseen."""
    return "\n".join(line.rstrip(" \t") for line in text.whole().split("\n"))


def read_story(text: Text, identifier: str | None) -> Iterator[Row]:
    story = _BRACKET_TOKEN.sub(lambda token: _BRACKETS[token[1].lower()], trimmed(text))
    if XSUM_MARK.match(story):
        parts = XSUM_MARK.split(story)
        sections = dict(zip(parts[1::2], parts[2::2], strict=True))
        article = sections.get("RESTBODY", "")
        highlights = [sections.get("FIRST-SENTENCE") or sections.get("INTRODUCTION", "")]
    else:
        article, *highlights = _HIGHLIGHT.split(story)
    summary = "\n".join(" ".join(highlight.split()) for highlight in highlights if highlight.strip())
    yield text_row(text.name, 1, id=identifier, document=article, summary=summary)


def read_aligned(source: Path, needs: Needs) -> Iterator[Row]:
    name, target = brief(source), target_file_of(source)
    # Counted first: one lost line spoils every later pair, even in a slice that ends early.
    totals, filled = zip(*(_count_lines(path, needs) for path in (source, target) if path), strict=True)
    if target and max(filled) > min(totals):
        raise InputError(
            f"{name} has {filled[0]:,} lines but {brief(target.name)} has {filled[1]:,}; give each "
            "document and its summary one line, at the same number, or rename a file if they are no pair"
        )
    if target:
        needs.report.note(f"{name} was paired with {brief(target.name)} line by line")
    summaries = ({"summary": line} for _, line in file_lines(target, needs)) if target else repeat({})
    for (number, line), summary in zip(
        islice(file_lines(source, needs), max(filled)), summaries, strict=False
    ):
        yield text_row(name, number, document=line, **summary)


def file_lines(path: Path, needs: Needs) -> Iterator[tuple[int, str]]:
    with open_bytes(path) as file:
        # Scraped articles hold stray carriage returns, which must not shift the lines.
        yield from Text(file, needs, lone_cr_ends_line=False).lines()


def _count_lines(path: Path, needs: Needs) -> tuple[int, int]:
    """The number of lines, with and without the blank ones at the end."""
    total = filled = 0
    for total, line in file_lines(path, needs):
        if line.strip():
            filled = total
    return total, filled
