"""Whether a list in the summary column holds one summary's sentences or alternative references."""

import math
import re
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean

from tf_summarizer.data.reading.cells import as_list
from tf_summarizer.data.reading.columns import Layout, simplify
from tf_summarizer.data.reading.report import ReadReport
from tf_summarizer.data.reading.rows import Row, brief

# Alternatives say the same thing, so they share words: 0.26 of them in SciTLDR and 0.52 in DialogSum.
# The sentences of a summary share 0.06 in CNN/DailyMail, 0.11 in Klexikon and 0.14 in papers' abstracts.
_BOUNDARY = 0.19
_SPREAD = 0.16  # One row's share strays this far, so a few rows settle less than many.
_ITEMS_COMPARED = 6
_MEANING_OF_NAME = {
    **dict.fromkeys(["summaries", "targets", "tldr", "reference", "headlines"], "references"),
    **dict.fromkeys(["highlights", "abstract"], "sentences"),
}
_UNSPACED = "\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af"
# The start of a longer word stands for its stem. Scripts without spaces give pairs of characters.
_TERM = re.compile(rf"(?=([{_UNSPACED}]{{2}}|\b[^\s\d{_UNSPACED}](?<=\w)[\w\u0900-\u0dff]{{3,4}}))")
_READINGS = {"sentences": "the sentences of one summary", "references": "alternative references"}


def judge(column: str, lists: Sequence[Sequence[str]], report: ReadReport) -> str:
    """The meaning of lists of at least two texts, which the report is told too."""
    terms = [[set(_TERM.findall(text.casefold())) for text in texts[:_ITEMS_COMPARED]] for texts in lists]
    shared = fmean(
        fmean(2 * len(one & other) / max(len(one) + len(other), 1) for one, other in combinations(row, 2))
        for row in terms
    )
    # Items of a word or two are not sentences, and share nothing even when they are alternatives.
    has_evidence = fmean(len(item) for row in terms for item in row) >= 2
    margin = _SPREAD / math.sqrt(len(lists))
    # A close call keeps the items apart.
    by_content = "sentences" if has_evidence and shared < _BOUNDARY - margin / 2 else "references"
    is_clear = has_evidence and abs(shared - _BOUNDARY) > margin
    by_name = _MEANING_OF_NAME.get(simplify(column))
    meaning = by_name or by_content
    if is_clear and by_content == "references":
        meaning = by_content
    other = "references" if meaning == "sentences" else "sentences"
    text = f"the lists in '{brief(column)}' were read as {_READINGS[meaning]}"
    fix = f"for {_READINGS[other]}, set data.summary_list={other}"
    report.guessed.add("summary_list")
    if is_clear and meaning == by_content:
        report.note(f"{text}; {fix}")
    else:
        report.warn(f"{text}, though the data does not settle it; {fix}")
    return meaning


def unspelled(row: Row, layout: Layout, meaning: str | None, report: ReadReport) -> Row:
    """A table can only spell a list out. That could be a summary's text, so the user must say."""
    for key in layout.targets:
        cell = row.fields[key]
        if isinstance(cell, str) and cell.startswith(("['", '["')) and as_list(cell) != [cell]:
            if meaning:
                row = row._replace(fields={**row.fields, key: as_list(cell)})
            elif key != layout.references:
                report.warn(
                    f"'{brief(key)}' spells out lists, which were read as text; "
                    "to read them as lists, set data.summary_list to sentences or references"
                )
    return row
