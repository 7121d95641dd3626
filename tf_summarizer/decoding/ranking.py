"""Choosing among drafts. It is all graph code, so that an exported model chooses as a run does.

A logistic model gives each word of the drafts, and each pair of words, its chance of being in the reference.
Those add up to each draft's expected ROUGE-1 and ROUGE-2, which a linear model weighs with its length and its
likelihood.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_summarizer.data.sentences import UNSPACED
from tf_summarizer.decoding.drafts import Drafts

SIZES = (1, 2)  # words, and pairs of words
REASONS = ("words", "phrases", "length", "likelihood", "brackets")
_REASON_OF_FEATURE = (0, 1, 2, 2, 2, 3, 3, 4)  # in the order of `draft_features`
# Added to what is learned, since ROUGE cannot see a broken sentence: for likelihood, and a lone bracket.
READABILITY = (0, 0, 0, 0, 0, 3, 0, -5)
_STEM_LETTERS = 5  # a stemmer that needs no language
_MOST_USES = 3  # of one word in a draft that can each match the reference
_PRIOR_ROWS = 5.0  # a stem's own record counts half once it was seen this often


class Uses(NamedTuple):
    """The M uses of n-grams in a document's drafts. A draft that has an n-gram twice makes two uses of it."""

    stems: tf.Tensor  # [M, n]
    earlier: tf.Tensor  # [M]: uses of the same n-gram before this one
    in_source: tf.Tensor  # [M]: how often the document has it
    features: tf.Tensor  # [M, F]
    made_by: tf.Tensor  # [N, M]: 1 where the draft makes this use
    totals: tf.Tensor  # [N]: all of each draft's n-grams


def stems_of(texts: tf.Tensor) -> tf.RaggedTensor:
    """Each text's words, in lower case and cut short. Scripts without spaces go by the character."""
    spaced = tf.strings.regex_replace(tf.strings.lower(texts, "utf-8"), f"[{UNSPACED}]", r" \0 ")
    words = tf.strings.split(tf.strings.regex_replace(spaced, r"[^\pL\pN\pM]+", " "))
    return words.with_values(tf.strings.substr(words.values, 0, _STEM_LETTERS, "UTF8_CHAR"))


def _uses(stems: tf.RaggedTensor, size: int) -> Uses:
    """`stems` has the document in its first row, and then the drafts."""
    grams = tf.strings.ngrams(stems, size)
    items, numbers = tf.unique(grams.values, tf.int64)
    width, rows = tf.size(items, tf.int64), grams.nrows()
    cells = grams.value_rowids() * width + numbers
    counts = tf.math.unsorted_segment_sum(tf.ones_like(cells, tf.float32), cells, rows * width)
    counts = tf.reshape(counts, [rows, width])
    is_made = counts[1:, :, None] > tf.range(_MOST_USES, dtype=tf.float32)
    wanted = tf.where(tf.reduce_any(is_made, 0))
    item, earlier = wanted[:, 0], wanted[:, 1]
    made_by = tf.cast(tf.gather(counts[1:], item, axis=1) > tf.cast(earlier, tf.float32), tf.float32)
    in_source, share = tf.gather(counts[0], item), tf.reduce_mean(made_by, 0)
    length = tf.maximum(tf.reduce_sum(counts[0]), 1)
    first = tf.math.unsorted_segment_min(tf.range(tf.size(numbers), dtype=tf.float32), numbers, width)
    features = [
        *(tf.ones_like(share), tf.fill(tf.shape(share), tf.math.log(length))),
        *(share, tf.math.log(share), made_by[0]),
        *(tf.sign(in_source), tf.math.log1p(in_source), tf.sign(in_source) * tf.gather(first, item) / length),
        *(tf.cast(earlier > 0, tf.float32), tf.cast(earlier > 1, tf.float32)),
    ]
    own = tf.reshape(tf.strings.split(tf.gather(items, item), " ").values, [-1, size])
    return Uses(own, earlier, in_source, tf.stack(features, 1), made_by, tf.reduce_sum(counts[1:], 1))


@tf.function(
    input_signature=[tf.TensorSpec([], tf.string), tf.TensorSpec([None], tf.string)], autograph=False
)
def uses_in(document: tf.Tensor, texts: tf.Tensor) -> list[Uses]:
    """For each of `SIZES`."""
    stems = stems_of(tf.concat([document[None], texts], 0))
    return [_uses(stems, size) for size in SIZES]


