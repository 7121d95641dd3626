"""Choosing a long document's passages inside a graph, as `passages/` does outside one."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tf_summarizer.data.pieces import STEM_LETTERS, WORD_RULES
from tf_summarizer.exporting import sentences
from tf_summarizer.passages.selector import FEATURES, Selector, features
from tf_summarizer.passages.topics import OWN_BONUS, SWITCH_COST, TIE, Topics

Counting = Callable[[tf.Tensor], tf.Tensor]


def _stems(texts: tf.Tensor) -> tf.RaggedTensor:
    words = tf.strings.split(sentences.rewritten(tf.strings.lower(texts, "utf-8"), WORD_RULES))
    return words.with_values(tf.strings.substr(words.values, 0, STEM_LETTERS, "UTF8_CHAR"))


def _features(stems: tf.RaggedTensor, asked: tf.Tensor, costs: tf.Tensor, room: tf.Tensor) -> tf.Tensor:
    """[N, F], as `Analysis.of` gives them."""
    distinct, numbers = tf.unique(stems.values, tf.int64)
    width = tf.size(distinct, tf.int64) + 1
    uses = tf.unique(stems.value_rowids() * width + numbers).y
    rows, columns = uses // width, uses % width
    ones = tf.ones_like(uses, tf.float64)
    spread = tf.gather(tf.math.unsorted_segment_sum(ones, columns, width), columns)
    idf = tf.math.log(tf.cast(1 + stems.nrows(), tf.float64) / spread)
    is_asked = tf.cast(tf.gather(tf.reduce_any(distinct[:, None] == asked, 1), columns), tf.float64)

    def by_piece(values: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(values, rows, stems.nrows())

    centrality = by_piece(idf * idf * spread) / tf.sqrt(by_piece(idf**2) + 1)
    lengths, limit = tf.cast(costs, tf.float64), tf.cast(room, tf.float64)
    relevance, rarity = by_piece(idf**2 * is_asked), by_piece(idf)
    return features(tf.experimental.numpy, lengths, by_piece(ones), centrality, relevance, rarity, limit)


def _best_that_fit(scores: tf.Tensor, costs: tf.Tensor, room: tf.Tensor) -> tf.Tensor:
    best = tf.argsort(-tf.round(scores * 1e6), stable=True)[:room]
    own = tf.gather(costs, best)
    left = tf.scan(lambda left, cost: tf.where(cost <= left, left - cost, left), own, room)
    fits = own <= tf.concat([[room], left[:-1]], 0)
    return tf.cond(fits[0], lambda: tf.sort(tf.boolean_mask(best, fits)), lambda: best[:1])


class GraphSelector(tf.Module):
    def __init__(self, selector: Selector) -> None:
        self._weights = np.array([selector.weights.get(name, 0.0) for name in FEATURES])
        terms = {"": 0.0, **selector.terms}  # a table cannot be empty
        entries = tf.lookup.KeyValueTensorInitializer(list(terms), np.array(list(terms.values())))
        self.terms = tf.lookup.StaticHashTable(entries, 0.0)
        self._requests = tuple(selector.requests)

    def _scores(self, pieces: tf.Tensor, request: tf.Tensor, costs: tf.Tensor, room: tf.Tensor) -> tf.Tensor:
        stems, asked = _stems(pieces), _stems(request[None]).values
        name = tf.strings.reduce_join(asked, separator=" ")
        is_usual = tf.reduce_any(tf.constant(self._requests, tf.string) == name)
        with_request = stems.with_values(name + "|" + stems.values)[:, : tf.where(is_usual, 2**30, 0)]
        terms = tf.concat([stems, tf.strings.ngrams(stems, 2), with_request], 1)
        totals = tf.reduce_sum(terms.with_values(self.terms.lookup(terms.values)), 1)
        by_terms = totals / tf.sqrt(tf.cast(terms.row_lengths() + 1, tf.float64))
        return tf.linalg.matvec(_features(stems, asked, costs, room), self._weights) + by_terms

    def excerpt(
        self, pieces: tf.Tensor, request: tf.Tensor, room: tf.Tensor, count: Counting, excess_of: Counting
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The part of one text's `pieces` to read, and the tokens that it leaves out.

        `count` gives the tokens of each piece, and `excess_of` gives the tokens cut off one text.
        """
        costs = count(pieces)
        scores = self._scores(pieces, request, costs, room)

        def choose(room: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, ...]:
            kept = _best_that_fit(scores, costs, room)
            part = sentences.clean(tf.strings.reduce_join(tf.gather(pieces, kept)))
            excess = tf.where(tf.size(kept) > 1, excess_of(part), 0)
            unread = tf.reduce_sum(costs) - tf.reduce_sum(tf.gather(costs, kept))
            found = (tf.maximum(room - excess, 1), excess, part, unread)
            return tuple(tf.ensure_shape(each, []) for each in found)

        return tf.while_loop(lambda _, excess, *__: excess > 0, choose, (room, 1, "", 0))[2:]


class GraphTopics(tf.Module):
    def __init__(self, topics: Topics) -> None:
        self._requests, self._weights = tuple(topics.requests), np.array(list(topics.weights.values()))
        rows = np.arange(len(topics.weights), dtype=np.int64)
        self.rows = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(list(topics.weights), rows), -1
        )

    def is_about(self, request: tf.Tensor, pieces: tf.Tensor) -> tf.Tensor:
        """[N], as `Topics.about`. An unusual request is about everything."""
        stems, width = _stems(pieces), len(self._weights)
        rows = self.rows.lookup(stems.values)
        uses = tf.unique(tf.boolean_mask(stems.value_rowids() * width + rows, rows >= 0)).y
        is_own = tf.cast(tf.constant(self._requests) == request, tf.float64)
        weights = tf.gather(self._weights, uses % width) + OWN_BONUS * is_own
        scores = tf.math.unsorted_segment_sum(weights, uses // width, stems.nrows())

        def step(last: tf.Tensor, own: tf.Tensor) -> tf.Tensor:
            return tf.maximum(last, tf.reduce_max(last) - SWITCH_COST) + own

        totals = tf.scan(step, scores) + tf.scan(step, scores, reverse=True) - scores
        own = tf.linalg.matvec(totals, is_own)
        return own >= tf.reduce_max(own) - TIE
