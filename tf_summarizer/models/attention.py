"""Dot-product attention, and the masks that say which keys a query sees."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tf_summarizer.models.blockwise import in_blocks, runs_in_blocks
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


def _mixed_with_dropout(
    weights: tf.Tensor, values: Sequence[tf.Tensor], heads: int, mask: DropoutMask
) -> tf.Tensor:
    """The backward pass drops the weights again, so that no second copy of them is kept until then."""

    def mix(weights: tf.Tensor, *values: tf.Tensor) -> tf.Tensor:
        return _mixed(tf.where(mask.keep, weights, tf.zeros([], weights.dtype)), values, heads) * mask.scale

    @tf.custom_gradient
    def lean(*inputs: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor]]]:
        def backward(gradient: tf.Tensor) -> list[tf.Tensor]:
            with tf.control_dependencies([gradient := tf.convert_to_tensor(gradient)]):
                again = [tf.identity(each) for each in inputs]
            with tf.GradientTape() as tape:
                tape.watch(again)
                outputs = mix(*again)  # unused, so its product is never computed
            return tape.gradient(outputs, again, gradient)

        return mix(*inputs), backward

    return lean(weights, *values)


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

    def attend_to(memories: Sequence[Memory], queries: tf.Tensor, first: tf.Tensor = None) -> Attended:
        scores = [mask.applied(_product(queries, keys, heads, True), window) for (keys, *_), mask in memories]
        # Softmax's kernels sum in float32, so no float32 copy is needed.
        weights = tf.nn.softmax(tf.concat(scores, 3) if len(scores) > 1 else scores[0])
        values, mask = (
            [each.keys_values[1] for each in memories],
            ctx.dropout_mask(weights, dropout, site, first),
        )
        mixed = _mixed_with_dropout(weights, values, heads, mask) if mask else _mixed(weights, values, heads)
        return mixed, weights if with_weights else None

    def attend_block(first: tf.Tensor, block: tf.Tensor, *shared: tf.Tensor) -> tf.Tensor:
        """Queries [block, B, heads, W]. `shared` are each memory's keys and values, and any distance bias."""
        masks = [mask.for_block(first, tf.shape(block)[0]) for _, mask in memories[:-1]]
        masks.append(memories[-1].mask.for_block(first, tf.shape(block)[0], *shared[2 * len(memories) :]))
        own = [Memory(shared[2 * index : 2 * index + 2], mask) for index, mask in enumerate(masks)]
        return tf.transpose(attend_to(own, tf.transpose(block, [1, 2, 0, 3]), first)[0], [2, 0, 1, 3])

    if with_weights or memories[-1].mask.has_one_position or not runs_in_blocks(ctx):
        return attend_to(memories, queries)
    shared = [tensor for keys_values, _ in memories for tensor in keys_values[:2]]
    shared += [] if distance_bias is None else [distance_bias]
    mixed = in_blocks(
        attend_block, tf.transpose(queries, [2, 0, 1, 3]), shared, _QUERIES_AT_ONCE, queries.dtype
    )
    return tf.transpose(mixed, [1, 2, 0, 3]), None
