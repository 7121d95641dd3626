"""One self-contained page with several systems' outputs side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

from tf_summarizer.display import markup
from tf_summarizer.display.tables import html_table


def _example(example: Mapping[str, Any]) -> str:
    columns = "".join(
        f'<div dir="auto"><small>{markup.text(row["name"])} · ROUGE-1 {row["rouge1"]:.1f}</small>'
        f"{markup.marked(row)}</div>"
        for row in example["outputs"]
    )
    fields = {
        "id": markup.text(example["id"]),
        "source": f"<details><summary>Show</summary>{markup.text(example['document'])}</details>",
        "reference": markup.text("\n".join(example["references"])),
        "outputs": f'<div class="columns">{columns}</div>',
    }
    return markup.card(fields)


def render(
    table: Sequence[Mapping[str, Any]],
    caveats: Sequence[str],
    examples: Sequence[Mapping[str, Any]],
    count: int,
) -> str:
    parts = [
        markup.tag("p", f"Scores on {count:,} rows, with 95% intervals, and paired tests against the first."),
        html_table(table, len(table)),
        *(markup.tag("p", caveat) for caveat in caveats),
        markup.tag("h2", "Outputs"),
        markup.tag(
            "p", f"The {len(examples)} rows whose ROUGE-1 differs most, the largest difference first."
        ),
        markup.tag("p", markup.MARKS),
    ]
    return markup.page("Comparison", [*parts, *map(_example, examples)])
