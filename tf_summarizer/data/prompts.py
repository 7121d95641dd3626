"""Records as the ids that a model reads. Training and every engine build them in the same way."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tf_summarizer.config.summarizers import DOCUMENT
from tf_summarizer.data.chat import Frame
from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import split_roughly
from tf_summarizer.data.tokenizer import Encoded, Tokenizer
from tf_summarizer.errors import InputError

UNLIMITED = 10**12  # a limit for measuring, which cuts nothing


@dataclasses.dataclass(frozen=True)
class Prompt:
    record: Record
    ids: np.ndarray  # int32
    unread: int  # tokens that the limit cut off


@dataclasses.dataclass(frozen=True)
class Prompter:
    """Puts each document in `template`, between the tokenizer's markers, in at most `limit` tokens."""

    tokenizer: Tokenizer
    limit: int
    template: str = DOCUMENT

    def prompts(self, records: Sequence[Record]) -> list[Prompt]:
        encoded = self.encode([record["document"] for record in records])
        return [Prompt(record, own.ids, own.unread) for record, own in zip(records, encoded, strict=True)]

    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        prefix = self.template.removesuffix(DOCUMENT)
        return self.tokenizer.encode([prefix + text for text in texts], self.limit)

    def costs(self, sentences: Sequence[str]) -> list[int]:
        """The tokens that each sentence adds to a prompt."""
        return list(map(len, self.tokenizer.split([f" {sentence}" for sentence in sentences])))

    def room(self, record: Record) -> int:
        """The tokens that are left for this record's document."""
        return self.limit - len(self.prompts([record | {"document": ""}])[0].ids)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FramedPrompter(Prompter):
    """For a language model. A long document is cut at its end, and the rest of the prompt stays whole."""

    frame: Frame  # with the template's own text in it

    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        frame, split = self.frame, self.tokenizer.split
        before, after = split([frame.before, frame.after])
        room = self.limit - len(frame.opening + frame.closing)
        if room <= len(before + after):
            raise InputError(
                f"The prompt alone has {self.limit - room + len(before + after)} tokens, so "
                f"data.max_source_length={self.limit} leaves none for the document. Raise it."
            )
        sources = []
        for text, ids in zip(
            texts, split([frame.before + text + frame.after for text in texts]), strict=True
        ):
            if unread := max(len(ids) - room, 0):
                ids = split([frame.before + text])[0][: room - len(after)] + after
            sources.append(Encoded(np.array(frame.opening + ids + frame.closing, np.int32), unread))
        return sources


class SentencePrompter(Prompter):
    """Wraps each sentence in [CLS] and [SEP]. A source that is cut still ends with [SEP]."""

    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        opening, closing, sources = self.tokenizer.opening[0], self.tokenizer.closing[-1], []
        for text in texts:
            rows = self.tokenizer.split(split_roughly(text) or [""])
            ids = [token for row in rows for token in (opening, *row, closing)]
            unread = sum(token not in (opening, closing) for token in ids[self.limit - 1 :])
            kept = ids if len(ids) <= self.limit else [*ids[: self.limit - 1], closing]
            sources.append(Encoded(np.array(kept, np.int32), unread))
        return sources

    def costs(self, sentences: Sequence[str]) -> list[int]:
        pairs = zip(super().costs(sentences), sentences, strict=True)
        return [count + 2 * len(split_roughly(text)) for count, text in pairs]
