"""Recurrent cells. Inputs are projected for all positions at once, outside the loop."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_summarizer.models.layers import Dense, Layer, Norm
from tf_summarizer.runtime.context import Context


def unroll(step: Callable[[Any, tf.Tensor], Any], inputs: tf.Tensor, state: Any) -> Any:
    """Run `step` along inputs [B, L, X], and return the state at every position, [B, L, ...]."""

    def advance(state: Any, now: tf.Tensor) -> Any:
        return tf.nest.map_structure(
            lambda new, old: tf.ensure_shape(new, old.shape), step(state, now), state
        )

    states = tf.scan(advance, tf.transpose(inputs, [1, 0, 2]), state)
    return tf.nest.map_structure(lambda each: tf.transpose(each, [1, 0, 2]), states)


class Lstm(Layer):
    """A one-directional LSTM, with layer norms on both projections and on the cell."""

    def __init__(self, name: str, inputs: int, width: int) -> None:
        super().__init__(name, width)
        self.width = width
        self.entry = Dense(f"{name}.entry", inputs, 4 * width, bias=False)
        self.loop = Dense(f"{name}.loop", width, 4 * width, bias=False)
        # The first state is zero, and with a small epsilon its norm would magnify gradients a thousandfold.
        self.entry_norm = Norm(f"{name}.entry_norm", 4 * width, 1e-5)
        self.loop_norm = Norm(f"{name}.loop_norm", 4 * width, 1e-2)
        self.cell_norm = Norm(f"{name}.cell_norm", width, 1e-3)

    def call(self, inputs: tf.Tensor, *, ctx: Context) -> tf.Tensor:
        """[B, L, inputs] to [B, L, width]."""
        rows = tf.shape(inputs)[0]
        gates = self.entry_norm(self.entry(tf.reshape(inputs, [-1, inputs.shape[2]]), ctx=ctx), ctx=ctx)

        def step(state: tuple[tf.Tensor, tf.Tensor], gates: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            gates += self.loop_norm(self.loop(state[0], ctx=ctx), ctx=ctx)
            admit, keep, new, show = tf.split(gates, 4, 1)
            cell = tf.sigmoid(keep + 1) * state[1] + tf.sigmoid(admit) * tf.tanh(new)
            return tf.sigmoid(show) * tf.tanh(self.cell_norm(cell, ctx=ctx)), cell

        zeros = tf.zeros([rows, self.width], ctx.dtype)
        return unroll(step, tf.reshape(gates, [rows, -1, 4 * self.width]), (zeros, zeros))[0]


class Gru(Layer):
    def __init__(self, name: str, width: int) -> None:
        super().__init__(name, width)
        self.entry, self.loop = (
            Dense(f"{name}.entry", width, 3 * width),
            Dense(f"{name}.loop", width, 3 * width),
        )

    def advance(self, state: tf.Tensor, entered: tf.Tensor, ctx: Context) -> tf.Tensor:
        """The next state [B, D]. `entered` [B, 3 * D] is the input after the `entry` projection."""
        (reset, keep, new), past = tf.split(entered, 3, 1), tf.split(self.loop(state, ctx=ctx), 3, 1)
        new = tf.tanh(new + tf.sigmoid(reset + past[0]) * past[2])
        return new + tf.sigmoid(keep + past[1]) * (state - new)
