"""PreSumm (Liu and Lapata 2019): BERT over marked sentences, and a new decoder tied to its word table."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_summarizer.config import PreSumm
from tf_summarizer.families.presumm.topics import TopicAttention, Topics
from tf_summarizer.models.backbones import backbone_class
from tf_summarizer.models.backbones.bert import sentence_numbers
from tf_summarizer.models.bert_decoder import BertDecoder
from tf_summarizer.models.roles import declare
from tf_summarizer.models.stacks import Reading
from tf_summarizer.models.transformer import Attention
from tf_summarizer.runtime.context import Context


class PreSummModel(BertDecoder):
    def __init__(
        self, architecture: Mapping[str, Any], options: PreSumm, opening: int, topic_words: Sequence[int]
    ) -> None:
        super().__init__(
            "presumm", architecture=architecture, options=options, opening=opening, topic_words=topic_words
        )
        self.encoder = backbone_class(architecture)("encoder", architecture, options.dropout)
        self.opening = opening
        self.max_length = self.encoder.max_length
        block_config = self.encoder.block_config.resized(
            "model.decoder_heads", options.decoder_heads, options.decoder_feed_forward
        )
        block_config = dataclasses.replace(block_config, pre_norm=True, activation="gelu")
        cross = TopicAttention if options.topics else Attention
        self._add_decoder(
            block_config, options.decoder_layers, self.encoder.vocabulary, options.copy, cross=cross
        )
        self.topics = (
            Topics("decoder.topics", options, self.width, topic_words, self.vocabulary)
            if options.topics
            else None
        )
        declare(self.topics, group="decoder")

    def read(self, source: tf.Tensor, ctx: Context, topic: tf.Tensor | None = None) -> Reading:
        """Encode sources [B, S]. `topic` [B, D] is a sampled topic vector; None uses the posterior mean."""
        memory = self.encoder(source, ctx=ctx, segments=sentence_numbers(source, self.opening) % 2)
        reading = self._reading(source, memory, ctx)
        if self.topics is not None:
            if topic is None:
                mean, _ = self.topics.posterior(self.topics.bag(source), ctx)
                topic = self.topics.vector(self.topics.mixtures(mean, ctx), ctx)
            reading["source"] = [
                block.cross.with_topic(source, reading["source_mask"], topic, ctx)
                for block, source in zip(self.decoder.blocks, reading["source"], strict=True)
            ]
        return reading

    def _embed(self, ids: tf.Tensor, positions: tf.Tensor, ctx: Context) -> tf.Tensor:
        return self._with_sinusoids(self.head, ids, positions, ctx)
