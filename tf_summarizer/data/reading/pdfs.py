"""A PDF's text, without what only its pages and lines put there."""

import io
import re
from collections import Counter
from itertools import pairwise, takewhile
from statistics import median_high
from typing import Any

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.rows import ReadReport
from tf_summarizer.data.reading.streams import Bytes
from tf_summarizer.data.sentences import space_between
from tf_summarizer.runtime.extras import import_extra

_MARGIN_LINES = 3
_LIGATURES = dict(enumerate(["ff", "fi", "fl", "ffi", "ffl"], ord("ﬀ")))
_BROKEN_WORD = re.compile(r"\b([^\W\d]+)[-\u2010\xad]\n([^\W\dA-Z]+)")
_COMPOUND_STARTS = ("long", "short", "high", "low", "well", "self", "full", "half", "non")


def pdf_text(file: Bytes, report: ReadReport) -> tuple[str, str]:
    """The text, and the problem if most of it is in pictures."""
    pages, scans, size = [], 0, 0
    for page in import_extra("pypdf", "documents").PdfReader(io.BytesIO(file.whole())).pages:
        text = page.extract_text().translate(_LIGATURES)
        if (size := size + len(text)) > limits.MAX_ROW_CHARACTERS:
            raise limits.row_too_long(f"{file.name}:1")
        pages.append(list(filter(None, map(str.strip, text.splitlines()))))
        scans += not pages[-1] and bool(page.images)
    problem = f"{scans} of its {len(pages)} pages are pictures with no text; run OCR on it first"
    if 2 * scans >= len(pages) > 0:
        return "", problem
    if scans:
        report.warn(f"{file.name}: {problem} if they matter")
    return _flowing(_without_margins(pages)), ""


def _marks(line: str, page: int) -> set[Any]:
    """What a running header has on every page: its text, or its text around a number that counts up."""
    numbers = re.finditer(r"\d{1,5}", line[:200])
    return {line, *((line[: each.start()], int(each[0]) - page, line[each.end() :]) for each in numbers)}


def _without_margins(pages: list[list[str]]) -> list[str]:
    seen: Counter[Any] = Counter()
    for page, lines in enumerate(pages):
        seen.update(
            {mark for line in lines[:_MARGIN_LINES] + lines[-_MARGIN_LINES:] for mark in _marks(line, page)}
        )
    least = max(2, len(pages) / 3)  # Left and right pages may have headers of their own.
    kept = []
    for page, lines in enumerate(pages):
        repeats = [max(seen[mark] for mark in _marks(line, page)) >= least for line in lines]
        top, bottom = (len(list(takewhile(bool, side[:_MARGIN_LINES]))) for side in (repeats, repeats[::-1]))
        kept += lines[top : len(lines) - bottom]
    return kept or [line for lines in pages for line in lines]


def _flowing(lines: list[str]) -> str:
    width = median_high([0, *map(len, lines)])
    words = set(re.findall(r"\w+(?:-\w+)*", _BROKEN_WORD.sub("", "\n".join(lines)).lower()))

    def whole(broken: re.Match[str]) -> str:
        head, tail = broken[1].lower(), broken[2]
        is_compound = {head, tail} <= words or (head in _COMPOUND_STARTS and len(tail) > 3)
        has_hyphen = f"{head}-{tail}" in words or (is_compound and head + tail not in words)
        return broken[1] + "-" * has_hyphen + tail

    parts = [line + space_between(line, following, width) for line, following in pairwise([*lines, ""])]
    return re.sub(r"(?<=\w-)\n(?=\w)", "", _BROKEN_WORD.sub(whole, "".join(parts)))
