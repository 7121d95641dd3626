"""Copying tokens from the source."""

import tensorflow as tf

from tf_summarizer.models.layers import Dense, Layer
from tf_summarizer.runtime.context import Context
from tf_summarizer.runtime.placement import added_at

NEIGHBOURS = (-1, -2, 1)  # the offsets of the tokens around a position that the pointer compares
_MATCH_PRIOR = 3.0
_FLOOR = 1e-10


def neighbours(ids: tf.Tensor) -> tf.Tensor:
    """Ids [B, L] to each position's neighbours [B, L, 3], with -1 past the ends."""
    length, padded = tf.shape(ids)[1], tf.pad(ids, [[0, 0], [2, 2]], constant_values=-1)
    return tf.stack([padded[:, 2 + offset : 2 + offset + length] for offset in NEIGHBOURS], -1)


class Pointer(Layer):
    """A pointer-generator: it mixes the vocabulary distribution with attention over the source.

    A source position is scored by its content, plus a learned bonus when its neighbours match the tokens
    around the position being predicted. The bonus lets the model copy whole phrases early in training.
    """

    def __init__(self, name: str, width: int) -> None:
        super().__init__(name, width)
        self.width = width
        self.query = Dense(f"{name}.query", width, width)
        self.key = Dense(f"{name}.key", 2 * width, width, bias=False)
        self.bonus = Dense(f"{name}.bonus", width, len(NEIGHBOURS))
        self.gate = Dense(f"{name}.gate", 2 * width + len(NEIGHBOURS), 1)

    def keys(self, memory: tf.Tensor, embedded: tf.Tensor, rows: tf.Tensor, ctx: Context) -> tf.Tensor:
        """Flat encoder states and input embeddings [B * S, D] to keys [B, S, D]."""
        return tf.reshape(self.key(tf.concat([memory, embedded], -1), ctx=ctx), [rows, -1, self.width])

    def point(
        self, states: tf.Tensor, around: tf.Tensor, keys: tf.Tensor, source: tf.Tensor, ctx: Context
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Attention [B, Q, S] and the probability of generating [B * Q, 1], both float32.

        `states` is [B * Q, D], and `around` [B, Q, 3] holds each query's neighbours, or -1.
        """
        rows = tf.shape(source)[0]
        queries = tf.reshape(self.query(states, ctx=ctx) * self.width**-0.5, [rows, -1, self.width])
        scores = tf.cast(tf.matmul(queries, keys, transpose_b=True), tf.float32)
        same = tf.equal(around[..., None], tf.transpose(neighbours(source), [0, 2, 1])[:, None])
        same &= around[..., None] >= 0
        # A match two tokens back counts only if the previous token matches too.
        matches = tf.cast(
            tf.stack([same[:, :, 0], same[:, :, 0] & same[:, :, 1], same[:, :, 2]], 2), tf.float32
        )
        bonus = tf.cast(self.bonus(states, ctx=ctx), tf.float32) + _MATCH_PRIOR
        scores += tf.reduce_sum(matches * tf.reshape(bonus, [rows, -1, len(NEIGHBOURS), 1]), 2)
        attention = tf.nn.softmax(tf.where(source[:, None] >= 0, scores, -1e9))
        read = tf.reshape(tf.matmul(tf.cast(attention, ctx.dtype), keys), [-1, self.width])
        matched = tf.reshape(tf.reduce_sum(matches * attention[:, :, None], 3), [-1, len(NEIGHBOURS)])
        gate = self.gate(tf.concat([states, read, tf.cast(matched, ctx.dtype)], -1), ctx=ctx)
        return attention, tf.sigmoid(tf.cast(gate, tf.float32))


def mix(logits: tf.Tensor, generate: tf.Tensor, attention: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
    """Log-probabilities [N, V] from logits [N, V], the gate [N, 1], and attention over source ids [N, S]."""
    mixed = added_at(generate * tf.nn.softmax(logits), tf.maximum(source, 0), (1 - generate) * attention)
    return tf.math.log(mixed + _FLOOR)
