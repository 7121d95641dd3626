"""What summarizing returns."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tf_summarizer.display import markup
from tf_summarizer.display.tables import html_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OnProgress = Callable[[int], Any]  # told how many documents were just finished; it may raise to stop the work


def no_progress(count: int) -> None:
    """The `OnProgress` of work that no one watches."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """One document's summary.

    `stop_reason` is "end" (the model ended it), "max_length" or "empty_document", or from an API "refused",
    "empty_reply", "too_long" or "error". `unread_tokens` counts what the model never saw.
    The fields after it are None where they do not apply.
    """

    id: str
    summary: str
    stop_reason: str
    unread_tokens: int = 0
    passages: list[list[int]] | None = None  # if some was unread: the [start, end] characters that were read
    draft: str | None = None  # the search's own text, before choosing and refining
    reasons: dict[str, float] | None = None  # why another draft was chosen: its expected gain in ROUGE
    sentences: list[str] | None = None  # an extract's sentences, in the document's order
    indices: list[int] | None = None  # their places among all its sentences
    sentence_scores: list[float | None] | None = None  # for all its sentences; None for one that went unread
    responses: list[str] | None = None  # all of a dialog's responses; `summary` is the first
    unknown: list[str] | None = None  # "user", "item" or both, if training never saw them
    # For each `sentence`: a `score` from 0 to 100, its `evidence`, that text's `passages`, any `doubts`.
    support: list[dict[str, Any]] | None = None
    doubts: list[str] | None = None  # reasons for a person to check this summary
    unread_characters: list[str] | None = None  # those in the document that the tokenizer lacks
    error: str | None = None  # why an API wrote nothing
    attention: dict[str, Any] | None = field(default=None, repr=False, compare=False)

    def plot(self) -> "Figure":
        """The attention, if it was asked for, or an extract's sentence scores."""
        from tf_summarizer.display.plots import plot_result

        return plot_result(self.attention, self.sentence_scores, self.indices)

    def to_dict(self) -> dict[str, Any]:
        """The fields that are set, without the attention, as JSON values."""
        values = {each.name: getattr(self, each.name) for each in dataclasses.fields(self) if each.repr}
        return {name: value for name, value in values.items() if value is not None}

    def _repr_html_(self) -> str:
        changed = self.draft not in (None, self.summary)
        return html_table([self.to_dict()]) + (markup.refinement(self.to_dict()) if changed else "")


class Table(list):
    """A list of results or dicts that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        return html_table([row.to_dict() if isinstance(row, Result) else row for row in self])
