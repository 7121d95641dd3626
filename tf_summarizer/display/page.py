"""One self-contained page about a run."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tf_summarizer.display import markup
from tf_summarizer.display.tables import html_table

_EXAMPLES, _WARNINGS = 3, 20
Row = Mapping[str, Any]  # an evaluation row, plus its `source_sentences` and its `marked` sentences


@dataclasses.dataclass(frozen=True)
class Report:
    """All that the page shows. Figures are Matplotlib's, or None where there is nothing to draw."""

    title: str
    model: str
    step: int | None
    history: Any
    scores_html: str
    scores_figure: Any
    outputs: Mapping[str, float]
    rows: Sequence[Row]  # the best first
    warnings: Sequence[str]
    lengths: Any
    pictures: Mapping[str, Mapping[str, Any]]  # by heading, then by caption
    topics: Sequence[Mapping[str, Any]]
    config: Mapping[str, Any]


def _example(row: Row) -> str:
    source = markup.text(row["document"])
    if row.get("sentence_scores"):
        source = markup.scored_sentences(row["source_sentences"], row["sentence_scores"], row["indices"])
    fields = {
        "id": markup.text(f"{row['id']} (ROUGE-1 {row['rouge1']:.1f}, {row['unread_tokens']} tokens unread)"),
        "source": source,
        "reference": markup.text("\n".join(row["references"])),
        "output": markup.text("\n".join(row["responses"]))
        if row.get("responses")
        else markup.marked(row["marked"]),
    }
    return markup.card(fields)


def _scores(report: Report) -> Iterator[str]:
    yield markup.tag("h2", "Scores")
    yield markup.tag("p", f"Step {report.step}, on {len(report.rows)} rows.")
    yield report.scores_html
    if report.scores_figure is not None:
        yield markup.image(report.scores_figure, "Scores beside the baselines")
    shares = (f"{share:.0%} {name.replace('_', ' ')}" for name, share in report.outputs.items())
    yield markup.tag("p", f"Outputs: {', '.join(shares)}.")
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
            yield markup.tag("h2", title) + markup.tag("p", markup.MARKS) + "".join(map(_example, rows))
    doubted = [
        row for row in report.rows if any(doubt for _, doubt in row["marked"]) and not row.get("responses")
    ]
    if doubted:
        doubted.sort(key=lambda row: row.get("faithfulness", row["rouge1"]))
        yield markup.tag("h2", "Least supported examples")
        yield markup.tag("p", f"{len(doubted)} of the {len(report.rows)} outputs have a marked sentence.")
        yield from map(_example, doubted[:_EXAMPLES])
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


def render(report: Report) -> str:
    return markup.page(report.title, list(_parts(report)))
