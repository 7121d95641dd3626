"""States without padding: every layer but attention sees only the real tokens, as one flat [N, D]."""

from collections.abc import Callable

import tensorflow as tf

from tf_summarizer.runtime.context import Context


def real_positions(real: tf.Tensor, ctx: Context, capacity: tf.Tensor | None) -> tf.Tensor:
    """Flat indices of the true entries of `real` [rows, length].

    Under XLA their number is fixed: those of padding follow, up to the `capacity` or else to the last.
    """
    everywhere = tf.range(tf.size(real))
    # The first position always stays, so that a batch of padding alone makes no empty tensors.
    real = tf.reshape(real, [-1]) | tf.equal(everywhere, 0)
    if not ctx.fixed_shapes:
        return tf.cast(tf.where(real)[:, 0], tf.int32)
    if capacity is None:
        return everywhere
    return tf.math.top_k(
        tf.where(real, 0, -tf.size(real)) - everywhere, tf.minimum(capacity, tf.size(real))
    ).indices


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
    """The tokens fill only some of the grid. One gather both pads and transposes them.

    Padding has no effect on the loss. So each gather's gradient is the opposite gather, and no slow scatter.
    """

    def __init__(self, places: tf.Tensor, real: tf.Tensor, is_training: bool) -> None:
        """`places` [N] are the tokens' flat indices in `real` [rows, length]."""
        super().__init__(*tf.unstack(tf.shape(real)))
        self._places, self._real, self._is_training = places, real, is_training
        # The token at each place. Padding repeats the one before it.
        later = tf.cumsum(tf.cast(tf.reshape(real, [-1])[1:], tf.int32))
        self._tokens = tf.reshape(tf.pad(later, [[1, 0]]), tf.shape(real))
        self._head_indices: dict[int, tuple[tf.Tensor, tf.Tensor]] = {}

    def regrouped(self, rows: tf.Tensor) -> Layout:
        return _Unpadded(self._places, tf.reshape(self._real, [rows, -1]), self._is_training)

    def unpad(self, states: tf.Tensor) -> tf.Tensor:
        return self.merge_heads(
            tf.reshape(states, [self.rows, 1, self.length, states.shape[1]]), 1, states.shape[1]
        )

    def pad(self, states: tf.Tensor, places: tf.Tensor | None = None) -> tf.Tensor:
        if places is not None:
            return tf.gather(states, tf.gather(tf.reshape(self._tokens, [-1]), places))
        return tf.reshape(self.split_heads(states, 1), [-1, states.shape[1]])

    def _indices(self, heads: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Those that split the heads, and those that merge them."""
        if heads not in self._head_indices:
            length, places = self.length, self._places[:, None]
            self._head_indices[heads] = (
                self._tokens[:, None] * heads + tf.range(heads)[:, None],
                (places // length * heads + tf.range(heads)) * length + places % length,
            )
        return self._head_indices[heads]

    def _split(self, states: tf.Tensor, heads: int, width: int) -> tf.Tensor:
        padded = tf.gather(tf.reshape(states, [-1, width]), self._indices(heads)[0])
        return tf.ensure_shape(padded, [None, heads, None, width])

    def _merge(self, states: tf.Tensor, heads: int, width: int) -> tf.Tensor:
        return tf.reshape(
            tf.gather(tf.reshape(states, [-1, width]), self._indices(heads)[1]), [-1, heads * width]
        )

    def split_heads(self, states: tf.Tensor, heads: int) -> tf.Tensor:
        sizes = heads, states.shape[1] // heads

        @tf.custom_gradient
        def split(flat: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            return self._split(flat, *sizes), lambda gradient: self._merge(gradient, *sizes)

        return split(states) if self._is_training else self._split(states, *sizes)

    def merge_heads(self, states: tf.Tensor, heads: int, width: int) -> tf.Tensor:
        def backward(gradient: tf.Tensor) -> tf.Tensor:
            return self._split(gradient, heads, width) * tf.cast(self._real[:, None, :, None], gradient.dtype)

        @tf.custom_gradient
        def merge(grid: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            return self._merge(grid, heads, width), backward

        return merge(states) if self._is_training else self._merge(states, heads, width)


def layout_of(ids: tf.Tensor, ctx: Context) -> Layout:
    """For ids [rows, length], padded with -1."""
    if ctx.fixed_shapes and ctx.capacity(ids) is None:
        return Layout(*tf.unstack(tf.shape(ids)))
    return _Unpadded(real_positions(ids >= 0, ctx, ctx.capacity(ids)), ids >= 0, ctx.training)
