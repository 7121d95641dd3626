"""What a model reads of a document that is longer than its window, or has more than was asked for."""

import dataclasses
from collections.abc import Sequence

from tf_summarizer.data.numbers import with_digits
from tf_summarizer.data.pieces import pieces_of, ranges_of
from tf_summarizer.data.prompts import Prompter
from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import sentences_of
from tf_summarizer.passages.extracts import Extractor
from tf_summarizer.passages.selector import FOR_A_REQUEST, GENERAL, Analysis, Selector, best_that_fit
from tf_summarizer.passages.topics import Topics
from tf_summarizer.pretrained.description import DataStats


@dataclasses.dataclass(frozen=True)
class Excerpt:
    record: Record  # whose document is now only the part to read
    unread: int = 0  # tokens
    ranges: list[list[int]] | None = None  # where that part lies in the whole document

    @classmethod
    def of(cls, record: Record, text: str, unread: int, ranges: list[list[int]] | None = None) -> "Excerpt":
        kept = {name: value for name, value in record.items() if name not in ("sentences", "labels")}
        return cls(kept | {"document": text}, unread, ranges)


@dataclasses.dataclass(frozen=True)
class Excerpter:
    prompter: Prompter
    stats: DataStats
    language: str

    def extractor(self, record: Record) -> Extractor:
        return Extractor(
            self.prompter.token_counts,
            self.prompter.token_budget(record),
            self.language,
            self.stats.summary_chances,
        )

    def _costs(self, pieces: Sequence[str]) -> list[int]:
        return self.prompter.token_counts([piece.rstrip(" ") for piece in pieces])

    def analyse(self, record: Record) -> tuple[list[str], list[int], Analysis]:
        """The document's pieces, the tokens of each, and what a selector sees of them."""
        costs = self._costs(pieces := pieces_of(record["document"]))
        return pieces, costs, self._analysis(record, pieces, costs)

    def _analysis(self, record: Record, pieces: Sequence[str], costs: Sequence[int]) -> Analysis:
        return Analysis.of(pieces, costs, record.get("request", ""), self.prompter.token_budget(record))

    def with_digits_if_needed(self, record: Record) -> Record:
        return with_digits(record, self.language) if self.stats.reads_digits else record

    def excerpt(self, record: Record, mode: str | None, selector: Selector | None = None) -> Excerpt:
        """`mode` is a value of `long_documents`. `selector` stands in for the model's own."""
        topics = Topics(**self.stats.topics) if self.stats.topics and mode == "select" else None
        has_topic = topics is not None and record.get("request") in topics.requests
        if mode not in ("extract", "select") or (not has_topic and self.prompter.fits(record)):
            return Excerpt(record)  # the prompter cuts off the end
        if mode == "extract" or self.stats.summary_chances:
            extractor = self.extractor(record)
            sentences = list(extractor.pieces(sentences_of(record, self.language)))
            pieces, (kept, text, unread) = [each for each, _ in sentences], extractor.extract(sentences, mode)
        else:
            costs = self._costs(pieces := pieces_of(record["document"]))
            kept = topics.about(record["request"], pieces) if topics and has_topic else [*range(len(pieces))]
            if not self.prompter.fits(record | {"document": _joined(pieces, kept)}):
                own = self._best(
                    record, [pieces[each] for each in kept], [costs[each] for each in kept], selector
                )
                kept = [kept[index] for index in own]
            elif len(kept) == len(pieces):
                return Excerpt(record)
            text, unread = _joined(pieces, kept), sum(costs) - sum(costs[index] for index in kept)
        return Excerpt.of(
            record, text, unread, ranges_of(record["document"], pieces, kept) if unread else None
        )

    def _best(
        self, record: Record, pieces: Sequence[str], costs: Sequence[int], selector: Selector | None
    ) -> list[int]:
        """The pieces that matter most, and fit the window together."""
        selector = selector or selector_of(self.stats, "request" in record)
        scores = selector.scores(self._analysis(record, pieces, costs))
        room, excess = self.prompter.token_budget(record), 1
        while excess:  # pieces may take a few more tokens together than apart
            kept = best_that_fit(scores, costs, room)
            (prompt,) = self.prompter.prompts([record | {"document": _joined(pieces, kept)}])
            excess = prompt.unread * (len(kept) > 1)
            room = max(room - excess, 1)
        return kept


def _joined(pieces: Sequence[str], kept: Sequence[int]) -> str:
    return "".join(pieces[index] for index in kept).strip()


def selector_of(stats: DataStats, has_request: bool) -> Selector:
    return Selector(**stats.selector) if stats.selector else FOR_A_REQUEST if has_request else GENERAL
