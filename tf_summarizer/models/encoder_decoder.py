"""What T5 and BART have in common."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_summarizer.models.attention import Attended
from tf_summarizer.models.layers import Embedding, Projection
from tf_summarizer.models.network import Network
from tf_summarizer.models.stacks import Cache, DecoderStack, EncoderStack, Reading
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

    def distance_bias(self, side: str, ctx: Context) -> tf.Tensor | None:
        """With relative positions: a `Mask`'s `distance_bias` for that side's self-attention."""
        return None

    def projection(self, states: tf.Tensor, ctx: Context) -> Projection:
        """The output layer, for decoder states [N, D]."""
        raise NotImplementedError

    def naming(self) -> Naming:
        raise NotImplementedError

    def read(self, source: tf.Tensor, ctx: Context) -> Reading:
        """Encode sources [B, S]."""
        states = self.embed(source, tf.range(tf.shape(source)[1]), "encoder", ctx)
        states = self.encoder.run(states, source, ctx, distance_bias=self.distance_bias("encoder", ctx))
        return self.decoder.read_source(states, source, ctx)

    def _decode(self, reading: Reading, target: tf.Tensor, ctx: Context, with_weights: bool) -> Attended:
        states = self.embed(target, tf.range(tf.shape(target)[1]), "decoder", ctx)
        bias = self.distance_bias("decoder", ctx)
        return self.decoder.run(states, target, reading, ctx, bias, with_weights=with_weights)

    def teacher_force(self, reading: Reading, target: tf.Tensor, ctx: Context) -> tf.Tensor:
        """Flat decoder states [B * T, D] for ids [B, T]."""
        return self._decode(reading, target, ctx, with_weights=False)[0]

    def forward(self, batch: Mapping[str, tf.Tensor], ctx: Context) -> tf.Tensor:
        target = batch["target"]
        states = self.teacher_force(self.read(batch["source"], ctx), target, ctx)
        return tf.reshape(self.projection(states, ctx).logits(), [tf.shape(target)[0], -1, self.vocabulary])

    def source_attention(self, source: Any, text: Any, refines: bool = False) -> tf.Tensor:
        """Attention [B, T, S] as it wrote the T tokens that follow the start marker of `text`."""
        reading = self.read(tf.constant(source), Context())
        return tf.reduce_mean(self._decode(reading, tf.constant(text[:, :-1]), Context(), True)[1], 1)

    def start(self, source: tf.Tensor, beams: int, slots: int, ctx: Context) -> Cache:
        return self.decoder.new_cache(self.read(source, ctx), beams, slots)

    def step(
        self, history: tf.Tensor, parents: tf.Tensor, position: tf.Tensor, cache: Cache, ctx: Context
    ) -> tuple[tf.Tensor, Cache]:
        """Logits [B * beams, V] for the token after `history[:, :, position]`."""
        ids = tf.reshape(tf.gather(history, position, axis=2), [-1, 1])
        states, bias = self.embed(ids, position[None], "decoder", ctx), self.distance_bias("decoder", ctx)
        states, cache = self.decoder.step(states, parents, position, cache, ctx, bias)
        return self.projection(states, ctx).logits(), cache
