"""What a model reads of a document that is longer than its window."""

import dataclasses

from tf_summarizer.data.prompts import Prompter
from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import sentences_of
from tf_summarizer.passages.extracts import Extractor, total_tokens
from tf_summarizer.pretrained.description import DataStats


@dataclasses.dataclass(frozen=True)
class Excerpt:
    record: Record  # whose document is now only the part to read
    unread: int = 0  # tokens

    @classmethod
    def of(cls, record: Record, text: str, unread: int) -> "Excerpt":
        kept = {name: value for name, value in record.items() if name not in ("sentences", "labels")}
        return cls(kept | {"document": text}, unread)


@dataclasses.dataclass(frozen=True)
class Excerpter:
    prompter: Prompter
    stats: DataStats
    language: str

    def extractor(self, record: Record) -> Extractor:
        return Extractor(
            self.prompter.costs, self.prompter.room(record), self.language, self.stats.summary_chances
        )

    def excerpt(self, record: Record, mode: str | None) -> Excerpt:
        """`mode` is a value of `long_documents`. Cutting off the end is left to the prompter."""
        if mode not in ("extract", "select"):
            return Excerpt(record)
        extractor = self.extractor(record)
        pieces = list(extractor.pieces(sentences_of(record, self.language)))
        if total_tokens(pieces) <= extractor.room:
            return Excerpt(record)
        return Excerpt.of(record, *extractor.extract(pieces, mode))
