"""The part of a document that a usual request is about, such as the allergies in a whole visit.

A small writer does not learn this by itself. So naive Bayes scores each piece for each request, and a
hidden Markov model finds the stretches that belong to the one that was made.
"""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from tf_summarizer.data.pieces import pieces_of, stems_of
from tf_summarizer.data.reading import Record
from tf_summarizer.passages.selector import FEWEST_DOCUMENTS

SWITCH_COST = 5.0  # in nats, for each change of topic
OWN_BONUS = 0.1  # for each word, so that a piece is read when in doubt
TIE = 1e-5  # under the weights' last digit, and over what another order of summing can change
_FEWEST_ROWS = 50
_MOST_STEMS = 3000
_PRIOR_ROWS = 33  # average rows that each request starts with
_FOLDS, _LEAST_ACCURACY = 4, 0.8


def _best_paths(scores: np.ndarray) -> np.ndarray:
    """[N, K]: the best total of the pieces up to each, if that one has each topic."""
    totals = itertools.accumulate(scores, lambda last, own: np.maximum(last, last.max() - SWITCH_COST) + own)
    return np.array(list(totals))


@dataclasses.dataclass(frozen=True)
class Topics:
    """What was learned, as JSON values."""

    requests: Sequence[str]  # K of them
    weights: Mapping[str, Sequence[float]]  # by stem, [K]: the log of how much likelier each request makes it

    def scores(self, pieces: Sequence[str], request: str | None = None) -> np.ndarray:
        """[N, K]. `request` gets its bonus."""
        bonus = OWN_BONUS * np.array([each == request for each in self.requests])
        scores = np.zeros((len(pieces), len(self.requests)))
        for own, piece in zip(scores, pieces, strict=True):
            for stem in sorted(self.weights.keys() & stems_of(piece)):
                own += bonus + self.weights[stem]
        return scores

    def about(self, request: str, pieces: Sequence[str]) -> list[int]:
        """The pieces that the likeliest path through `request` gives to it. There is always one."""
        scores = self.scores(pieces, request)
        totals = _best_paths(scores) + _best_paths(scores[::-1])[::-1] - scores
        own = totals[:, self.requests.index(request)]
        return np.flatnonzero(own >= own.max() - TIE).tolist()


def _fitted(rows: Sequence[tuple[str, Counter[str]]], requests: Sequence[str]) -> Topics:
    """Each row counts the same, however long it is."""
    frequency = Counter(stem for _, counts in rows for stem in sorted(counts))
    stems = [stem for stem, count in frequency.most_common(_MOST_STEMS) if count >= FEWEST_DOCUMENTS]
    shares = np.zeros((len(requests), len(stems)))
    for request, counts in rows:
        own = np.array([counts.get(stem, 0) for stem in stems])
        shares[requests.index(request)] += own / max(own.sum(), 1)
    usual = shares.sum(0) / shares.sum()
    weights = np.log((shares / usual + _PRIOR_ROWS) / (shares.sum(1, keepdims=True) + _PRIOR_ROWS))
    return Topics(requests, dict(zip(stems, weights.T.round(3).tolist(), strict=True)))


def learn_topics(records: Sequence[Record], requests: Sequence[str]) -> Topics | None:
    """From rows with one of `requests` each. None unless held-out documents give theirs away."""
    records = [record for record in records if record.get("request") in requests]
    if len(records) < _FEWEST_ROWS:
        return None
    pieces = [pieces_of(record["document"]) for record in records]
    rows = [
        (record["request"], Counter(stem for piece in own for stem in set(stems_of(piece))))
        for record, own in zip(records, pieces, strict=True)
    ]
    sizes = np.array([sum(request == each for each, _ in rows) for request in requests])
    folds, wins, contests = np.random.RandomState(0).permutation(len(rows)) % _FOLDS, 0, 0
    for fold in range(_FOLDS):
        topics = _fitted(list(itertools.compress(rows, folds != fold)), requests)
        for index in np.flatnonzero(folds == fold):  # against the request of every other row
            scores, own = topics.scores(pieces[index]).sum(0), requests.index(rows[index][0])
            wins, contests = wins + sizes[scores < scores[own]].sum(), contests + len(rows) - sizes[own]
    return _fitted(rows, requests) if wins > _LEAST_ACCURACY * contests else None
