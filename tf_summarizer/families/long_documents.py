"""Summarizing a document that is longer than the model reads."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import sentences_of, split_sentences
from tf_summarizer.evaluation.rouge import words
from tf_summarizer.results import OnProgress, Result
from tf_summarizer.system.console import progress_bar

_SHRINKAGE = 0.8  # stop chunking if a round keeps more than this share, or it might never end
Piece = tuple[str, int]  # a sentence, or part of an overlong one, and its token count


def centrality(sentences: Sequence[str], language: str = "en") -> list[float]:
    """Each sentence's tf-idf cosine with the whole document. It takes linear time."""
    bags = [Counter(words(sentence, language=language)) for sentence in sentences]
    spread = Counter(word for bag in bags for word in bag)
    rarity = {word: math.log((1 + len(bags)) / count) for word, count in spread.items()}
    whole = {word: count * rarity[word] for word, count in spread.items()}
    scores = []
    for bag in bags:
        own = {word: count * rarity[word] for word, count in bag.items()}
        lengths = math.hypot(*own.values()) or 1
        scores.append(sum(weight * whole[word] for word, weight in own.items()) / lengths)
    length = math.hypot(*whole.values()) or 1
    return [score / length for score in scores]


@dataclasses.dataclass(frozen=True)
class LongDocuments:
    count_tokens: Callable[[Sequence[str]], list[int]]
    room: int  # tokens of text that fit in one source
    write: Callable[[Sequence[Record], OnProgress], list[Result]]  # summarizes, truncating its input
    language: str = "en"

    def summarize(self, records: Sequence[Record], mode: str, on_progress: OnProgress) -> list[Result]:
        """Shorten each document that is too long, by `mode` ("extract" or "chunk"), then summarize all."""
        pairs = [self.shorten(record, mode, on_progress) for record in records]
        results = self.write([record for record, _ in pairs], on_progress)
        return [
            dataclasses.replace(result, unread_tokens=result.unread_tokens + missed)
            for result, (_, missed) in zip(results, pairs, strict=True)
        ]

    def shorten(self, record: Record, mode: str, on_progress: OnProgress) -> tuple[Record, int]:
        """The record with a document that fits, and the count of tokens that were left unread."""
        pieces = list(self._pieces(sentences_of(record, self.language)))
        if _tokens(pieces) <= self.room:
            return record, 0
        text, missed = self._extract(pieces) if mode == "extract" else self._condense(pieces, on_progress)
        kept = {name: value for name, value in record.items() if name not in ("sentences", "labels")}
        return kept | {"document": text}, missed

    def _pieces(self, sentences: Sequence[str]) -> Iterator[Piece]:
        """Sentences with their token counts. One that is too long is halved, at a space if possible."""
        for sentence, count in zip(sentences, self.count_tokens(sentences), strict=True):
            if count <= self.room or len(sentence) < 2:
                yield sentence, count
            else:
                middle = sentence.rfind(" ", len(sentence) // 4, len(sentence) // 2 + 1)
                middle = middle if middle > 0 else len(sentence) // 2
                yield from self._pieces([sentence[:middle], sentence[middle:].lstrip()])

    def _extract(self, pieces: Sequence[Piece]) -> tuple[str, int]:
        """The most central sentences that fit, in the document's order, and the tokens left out."""
        scores, left = centrality([text for text, _ in pieces], self.language), self.room
        kept: dict[str, int] = {}
        for index in sorted(range(len(pieces)), key=lambda index: -scores[index]):
            text, count = pieces[index]
            if count <= left and text not in kept:
                kept[text], left = index, left - count
        return " ".join(sorted(kept, key=kept.__getitem__)), _tokens(pieces) - (self.room - left)

    def _chunks(self, pieces: Sequence[Piece]) -> list[str]:
        """Split into chunks of similar length. A very short last chunk would get filler for a summary."""
        goal = _tokens(pieces) / math.ceil(_tokens(pieces) / self.room)
        chunks: list[list[str]] = [[]]
        size = 0
        for text, count in pieces:
            if chunks[-1] and (size + count > self.room or size >= goal):
                chunks.append([])
                size = 0
            chunks[-1].append(text)
            size += count
        return [" ".join(chunk) for chunk in chunks]

    def _condense(self, pieces: Sequence[Piece], on_progress: OnProgress) -> tuple[str, int]:
        """Summarize the chunks, and repeat until the result fits. Also returns the count of unread tokens."""
        unread = 0
        while _tokens(pieces) > self.room:
            chunks = [{"id": "", "document": text} for text in self._chunks(pieces)]
            with progress_bar("Long document", len(chunks), unit="chunk") as bar:
                results = self.write(chunks, lambda count: (bar.update(count), on_progress(0)))
            unread += sum(result.unread_tokens for result in results)
            sentences = dict.fromkeys(
                each for result in results for each in split_sentences(result.summary, self.language)
            )
            before, pieces = pieces, list(self._pieces(list(sentences)))
            if not pieces or _tokens(pieces) > max(_SHRINKAGE * _tokens(before), self.room):
                text, missed = self._extract(pieces or before)
                return text, unread + missed
        return " ".join(text for text, _ in pieces), unread


def _tokens(pieces: Sequence[Piece]) -> int:
    return sum(count for _, count in pieces)
