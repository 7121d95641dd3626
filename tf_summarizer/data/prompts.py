"""Records as the ids that a model reads. Training and every engine build them in the same way."""

import bisect
import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from tf_summarizer.config.summarizers import DOCUMENT
from tf_summarizer.data.chat import Frame
from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import split_roughly
from tf_summarizer.data.tokenizer import Encoded, Tokenizer
from tf_summarizer.errors import InputError

_MOST_CHARACTERS_IN_A_TOKEN = 32  # on average
UNLIMITED = 10**12  # a limit for measuring, which cuts nothing
BEFORE_REQUEST, AFTER_REQUEST = "Request: ", "\n\nText: "  # it comes first, so no limit cuts it off


def with_request(record: Record) -> str:
    """What takes the place of `{document}`."""
    opening = BEFORE_REQUEST + record["request"] + AFTER_REQUEST if "request" in record else ""
    return opening + record["document"]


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
        encoded = self.encode([with_request(record) for record in records])
        for record, own in zip(records, encoded, strict=True):
            if own.unread and "request" in record and self._is_too_long(record):
                raise InputError(
                    f"The request of row {record['id']} leaves too few of the {self.limit} tokens that the "
                    "model reads, and a request is never cut. Shorten it, or raise data.max_source_length."
                )
        return [Prompt(record, own.ids, own.unread) for record, own in zip(records, encoded, strict=True)]

    def _is_too_long(self, record: Record) -> bool:
        """Whether its request takes over half of the limit, or does not fit beside the template."""
        (alone,) = self.encode([with_request(record | {"document": ""})])
        return alone.unread > 0 or 2 * len(self.tokenizer.split([record["request"]])[0]) > self.limit

    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        prefix = self.template.removesuffix(DOCUMENT)
        return self.tokenizer.encode([prefix + text for text in texts], self.limit)

    def token_counts(self, sentences: Sequence[str]) -> list[int]:
        """The tokens that each sentence adds to a prompt."""
        return list(map(len, self.tokenizer.split([f" {sentence}" for sentence in sentences])))

    def token_budget(self, record: Record) -> int:
        """The tokens that are left for this record's document."""
        return max(self.limit - len(self.prompts([record | {"document": ""}])[0].ids), 1)

    def fits(self, record: Record) -> bool:
        is_far_longer = len(record["document"]) > _MOST_CHARACTERS_IN_A_TOKEN * self.limit
        return not is_far_longer and not self.prompts([record])[0].unread

    def characters_read(self, record: Record) -> int:
        """Of a document that is cut: up to the end of the last word that is read whole."""
        start = record["document"][: _MOST_CHARACTERS_IN_A_TOKEN * self.limit]
        ends = [word.end() for word in re.finditer(r"[!-~]+|\S", start)]
        count = bisect.bisect(ends, False, key=lambda end: not self.fits(record | {"document": start[:end]}))
        return ends[count - 1] if count else 0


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

    def token_counts(self, sentences: Sequence[str]) -> list[int]:
        pairs = zip(super().token_counts(sentences), sentences, strict=True)
        return [count + 2 * len(split_roughly(text)) for count, text in pairs]
