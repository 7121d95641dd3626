"""Cutting from training summaries the comparisons that no model could know, and so would learn to make up."""

import re
from collections.abc import Sequence

from tf_summarizer.checking.figures import is_known, known_figures, stated_figures
from tf_summarizer.data.reading import Record

# A figure, a few words, and then a comparison that ends the sentence and says nothing else.
_COMPARISON = re.compile(
    r"(?im)(?P<kept>\d%?(?: [a-z]+){0,3}?)"
    r"(?P<comparison>,? (?P<bracket>\()?(?:versus|vs\.?|compared (?:to|with)|(?:up|down) from) "
    r"(?:(?!\b(?:and|but|while|which)\b)[^.,;:!?()\n]|[.,](?=\d)){1,100}(?(bracket)\)))"
    r"(?=[;!]|\.(?!\w)|$)"
)
_OFTEN = 0.02  # of the rows. A search favours a set phrase, and writes it three times as often as they do.


def without_unknown_comparisons(record: Record, language: str) -> Record:
    """If the document lacks a 4, "Sales were $5 billion versus an estimate of $4 billion" ends early."""
    if not _COMPARISON.search(record["summary"]):
        return record
    known = known_figures(record["document"], language)

    def cut(match: re.Match[str]) -> str:
        is_unknown = any(not is_known(figure, known) for figure in stated_figures(match["comparison"]))
        return match["kept"] if is_unknown else match[0]

    return record | {"summary": _COMPARISON.sub(cut, record["summary"])}


def has_unknown_comparisons(records: Sequence[Record], language: str) -> bool:
    """Whether enough summaries have one to teach the habit."""
    changed = sum(without_unknown_comparisons(each, language) != each for each in records)
    return changed > _OFTEN * len(records)
