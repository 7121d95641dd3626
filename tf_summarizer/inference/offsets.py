"""Places in a text as its user holds it. The reader has tidied the copy that results refer to."""

import bisect
import dataclasses
import unicodedata

import regex

from tf_summarizer.results import Result

_TIDIED = regex.compile(r"\A[\s\x00]+|\r(?=\n)|\x00|\P{M}\p{M}+")


def in_original(result: Result, text: str) -> Result:
    """`result`, with its ranges counted in `text`."""
    removed: list[
        float
    ] = []  # each lost character's place in the tidied copy; an accent's is inside its letter
    for match in _TIDIED.finditer(text) if result.passages or result.support else ():
        left = len(unicodedata.normalize("NFC", match[0].strip().strip("\x00").strip()))
        removed += [match.start() - len(removed) + 0.5 * bool(left)] * (len(match[0]) - left)
    if not removed:
        return result

    def moved(ranges: list[list[int]]) -> list[list[int]]:
        return [
            [start + bisect.bisect_right(removed, start), end + bisect.bisect_left(removed, end)]
            for start, end in ranges
        ]

    return dataclasses.replace(
        result,
        passages=result.passages and moved(result.passages),
        support=result.support and [each | {"passages": moved(each["passages"])} for each in result.support],
    )
