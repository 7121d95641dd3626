"""Scoring each piece of a document: a linear model of its words, its place and its fit to the request."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tf_summarizer.data.pieces import stems_of

FEWEST_DOCUMENTS = 5  # a rarer term's weight would give away a training row's own summary
WINDOW_RADII = (0, 2, 8, 32)  # a piece is also judged by this many neighbours on each side
FEATURES = (
    *("early", "log_index", "place", "place_squared", "in_start", "log_words", "is_short", "centrality"),
    *(f"{name}_{reach}" for name in ("request", "rarity") for reach in WINDOW_RADII),
)


def features(
    xp: Any, tokens: Any, words: Any, centrality: Any, relevance: Any, rarity: Any, room: Any
) -> Any:
    """`FEATURES` [N, F], from float64 arrays [N]. `xp` is NumPy, or TensorFlow's version of it."""
    index = xp.cumsum(xp.ones_like(tokens)) - 1
    before = xp.cumsum(tokens) - tokens
    place = before / xp.maximum(xp.sum(tokens), 1.0)

    def nearby(values: Any, reach: int) -> Any:
        sums = xp.cumsum(xp.pad(values, [[reach + 1, reach]], "constant"))
        totals = sums[2 * reach + 1 :] - sums[: -2 * reach - 1]
        return totals / xp.maximum(xp.max(totals), 1e-6)

    columns = [
        *((1 + index) ** -0.5, xp.log1p(index), place, place * place),
        xp.where(before + tokens <= room, xp.ones_like(place), xp.zeros_like(place)),
        *(xp.log1p(words), 1 / (1 + words), nearby(centrality, 0)),
        *(nearby(values, reach) for values in (relevance, rarity) for reach in WINDOW_RADII),
    ]
    return xp.stack(columns, 1)


@dataclasses.dataclass(frozen=True)
class Analysis:
    """What a selector sees of a document's N pieces."""

    stems: list[list[str]]
    features: np.ndarray  # [N, F]
    request: str  # its stems

    @classmethod
    def of(cls, pieces: Sequence[str], tokens: Sequence[int], request: str, room: int) -> "Analysis":
        stems, asked = list(map(stems_of, pieces)), stems_of(request)
        numbers: dict[str, int] = {}
        uses = [
            (row, numbers.setdefault(stem, len(numbers)))
            for row, own in enumerate(stems)
            for stem in dict.fromkeys(own)
        ]
        rows, columns = np.array(uses, np.int64).reshape(-1, 2).T
        document_frequency = np.bincount(columns)
        idf = np.log((1 + len(pieces)) / document_frequency)
        is_asked = np.isin(columns, [numbers[stem] for stem in asked if stem in numbers])

        def by_piece(values: np.ndarray) -> np.ndarray:
            return np.bincount(rows, values, len(pieces))

        centrality = by_piece((idf * idf * document_frequency)[columns]) / np.sqrt(
            by_piece(idf[columns] ** 2) + 1
        )
        words, lengths = by_piece(np.ones(len(rows))), np.array(tokens, float)
        relevance, rarity = by_piece(idf[columns] ** 2 * is_asked), by_piece(idf[columns])
        return cls(stems, features(np, lengths, words, centrality, relevance, rarity, room), " ".join(asked))

    def terms(self, is_usual_request: bool) -> list[list[str]]:
        """Each piece's words and pairs of words. A request that is often made has words of its own."""
        return [
            [
                *own,
                *map(" ".join, itertools.pairwise(own)),
                *(f"{self.request}|{stem}" for stem in own if is_usual_request),
            ]
            for own in self.stems
        ]


@dataclasses.dataclass(frozen=True)
class Selector:
    """What was learned, as JSON values."""

    weights: Mapping[str, float]  # by the names in `FEATURES`
    terms: Mapping[str, float] = dataclasses.field(default_factory=dict)
    requests: Sequence[str] = ()  # the stems of those that are often made

    def scores(self, analysis: Analysis) -> np.ndarray:
        """[N]: the higher, the likelier that a summary draws on the piece."""
        scores = analysis.features @ [self.weights.get(name, 0.0) for name in FEATURES]
        if self.terms:
            scores += [
                sum(map(self.terms.get, own, itertools.repeat(0.0))) / (len(own) + 1) ** 0.5
                for own in analysis.terms(analysis.request in self.requests)
            ]
        return scores


# For a model that learned none. The start and the common themes matter, unless a request says what does.
GENERAL = Selector({"early": 3.0, "in_start": 0.5, "place": -0.5, "is_short": -6.0, "centrality": 4.0})
FOR_A_REQUEST = Selector(
    {"is_short": -12.0, "request_0": 2.0, "request_8": 2.0, "request_32": 2.0, "rarity_0": 1.0}
)


def best_that_fit(scores: np.ndarray, tokens: Sequence[int], room: int) -> list[int]:
    """The best pieces that fit together, in order. The very best is kept, even if it must be cut."""
    kept: list[int] = []
    # Rounded, so that another order of summing breaks a tie in the same way.
    for index in np.argsort(-scores.round(6), kind="stable")[:room].tolist():
        if tokens[index] <= room or not kept:
            kept.append(index)
            room -= tokens[index]
    return sorted(kept)
