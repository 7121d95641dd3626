"""One self-contained page about a run."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tf_summarizer.display import markup, review
from tf_summarizer.display.tables import html_table

_EXAMPLES, _WARNINGS = 3, 20
Row = Mapping[str, Any]  # an evaluation row, plus its `source_sentences`


@dataclasses.dataclass(frozen=True)
class Report:
    """All that the page shows. Figures are Matplotlib's, or None where there is nothing to draw."""

    title: str
    model: str
    step: int | None
    history: Any
    scores_html: str
    scores_figure: Any
    shares: str
    rows: Sequence[Row]  # the best first
    warnings: Sequence[str]
    lengths: Any
    pictures: Mapping[str, Mapping[str, Any]]  # by heading, then by caption
    topics: Sequence[Mapping[str, Any]]
    config: Mapping[str, Any]


def _example(row: Row) -> str:
    source = review.document(row)
    if row.get("sentence_scores"):
        source = markup.scored_sentences(row["source_sentences"], row["sentence_scores"], row["indices"])
    fields = {
        "id": markup.text(f"{row['id']} (ROUGE-1 {row['rouge1']:.1f}, {row['unread_tokens']} tokens unread)"),
        **({"request": markup.text(row["request"])} if "request" in row else {}),
        "source": source,
        "reference": markup.text("\n".join(row["references"])),
        "output": markup.text("\n".join(row["responses"])) if row.get("responses") else markup.marked(row),
    }
    return markup.card(fields)


def _scores(report: Report) -> Iterator[str]:
    yield markup.tag("h2", "Scores")
    yield markup.tag("p", f"Step {report.step}, on {len(report.rows)} rows.")
    yield report.scores_html
    if report.scores_figure is not None:
        yield markup.image(report.scores_figure, "Scores beside the baselines")
    yield markup.tag("p", f"Outputs: {report.shares}.")
    yield markup.tag("h2", "Lengths") + markup.image(
        report.lengths, "Words in the outputs and the references"
    )


def _refinements(rows: Sequence[Row]) -> Iterator[str]:
    changed = [row for row in rows if row["draft"] != row["summary"]]
    yield markup.tag("h2", "Draft and refined text")
    yield markup.tag("p", f"Refining changed {len(changed)} of the {len(rows)} drafts.")
    for row in changed[: 2 * _EXAMPLES] or rows[:1]:
        yield markup.refinement(row)


def _parts(report: Report) -> Iterator[str]:
    yield markup.tag("p", f"{report.model}.")
    if reviewed := list(review.review(report.rows)):
        yield '<p><a href="#review">Review the summaries beside their documents</a></p>'
    if report.warnings:
        items = "".join(markup.tag("li", warning) for warning in report.warnings[-_WARNINGS:])
        yield markup.tag("h2", "Warnings during training") + f"<ul>{items}</ul>"
    if report.history is not None:
        yield markup.tag("h2", "Training") + markup.image(
            report.history, "Loss and validation scores by step"
        )
    yield from _scores(report)
    best, worst = report.rows[:_EXAMPLES], report.rows[_EXAMPLES:][::-1][:_EXAMPLES]
    for title, rows in (("Best examples", best), ("Worst examples", worst)):
        if rows:
            yield markup.tag("h2", title) + "".join(map(_example, rows))
    if "draft" in report.rows[0]:
        yield from _refinements(report.rows)
    for title, figures in report.pictures.items():
        yield markup.tag("h2", title)
        for caption, figure in figures.items():
            yield markup.tag("p", caption) + markup.image(figure, title)
    if report.topics:
        topics = [{**row, "words": ", ".join(row["words"])} for row in report.topics]
        yield markup.tag("h2", "Topics") + html_table(topics, len(topics))
    settings = [
        {"key": name, "value": json.dumps(value, ensure_ascii=False)}
        for name, value in report.config.items()
        if value is not None
    ]
    yield (
        markup.tag("h2", "Config")
        + f"<details><summary>Every key</summary>{html_table(settings, len(settings))}</details>"
    )
    yield from reviewed


def render(report: Report) -> str:
    return markup.page(report.title, list(_parts(report)))
