"""Whether a list in the summary column holds one summary's sentences or alternative references."""

import math
import re
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean

from tf_summarizer.data.reading.columns import simplify
from tf_summarizer.data.reading.rows import ReadReport, brief
from tf_summarizer.errors import InputError

# Alternatives say the same thing, so they share words: 0.26 of them in SciTLDR and 0.52 in DialogSum.
# The sentences of a summary share 0.06 in CNN/DailyMail, 0.11 in Klexikon and 0.14 in papers' abstracts.
_BOUNDARY = 0.19
_SPREAD = 0.16  # One row's share strays this far, so a few rows settle less than many.
_ITEMS_COMPARED = 6
_MEANING_OF_NAME = {
    **dict.fromkeys(["summaries", "targets", "tldr", "reference", "references", "headlines"], "references"),
    **dict.fromkeys(["highlights", "abstract", "abstracttext"], "sentences"),
}
_UNSPACED = "\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af"
# The start of a longer word stands for its stem. Scripts without spaces give pairs of characters.
_TERM = re.compile(rf"(?=([{_UNSPACED}]{{2}}|\b[^\s\d{_UNSPACED}](?<=\w)[\w\u0900-\u0dff]{{3,4}}))")
_READINGS = {"sentences": "the sentences of one summary", "references": "alternative references"}


def evident_meaning(lists: Sequence[Sequence[str]]) -> str | None:
    """What lists of at least two texts show by their words alone."""
    terms = [[set(_TERM.findall(text.casefold())) for text in texts[:_ITEMS_COMPARED]] for texts in lists]
    terms = [row for row in terms if len(row) > 1]
    # Items of a word or two are not sentences, and share nothing even when they are alternatives.
    if not terms or fmean(len(item) for row in terms for item in row) < 2:
        return None
    shared = fmean(
        fmean(2 * len(one & other) / max(len(one) + len(other), 1) for one, other in combinations(row, 2))
        for row in terms
    )
    lead = (shared - _BOUNDARY) * math.sqrt(len(terms)) / _SPREAD
    # Sharing few words proves less than sharing many, as a paraphrase may share none.
    return "references" if lead > 1 else "sentences" if lead < -2 else None


def judge(column: str, lists: Sequence[Sequence[str]], report: ReadReport) -> str:
    """The meaning that the words or the column's name give, where they do not contradict each other."""
    by_words, by_name = evident_meaning(lists), _MEANING_OF_NAME.get(simplify(column))
    meaning = by_words or by_name
    if not meaning or (by_words, by_name) == ("sentences", "references"):
        raise InputError(
            f"the lists in '{brief(column)}' could be {' or '.join(_READINGS.values())}; "
            "set data.summary_list to sentences or references"
        )
    other = "references" if meaning == "sentences" else "sentences"
    report.guessed.add("summary_list")
    report.note(
        f"the lists in '{brief(column)}' were read as {_READINGS[meaning]}; "
        f"for {_READINGS[other]}, set data.summary_list={other}"
    )
    return meaning
