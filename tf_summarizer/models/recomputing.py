"""Saving memory by computing things again in the backward pass."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_summarizer.runtime.context import Context


def recomputed(function: Callable[..., tf.Tensor], *inputs: tf.Tensor) -> tf.Tensor:
    """`function(*inputs)`, keeping only the inputs for the backward pass. Only they get a gradient.

    That pass repeats just what the gradient needs, so not a last product. `tf.recompute_grad` adds a dozen
    ops for each input, and has no second derivative.
    """

    def backward(gradient: tf.Tensor) -> list[tf.Tensor]:
        # Without the control dependency, TensorFlow would compute it early and hold it in memory.
        with tf.control_dependencies([gradient := tf.convert_to_tensor(gradient)]):
            again = [tf.identity(each) for each in inputs]
        with tf.GradientTape() as tape:
            tape.watch(again)
            outputs = function(*again)
        return tape.gradient(outputs, again, gradient)

    return tf.custom_gradient(lambda *inputs: (function(*inputs), backward))(*inputs)


def runs_in_blocks(ctx: Context) -> bool:
    """Only compiled passes do. Meta-learning may need a second derivative, which these loops lack."""
    return ctx.fixed_shapes and not ctx.offsets


def in_blocks(
    function: Callable[..., tf.Tensor],
    values: tf.Tensor,
    shared: Sequence[tf.Tensor],
    most: int,
    dtype: tf.DType,
) -> tf.Tensor:
    """Join `function(first, block, *shared)` over blocks of at most `most` rows of `values`.

    `first` is the index of a block's first row, and `dtype` is the result's. The backward pass computes each
    block again, and only `values` and `shared` get a gradient. With one block, XLA removes the loops.
    """
    length = tf.shape(values)[0]
    count = (length + most - 1) // most
    size = (length + count - 1) // count

    def split(whole: tf.Tensor) -> tf.Tensor:
        padded = tf.pad(whole, [[0, count * size - length]] + [[0, 0]] * (whole.shape.rank - 1))
        blocks = tf.reshape(padded, tf.concat([[count, size], tf.shape(whole)[1:]], 0))
        return tf.ensure_shape(blocks, [None, None, *whole.shape[1:]])

    def loop(
        body: Callable[..., tuple], kind: tf.DType, totals: list[tf.Tensor]
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """`body` takes a block's index and the totals so far, and gives its rows and the new totals."""
        inner: list[tf.TensorShape] = []

        def advance(index: tf.Tensor, rows: tf.TensorArray, totals: list[tf.Tensor]) -> tuple:
            own, totals = body(index, totals)
            inner.append(own.shape[1:])
            return index + 1, rows.write(index, own), totals

        # With `maximum_iterations`, XLA could not count the turns, and a GPU would ask the host after each.
        start = (0, tf.TensorArray(kind, count), totals)
        _, rows, totals = tf.while_loop(lambda index, *_: index < count, advance, start)
        blocks = rows.stack()
        whole = tf.reshape(blocks, tf.concat([[count * size], tf.shape(blocks)[2:]], 0))[:length]
        return tf.ensure_shape(whole, [None, *inner[-1]]), totals

    @tf.custom_gradient
    def joined(values: tf.Tensor, *shared: tf.Tensor) -> tuple[tf.Tensor, Callable[..., list[tf.Tensor]]]:
        blocks = split(values)

        def backward(gradient: tf.Tensor) -> list[tf.Tensor]:
            gradients = split(tf.convert_to_tensor(gradient))

            def add(index: tf.Tensor, totals: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
                inputs = [tf.gather(blocks, index), *map(tf.identity, shared)]
                with tf.GradientTape() as tape:
                    tape.watch(inputs)
                    outputs = function(index * size, *inputs)
                own, *others = tape.gradient(outputs, inputs, tf.gather(gradients, index))
                return own, [
                    tf.ensure_shape(total + tf.cast(tf.convert_to_tensor(new), tf.float32), total.shape)
                    for total, new in zip(totals, others, strict=True)
                ]

            own, totals = loop(add, values.dtype, [tf.zeros_like(each, tf.float32) for each in shared])
            return [own, *(tf.cast(total, each.dtype) for total, each in zip(totals, shared, strict=True))]

        def forward(index: tf.Tensor, totals: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
            return function(index * size, tf.gather(blocks, index), *shared), totals

        return loop(forward, dtype, [])[0], backward

    return joined(values, *shared)
