"""Longest common subsequences for ROUGE-L, with a column of the usual table held in one integer.

Bit i of a column is 0 where the table rises from row i to row i + 1 (Crochemore et al. 2001).
`rouge-score` fills the table cell by cell, which takes seconds for a long, unpunctuated text.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

_STRIDE = 512  # Only one column in so many is kept, which bounds the memory of the way back.


class _Table:
    def __init__(self, reference: Sequence[str]) -> None:
        self._reference = reference
        self.first_column = (1 << len(reference)) - 1
        self._places: dict[str, int] = {}
        for index, word in enumerate(reference):
            self._places[word] = self._places.get(word, 0) | 1 << index

    def columns(self, column: int, candidate: Sequence[str]) -> Iterator[int]:
        """The given column, and the one after each word."""
        yield column
        for word in candidate:
            if matches := column & self._places.get(word, 0):
                column = ((column + matches) | (column - matches)) & self.first_column
            yield column

    def common_indices(self, candidate: Sequence[str]) -> Iterator[int]:
        """The reference's part in one longest subsequence. Ties fall as in `rouge-score`."""
        row = len(self._reference)
        starts = range(0, len(candidate), _STRIDE)
        kept = list(islice(self.columns(self.first_column, candidate), 0, starts[-1] + 1, _STRIDE))
        for start, first in zip(reversed(starts), reversed(kept), strict=True):
            part = candidate[start : start + _STRIDE]
            for word, column in zip(reversed(part), reversed([*self.columns(first, part)]), strict=False):
                # Go up to the nearest row that matches or rises.
                row = ((self._places.get(word, 0) | ~column) & ((1 << row) - 1)).bit_length()
                if not row:
                    return
                if self._reference[row - 1] == word:
                    row -= 1
                    yield row


def common_length(reference: Sequence[str], candidate: Sequence[str]) -> int:
    table = _Table(reference)
    [last] = islice(table.columns(table.first_column, candidate), len(candidate), None)
    return len(reference) - last.bit_count()


def summary_level_hits(reference: Sequence[Sequence[str]], candidate: Sequence[Sequence[str]]) -> int:
    """The words in the union LCS of each reference sentence (Lin 2004). None counts twice."""
    hits: Counter[str] = Counter()
    for sentence in reference:
        table = _Table(sentence)
        indices = {index for other in candidate if other for index in table.common_indices(other)}
        hits.update(sentence[index] for index in indices)
    return (hits & Counter(word for sentence in candidate for word in sentence)).total()
