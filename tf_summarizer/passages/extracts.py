"""Choosing sentences by their words alone: central ones, or ones that cover likely summary words."""

import dataclasses
import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from tf_summarizer.evaluation.rouge import words

Piece = tuple[str, int]  # a sentence, or part of an overlong one, and its token count
OTHER_WORDS = ""  # the key of the chance that any unlisted word has
_SECOND_MENTION = 0.2  # what is left of a word's worth each time that a kept sentence has it
_SENTENCE_COST = 5  # in tokens, so that fragments do not crowd out whole sentences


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


def total_tokens(pieces: Sequence[Piece]) -> int:
    return sum(count for _, count in pieces)


@dataclasses.dataclass(frozen=True)
class Extractor:
    count_tokens: Callable[[Sequence[str]], list[int]]
    room: int  # tokens of text that fit in one source
    language: str = "en"
    chances: Mapping[str, float] | None = None  # for each stem, that a summary has it when its document does

    def pieces(self, sentences: Sequence[str]) -> Iterator[Piece]:
        """Sentences with their token counts. One that is too long is halved, at a space if possible."""
        for sentence, count in zip(sentences, self.count_tokens(sentences), strict=True):
            if count <= self.room or len(sentence) < 2:
                yield sentence, count
            else:
                middle = sentence.rfind(" ", len(sentence) // 4, len(sentence) // 2 + 1)
                middle = middle if middle > 0 else len(sentence) // 2
                yield from self.pieces([sentence[:middle], sentence[middle:].lstrip()])

    def extract(self, pieces: Sequence[Piece], mode: str = "extract") -> tuple[list[int], str, int]:
        """The indices of the pieces that `mode` keeps, their text, and the tokens left out."""
        indices = sorted(self._covering(pieces) if mode == "select" else self._central(pieces))
        kept = [pieces[index] for index in indices]
        return indices, " ".join(text for text, _ in kept), total_tokens(pieces) - total_tokens(kept)

    def chunks(self, pieces: Sequence[Piece]) -> list[str]:
        """Texts of similar length that each fit. A very short last one would get filler for a summary."""
        goal = total_tokens(pieces) / math.ceil(total_tokens(pieces) / self.room)
        chunks: list[list[str]] = [[]]
        size = 0
        for text, count in pieces:
            if chunks[-1] and (size + count > self.room or size >= goal):
                chunks.append([])
                size = 0
            chunks[-1].append(text)
            size += count
        return [" ".join(chunk) for chunk in chunks]

    def _central(self, pieces: Sequence[Piece]) -> Iterable[int]:
        scores, left = centrality([text for text, _ in pieces], self.language), self.room
        kept: dict[str, int] = {}
        for index in sorted(range(len(pieces)), key=lambda index: -scores[index]):
            text, count = pieces[index]
            if count <= left and text not in kept:
                kept[text], left = index, left - count
        return kept.values()

    def _covering(self, pieces: Sequence[Piece]) -> Iterable[int]:
        """How a run of format 1 was trained to select, and so still does.

        Again and again, it takes the sentence that adds the most likely summary words for its length.
        """
        chances, left = self.chances, self.room
        assert chances is not None
        bags = [set(words(text, language=self.language)) for text, _ in pieces]
        worth = {
            word: chances.get(word, chances[OTHER_WORDS]) * count**0.5 * math.log(len(bags) / count)
            for word, count in Counter(word for bag in bags for word in bag).items()
        }

        def rank(index: int) -> tuple[float, int]:
            # A set's order differs between processes, and only `fsum` does not depend on it.
            return -math.fsum(worth[word] for word in bags[index]) / (
                pieces[index][1] + _SENTENCE_COST
            ), index

        # Worth only falls, so a sentence is scored again only when it reaches the top.
        queue, kept = sorted(map(rank, range(len(pieces)))), dict[str, int]()
        while queue:
            stored, index = heapq.heappop(queue)
            text, count = pieces[index]
            if count > left or text in kept:
                continue
            if (now := rank(index))[0] > stored:
                heapq.heappush(queue, now)
                continue
            kept[text], left = index, left - count
            for word in bags[index]:
                worth[word] *= _SECOND_MENTION
        return kept.values()
