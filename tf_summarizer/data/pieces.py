"""A document as pieces of about a sentence, and a piece as words.

Both are plain rewrites that Python and RE2 read alike, so that an exported graph gets the same pieces.
"""

import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np
import regex

from tf_summarizer.data.sentences import UNSPACED

CUT = "\x00"  # marks a piece's end; the reader leaves none in a document
SENTENCE_RULES = (
    ("([^ .\n][^ .\n][.!?][\"')\\]”’]? )([^a-z \n])", "\\1\x00\\2"),
    ("( [.!?] |[。！？।؟])([^ \n])", "\\1\x00\\2"),
    ("((?:^|[ (\x00])(?:Mr|Mrs|Ms|Dr|Prof|St|vs|al|Fig|Inc)\\. )\x00", r"\1"),
    ("((?:^|[ (\x00])No\\. )\x00([0-9])", r"\1\2"),
)
CUT_RULES = (
    (r"(\n[ \t\n]*)", "\\1\x00"),
    ("([^\n\x00]{29}[^.!?:\n]\n)\x00([a-z])", r"\1\2"),  # a line that was wrapped in mid-sentence
    *SENTENCE_RULES,
    ("([^\x00]{1,400}(?:\x00|$)|[^\x00]{1,300} |[^\x00]{300})", "\\1\x00"),  # speech with no stops
)
WORD_RULES = (
    (r"[0-9]+(?:[.,][0-9]+)*", "0"),  # that a sentence has a figure matters, and not which
    (f"([{UNSPACED}\\p{{Sc}}%?])", r" \1 "),
    (r"[^\pL\pN\pM\p{Sc}%?]+", " "),
)
STEM_LETTERS = 6  # a stemmer that needs no language

_WORD_RULES = [(regex.compile(pattern), rewrite) for pattern, rewrite in WORD_RULES]


def pieces_of(document: str) -> list[str]:
    """Each keeps the space that follows it, so joined they are the document."""
    for pattern, rewrite in CUT_RULES:
        document = re.sub(pattern, rewrite, document)
    return list(filter(None, document.split(CUT)))


def stems_of(text: str) -> list[str]:
    text = text.lower()
    for pattern, rewrite in _WORD_RULES:
        text = pattern.sub(rewrite, text)
    return [word[:STEM_LETTERS] for word in text.split()]


def ranges_of(document: str, parts: Sequence[str], kept: Iterable[int]) -> list[list[int]]:
    """The [start, end] characters of the `kept` ones, with neighbours joined.

    `parts` are the document's, in order. They may be spaced otherwise than it is.
    """
    places = np.flatnonzero(~np.char.isspace(np.frombuffer(document.encode("utf-32-le", "replace"), "<U1")))
    ends = [0, *itertools.accumulate(len("".join(part.split())) for part in parts)]
    spans: list[list[int]] = []
    for first, last in ((ends[index], min(ends[index + 1], len(places))) for index in kept):
        if spans and spans[-1][1] == first:
            spans[-1][1] = last
        elif first < last:
            spans.append([first, last])
    return [[int(places[first]), int(places[last - 1]) + 1] for first, last in spans]
