"""What T5 and BART have in common."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_summarizer.models.layers import Embedding
from tf_summarizer.models.network import Network
from tf_summarizer.models.stacks import Cache, DecoderStack, EncoderStack
from tf_summarizer.models.transformer import causal_bias, padding_bias
from tf_summarizer.models.weights import Naming
from tf_summarizer.runtime.context import Context


class EncoderDecoder(Network):
    """Called on {"source": [B, S], "target": [B, T]} ids padded with -1, it gives logits [B, T, V]."""

    words: Embedding
    encoder: EncoderStack
    decoder: DecoderStack
    vocabulary: int

    def embed(self, ids: tf.Tensor, positions: tf.Tensor, side: str, ctx: Context) -> tf.Tensor:
        """Ids [B, L] at positions [L] to the flat inputs [B * L, D] of the "encoder" or "decoder"."""
        raise NotImplementedError

    def distance_bias(self, distances: tf.Tensor, side: str, ctx: Context) -> tf.Tensor:
        """Relative positions (key minus query) [Q, K] to an attention bias [1, heads, Q, K]."""
        return tf.zeros([], ctx.dtype)

    def logits(self, states: tf.Tensor, ctx: Context) -> tf.Tensor:
        """Decoder states [N, D] to float32 logits [N, V]."""
        raise NotImplementedError

    def naming(self) -> Naming:
        raise NotImplementedError

    def _inputs(self, ids: tf.Tensor, side: str, ctx: Context) -> tuple[tf.Tensor, tf.Tensor]:
        positions = tf.range(tf.shape(ids)[1])
        return self.embed(ids, positions, side, ctx), self.distance_bias(
            positions - positions[:, None], side, ctx
        )

    def read(self, source: tf.Tensor, ctx: Context) -> tuple[list, tf.Tensor]:
        """Ids [B, S] to each decoder block's keys and values, and the bias that hides their padding."""
        states, bias = self._inputs(source, "encoder", ctx)
        source_bias = padding_bias(source, ctx)
        memory = self.encoder.run(states, source >= 0, source_bias + bias, ctx)
        return self.decoder.read_source(memory, source >= 0, ctx), source_bias

    def teacher_force(
        self, reading: tuple[list, tf.Tensor], target: tf.Tensor, ctx: Context
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Flat decoder states [B * T, D] and the last cross-attention [B, heads, T, S]."""
        states, bias = self._inputs(target, "decoder", ctx)
        bias += causal_bias(tf.shape(target)[1], ctx)
        return self.decoder.run(states, target >= 0, bias, *reading, ctx)

    def forward(self, batch: Mapping[str, tf.Tensor], ctx: Context) -> tf.Tensor:
        target = batch["target"]
        states, _ = self.teacher_force(self.read(batch["source"], ctx), target, ctx)
        return tf.reshape(self.logits(states, ctx), [tf.shape(target)[0], -1, self.vocabulary])

    def source_attention(self, source: Any, text: Any, refines: bool = False) -> tf.Tensor:
        """Attention [B, T, S] as it wrote the T tokens that follow the start marker of `text`."""
        reading = self.read(tf.constant(source), Context())
        return tf.reduce_mean(self.teacher_force(reading, tf.constant(text[:, :-1]), Context())[1], 1)

    def start(self, source: tf.Tensor, beams: int, slots: int, ctx: Context) -> Cache:
        return self.decoder.new_cache(*self.read(source, ctx), beams, slots)

    def step(
        self, history: tf.Tensor, parents: tf.Tensor, position: tf.Tensor, cache: Cache, ctx: Context
    ) -> tuple[tf.Tensor, Cache]:
        """Logits [B * beams, V] for the token after `history[:, :, position]`."""
        ids = tf.reshape(tf.gather(history, position, axis=2), [-1, 1])
        states, cache = self.decoder.step(
            self.embed(ids, position[None], "decoder", ctx),
            parents,
            position,
            cache,
            ctx,
            lambda distances: self.distance_bias(distances, "decoder", ctx),
        )
        return self.logits(states, ctx), cache
