"""Llama and its kin, such as SmolLM2, and Qwen2."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_summarizer.errors import InputError
from tf_summarizer.models.layers import Embedding, Layer
from tf_summarizer.models.roles import declare
from tf_summarizer.models.rotary import rotary_rates, rotation
from tf_summarizer.models.stacks import DecoderStack
from tf_summarizer.models.transformer import BlockConfig
from tf_summarizer.models.weights import Naming
from tf_summarizer.runtime.context import Context

_BLOCK = {
    "attention_norm": "input_layernorm",
    **{f"attention.{ours}": f"self_attn.{ours[0]}_proj" for ours in ("query", "key", "value", "out")},
    "feed_norm": "post_attention_layernorm",
    "up": "mlp.gate_proj",
    "gain": "mlp.up_proj",
    "down": "mlp.down_proj",
}


class Llama(Layer):
    def __init__(self, config: Mapping[str, Any], dropout: float | None = None) -> None:
        super().__init__("decoder", config["hidden_size"])
        for option in ("mlp_bias", "use_sliding_window", "quantization_config"):
            if config.get(option):
                raise InputError(f"This model's {option} is not supported. Choose another model.")
        width, heads = config["hidden_size"], config["num_attention_heads"]
        head_width, has_bias = config.get("head_dim") or width // heads, config.get("attention_bias", False)
        self.block_config = BlockConfig(
            width=width,
            heads=heads,
            key_value_heads=config.get("num_key_value_heads"),
            head_width=head_width,
            feed_forward=config["intermediate_size"],
            activation=config.get("hidden_act", "silu"),
            epsilon=config.get("rms_norm_eps", 1e-6),
            dropout=0.0,
            attention_dropout=config.get("attention_dropout", 0.0),
            pre_norm=True,
            gated=True,
            use_bias=False,
            attention_biases=(True, False) if config["model_type"] == "qwen2" else (has_bias, has_bias),
            norm="rms",
            adapter=config.get("adapter_size"),
            lora=config.get("lora_rank"),
        ).with_dropout(dropout)
        self.rates, self.gain = rotary_rates(config, head_width)
        self.vocabulary = config["vocab_size"]
        self.words = Embedding("decoder.words", self.vocabulary, width)
        tied = config.get("tie_word_embeddings", False)
        self.head = None if tied else Embedding("decoder.head", self.vocabulary, width)
        self.stack = DecoderStack("decoder.blocks", self.block_config, config["num_hidden_layers"])
        declare(self, group="decoder")
        declare(self.words, self.head, by_token=True)

    def embed(self, ids: tf.Tensor, positions: tf.Tensor, ctx: Context) -> tuple[tf.Tensor, Context]:
        """Ids [B, L] at positions [B, L] or [B, 1] to flat inputs [B * L, D], and the blocks' context."""
        ctx = dataclasses.replace(ctx, rotation=rotation(positions, self.rates, self.gain, ctx))
        return self.words(ids, ctx=ctx), ctx

    def logits(self, states: tf.Tensor, ctx: Context) -> tf.Tensor:
        return (self.words if self.head is None else self.head).logits(states, ctx)

    def naming(self) -> Naming:
        layers = {
            "decoder.words": "embed_tokens",
            "decoder.head": "lm_head",
            "decoder.blocks.final_norm": "norm",
        }
        for index, block in enumerate(self.stack.blocks):
            layers |= {f"{block.name}.{ours}": f"layers.{index}.{theirs}" for ours, theirs in _BLOCK.items()}
        aliases = {"embed_tokens.weight": ["lm_head.weight"]} if self.head is None else {}
        return Naming(layers, r"rotary_emb\.inv_freq$", aliases, prefix="model.")
