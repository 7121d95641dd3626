"""Searching with a model that has no cache, by running it on the whole text so far for each token."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tf_summarizer.runtime.context import Context


@dataclasses.dataclass(frozen=True)
class Uncached:
    model: Callable[[dict[str, tf.Tensor]], tf.Tensor]  # {"source": [B, S], "target": [B, T]} to [B, T, V]
    vocabulary: int

    def start(self, source: tf.Tensor, beams: int, slots: int, ctx: Context) -> tf.Tensor:
        """The cache is the source itself."""
        return source

    def step(
        self, history: tf.Tensor, parents: tf.Tensor, position: tf.Tensor, source: tf.Tensor, ctx: Context
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Logits [B * beams, V] for the token after `history[:, :, position]`."""
        texts = tf.reshape(history, [-1, history.shape[2]])
        if not ctx.fixed_shapes:
            texts = texts[:, : position + 1]
        logits = self.model({"source": tf.repeat(source, history.shape[1], 0), "target": texts})
        last = tf.cast(tf.gather(logits, position, axis=1), tf.float32)
        return tf.ensure_shape(last, [None, self.vocabulary]), source
