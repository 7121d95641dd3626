"""Choosing sentences. It is all graph code, so that an exported model chooses as a run does."""

from collections.abc import Callable, Sequence

import tensorflow as tf

# Takes a 0/1 mask of chosen sentences [N] and n-gram overlaps with them [N, sizes]; gives scores [N].
Rescore = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def windows(lengths: tf.Tensor, limit: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Cover N sentences with W windows of `limit` tokens that overlap by half.

    No sentence may be longer than half a window. Returns each window's first sentence and the one after
    its last, both [W], and for each sentence the window that it is nearest the middle of, [N].
    """
    ends, stride = tf.cumsum(lengths), limit // 2
    count = 1 + tf.maximum(tf.reduce_sum(lengths) - limit + stride - 1, 0) // stride
    offsets = tf.range(count) * stride
    firsts = tf.searchsorted(ends - lengths, offsets, "left")
    lasts = tf.searchsorted(ends, offsets + limit, "right")
    owners = (2 * ends - lengths - limit + stride) // (2 * stride)
    return firsts, lasts, tf.clip_by_value(owners, 0, count - 1)


def _overlap(words: tf.RaggedTensor, size: int) -> Callable[[tf.Tensor], tf.Tensor]:
    """A function from the chosen mask [N] to each sentence's share of n-grams already chosen, [N]."""
    grams = tf.strings.ngrams(words, size)
    distinct, numbers = tf.unique(grams.values)
    owners = grams.value_rowids()

    def shares(chosen: tf.Tensor) -> tf.Tensor:
        taken = tf.math.unsorted_segment_max(tf.gather(chosen, owners), numbers, tf.size(distinct))
        return tf.math.unsorted_segment_mean(tf.gather(taken, numbers), owners, tf.size(chosen))

    return shares


def select(
    rescore: Rescore, words: tf.RaggedTensor, count: tf.Tensor, blocked: int, sizes: Sequence[int]
) -> tf.Tensor:
    """Greedily choose up to `count` of N sentences, and return their indices in document order.

    A sentence that shares an n-gram of `blocked` words with a chosen one is skipped; 0 turns that off.
    """
    overlaps = {size: _overlap(words, size) for size in {*sizes, blocked} - {0}}
    total = tf.cast(words.nrows(), tf.int32)

    def choose(chosen: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        scores = rescore(chosen, tf.stack([overlaps[size](chosen) for size in sizes], 1))
        chosen += tf.one_hot(tf.argmax(tf.where(allowed, scores, -float("inf"))), total)
        allowed &= tf.equal(chosen + overlaps[blocked](chosen) if blocked else chosen, 0)
        return tf.ensure_shape(chosen, [None]), tf.ensure_shape(allowed, [None])

    chosen, _ = tf.while_loop(
        lambda _, allowed: tf.reduce_any(allowed),
        choose,
        (tf.zeros([total]), tf.ones([total], tf.bool)),
        maximum_iterations=count,
    )
    return tf.cast(tf.where(chosen > 0)[:, 0], tf.int32)
