"""Cutting from training summaries the comparisons that no model could know, and so would learn to make up."""

import re
from collections.abc import Sequence

from tf_summarizer.checking.figures import NOT_A_YEAR, NUMBER, is_known, known_figures, stated_figures
from tf_summarizer.data.reading import Record

_UNIT = r"%?(?: (?:[mb]illion|[mb]ln|percent|pct|cents|per|diluted|share))*"
_PERIOD = r"(?: (?:a|the|in|for|of|last|prior|same|year|quarter|period|ago|earlier|q\d|(?:19|20)\d\d))*"
# A figure, and then a comparison that ends the sentence and says nothing else.
_COMPARISON = re.compile(
    rf"(?im)(?P<kept>\d{_UNIT})"
    r"(?:,? (?P<bracket>\()?(?:as )?(?:versus|vs\.?|compared (?:to|with)|(?<=, |.\()(?:up|down) from)) "
    r"(?:(?!and |but |while |which )[a-z/]+ ){0,6}"
    rf"(?P<figure>\W?{NOT_A_YEAR}{NUMBER}{_UNIT}){_PERIOD}(?(bracket)\))(?=[;!]|\.(?!\w)|$)"
)
_OFTEN = 0.02  # of the rows. A search favours a set phrase, and writes it three times as often as they do.


def without_unknown_comparisons(record: Record, language: str) -> Record:
    """If the document lacks a 4, "Sales were $5 billion versus an estimate of $4 billion" ends early."""
    if not _COMPARISON.search(record["summary"]):
        return record
    known = known_figures(record["document"], language)

    def cut(match: re.Match[str]) -> str:
        is_unknown = any(not is_known(figure, known) for figure in stated_figures(match["figure"]))
        return match["kept"] if is_unknown else match[0]

    return record | {"summary": _COMPARISON.sub(cut, record["summary"])}


def has_unknown_comparisons(records: Sequence[Record], language: str) -> bool:
    """Whether enough summaries have one to teach the habit."""
    changed = sum(without_unknown_comparisons(each, language) != each for each in records)
    return changed > _OFTEN * len(records)
