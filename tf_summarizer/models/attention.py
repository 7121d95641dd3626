"""Dot-product attention, and the masks that say which keys a query sees."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tf_summarizer.models.blockwise import in_blocks, runs_in_blocks
from tf_summarizer.runtime.context import Context

_QUERIES_AT_ONCE = 512

# Keys and values, each [B, heads, K, head width]. A subclass of the layer may add tensors of its own.
KeysValues = tuple[tf.Tensor, ...]
Attended = tuple[tf.Tensor, tf.Tensor]  # outputs and, if asked for, the weights [B, heads, Q, K]


@dataclasses.dataclass(frozen=True)
class Mask:
    """Which of K keys each of Q queries sees, and what the distance between them adds to their score."""

    visible: tf.Tensor  # bool [B, 1, K], or [B, Q, K] where the queries are beams
    query_positions: tf.Tensor = None  # [B or 1, Q], or [B or 1, 1] where they are beams
    key_positions: tf.Tensor = None  # [1, K]
    is_causal: bool = False
    distance_bias: tf.Tensor = None  # [heads, 2 * reach + 1], by key's position minus query's
    _biases: dict[tuple, tf.Tensor] = dataclasses.field(default_factory=dict, init=False)

    def bias(self, dtype: tf.DType, window: int | None) -> tf.Tensor:
        """What to add to the scores [B, heads, Q, K]. The layers of a stack share it."""
        if (dtype, window) not in self._biases:
            visible = self.visible
            if self.is_causal:
                visible &= self.key_positions[:, None] <= self.query_positions[..., None]
            if window:
                visible &= self.key_positions[:, None] > self.query_positions[..., None] - window
            # It is finite, so that a row of padding gives no NaN.
            bias = tf.cast(~visible[:, None], dtype) * (-1e4 if dtype == tf.float16 else -1e9)
            self._biases[dtype, window] = bias if self.distance_bias is None else bias + self._by_distance()
        return self._biases[dtype, window]

    def _by_distance(self) -> tf.Tensor:
        """[heads, Q, K]."""
        reach, queries, keys = (
            self.distance_bias.shape[1] // 2,
            self.query_positions[0],
            self.key_positions[0],
        )
        if queries.shape[0] == 1:
            return tf.gather(
                self.distance_bias, tf.clip_by_value(keys - queries, -reach, reach) + reach, axis=1
            )[:, None]
        # Each row is the one above, shifted by one. So one line of values, repeated and cut into rows one
        # shorter than itself, gives them all, and its gradient needs no scatter of Q * K values.
        heads, rows, columns = self.distance_bias.shape[0], tf.size(queries), tf.size(keys)
        distances = tf.range(rows + columns) + keys[0] - queries[-1]
        line = tf.gather(self.distance_bias, tf.clip_by_value(distances, -reach, reach) + reach, axis=1)
        shifted = tf.slice(tf.tile(line, [1, rows]), [0, rows - 1], [heads, rows * (rows + columns - 1)])
        return tf.slice(tf.reshape(shifted, [heads, rows, -1]), [0, 0, 0], [heads, rows, columns])

    def for_block(self, first: tf.Tensor, size: tf.Tensor, distance_bias: tf.Tensor) -> "Mask":
        """For `size` consecutive queries, from the one at index `first`."""
        positions = self.query_positions[:, :1] + first + tf.range(size)
        return dataclasses.replace(self, query_positions=positions, distance_bias=distance_bias)


class Memory(NamedTuple):
    """Tokens to attend to."""

    keys_values: KeysValues
    mask: Mask


def _product(left: tf.Tensor, right: tf.Tensor, heads: int, transpose: bool = False) -> tf.Tensor:
    """[B, heads, Q, X] times keys or values. Heads that share those are one row, so those need no copy."""
    if right.shape[1] == heads:
        return tf.matmul(left, right, transpose_b=transpose)
    rows, _, queries, size = tf.unstack(tf.shape(left))
    grouped = tf.reshape(left, [rows, right.shape[1], heads // right.shape[1] * queries, size])
    product = tf.matmul(grouped, right, transpose_b=transpose)
    return tf.reshape(product, [rows, heads, queries, tf.shape(product)[3]])


def _attend(
    queries: tf.Tensor, memories: Sequence[Memory], window: int | None, drop: Callable[[tf.Tensor], tf.Tensor]
) -> Attended:
    heads, values = queries.shape[1], [memory.keys_values[1] for memory in memories]
    scores = [
        _product(queries, keys, heads, transpose=True) + mask.bias(queries.dtype, window)
        for (keys, *_), mask in memories
    ]
    is_joined = len(memories) > 1
    # Softmax's kernels sum in float32, so no float32 copy is needed.
    weights = tf.nn.softmax(tf.concat(scores, 3) if is_joined else scores[0])
    kept = drop(weights)
    shares = tf.split(kept, [tf.shape(own)[2] for own in values], 3) if is_joined else [kept]
    return tf.add_n([_product(share, own, heads) for share, own in zip(shares, values, strict=True)]), weights


def attend(
    queries: tf.Tensor,
    memories: Sequence[Memory],
    ctx: Context,
    dropout: float = 0.0,
    site: str = "",
    window: int | None = None,
    with_weights: bool = False,
) -> Attended:
    """Queries [B, heads, Q, W] to their mixes of the values, of the same shape.

    Several memories act as one. Their scores are joined, which spares a copy of a long prompt's keys.
    A compiled pass takes the queries in blocks, so that its memory grows with K, and not with Q * K.
    """
    has_one_position = all(
        mask.query_positions is None or mask.query_positions.shape[1] == 1 for _, mask in memories
    )
    if with_weights or has_one_position or not runs_in_blocks(ctx):
        mixed, weights = _attend(
            queries, memories, window, lambda weights: ctx.dropout(weights, dropout, site)
        )
        return mixed, weights if with_weights else None
    shared = [tensor for keys_values, _ in memories for tensor in keys_values[:2]]
    shared += [] if (bias := memories[-1].mask.distance_bias) is None else [bias]

    def attend_block(first: tf.Tensor, block: tf.Tensor, *shared: tf.Tensor) -> tf.Tensor:
        own = [
            Memory(
                shared[2 * index : 2 * index + 2],
                mask.for_block(first, tf.shape(block)[0], None if mask.distance_bias is None else shared[-1]),
            )
            for index, (_, mask) in enumerate(memories)
        ]
        mixed, _ = _attend(
            tf.transpose(block, [1, 2, 0, 3]),
            own,
            window,
            lambda weights: ctx.dropout(weights, dropout, site, first),
        )
        return tf.transpose(mixed, [2, 0, 1, 3])

    mixed = in_blocks(
        attend_block, tf.transpose(queries, [2, 0, 1, 3]), shared, _QUERIES_AT_ONCE, queries.dtype
    )
    return tf.transpose(mixed, [1, 2, 0, 3]), None
