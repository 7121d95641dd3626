"""Summaries beside their documents, where choosing a sentence lights up its evidence. It needs no script."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

from tf_summarizer.display import markup

_MOST_ROWS = 100
_LONG_DOCUMENT, _LONG_STRETCH, _GLIMPSE = 6000, 1500, 100  # characters
Row = Mapping[str, Any]  # of an evaluation


def _is_in(place: int, ranges: Sequence[Sequence[int]]) -> bool:
    return any(start <= place < end for start, end in ranges)


def document(row: Row, name: str | None = None) -> str:
    """What the model did not read is grey. With a `name`, each sentence's evidence has an anchor."""
    text, read = row["document"], row.get("passages")
    evidence = [each["passages"] for each in row.get("support") or ()] if name else []
    edges = {0, len(text), *itertools.chain.from_iterable(itertools.chain(read or (), *evidence))}
    parts = [_anchor(name, index) for index, ranges in enumerate(evidence) if not ranges]
    for start, end in itertools.pairwise(sorted(edges)):
        classes = [f"evidence-{index}" for index, ranges in enumerate(evidence) if _is_in(start, ranges)]
        is_unread, shown = read is not None and not _is_in(start, read), escape(text[start:end])
        most = _LONG_STRETCH if classes or not is_unread else 2 * _GLIMPSE
        if len(text) > _LONG_DOCUMENT and end - start > most:
            shown = markup.text(text[start:end], most - _GLIMPSE)
        parts += [_anchor(name, index) for index, own in enumerate(evidence) if own and own[0][0] == start]
        parts.append(f'<span class="{" ".join(classes + ["unread"] * is_unread)}">{shown}</span>')
    return "".join(parts)


def _anchor(name: str | None, index: int) -> str:
    return f'<i id="{name}-{index}" class="anchor-{index}"></i>'


def _risk(row: Row) -> tuple[bool, float]:
    scores = [each["score"] for each in row["support"] if each["score"] is not None]
    return bool(row["doubts"]), -min(scores, default=100)


def _case(row: Row, name: str) -> str:
    sentences = " ".join(
        f'<a href="#{name}-{index}" class="sentence-{index}">{markup.sentence(each)}</a>'
        for index, each in enumerate(row["support"])
    )
    own = {doubt for each in row["support"] for doubt in each.get("doubts", ())}
    others = [doubt for doubt in row["doubts"] if not any(map(doubt.startswith, own))]
    reasons = dict.fromkeys(each["reason"] for each in row["support"] if "reason" in each)
    label = " · ".join(filter(None, (row["id"], row.get("request"))))
    return (
        f'<section class="case"><div class="summary" dir="auto">{markup.tag("small", label)}{sentences}'
        + "".join(f"<p>{markup.tag('mark', doubt)}</p>" for doubt in others)
        + "".join(markup.tag("small", reason) for reason in reasons)
        + f'</div><div class="document" dir="auto">{document(row, name)}</div></section>'
    )


def review(rows: Sequence[Row]) -> Iterator[str]:
    """Those that were checked, the most doubtful first."""
    checked = sorted((row for row in rows if "doubts" in row), key=_risk, reverse=True)
    if shown := checked[:_MOST_ROWS]:
        lit = ", ".join(
            f".case:has(.anchor-{index}:target) :is(.evidence-{index}, .sentence-{index})"
            for index in range(max(len(row["support"]) for row in shown))
        )
        yield f'<h2 id="review">Review</h2><style>{lit} {{ background: #bfe3ff; color: #000 }}</style>'
        yield markup.tag(
            "p",
            f"{sum(bool(row['doubts']) for row in checked)} of the {len(checked)} summaries are doubted. "
            "Here are "
            f"{len(shown)}, the most doubtful first. Choose a sentence to see what it rests on. "
            f"{markup.MARKS} "
            "Grey text is what the model did not read.",
        )
        yield from (_case(row, f"row-{number}") for number, row in enumerate(shown))
