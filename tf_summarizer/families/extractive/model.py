"""BertSum (Liu 2019): a vector for each of N sentences, and a head that scores them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_summarizer.config import Extractive
from tf_summarizer.models.backbones import backbone_class
from tf_summarizer.models.backbones.bert import Bert, pool, sentence_numbers
from tf_summarizer.models.layers import Dense, sinusoids
from tf_summarizer.models.network import Network
from tf_summarizer.models.recurrent import Lstm
from tf_summarizer.models.roles import declare
from tf_summarizer.models.stacks import EncoderStack
from tf_summarizer.runtime.context import Context

OVERLAPS = (1, 2, 3)  # the n-gram sizes that the iterative head compares


class ExtractiveModel(Network):
    """Called on {"source": [B, S]} ids padded with -1, it gives each sentence's logit, [B, N]."""

    def __init__(self, architecture: Mapping[str, Any], options: Extractive, opening: int) -> None:
        super().__init__("extractive", architecture=architecture, options=options, opening=opening)
        self.options, self.opening = options, opening
        self.encoder: Bert = backbone_class(architecture)("encoder", architecture, options.dropout)
        self.max_length, self.width = self.encoder.max_length, self.encoder.block_config.width
        width = self.width
        if options.head == "transformer":
            block_config = self.encoder.block_config.resized(
                "model.head_attention_heads", options.head_attention_heads, options.head_feed_forward
            )
            block_config = dataclasses.replace(block_config, pre_norm=True, activation="gelu")
            self.blocks = EncoderStack("head.blocks", block_config, options.head_layers)
        elif options.head == "lstm":
            self.ahead = Lstm("head.ahead", width, width // 2)
            self.back = Lstm("head.back", width, width - width // 2)
        elif options.head == "iterative":
            self.joint = Dense("head.joint", 3 * width + len(OVERLAPS), width)
        # A softmax over sentences cannot feel a bias that they all share.
        self.out = Dense("head.out", width, 1, bias=options.head != "iterative")
        declare(*(layer for layer in self.layers if layer is not self.encoder), group="head")

    def vectors(self, source: tf.Tensor, count: tf.Tensor, ctx: Context) -> tuple[tf.Tensor, tf.Tensor]:
        """The first `count` sentences' vectors [B, N, D], and which of them are real, [B, N]."""
        numbers = sentence_numbers(source, self.opening)
        members = tf.equal(numbers[:, None], tf.range(count)[:, None])
        real = tf.reduce_any(members, 2)
        vectors = pool(self.encoder(source, ctx=ctx, segments=numbers % 2), members, self.options.pooling)
        if self.options.head == "transformer":
            flat = tf.reshape(
                vectors + tf.cast(sinusoids(tf.range(count), self.width), ctx.dtype), [-1, self.width]
            )
            flat = self.blocks.run(flat, tf.where(real, 0, -1), ctx)
            vectors = tf.reshape(flat, [tf.shape(source)[0], -1, self.width])
        elif self.options.head == "lstm":
            lengths = tf.reduce_sum(tf.cast(real, tf.int32), 1)
            back = tf.reverse_sequence(
                self.back(tf.reverse_sequence(vectors, lengths, 1), ctx=ctx), lengths, 1
            )
            both = tf.concat([self.ahead(vectors, ctx=ctx), back], 2)
            vectors += ctx.dropout(both, self.encoder.block_config.dropout, "head")
        return vectors, real

    def logits(
        self,
        vectors: tf.Tensor,
        ctx: Context,
        chosen: tf.Tensor | None = None,
        overlaps: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Float32 [B, N]. The iterative head also sees what is `chosen` [B, N] and `overlaps` [B, N, 3]."""
        size = tf.shape(vectors)[:2]
        if self.options.head == "iterative":
            weights = tf.zeros(size) if chosen is None else chosen
            weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 1, keepdims=True))
            mean = tf.matmul(tf.cast(weights[:, None], ctx.dtype), vectors) + tf.zeros_like(vectors)
            shared = tf.zeros([size[0], size[1], len(OVERLAPS)]) if overlaps is None else overlaps
            features = tf.concat([vectors, mean, vectors * mean, tf.cast(shared, ctx.dtype)], 2)
            vectors = tf.tanh(self.joint(tf.reshape(features, [-1, self.joint.kernel.shape[0]]), ctx=ctx))
        return tf.reshape(tf.cast(self.out(tf.reshape(vectors, [-1, self.width]), ctx=ctx), tf.float32), size)

    def read(self, source: tf.Tensor, ctx: Context) -> tuple[tf.Tensor, tf.Tensor]:
        """`vectors` for every sentence."""
        return self.vectors(source, tf.reduce_max(sentence_numbers(source, self.opening)) + 1, ctx)

    def forward(self, batch: Mapping[str, tf.Tensor], ctx: Context) -> tf.Tensor:
        return self.logits(self.read(batch["source"], ctx)[0], ctx)
