"""A text autoencoder: BERT encodes to a Gaussian over Z latent units, and GPT-2 decodes from a latent."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_summarizer.config import Dialog
from tf_summarizer.config.generators import AutoencoderOptions
from tf_summarizer.errors import InputError
from tf_summarizer.models.backbones import backbone_class
from tf_summarizer.models.backbones.bert import Bert, pool
from tf_summarizer.models.backbones.gpt2 import Gpt2
from tf_summarizer.models.layers import Dense
from tf_summarizer.models.network import Network
from tf_summarizer.models.roles import declare, freeze
from tf_summarizer.models.stacks import Cache, EncoderStack
from tf_summarizer.runtime.context import Context

Gaussian = tuple[tf.Tensor, tf.Tensor]  # float32 means and log-variances, each [B, Z]


class Autoencoder(Network):
    """Called on {"source": [B, S], "target": [B, T]} ids, it gives logits [B, T, V] under the mean latent."""

    def __init__(
        self, encoder: Mapping[str, Any], decoder: Mapping[str, Any], options: AutoencoderOptions, **more: Any
    ) -> None:
        super().__init__("autoencoder", encoder=encoder, decoder=decoder, options=options, **more)
        self.options = options
        self.encoder: Bert = backbone_class(encoder)("encoder", encoder, options.dropout)
        self.gaussian = Dense(
            "latent.gaussian", self.encoder.block_config.width, 2 * options.latent_size, bias=False
        )
        declare(self.gaussian, group="latent")
        self.decoder: Gpt2 = backbone_class(decoder)(
            decoder, options.dropout, options.latent_size, options.injection
        )
        self.decoder.words.trainable = not options.freeze_words
        self.max_length, self.vocabulary = self.encoder.max_length, self.decoder.vocabulary

    def _gaussian(self, states: tf.Tensor, ids: tf.Tensor, ctx: Context) -> Gaussian:
        pooled = tf.cast(pool(states, ids[:, None] >= 0, self.options.pooling)[:, 0], tf.float32)
        mean, log_variance = tf.split(
            self.gaussian(pooled, ctx=dataclasses.replace(ctx, dtype=tf.float32)), 2, 1
        )
        return mean, tf.zeros_like(mean) if self.options.deterministic else log_variance

    def posterior(self, source: tf.Tensor, ctx: Context) -> Gaussian:
        """The posterior for source ids [B, S]."""
        return self._gaussian(self.encoder(source, ctx=ctx), source, ctx)

    def forward(self, batch: Mapping[str, tf.Tensor], ctx: Context) -> tf.Tensor:
        target = batch["target"]
        states = self.decoder.teacher_force(self.posterior(batch["source"], ctx)[0], target, ctx)
        return tf.reshape(self.decoder.logits(states, ctx), [tf.shape(target)[0], -1, self.vocabulary])

    def start(self, latent: tf.Tensor, beams: int, slots: int, ctx: Context) -> Cache:
        return self.decoder.start(latent, beams, slots, ctx)

    def step(
        self, history: tf.Tensor, parents: tf.Tensor, position: tf.Tensor, cache: Cache, ctx: Context
    ) -> tuple[tf.Tensor, Cache]:
        return self.decoder.step(history, parents, position, cache, ctx)


class SpaceFusion(Autoencoder):
    """Contexts and responses share BERT's lower layers, and each has its own top ones (Gao et al. 2019)."""

    def __init__(
        self,
        encoder: Mapping[str, Any],
        decoder: Mapping[str, Any],
        options: Dialog,
        separator: int,
        frozen: bool,
    ) -> None:
        super().__init__(encoder, decoder, options, separator=separator, frozen=frozen)
        blocks, self.separator, self.frozen = self.encoder.stack.blocks, separator, frozen
        self.shared = len(blocks) - options.context_layers
        if self.shared < 0:
            raise InputError(
                f"model.context_layers is {options.context_layers} but the encoder has {len(blocks)} layers. "
                "Lower it."
            )
        self.context = EncoderStack("context.blocks", self.encoder.block_config, options.context_layers)
        if frozen:
            top = {variable.name for block in blocks[self.shared :] for variable in block.weights}
            freeze(variable for variable in self.encoder.weights if variable.name not in top)

    def copy_top_layers(self) -> None:
        for ours, theirs in zip(self.context.blocks, self.encoder.stack.blocks[self.shared :], strict=True):
            for variable, original in zip(ours.weights, theirs.weights, strict=True):
                variable.assign(original.value)

    def _lower(self, ids: tf.Tensor, segments: tf.Tensor | None, ctx: Context) -> tf.Tensor:
        return self.encoder(
            ids, ctx=ctx.frozen() if self.frozen else ctx, depth=self.shared, segments=segments
        )

    def posterior(self, source: tf.Tensor, ctx: Context) -> Gaussian:
        """The posterior for contexts [B, S]. Turns end with the separator; the last speaker is segment 0."""
        turns_left = tf.cumsum(tf.cast(tf.equal(source, self.separator), tf.int32), 1, reverse=True)
        has_two = self.encoder.segments is not None and self.encoder.segments.table.shape[0] > 1
        states = self._lower(source, (turns_left - 1) % 2 if has_two else None, ctx)
        return self._gaussian(self.context.run(states, source, ctx), source, ctx)

    def response_posterior(self, ids: tf.Tensor, ctx: Context) -> Gaussian:
        ctx = ctx.fork("response")
        states = self.encoder.stack.run(self._lower(ids, None, ctx), ids, ctx, slice(self.shared, None))
        return self._gaussian(states, ids, ctx)
