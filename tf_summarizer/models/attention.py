"""Dot-product attention, and the masks that say which keys a query sees."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tf_summarizer.models.recomputing import in_blocks, recomputed, runs_in_blocks
from tf_summarizer.runtime.context import Context, DropoutMask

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

    def applied(self, scores: tf.Tensor, window: int | None) -> tf.Tensor:
        """Scores [B, heads, Q, K], lowered where a key is hidden. A stack's layers share what is added."""
        if (kind := (scores.dtype, window)) not in self._biases:
            visible = self.visible
            if self.is_causal:
                visible &= self.key_positions[:, None] <= self.query_positions[..., None]
            if window:
                visible &= self.key_positions[:, None] > self.query_positions[..., None] - window
            lowest = -1e4 if scores.dtype == tf.float16 else -1e9  # finite, or a row of padding gives NaN
            self._biases[kind] = tf.cast(~visible[:, None], scores.dtype) * lowest
        scores += self._biases[kind]
        return scores if self.distance_bias is None else scores + self._by_distance

    @functools.cached_property
    def _by_distance(self) -> tf.Tensor:
        """[heads, Q, K]."""
        heads, reach = self.distance_bias.shape[0], self.distance_bias.shape[1] // 2
        queries, keys = self.query_positions[0], self.key_positions[0]

        def biases(distances: tf.Tensor) -> tf.Tensor:
            return tf.gather(self.distance_bias, tf.clip_by_value(distances, -reach, reach) + reach, axis=1)

        if self.has_one_position:
            return biases(keys - queries)[:, None]
        # Each row is the one above, shifted by one. So one line of values, repeated and cut into rows one
        # shorter than itself, gives them all, and its gradient needs no scatter of Q * K values.
        rows, columns = tf.size(queries), tf.size(keys)
        line = biases(tf.range(rows + columns) + keys[0] - queries[-1])
        shifted = tf.slice(tf.tile(line, [1, rows]), [0, rows - 1], [heads, rows * (rows + columns - 1)])
        return tf.slice(tf.reshape(shifted, [heads, rows, -1]), [0, 0, 0], [heads, rows, columns])

    @property
    def has_one_position(self) -> bool:
        """As in a step of the search."""
        return self.query_positions is None or self.query_positions.shape[1] == 1

    def for_block(self, first: tf.Tensor, size: tf.Tensor, distance_bias: tf.Tensor = None) -> "Mask":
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


def _mixed(weights: tf.Tensor, values: Sequence[tf.Tensor], heads: int) -> tf.Tensor:
    shares = tf.split(weights, [tf.shape(own)[2] for own in values], 3) if len(values) > 1 else [weights]
    return tf.add_n([_product(share, own, heads) for share, own in zip(shares, values, strict=True)])


def _dropped_and_mixed(mask: DropoutMask, heads: int, weights: tf.Tensor, *values: tf.Tensor) -> tf.Tensor:
    return _mixed(tf.where(mask.keep, weights, tf.zeros([], weights.dtype)), values, heads) * mask.scale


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
    heads, distance_bias = queries.shape[1], memories[-1].mask.distance_bias
    shared = [tensor for keys_values, _ in memories for tensor in keys_values[:2]]

    def attend_with(
        masks: Sequence[Mask], first: tf.Tensor, queries: tf.Tensor, *shared: tf.Tensor
    ) -> Attended:
        """`shared` are each memory's keys and values in turn."""
        products = (_product(queries, keys, heads, transpose=True) for keys in shared[::2])
        scores = [mask.applied(own, window) for mask, own in zip(masks, products, strict=True)]
        # Softmax's kernels sum in float32, so no float32 copy is needed.
        weights = tf.nn.softmax(tf.concat(scores, 3) if len(scores) > 1 else scores[0])
        if dropped := ctx.dropout_mask(weights, dropout, site, first):  # so that no second copy is kept
            return recomputed(
                functools.partial(_dropped_and_mixed, dropped, heads), weights, *shared[1::2]
            ), weights
        return _mixed(weights, shared[1::2], heads), weights

    def attend_block(first: tf.Tensor, block: tf.Tensor, *tensors: tf.Tensor) -> tf.Tensor:
        """Queries [block, B, heads, W]. Any distance bias follows the keys and values."""
        masks = [mask.for_block(first, tf.shape(block)[0]) for _, mask in memories[:-1]]
        masks.append(memories[-1].mask.for_block(first, tf.shape(block)[0], *tensors[len(shared) :]))
        mixed, _ = attend_with(masks, first, tf.transpose(block, [1, 2, 0, 3]), *tensors[: len(shared)])
        return tf.transpose(mixed, [2, 0, 1, 3])

    if runs_in_blocks(ctx) and not (with_weights or memories[-1].mask.has_one_position):
        tensors, by_query = (
            shared + [distance_bias] * (distance_bias is not None),
            tf.transpose(queries, [2, 0, 1, 3]),
        )
        return tf.transpose(
            in_blocks(attend_block, by_query, tensors, _QUERIES_AT_ONCE, queries.dtype), [1, 2, 0, 3]
        ), None
    whole = functools.partial(attend_with, [mask for _, mask in memories], None)
    if ctx.training and not dropout and distance_bias is None and not with_weights:
        return recomputed(lambda *inputs: whole(*inputs)[0], queries, *shared), None
    mixed, weights = whole(queries, *shared)
    return mixed, weights if with_weights else None
