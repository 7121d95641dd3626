"""Places in a text as its user holds it. The reader has tidied the copy that results refer to."""

import bisect
import dataclasses
from collections.abc import Iterable
from typing import Any

import regex

from tf_summarizer.data.reading import Record
from tf_summarizer.data.reading.cells import tidied
from tf_summarizer.results import Result

# What tidying may make longer or shorter: a line end, a NUL, or a letter with all that combines with it.
_UNIT = regex.compile(
    r"\r\x00*\n|\x00|[\ud800-\udbff][\udc00-\udfff]\p{M}*|(?=[\x00-\x7f]?[^\x00-\x7f])\X(?:\x00+\p{M}+)*"
)


def own_text(record: Record, cells: Iterable[Any]) -> str:
    """The one of its row's `cells` that the record's document came from. One made of several stays tidied."""
    document = record["document"]
    texts = (cell for cell in cells if isinstance(cell, str))
    return next((text for text in texts if tidied(text).strip() == document), document)


def in_original(result: Result, text: str) -> Result:
    """`result`, with its ranges counted in `text`."""
    if not (result.passages or result.support) or text.startswith((copy := tidied(text)).strip()):
        return result
    # Where each unit that changed lies in the copy, and how far `text` is ahead of the copy after it.
    spans, leads = list[tuple[int, int]](), [0]
    for unit in _UNIT.finditer(text):
        if (length := len(tidied(unit[0]))) != len(unit[0]):
            spans.append((unit.start() - leads[-1], unit.start() - leads[-1] + length))
            leads.append(unit.end() - spans[-1][1])
    stripped = len(copy) - len(copy.lstrip())

    def moved(start: int, end: int) -> list[int]:
        """A NUL at either edge is left outside."""
        start, end = start + stripped, end + stripped
        before = bisect.bisect_right(spans, start, key=lambda span: span[1])
        within = bisect.bisect_left(spans, end, key=lambda span: span[0])
        return [start + leads[before], end + leads[within]]

    return dataclasses.replace(
        result,
        passages=result.passages and [moved(*each) for each in result.passages],
        support=result.support
        and [own | {"passages": [moved(*each) for each in own["passages"]]} for own in result.support],
    )