def use_features(
    features: tf.Tensor, in_source: tf.Tensor, records: tf.Tensor, rows: int, kept: float
) -> tf.Tensor:
    """`Uses.features`, with what is known of their stems from `rows` other documents.

    `records` [M, n, 3] counts the documents that had each stem, the references that kept it, and those that
    had it although their document did not. `kept` is the usual ratio of the second to the first.
    """
    seen, times_kept, times_added = tf.unstack(records, 3, 2)
    rate = (times_kept + _PRIOR_ROWS * kept) / (seen + _PRIOR_ROWS)
    keeping = tf.reduce_mean(tf.math.log(rate / (1 - rate)), 1)
    adding = tf.reduce_mean(tf.math.log((times_added + 0.1) / (rows - seen + _PRIOR_ROWS)), 1)
    spread, is_copied = tf.reduce_mean(tf.math.log1p(seen), 1), tf.sign(in_source)
    known = [keeping * is_copied, keeping * (1 - is_copied), adding * (1 - is_copied)]
    return tf.concat([features, tf.stack([*known, spread, spread * tf.math.log1p(in_source)], 1)], 1)


def draft_features(
    drafts: Drafts, uses: Sequence[Uses], chances: Sequence[tf.Tensor], usual_words: float
) -> tf.Tensor:
    """[N, 8], from each use's chance [M] of being in a reference of `usual_words`."""
    expected = [
        200 * tf.linalg.matvec(each.made_by, chance) / (each.totals + usual_words)
        for each, chance in zip(uses, chances, strict=True)
    ]
    length = tf.math.log((1 + uses[0].totals) / usual_words)
    is_first = tf.one_hot(0, tf.size(length))
    opened, closed = (
        tf.strings.length(tf.strings.regex_replace(drafts.texts, f"[^{mark}]", "")) for mark in "()"
    )
    capped, lone_bracket = tf.cast(drafts.capped, tf.float32), tf.cast(opened != closed, tf.float32)
    return tf.stack([*expected, length, length**2, capped, drafts.likelihoods, is_first, lone_bracket], 1)


def best_draft(
    texts: tf.Tensor, features: tf.Tensor, weights: Sequence[float]
) -> tuple[tf.Tensor, tf.Tensor]:
    """The best draft's number, and its lead over the first for each of `REASONS`."""
    leads = tf.matmul(
        (features - features[0]) * tf.constant(weights, tf.float32),
        tf.one_hot(_REASON_OF_FEATURE, len(REASONS)),
    )
    # A sample may repeat the first draft, and must not then be reported as better.
    leads = tf.where(tf.equal(texts, texts[0])[:, None], 0.0, leads)
    totals = tf.reduce_sum(leads, 1)
    best = tf.where(tf.reduce_max(totals) > 0, tf.argmax(totals, 0, tf.int32), 0)
    return best, leads[best]


@dataclasses.dataclass(frozen=True)
class Ranker:
    """What was learned, as JSON values. With no weights, the first draft is always kept."""

    weights: Sequence[float] = ()  # of `draft_features`
    use_weights: Sequence[Sequence[float]] = ()  # of `use_features`, for each of `SIZES`
    stems: str = ""  # each known stem and its three counts, all separated by spaces
    rows: int = 0
    kept: float = 0.0
    usual_words: float = 0.0

    def _choose_one(self, drafts: Drafts) -> tuple[tf.Tensor, tf.Tensor]:
        table = np.array(self.stems.split(), object).reshape(-1, 4)
        known = tf.constant(table[:, 0].tolist(), tf.string)
        records = np.vstack([table[:, 1:], np.zeros(3)]).astype(np.float32)  # the last is an unknown stem's
        uses, chances = uses_in(drafts.document, drafts.texts), []
        for each, weights in zip(uses, self.use_weights, strict=True):
            numbers = tf.unique(tf.concat([known, tf.reshape(each.stems, [-1])], 0)).idx[len(table) :]
            own = tf.gather(records, tf.reshape(tf.minimum(numbers, len(table)), tf.shape(each.stems)))
            features = use_features(each.features, each.in_source, own, self.rows, self.kept)
            chances.append(tf.sigmoid(tf.linalg.matvec(features, tf.constant(weights, tf.float32))))
        return best_draft(drafts.texts, draft_features(drafts, uses, chances, self.usual_words), self.weights)

    @functools.cached_property
    def choose(self) -> tf.types.experimental.PolymorphicFunction:
        """From the `Drafts` of B documents to each best one's number [B], and its leads [B, len(REASONS)]."""
        rows = (tf.TensorSpec([None, None], dtype) for dtype in (tf.string, tf.float32, tf.bool))
        found = tf.TensorSpec([], tf.int32), tf.TensorSpec([len(REASONS)], tf.float32)
        return tf.function(
            lambda drafts: tf.map_fn(self._choose_one, drafts, fn_output_signature=found),
            input_signature=[Drafts(tf.TensorSpec([None], tf.string), *rows)],
            autograph=False,
        )

    def best_of(self, drafts: Drafts) -> tuple[int, dict[str, float] | None]:
        """For one document: the best draft's number, and unless it is the first, its leads, largest first."""
        best, leads = (
            each.numpy()[0] for each in self.choose(Drafts(*(tf.constant([own]) for own in drafts)))
        )
        ordered = sorted(zip(REASONS, leads.tolist(), strict=True), key=lambda pair: -pair[1])
        return int(best), {reason: round(lead, 2) for reason, lead in ordered} if leads.any() else None
