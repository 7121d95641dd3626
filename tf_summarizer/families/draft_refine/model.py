"""A BERT encoder, and one decoder that both drafts and refines (Zhang et al. 2019)."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_summarizer.config import DraftRefine
from tf_summarizer.errors import InputError
from tf_summarizer.models.backbones import backbone_class
from tf_summarizer.models.backbones.bert import Bert
from tf_summarizer.models.bert_decoder import BertDecoder, Decoded
from tf_summarizer.models.layers import Dense
from tf_summarizer.models.pointer import neighbours
from tf_summarizer.models.roles import declare, freeze
from tf_summarizer.models.stacks import Reading
from tf_summarizer.models.transformer import BlockConfig
from tf_summarizer.runtime.context import Context


class DraftRefineModel(BertDecoder):
    def __init__(
        self,
        architecture: Mapping[str, Any],
        target_architecture: Mapping[str, Any] | None,
        options: DraftRefine,
        mask_id: int | None,
    ) -> None:
        super().__init__(
            "draft_refine",
            architecture=architecture,
            target_architecture=target_architecture,
            options=options,
            mask_id=mask_id,
        )
        self.options, self.mask_id = options, mask_id
        self.encoder = backbone_class(architecture)("encoder", architecture, options.dropout)
        self.target_encoder: Bert | None = (
            backbone_class(target_architecture)("target_encoder", target_architecture, options.dropout)
            if target_architecture
            else None
        )
        self.frozen = options.is_frozen
        if self.frozen:
            freeze([*self.encoder.weights, *self.writer.weights])
        self.max_length = self.encoder.max_length
        tied = self.writer.words if options.tie_words else None
        self._add_decoder(
            self._decoder_config(), options.decoder_layers, self.writer.vocabulary, options.copy, tied
        )
        source_width = self.encoder.block_config.width
        self.bridge = (
            Dense("decoder.bridge", source_width, self.width) if source_width != self.width else None
        )
        declare(self.bridge, group="decoder")
        if self.target_encoder is not None and not options.refine:
            used = self.target_encoder.words.table
            freeze(variable for variable in self.target_encoder.weights if variable is not used)

    @property
    def writer(self) -> Bert:
        """The encoder of the target's language."""
        return self.encoder if self.target_encoder is None else self.target_encoder

    def _decoder_config(self) -> BlockConfig:
        options, block_config, layers = self.options, self.writer.block_config, len(self.writer.stack.blocks)
        if not options.decoder_from_encoder:
            block_config = block_config.resized(
                "model.decoder_heads", options.decoder_heads, options.decoder_feed_forward
            )
            return dataclasses.replace(block_config, activation="relu")
        if options.decoder_layers > layers:
            raise InputError(
                f"model.decoder_layers is {options.decoder_layers} but the encoder has {layers} to start "
                "from: lower it, or set model.decoder_from_encoder=false."
            )
        return block_config

    def start_decoder_from_encoder(self) -> None:
        """Copy the encoder's lowest blocks and its embeddings. Cross-attention's output starts near zero."""
        encoder = {variable.name: variable for variable in self.writer.weights}
        for variable in self.decoder.weights:
            name = variable.name.replace("decoder", self.writer.name, 1)
            if ".cross.out." in name:
                variable.assign(variable.value * 0.01)
            elif name in encoder:
                variable.assign(encoder[name].value)
        self.head.table.assign(self.writer.words.table.value)

    def encode(self, ids: tf.Tensor, ctx: Context, encoder: Bert | None = None) -> tf.Tensor:
        """Ids [B, L] to flat states [B * L, D], by the source's encoder unless another is given."""
        states = (encoder or self.encoder)(ids, ctx=ctx.frozen() if self.frozen else ctx)
        return tf.stop_gradient(states) if self.frozen else states

    def read(self, source: tf.Tensor, ctx: Context, memory: tf.Tensor | None = None) -> Reading:
        """Encode sources [B, S], unless their encoder states [B, S, D] are given."""
        if memory is None:
            memory = self.encode(source, ctx)
        else:
            memory = tf.cast(tf.reshape(memory, [-1, self.encoder.block_config.width]), ctx.dtype)
        return self._reading(source, memory if self.bridge is None else self.bridge(memory, ctx=ctx), ctx)

    def _embed(self, ids: tf.Tensor, positions: tf.Tensor, ctx: Context) -> tf.Tensor:
        if self.options.decoder_from_encoder:
            return self.writer.embed(ids, positions, ctx.fork("draft"))
        return self._with_sinusoids(self.writer.words, ids, positions, ctx)

    def refine(
        self,
        reading: Reading,
        text: tf.Tensor,
        positions: tf.Tensor,
        ctx: Context,
        with_weights: bool = False,
    ) -> Decoded:
        """Predict `text` [B, T] at `positions` [B, Q], each from its own copy with that position masked."""
        ctx, length = ctx.fork("refine"), tf.shape(text)[1]
        is_masked = tf.equal(positions[..., None], tf.range(length))
        copies = tf.reshape(tf.where(is_masked, self.mask_id, text[:, None]), [-1, length])
        masked = tf.range(tf.size(positions)) * length + tf.reshape(positions, [-1])
        states = self.encode(copies, ctx, self.writer)
        states, attention = self.decoder.run(
            states, copies, reading, ctx, masked=masked, with_weights=with_weights
        )
        return Decoded(states, tf.gather(neighbours(text), positions, batch_dims=1), attention)

    def source_attention(self, source: Any, text: Any, refines: bool = False) -> tf.Tensor:
        if not refines:
            return super().source_attention(source, text)
        reading, ctx = self.read(tf.constant(source), Context()), Context()
        positions = tf.tile(tf.range(1, text.shape[1])[None], [len(text), 1])
        return self.attention(reading, self.refine(reading, tf.constant(text), positions, ctx, True), ctx)
