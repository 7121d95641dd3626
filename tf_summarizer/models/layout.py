"""States without padding: every layer but attention sees only the real tokens, as one flat [N, D]."""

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


class Layout:
    """Where N flat tokens lie in attention's [rows, length] grid. Here they fill it, row by row."""

    def __init__(self, rows: tf.Tensor, length: tf.Tensor | int) -> None:
        self.rows, self.length = rows, length
        self.by_document = self  # for cross-attention, where a document has several rows of masked copies

    def regrouped(self, rows: tf.Tensor) -> "Layout":
        """The same tokens in fewer, longer rows."""
        return Layout(rows, self.rows * self.length // rows)

    def unpad(self, states: tf.Tensor) -> tf.Tensor:
        """[rows * length, D] to [N, D]."""
        return states

    def pad(self, states: tf.Tensor, places: tf.Tensor | None = None) -> tf.Tensor:
        """[N, D] to [rows * length, D], or to just the given flat places."""
        return states if places is None else tf.gather(states, places)

    def split_heads(self, states: tf.Tensor, heads: int) -> tf.Tensor:
        """[N, heads * W] to [rows, heads, length, W]."""
        grid = tf.reshape(states, [self.rows, self.length, heads, states.shape[1] // heads])
        return tf.transpose(grid, [0, 2, 1, 3])

    def merge_heads(self, states: tf.Tensor, heads: int, width: int) -> tf.Tensor:
        """[rows, heads, length, W] to [N, heads * W]."""
        return tf.reshape(tf.transpose(states, [0, 2, 1, 3]), [-1, heads * width])


class _Unpadded(Layout):
    """The tokens fill only some of the grid. One gather both pads and transposes them."""

    def __init__(self, places: tf.Tensor, tokens: tf.Tensor, is_training: bool) -> None:
        super().__init__(*tf.unstack(tf.shape(tokens)))
        self._places = places  # [N]: each token's flat place in the grid
        self._tokens = tokens  # [rows, length]: the token at each place; padding repeats the one before it
        self._is_training = is_training
        self._head_indices: dict[int, tuple[tf.Tensor, tf.Tensor]] = {}

    def regrouped(self, rows: tf.Tensor) -> Layout:
        return _Unpadded(self._places, tf.reshape(self._tokens, [rows, -1]), self._is_training)

    def unpad(self, states: tf.Tensor) -> tf.Tensor:
        return tf.gather(states, self._places)

    def pad(self, states: tf.Tensor, places: tf.Tensor | None = None) -> tf.Tensor:
        return tf.gather(states, super().pad(tf.reshape(self._tokens, [-1]), places))

    def _indices(self, heads: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Those that split the heads, and those that merge them."""
        if heads not in self._head_indices:
            length, places = self.length, self._places[:, None]
            self._head_indices[heads] = (
                self._tokens[:, None] * heads + tf.range(heads)[:, None],
                (places // length * heads + tf.range(heads)) * length + places % length,
            )
        return self._head_indices[heads]

    def split_heads(self, states: tf.Tensor, heads: int) -> tf.Tensor:
        width = states.shape[1] // heads

        def split(flat: tf.Tensor) -> tf.Tensor:
            padded = tf.gather(tf.reshape(flat, [-1, width]), self._indices(heads)[0])
            return tf.ensure_shape(padded, [None, heads, None, width])

        # Padding gets no gradient, so the backward pass can use a gather instead of a slow scatter.
        @tf.custom_gradient
        def with_gradient(flat: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            return split(flat), lambda gradient: self.merge_heads(gradient, heads, width)

        return with_gradient(states) if self._is_training else split(states)

    def merge_heads(self, states: tf.Tensor, heads: int, width: int) -> tf.Tensor:
        merged = tf.gather(tf.reshape(states, [-1, width]), self._indices(heads)[1])
        return tf.reshape(merged, [-1, heads * width])


def layout_of(ids: tf.Tensor, ctx: Context) -> Layout:
    """For ids [rows, length], padded with -1."""
    if ctx.fixed_shapes:
        return Layout(*tf.unstack(tf.shape(ids)))
    places = real_positions(ids >= 0, ctx)
    tokens = tf.searchsorted(places, tf.range(tf.size(ids)), side="right") - 1
    return _Unpadded(places, tf.reshape(tokens, tf.shape(ids)), ctx.training)
