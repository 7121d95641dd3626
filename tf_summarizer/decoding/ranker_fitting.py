"""Fitting a `Ranker` to drafts whose references are known."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import tensorflow as tf

from tf_summarizer.decoding.drafts import Drafts
from tf_summarizer.decoding.ranking import (
    READABILITY,
    SIZES,
    Ranker,
    Uses,
    draft_features,
    stems_of,
    use_features,
    uses_in,
)

_FOLDS = 5
_MOST_STEMS = 1000
_NEWTON_STEPS = 10
_RIDGE_PENALTY = 100.0


@dataclasses.dataclass(frozen=True)
class Judged:
    """One document's drafts, with all that can be learned from its references."""

    drafts: Drafts
    quality: np.ndarray  # [N]: what the ranker should predict
    uses: list[Uses]  # as arrays, for each of `SIZES`
    matches: list[np.ndarray]  # for each of those, the share [M] of the references that make each use too
    records: dict[bytes, np.ndarray]  # what this row adds to each stem's three counts
    reference_words: float

    @classmethod
    def of(cls, drafts: Drafts, references: Sequence[str], quality: np.ndarray) -> "Judged":
        uses = tf.nest.map_structure(np.asarray, uses_in(drafts.document, drafts.texts))
        source, *texts = stems_of(
            [drafts.document, *(text.encode(errors="replace") for text in references)]
        ).to_list()
        matches = []
        for size, each in zip(SIZES, uses, strict=True):
            bags = [Counter(zip(*(text[start:] for start in range(size)), strict=False)) for text in texts]
            counts = np.array([[bag[tuple(stems)] for stems in each.stems] for bag in bags])
            matches.append((counts > each.earlier).mean(0))
        records = {stem: np.array([1.0, 0, 0]) for stem in source}
        for text in texts:
            for stem in dict.fromkeys(text):
                record = records.setdefault(stem, np.zeros(3))
                record[1 if record[0] else 2] += 1 / len(texts)
        return cls(drafts, quality, uses, matches, records, fmean(map(len, texts)))


def logistic_regression(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Weights [F] for inputs [M, F] and shares [M], under a standard normal prior."""
    weights = np.zeros(inputs.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = (1 + np.tanh(inputs @ weights / 2)) / 2
        curvature = (inputs.T * (chances * (1 - chances))) @ inputs + np.eye(len(weights))
        weights += np.linalg.solve(curvature, inputs.T @ (targets - chances) - weights)
    return weights


def _ridge_within_documents(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Weights [F] for inputs [B, N, F] and targets [B, N]. Only the order of a document's drafts matters."""
    inputs = (inputs - inputs.mean(1, keepdims=True)).reshape(-1, inputs.shape[2])
    # Scaling a feature's penalty by its variance is the same as standardizing the feature.
    penalties = np.diag(_RIDGE_PENALTY * np.maximum(inputs.var(0), 1e-6))
    return np.linalg.solve(inputs.T @ inputs + penalties, inputs.T @ targets.ravel())


def fit_ranker(rows: Sequence[Judged]) -> Ranker:
    totals: dict[bytes, np.ndarray] = {}
    for row in rows:
        for stem, record in row.records.items():
            totals[stem] = totals.get(stem, 0) + record
    seen, times_kept, _ = sum(totals.values(), np.zeros(3))
    kept, usual_words = (
        float((times_kept + 1) / (seen + 2)),
        max(fmean(row.reference_words for row in rows), 1),
    )
    common = dict(sorted(totals.items(), key=lambda pair: (-pair[1][0] - pair[1][2], pair[0]))[:_MOST_STEMS])
    unknown, use_weights, chances = np.zeros(3), [], []
    for number, size in enumerate(SIZES):
        uses = [row.uses[number] for row in rows]
        # A row is left out of the counts that describe it, as a new document would be.
        records = [
            common[stem] - row.records.get(stem, unknown) if stem in common else unknown
            for row, each in zip(rows, uses, strict=True)
            for stem in each.stems.ravel()
        ]
        inputs = use_features(
            np.concatenate([each.features for each in uses]),
            np.concatenate([each.in_source for each in uses]),
            np.array(records, np.float32).reshape(-1, size, 3),
            len(rows) - 1,
            kept,
        ).numpy()
        weights = logistic_regression(
            inputs.astype(float), np.concatenate([row.matches[number] for row in rows])
        )
        use_weights.append(weights.round(6).tolist())
        ends = np.cumsum([len(each.earlier) for each in uses])
        chances.append(np.split(tf.sigmoid(inputs @ weights.astype(np.float32)).numpy(), ends[:-1]))
    features = [
        draft_features(row.drafts, row.uses, own, usual_words)
        for row, own in zip(rows, zip(*chances, strict=True), strict=True)
    ]
    weights = _ridge_within_documents(np.array(features, float), np.array([row.quality for row in rows]))
    stems = " ".join(
        f"{stem.decode()} {' '.join(f'{count:.4g}' for count in record)}" for stem, record in common.items()
    )
    return Ranker((weights + READABILITY).round(6).tolist(), use_weights, stems, len(rows), kept, usual_words)


def held_out_choices(rows: Sequence[Judged]) -> np.ndarray:
    """Each document's best draft [B], by a ranker that learned from the other folds."""
    choices = np.zeros(len(rows), int)
    for fold in range(_FOLDS):
        ranker = fit_ranker([row for index, row in enumerate(rows) if index % _FOLDS != fold])
        columns = zip(*(row.drafts for row in rows[fold::_FOLDS]), strict=True)
        choices[fold::_FOLDS] = ranker.choose(Drafts(*map(tf.stack, columns)))[0]
    return choices
