"""BERT, DistilBERT, RoBERTa and XLM-R encoders."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_summarizer.errors import InputError
from tf_summarizer.models.layers import Embedding, Layer
from tf_summarizer.models.roles import declare
from tf_summarizer.models.stacks import EncoderStack
from tf_summarizer.models.transformer import BlockConfig
from tf_summarizer.models.weights import Naming
from tf_summarizer.pretrained.model_types import first_position
from tf_summarizer.runtime.context import Context

_BERT_BLOCK = {
    "attention.query": "attention.self.query",
    "attention.key": "attention.self.key",
    "attention.value": "attention.self.value",
    "attention.out": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "feed_norm": "output.LayerNorm",
}
_DISTILBERT_BLOCK = {
    "attention.query": "attention.q_lin",
    "attention.key": "attention.k_lin",
    "attention.value": "attention.v_lin",
    "attention.out": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "up": "ffn.lin1",
    "down": "ffn.lin2",
    "feed_norm": "output_layer_norm",
}
_DISTILBERT_KEYS = {
    "dim": "hidden_size",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "n_layers": "num_hidden_layers",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
_HEADS = (
    r"^(pooler|cls|lm_head|vocab_\w+|classifier|pre_classifier|qa_outputs)\.|\.(position|token_type)_ids$"
)


class Bert(Layer):
    def __init__(self, name: str, config: Mapping[str, Any], dropout: float | None = None) -> None:
        super().__init__(name)
        self.distilled = config["model_type"] == "distilbert"
        if self.distilled:
            config = {_DISTILBERT_KEYS.get(key, key): value for key, value in config.items()}
        if config.get("position_embedding_type", "absolute") != "absolute":
            raise InputError("This encoder has relative positions, which are not supported. Choose another.")
        self.block_config = BlockConfig(
            width=config["hidden_size"],
            heads=config["num_attention_heads"],
            feed_forward=config["intermediate_size"],
            activation=config.get("hidden_act", "gelu"),
            epsilon=config.get("layer_norm_eps", 1e-12),
            dropout=config.get("hidden_dropout_prob", 0.1),
            attention_dropout=config.get("attention_probs_dropout_prob", 0.1),
            adapter=config.get("adapter_size"),
            lora=config.get("lora_rank"),
        ).with_dropout(dropout)
        width = self.block_config.width
        self.first_position = first_position(config)
        self.max_length = config["max_position_embeddings"] - self.first_position
        self.vocabulary, self.grown = config["vocab_size"], config.get("grown", False)
        self.words = Embedding(f"{name}.words", self.vocabulary, width)
        self.positions = Embedding(f"{name}.positions", config["max_position_embeddings"], width)
        self.segments = (
            None if self.distilled else Embedding(f"{name}.segments", config["type_vocab_size"], width)
        )
        self.norm = self.block_config.make_norm(f"{name}.norm")
        self.stack = EncoderStack(f"{name}.blocks", self.block_config, config["num_hidden_layers"])
        self.output_shape = (None, width)
        declare(self.words, by_token=True)
        declare(self.positions, self.segments, can_grow=True)

    def embed(
        self, ids: tf.Tensor, positions: tf.Tensor, ctx: Context, segments: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Ids and segments [B, S] at positions [S] to flat inputs [B * S, D]. DistilBERT has no segments."""
        positions = tf.minimum(positions, self.max_length - 1) + self.first_position
        offsets = self.positions(positions, ctx=ctx)
        if self.segments is not None and segments is None:
            offsets += self.segments(tf.constant([0]), ctx=ctx)
        states = self.words(ids, ctx=ctx) + tf.tile(offsets, [tf.shape(ids)[0], 1])
        if self.segments is not None and segments is not None:
            states += self.segments(segments, ctx=ctx)
        return ctx.dropout(self.norm(states, ctx=ctx), self.block_config.dropout, self.norm.name)

    def call(
        self, ids: tf.Tensor, *, ctx: Context, depth: int | None = None, segments: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Ids [B, S], padded with -1, to flat states [B * S, D] after `depth` blocks."""
        states = self.embed(ids, tf.range(tf.shape(ids)[1]), ctx, segments)
        return self.stack.run(states, ids, ctx, slice(depth))

    def naming(self) -> Naming:
        layers = {
            f"{self.name}.words": "embeddings.word_embeddings",
            f"{self.name}.positions": "embeddings.position_embeddings",
            f"{self.name}.segments": "embeddings.token_type_embeddings",
            f"{self.name}.norm": "embeddings.LayerNorm",
        }
        stack, parts = ("transformer", _DISTILBERT_BLOCK) if self.distilled else ("encoder", _BERT_BLOCK)
        for index, block in enumerate(self.stack.blocks):
            layers |= {
                f"{block.name}.{ours}": f"{stack}.layer.{index}.{theirs}" for ours, theirs in parts.items()
            }
        return Naming(layers, _HEADS, {}, grown=self.grown)


def sentence_numbers(ids: tf.Tensor, opening: int) -> tf.Tensor:
    """Each token's sentence index [B, S], or -1 at padding. Sentences start with the id `opening`."""
    return tf.where(ids >= 0, tf.cumsum(tf.cast(tf.equal(ids, opening), tf.int32), 1) - 1, -1)


def pool(states: tf.Tensor, members: tf.Tensor, pooling: str) -> tf.Tensor:
    """Pool flat states [B * S, D] over the spans `members` [B, N, S], by mean or first token: [B, N, D]."""
    weights = tf.cast(members, tf.float32)
    if pooling == "cls":
        weights *= tf.cast(tf.equal(tf.cumsum(weights, 2), 1), tf.float32)
    weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 2, keepdims=True))
    return tf.matmul(
        tf.cast(weights, states.dtype), tf.reshape(states, [tf.shape(members)[0], -1, states.shape[1]])
    )
