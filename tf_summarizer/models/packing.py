"""Padding-free states: all layers but attention see only the real tokens."""

from collections.abc import Callable

import tensorflow as tf

from tf_summarizer.runtime.context import Context


def real_positions(real: tf.Tensor, ctx: Context) -> tf.Tensor:
    """Flat indices of the true entries of `real` [rows, length], or of all entries under XLA."""
    everywhere = tf.range(tf.size(real))
    if ctx.fixed_shapes:
        return everywhere
    # The first position always stays, so that a batch of padding alone makes no empty tensors.
    return tf.cast(tf.where(tf.reshape(real, [-1]) | tf.equal(everywhere, 0))[:, 0], tf.int32)


class Packing:
    """Maps between N packed tokens and their places in a padded [rows, length] grid."""

    def __init__(self, places: tf.Tensor, slots: tf.Tensor) -> None:
        self._places = places  # [N]: each token's flat place in the grid
        self._slots = slots  # [rows, length]: the packed index at each place; padding repeats the last one
        self._head_indices: dict[int, tuple[tf.Tensor, tf.Tensor]] = {}

    @classmethod
    def full(cls, rows: tf.Tensor, length: tf.Tensor | int) -> "Packing":
        places = tf.range(rows * length)
        return cls(places, tf.reshape(places, [rows, length]))

    @classmethod
    def of(cls, real: tf.Tensor, ctx: Context) -> "Packing":
        if ctx.fixed_shapes:
            return cls.full(tf.shape(real)[0], tf.shape(real)[1])
        places = real_positions(real, ctx)
        slots = tf.searchsorted(places, tf.range(tf.size(real)), side="right") - 1
        return cls(places, tf.reshape(slots, tf.shape(real)))

    def regroup(self, rows: tf.Tensor) -> "Packing":
        """The same tokens in fewer, longer rows, such as one row for all masked copies of a summary."""
        return Packing(self._places, tf.reshape(self._slots, [rows, -1]))

    def pack(self, states: tf.Tensor) -> tf.Tensor:
        """[rows * length, D] to [N, D]."""
        return tf.gather(states, self._places)

    def unpack(self, states: tf.Tensor, places: tf.Tensor | None = None) -> tf.Tensor:
        """[N, D] to [rows * length, D], or to just the given flat places."""
        slots = tf.reshape(self._slots, [-1])
        return tf.gather(states, slots if places is None else tf.gather(slots, places))

    def _indices(self, heads: int) -> tuple[tf.Tensor, tf.Tensor]:
        if heads not in self._head_indices:
            length, places = tf.shape(self._slots)[1], self._places[:, None]
            self._head_indices[heads] = (
                self._slots[:, None] * heads + tf.range(heads)[:, None],
                (places // length * heads + tf.range(heads)) * length + places % length,
            )
        return self._head_indices[heads]

    def split_heads(self, states: tf.Tensor, heads: int, ctx: Context) -> tf.Tensor:
        """[N, heads * W] to [rows, heads, length, W]. One gather both pads and transposes."""
        width = states.shape[1] // heads

        def split(packed: tf.Tensor) -> tf.Tensor:
            padded = tf.gather(tf.reshape(packed, [-1, width]), self._indices(heads)[0])
            return tf.ensure_shape(padded, [None, heads, None, width])

        # Padding gets no gradient, so the backward pass can use a gather instead of a slow scatter.
        @tf.custom_gradient
        def with_gradient(packed: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            return split(packed), lambda gradient: self.merge_heads(gradient, heads, width)

        return with_gradient(states) if ctx.training else split(states)

    def merge_heads(self, states: tf.Tensor, heads: int, width: int) -> tf.Tensor:
        """[rows, heads, length, W] to [N, heads * W]."""
        return tf.reshape(
            tf.gather(tf.reshape(states, [-1, width]), self._indices(heads)[1]), [-1, heads * width]
        )
