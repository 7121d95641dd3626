"""A neural topic model over a document's bag of words (Zou et al. 2021), and attention guided by it."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_summarizer.config import PreSumm
from tf_summarizer.models.attention import Attended, KeysValues, Mask, Memory, attend
from tf_summarizer.models.layers import Dense, Layer
from tf_summarizer.models.layout import Layout
from tf_summarizer.models.transformer import Attention, BlockConfig
from tf_summarizer.runtime.context import Context


def _in_float32(ctx: Context) -> Context:
    return dataclasses.replace(ctx, dtype=tf.float32)


class Topics(Layer):
    """K topics over W words, in G groups: one, or one for the summary's words and one for the rest.

    It computes in float32.
    """

    def __init__(
        self, name: str, options: PreSumm, width: int, words: Sequence[int], vocabulary: int
    ) -> None:
        super().__init__(name, width)
        self.width, self.count, self.word_ids = width, options.topics, np.array(words)
        self.groups = 2 if options.split_topics else 1
        self._slots = np.full(vocabulary + 1, -1, np.int32)  # shifted by one, for padding
        self._slots[self.word_ids + 1] = np.arange(len(words))
        self.hidden = Dense(f"{name}.hidden", len(words), width)
        self.gaussian = Dense(f"{name}.gaussian", width, 2 * self.count)
        self.mixer = Dense(f"{name}.mixer", self.count, self.count)
        self.topic_table = self.weight("table", self.count, width, label="topics")
        self.word_table = self.weight("table", len(words), width, label="words")

    def spread_out(self) -> None:
        """Scale up the initial topic vectors. Small ones give near-uniform topics, which separate slowly."""
        self.topic_table.assign(self.topic_table.value * 50)

    def bag(self, ids: tf.Tensor) -> tf.Tensor:
        """Ids [B, L] to [B, W]: 1 for each word that is present."""
        slots, size = tf.gather(self._slots, ids + 1), len(self.word_ids)
        places = tf.where(slots >= 0, slots + size * tf.range(tf.shape(ids)[0])[:, None], -1)
        counts = tf.math.unsorted_segment_sum(tf.ones_like(ids, tf.float32), places, size * tf.shape(ids)[0])
        return tf.minimum(tf.reshape(counts, [-1, size]), 1.0)

    def posterior(self, bag: tf.Tensor, ctx: Context) -> list[tf.Tensor]:
        """A Gaussian's mean and log-variance, each [B, K]."""
        return tf.split(
            self.gaussian(tf.tanh(self.hidden(bag, ctx=_in_float32(ctx))), ctx=_in_float32(ctx)), 2, 1
        )

    def mixtures(self, latent: tf.Tensor, ctx: Context) -> tf.Tensor:
        """Latents [B, K] to topic proportions within each group, [B, G, K / G]."""
        logits = self.mixer(latent, ctx=_in_float32(ctx))
        return tf.nn.softmax(tf.reshape(logits, [-1, self.groups, self.count // self.groups]))

    def words(self, ctx: Context) -> tf.Tensor:
        """Each topic's distribution over the words, [K, W]."""
        topics, words = (ctx.read(table, tf.float32) for table in (self.topic_table, self.word_table))
        return tf.nn.softmax(tf.matmul(topics, words, transpose_b=True) * self.width**-0.5)

    def log_probabilities(self, mixtures: tf.Tensor, ctx: Context) -> tf.Tensor:
        """The log-probability of each word under each group's topic mixture, [B, G, W]."""
        words = tf.reshape(self.words(ctx), [self.groups, self.count // self.groups, -1])
        return tf.math.log(tf.einsum("bgk,gkw->bgw", mixtures, words) + 1e-12)

    def vector(self, mixtures: tf.Tensor, ctx: Context) -> tf.Tensor:
        """The first group's mix of topic vectors, [B, D]."""
        table = ctx.read(self.topic_table, tf.float32)[: self.count // self.groups]
        return tf.cast(tf.matmul(mixtures[:, 0], table), ctx.dtype)


class TopicAttention(Attention):
    """Cross-attention in which a gate blends each head's output with what the topic vector attends to."""

    def __init__(self, name: str, block_config: BlockConfig) -> None:
        super().__init__(name, block_config)
        self.topic_query = Dense(f"{name}.topic_query", block_config.width, block_config.width)
        self.topic_gate = Dense(f"{name}.topic_gate", block_config.width, block_config.heads)

    def with_topic(
        self, source: KeysValues, visible: tf.Tensor, topic: tf.Tensor, ctx: Context
    ) -> KeysValues:
        """Append what topic vectors [B, D] find in the source, where it is `visible` [B, S]."""
        queries = self.topic_query(topic, ctx=ctx) * self.head_width**-0.5
        queries = tf.reshape(queries, [-1, self.block_config.heads, 1, self.head_width])
        return *source, attend(queries, [Memory(source, Mask(visible[:, None]))], ctx)[0]

    def mix(
        self, states: tf.Tensor, layout: Layout, memories: Sequence[Memory], ctx: Context, with_weights: bool
    ) -> Attended:
        mixed, weights = super().mix(states, layout, memories, ctx, with_weights)
        gate = layout.split_heads(tf.sigmoid(self.topic_gate(states, ctx=ctx)), self.block_config.heads)
        return mixed + gate * (memories[0].keys_values[2] - mixed), weights
