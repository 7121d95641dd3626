"""What a model reads of a document that is longer than its window."""

import dataclasses

from tf_summarizer.data.numbers import with_digits
from tf_summarizer.data.pieces import pieces_of, ranges_of
from tf_summarizer.data.prompts import Prompter
from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import sentences_of
from tf_summarizer.passages.extracts import Extractor
from tf_summarizer.passages.selector import FOR_A_REQUEST, GENERAL, Analysis, Selector, best_that_fit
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

    def analyse(self, record: Record) -> tuple[list[str], list[int], Analysis]:
        """The document's pieces, the tokens of each, and what a selector sees of them."""
        pieces = pieces_of(record["document"])
        costs = self.prompter.token_counts([piece.rstrip(" ") for piece in pieces])
        return (
            pieces,
            costs,
            Analysis.of(pieces, costs, record.get("request", ""), self.prompter.token_budget(record)),
        )

    def with_digits_if_needed(self, record: Record) -> Record:
        return with_digits(record, self.language) if self.stats.reads_digits else record

    def excerpt(self, record: Record, mode: str | None, selector: Selector | None = None) -> Excerpt:
        """`mode` is a value of `long_documents`. `selector` stands in for the model's own."""
        if mode not in ("extract", "select") or self.prompter.fits(record):
            return Excerpt(record)  # the prompter cuts off the end
        if mode == "extract" or self.stats.summary_chances:
            extractor = self.extractor(record)
            sentences = list(extractor.pieces(sentences_of(record, self.language)))
            pieces, (kept, text, unread) = [each for each, _ in sentences], extractor.extract(sentences, mode)
        else:
            pieces, costs, analysis = self.analyse(record)
            scores = (selector or selector_of(self.stats, "request" in record)).scores(analysis)
            room, excess = self.prompter.token_budget(record), 1
            while excess:  # pieces may take a few more tokens together than apart
                kept = best_that_fit(scores, costs, room)
                text = "".join(pieces[index] for index in kept).strip()
                excess = self.prompter.prompts([record | {"document": text}])[0].unread * (len(kept) > 1)
                room = max(room - excess, 1)
            unread = sum(costs) - sum(costs[index] for index in kept)
        return Excerpt.of(
            record, text, unread, ranges_of(record["document"], pieces, kept) if unread else None
        )


def selector_of(stats: DataStats, has_request: bool) -> Selector:
    return Selector(**stats.selector) if stats.selector else FOR_A_REQUEST if has_request else GENERAL
