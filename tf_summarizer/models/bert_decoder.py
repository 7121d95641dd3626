"""A BERT encoder under a new decoder: what DraftRefine and PreSumm have in common."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_summarizer.models.backbones.bert import Bert
from tf_summarizer.models.layers import Embedding, Layer, sinusoids
from tf_summarizer.models.network import Network
from tf_summarizer.models.pointer import Pointer, mix, neighbours
from tf_summarizer.models.roles import declare
from tf_summarizer.models.stacks import Cache, DecoderStack, Reading
from tf_summarizer.models.transformer import Attention, BlockConfig
from tf_summarizer.runtime.context import Context


@dataclasses.dataclass(frozen=True)
class Decoded:
    """The decoder's output for Q positions of each document."""

    states: tf.Tensor  # [B * Q, D]
    around: tf.Tensor  # [B, Q, 3]: the neighbouring tokens that each position may see
    cross_attention: tf.Tensor | None = None  # [B, heads, Q, S]


class BertDecoder(Network):
    """Called on {"source": [B, S], "target": [B, T]} ids padded with -1, it gives logits [B, T, V]."""

    encoder: Bert
    output_bias: keras.Variable

    def _add_decoder(
        self,
        block_config: BlockConfig,
        layers: int,
        vocabulary: int,
        copy: bool,
        tied: Embedding | None = None,
        cross: type[Attention] = Attention,
    ) -> None:
        """With `tied`, that table is also the output layer, and only the bias is new."""
        self.width, self.vocabulary = block_config.width, vocabulary
        self.decoder = DecoderStack("decoder.blocks", block_config, layers, cross)
        self.head = tied or Embedding("decoder.head", vocabulary, block_config.width)
        if tied:
            self.head_bias = Layer("decoder.head", vocabulary)
        new = self.head_bias if tied else self.head
        self.output_bias = new.weight("bias", vocabulary)
        self.pointer = Pointer("decoder.pointer", block_config.width) if copy else None
        declare(new, by_token=True)
        declare(self.decoder, new, self.pointer, group="decoder")

    def read(self, source: tf.Tensor, ctx: Context) -> Reading:
        """Encode sources [B, S]."""
        raise NotImplementedError

    def _embed(self, ids: tf.Tensor, positions: tf.Tensor, ctx: Context) -> tf.Tensor:
        """Target ids [B, T] at positions [T] to the decoder's flat inputs [B * T, D]."""
        raise NotImplementedError

    def _with_sinusoids(
        self, words: Embedding, ids: tf.Tensor, positions: tf.Tensor, ctx: Context
    ) -> tf.Tensor:
        waves = tf.tile(tf.cast(sinusoids(positions, self.width), ctx.dtype), [tf.shape(ids)[0], 1])
        states = words(ids, ctx=ctx) * self.width**0.5 + waves
        return ctx.dropout(states, self.decoder.block_config.dropout, "decoder.words")

    def _reading(self, source: tf.Tensor, memory: tf.Tensor, ctx: Context) -> Reading:
        """Build the decoder's inputs from source ids [B, S] and their flat encoder states [B * S, D]."""
        reading = self.decoder.read_source(memory, source, ctx) | {"ids": source}
        if self.pointer is not None:
            embedded = self.encoder.embed(source, tf.range(tf.shape(source)[1]), ctx.frozen())
            reading["keys"] = self.pointer.keys(memory, embedded, tf.shape(source)[0], ctx)
        return reading

    def draft(self, reading: Reading, inputs: tf.Tensor, ctx: Context, with_weights: bool = False) -> Decoded:
        """Predict the token after each of `inputs` [B, T], seeing only the past."""
        states = self._embed(inputs, tf.range(tf.shape(inputs)[1]), ctx)
        states, attention = self.decoder.run(states, inputs, reading, ctx, with_weights=with_weights)
        around = tf.stack([inputs, neighbours(inputs)[..., 0], -tf.ones_like(inputs)], -1)
        return Decoded(states, around, attention)

    def logits(
        self, reading: Reading, decoded: Decoded, ctx: Context, chosen: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Float32 logits [N, V] at the flat indices `chosen`, or at all B * Q positions."""
        if chosen is None:
            chosen = tf.range(tf.shape(decoded.states)[0])
        logits = self.head.logits(tf.gather(decoded.states, chosen), ctx, self.output_bias)
        if self.pointer is None:
            return logits
        source = reading["ids"]
        attention, generate = self.pointer.point(decoded.states, decoded.around, reading["keys"], source, ctx)
        return mix(
            logits,
            tf.gather(generate, chosen),
            tf.gather(tf.reshape(attention, [-1, tf.shape(source)[1]]), chosen),
            tf.gather(source, chosen // tf.shape(attention)[1]),
        )

    def attention(self, reading: Reading, decoded: Decoded, ctx: Context) -> tf.Tensor:
        """Attention [B, Q, S]: the pointer's if there is one, else the last layer's mean over heads."""
        if self.pointer is None:
            return tf.reduce_mean(decoded.cross_attention, 1)
        return self.pointer.point(decoded.states, decoded.around, reading["keys"], reading["ids"], ctx)[0]

    def forward(self, batch: Mapping[str, tf.Tensor], ctx: Context) -> tf.Tensor:
        target = batch["target"]
        reading = self.read(batch["source"], ctx)
        logits = self.logits(reading, self.draft(reading, target, ctx), ctx)
        return tf.reshape(logits, [tf.shape(target)[0], -1, self.vocabulary])

    def source_attention(self, source: Any, text: Any, refines: bool = False) -> tf.Tensor:
        """Attention [B, T, S] as it wrote the T tokens that follow the start marker of `text`."""
        reading, ctx = self.read(tf.constant(source), Context()), Context()
        return self.attention(reading, self.draft(reading, tf.constant(text[:, :-1]), ctx, True), ctx)

    def start(self, source: tf.Tensor, beams: int, slots: int, ctx: Context) -> Cache:
        return self.decoder.new_cache(self.read(source, ctx), beams, slots)

    def step(
        self, history: tf.Tensor, parents: tf.Tensor, position: tf.Tensor, cache: Cache, ctx: Context
    ) -> tuple[tf.Tensor, Cache]:
        """Logits [B * beams, V] for the token after `history[:, :, position]`."""
        last = tf.gather(history, position, axis=2)
        before = tf.where(position > 0, tf.gather(history, tf.maximum(position - 1, 0), axis=2), -1)
        states = self._embed(tf.reshape(last, [-1, 1]), position[None], ctx)
        states, cache = self.decoder.step(states, parents, position, cache, ctx)
        return self.logits(
            cache, Decoded(states, tf.stack([last, before, -tf.ones_like(last)], -1)), ctx
        ), cache
