"""Summarizing a document that is longer than the model reads."""

import dataclasses
import math
from collections.abc import Callable, Sequence

from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import split_sentences
from tf_summarizer.families.extracts import Extractor, Piece, total_tokens
from tf_summarizer.results import OnProgress, Result
from tf_summarizer.runtime.console import progress_bar

_SHRINKAGE = 0.8  # stop chunking if a round keeps more than this share, or it might never end


@dataclasses.dataclass(frozen=True)
class LongDocuments:
    extractor: Extractor
    write: Callable[[Sequence[Record], OnProgress], list[Result]]  # summarizes, truncating its input

    def summarize(self, records: Sequence[Record], mode: str, on_progress: OnProgress) -> list[Result]:
        """Shorten each document that is too long, by `mode`, then summarize all."""

        def choose(pieces: Sequence[Piece]) -> tuple[str, int]:
            return (
                self._condense(pieces, on_progress)
                if mode == "chunk"
                else self.extractor.extract(pieces, mode)
            )

        pairs = [self.extractor.shorten(record, choose) for record in records]
        results = self.write([record for record, _ in pairs], on_progress)
        return [
            dataclasses.replace(result, unread_tokens=result.unread_tokens + missed)
            for result, (_, missed) in zip(results, pairs, strict=True)
        ]

    def _chunks(self, pieces: Sequence[Piece]) -> list[str]:
        """Split into chunks of similar length. A very short last chunk would get filler for a summary."""
        goal = total_tokens(pieces) / math.ceil(total_tokens(pieces) / self.extractor.room)
        chunks: list[list[str]] = [[]]
        size = 0
        for text, count in pieces:
            if chunks[-1] and (size + count > self.extractor.room or size >= goal):
                chunks.append([])
                size = 0
            chunks[-1].append(text)
            size += count
        return [" ".join(chunk) for chunk in chunks]

    def _condense(self, pieces: Sequence[Piece], on_progress: OnProgress) -> tuple[str, int]:
        """Summarize the chunks, and repeat until the result fits. Also returns the count of unread tokens."""
        unread = 0
        while total_tokens(pieces) > self.extractor.room:
            chunks = [{"id": "", "document": text} for text in self._chunks(pieces)]
            with progress_bar("Long document", len(chunks), unit="chunk") as bar:
                results = self.write(chunks, lambda count: (bar.update(count), on_progress(0)))
            unread += sum(result.unread_tokens for result in results)
            sentences = dict.fromkeys(
                each
                for result in results
                for each in split_sentences(result.summary, self.extractor.language)
            )
            before, pieces = pieces, list(self.extractor.pieces(list(sentences)))
            if not pieces or total_tokens(pieces) > max(
                _SHRINKAGE * total_tokens(before), self.extractor.room
            ):
                text, missed = self.extractor.extract(pieces or before)
                return text, unread + missed
        return " ".join(text for text, _ in pieces), unread
