"""Choosing among drafts. It is all graph code, so that an exported model chooses as a run does."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

# Each feature, and the reason that it counts toward when a choice is explained.
FEATURES = {
    "is_first": "likelihood",
    "mean_log_probability": "likelihood",
    "log_probability": "likelihood",
    "log_length": "length",
    "log_length_squared": "length",
    "capped": "length",
    "token_agreement": "agreement",
    "pair_agreement": "agreement",
    "copied_tokens": "copying",
    "copied_pairs": "copying",
    "source_coverage": "coverage",
    "repeated_tokens": "repetition",
    "place": "place",
    "place_squared": "place",
}
REASONS = (*dict.fromkeys(FEATURES.values()), "wording")
_IDS = tf.TensorSpec([None, None], tf.int32)


class Drafts(NamedTuple):
    """N drafts for each of B documents. The first is the one that the search alone would give."""

    tokens: tf.Tensor  # [B, N, L]: the start marker, the text, its end marker, then -1
    capped: tf.Tensor  # [B, N]
    features: tf.Tensor  # [B, N, len(FEATURES)]


def _counts(drafts: tf.Tensor, source: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """For the U distinct items of drafts [N, L] and a source [S], where negative ones are padding.

    Returns their counts in each draft [N, U] and in the source [U], and their mean place in it [U].
    """
    items, numbers = tf.unique(tf.concat([source, tf.reshape(drafts, [-1])], 0))
    size, rows, is_real = tf.size(items), tf.shape(drafts)[0], tf.cast(items >= 0, tf.float32)
    in_source = numbers[: tf.size(source)]
    cells = tf.reshape(numbers[tf.size(source) :], tf.shape(drafts)) + size * tf.range(rows)[:, None]
    own = tf.math.unsorted_segment_sum(tf.ones_like(cells, tf.float32), cells, rows * size)
    theirs = tf.math.unsorted_segment_sum(tf.ones_like(source, tf.float32), in_source, size) * is_real
    places = tf.range(tf.size(source), dtype=tf.float32) / tf.maximum(tf.reduce_sum(theirs), 1)
    return (
        tf.reshape(own, [rows, size]) * is_real,
        theirs,
        tf.math.unsorted_segment_mean(places, in_source, size),
    )


def _pairs(ids: tf.Tensor) -> tf.Tensor:
    """One number for each two tokens in a row, or -1."""
    first, second = tf.cast(ids[..., :-1], tf.int64), tf.cast(ids[..., 1:], tf.int64)
    return tf.where((first >= 0) & (second >= 0), first * 2**31 + second, tf.constant(-1, tf.int64))


def _agreement(counts: tf.Tensor) -> tf.Tensor:
    """Each draft's mean F1 against the others, [N], from counts [N, U]."""
    sizes, rows = tf.reduce_sum(counts, 1), tf.shape(counts)[0]
    shared = tf.reduce_sum(tf.minimum(counts[:, None], counts), 2)
    scores = tf.math.divide_no_nan(2 * shared, sizes[:, None] + sizes) * (1 - tf.eye(rows))
    return tf.reduce_sum(scores, 1) / tf.cast(rows - 1, tf.float32)


def _share(counts: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(tf.reduce_sum(counts * values, 1), tf.reduce_sum(counts, 1))


def _features(source: tf.Tensor, texts: tf.Tensor, totals: tf.Tensor, capped: tf.Tensor) -> tf.Tensor:
    """One document's features, [N, F]. `texts` [N, L] have no start marker."""
    tokens, source_tokens, _ = _counts(texts, source)
    pairs, source_pairs, places = _counts(_pairs(texts), _pairs(source))
    length, is_copied = tf.reduce_sum(tokens, 1), tf.sign(source_pairs)
    place, importance = _share(pairs * is_copied, places), tf.math.log1p(source_tokens)
    features = {
        "is_first": tf.one_hot(0, tf.size(totals)),
        "mean_log_probability": totals / length,
        "log_probability": totals,
        "log_length": tf.math.log(length),
        "log_length_squared": tf.math.log(length) ** 2,
        "capped": tf.cast(capped, tf.float32),
        "token_agreement": _agreement(tokens),
        "pair_agreement": _agreement(pairs),
        "copied_tokens": _share(tokens, tf.sign(source_tokens)),
        "copied_pairs": _share(pairs, is_copied),
        "source_coverage": tf.reduce_sum(tf.sign(tokens) * importance, 1) / tf.reduce_sum(importance),
        "repeated_tokens": 1 - tf.reduce_sum(tf.sign(tokens), 1) / length,
        "place": place,
        "place_squared": place**2,
    }
    return tf.stack([features[name] for name in FEATURES], 1)


@tf.function(
    input_signature=[
        _IDS,
        tf.TensorSpec([None, None, None], tf.int32),
        tf.TensorSpec([None, None], tf.float32),
        tf.TensorSpec([None, None], tf.bool),
    ],
    autograph=False,
)
def draft_features(source: tf.Tensor, tokens: tf.Tensor, totals: tf.Tensor, capped: tf.Tensor) -> tf.Tensor:
    """Features [B, N, F] from sources [B, S], drafts [B, N, L] and their log-probabilities [B, N]."""
    return tf.map_fn(
        lambda row: _features(*row),
        (source, tokens[..., 1:], totals, capped),
        fn_output_signature=tf.TensorSpec([None, len(FEATURES)], tf.float32),
    )


@dataclasses.dataclass(frozen=True)
class Ranker:
    """A linear estimate of a draft's ROUGE. With no weights, the first draft is always kept."""

    weights: Mapping[str, float] = dataclasses.field(default_factory=dict)  # by feature
    wording: Mapping[str, float] = dataclasses.field(default_factory=dict)  # by token id, for its share

    def scores(self, drafts: Drafts) -> tf.Tensor:
        """Each reason's part of each draft's score, [B, N, len(REASONS)]."""
        by_reason = np.zeros((len(FEATURES), len(REASONS)), np.float32)
        for index, (name, reason) in enumerate(FEATURES.items()):
            by_reason[index, REASONS.index(reason)] = self.weights.get(name, 0)
        # The last entry is zero, and stands for every token without a weight.
        table = np.zeros(max(map(int, self.wording), default=0) + 2, np.float32)
        table[list(map(int, self.wording))] = list(self.wording.values())
        texts = drafts.tokens[..., 1:]
        values = tf.gather(table, tf.where(texts >= 0, tf.minimum(texts, len(table) - 1), len(table) - 1))
        wording = tf.reduce_sum(values, 2) / tf.reduce_sum(tf.cast(texts >= 0, tf.float32), 2)
        own = tf.reduce_sum(drafts.features[..., None] * by_reason, 2)
        return own + wording[..., None] * tf.one_hot(len(REASONS) - 1, len(REASONS))

    def choose(self, drafts: Drafts) -> tuple[tf.Tensor, tf.Tensor]:
        """The best draft's number [B], and its lead over the first for each reason [B, len(REASONS)]."""
        scores = self.scores(drafts)
        # A sample may repeat the first draft, and must not then be reported as better.
        is_first = tf.reduce_all(tf.equal(drafts.tokens, drafts.tokens[:, :1]), 2)
        leads = tf.where(is_first[..., None], 0.0, scores - scores[:, :1])
        totals = tf.reduce_sum(leads, 2)
        best = tf.where(tf.reduce_max(totals, 1) > 0, tf.argmax(totals, 1, tf.int32), 0)
        return best, tf.gather(leads, best, batch_dims=1)
