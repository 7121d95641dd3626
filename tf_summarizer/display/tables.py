"""Rows of dicts as a table, for a notebook or a terminal."""

import html
from collections.abc import Mapping, Sequence
from typing import Any


def html_table(rows: Sequence[Mapping[str, Any]], most: int = 50) -> str:
    def cell(tag: str, value: Any) -> str:
        text = f"{value:.4g}" if isinstance(value, float) else str(value)
        # The classes keep notebooks from typesetting text between dollar signs.
        attributes = 'class="tex2jax_ignore mathjax_ignore" style="text-align:left"'
        return f"<{tag} {attributes}>{html.escape(text)}</{tag}>"

    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = ["".join(cell("th", name) for name in columns)]
    lines += ["".join(cell("td", row.get(name, "")) for name in columns) for row in rows[:most]]
    more = f"<p>The first {most} of {len(rows)} rows.</p>" if len(rows) > most else ""
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>" + more


def text_table(rows: Sequence[Mapping[str, Any]]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    values = [[row.get(name, "") for name in columns] for row in rows]
    cells = [columns] + [
        [f"{value:.2f}" if isinstance(value, float) else str(value) for value in row] for row in values
    ]
    widths = [max(len(row[index]) for row in cells) for index in range(len(columns))]
    return "\n".join(
        "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip()
        for row in cells
    )
