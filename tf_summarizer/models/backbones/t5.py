"""T5, Flan-T5 and mT5."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.models.encoder_decoder import EncoderDecoder
from tf_summarizer.models.layers import Embedding, Projection
from tf_summarizer.models.roles import declare
from tf_summarizer.models.stacks import DecoderStack, EncoderStack
from tf_summarizer.models.transformer import Attention, BlockConfig
from tf_summarizer.models.weights import Naming
from tf_summarizer.runtime.context import Context

_PROJECTIONS = {"query": "q", "key": "k", "value": "v", "out": "o"}


def _buckets(count: int, reach: int, both_ways: bool) -> np.ndarray:
    """The bucket of each distance from -reach to reach: exact nearby, then logarithmic."""
    distances = np.arange(-reach, reach + 1)
    count //= 2 if both_ways else 1
    gaps = np.abs(distances) if both_ways else np.maximum(-distances, 0)
    exact = count // 2
    # The 1e-9 keeps a distance that lies exactly on a bucket boundary from rounding down.
    far = exact + np.log(np.maximum(gaps, 1) / exact) / math.log(reach / exact) * (count - exact) + 1e-9
    buckets = np.where(gaps < exact, gaps, np.minimum(far.astype(int), count - 1))
    return (buckets + count * (both_ways & (distances > 0))).astype(np.int32)


class T5(EncoderDecoder):
    def __init__(self, config: Mapping[str, Any], dropout: float | None = None) -> None:
        super().__init__("t5", config=config, dropout=dropout)
        form = config.get("feed_forward_proj", "gated-gelu" if config["model_type"] == "mt5" else "relu")
        rate = config.get("dropout_rate", 0.1) if dropout is None else dropout
        self.block_config = block_config = BlockConfig(
            width=config["d_model"],
            heads=config["num_heads"],
            head_width=config["d_kv"],
            feed_forward=config["d_ff"],
            activation="gelu_new" if form == "gated-gelu" else form.removeprefix("gated-"),
            gated=form.startswith("gated-"),
            epsilon=config.get("layer_norm_epsilon", 1e-6),
            dropout=rate,
            attention_dropout=rate,
            activation_dropout=rate,
            pre_norm=True,
            use_bias=False,
            norm="rms",
            scale_scores=False,
            adapter=config.get("adapter_size"),
            lora=config.get("lora_rank"),
        )
        self.vocabulary, self.max_length = config["vocab_size"], None
        self.bucket_count = config.get("relative_attention_num_buckets", 32)
        self.reach = config.get("relative_attention_max_distance", 128)
        tied = config.get("tie_word_embeddings", True)
        self.scaled = config.get("scale_decoder_outputs", tied)
        self.words = Embedding("words", self.vocabulary, block_config.width)
        self.head = None if tied else Embedding("decoder.head", self.vocabulary, block_config.width)
        self.encoder_distances = Embedding("encoder.distances", self.bucket_count, block_config.heads)
        self.decoder_distances = Embedding("decoder.distances", self.bucket_count, block_config.heads)
        self.encoder = EncoderStack("encoder.blocks", block_config, config["num_layers"])
        layers = config.get("num_decoder_layers") or config["num_layers"]
        self.decoder = DecoderStack("decoder.blocks", block_config, layers, Attention)
        declare(self.words, self.head, by_token=True)
        declare(self.head, self.decoder_distances, self.decoder, group="decoder")

    def embed(self, ids: tf.Tensor, positions: tf.Tensor, side: str, ctx: Context) -> tf.Tensor:
        return ctx.dropout(self.words(ids, ctx=ctx), self.block_config.dropout, f"{side}.words")

    def distance_bias(self, side: str, ctx: Context) -> tf.Tensor:
        table = self.encoder_distances if side == "encoder" else self.decoder_distances
        buckets = _buckets(self.bucket_count, self.reach, both_ways=side == "encoder")
        return tf.transpose(table(tf.constant(buckets), ctx=ctx))

    def projection(self, states: tf.Tensor, ctx: Context) -> Projection:
        if self.scaled:
            states *= self.block_config.width**-0.5
        return (self.head or self.words).projection(states, ctx)

    def naming(self) -> Naming:
        layers = {"words": "shared", "decoder.head": "lm_head"}
        for side, stack in (("encoder", self.encoder), ("decoder", self.decoder)):
            layers[f"{side}.distances"] = f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias"
            layers[f"{stack.name}.final_norm"] = f"{side}.final_layer_norm"
            last = 1 if side == "encoder" else 2
            parts = {
                "attention_norm": "0.layer_norm",
                "cross_norm": "1.layer_norm",
                "feed_norm": f"{last}.layer_norm",
                "up": f"{last}.DenseReluDense.{'wi_0' if self.block_config.gated else 'wi'}",
                "gain": f"{last}.DenseReluDense.wi_1",
                "down": f"{last}.DenseReluDense.wo",
            }
            for ours, theirs in _PROJECTIONS.items():
                parts[f"attention.{ours}"] = f"0.SelfAttention.{theirs}"
                parts[f"cross.{ours}"] = f"1.EncDecAttention.{theirs}"
            for index, block in enumerate(stack.blocks):
                layers |= {f"{block.name}.{a}": f"{side}.block.{index}.layer.{b}" for a, b in parts.items()}
        aliases = {"shared.weight": ["encoder.embed_tokens.weight", "decoder.embed_tokens.weight"]}
        if self.head is None:
            aliases["shared.weight"].append("lm_head.weight")
        return Naming(layers, r"EncDecAttention\.relative_attention_bias", aliases)
