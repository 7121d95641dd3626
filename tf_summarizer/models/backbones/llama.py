"""Llama and its kin: SmolLM2 and 3, Qwen2 and 3, and Gemma 3's text models."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from tf_summarizer.errors import InputError
from tf_summarizer.models.layers import Embedding, Layer, Projection
from tf_summarizer.models.roles import declare
from tf_summarizer.models.rotary import FULL, SLIDING, rotary_rates, rotation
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
    "attention.query_norm": "self_attn.q_norm",
    "attention.key_norm": "self_attn.k_norm",
}
_GEMMA_BLOCK = _BLOCK | {
    "attention_output_norm": "post_attention_layernorm",
    "feed_norm": "pre_feedforward_layernorm",
    "feed_output_norm": "post_feedforward_layernorm",
}
# How each model type's blocks differ from Llama's.
_BLOCK_OPTIONS: dict[str, dict[str, Any]] = {
    "qwen2": {"attention_biases": (True, False)},
    "qwen3": {"query_key_norm": True},
    "gemma3_text": {"query_key_norm": True, "output_norm": True, "norm_offset": 1.0},
}
# What transformers assumes for a key that config.json leaves out, where that differs from Llama's.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "qwen3": {"head_dim": 128},
    "smollm3": {"tie_word_embeddings": True, "rope_theta": 2e6, "no_rope_layer_interval": 4},
    "gemma3_text": {
        **{"tie_word_embeddings": True, "rope_theta": 1e6, "rope_local_base_freq": 1e4, "head_dim": 256},
        **{"query_pre_attn_scalar": 256, "hidden_activation": "gelu_pytorch_tanh"},
        **{"sliding_window": 4096, "sliding_window_pattern": 6},
    },
}
_UNSUPPORTED = (
    *("mlp_bias", "use_sliding_window", "quantization_config", "use_bidirectional_attention"),
    *("attn_logit_softcapping", "final_logit_softcapping"),
)


def with_defaults(config: Mapping[str, Any]) -> dict[str, Any]:
    return {**_DEFAULTS.get(config["model_type"], {}), **config}


def _layer_configs(config: Mapping[str, Any], block_config: BlockConfig) -> Iterator[BlockConfig]:
    """Gemma's layers mostly see a sliding window, and some of SmolLM3's have no positions."""
    numbers = range(1, config["num_hidden_layers"] + 1)
    full_every, gap = config.get("sliding_window_pattern", 1), config.get("no_rope_layer_interval")
    types = config.get("layer_types") or [SLIDING if number % full_every else FULL for number in numbers]
    rotary = config.get("no_rope_layers") or [not gap or number % gap for number in numbers]
    for index in range(len(numbers)):
        layer_type, has_positions = types[index], rotary[index]
        window = config["sliding_window"] if layer_type == SLIDING else None
        yield dataclasses.replace(block_config, window=window, rotation=layer_type if has_positions else None)


class Llama(Layer):
    def __init__(self, config: Mapping[str, Any], dropout: float | None = None) -> None:
        super().__init__("decoder", config["hidden_size"])
        config = with_defaults(config)
        for option in _UNSUPPORTED:
            if config.get(option):
                raise InputError(f"This model's {option} is not supported. Choose another model.")
        width, heads = config["hidden_size"], config["num_attention_heads"]
        head_width, has_bias = config.get("head_dim") or width // heads, config.get("attention_bias", False)
        block_config = BlockConfig(
            width=width,
            heads=heads,
            key_value_heads=config.get("num_key_value_heads"),
            head_width=head_width,
            score_width=config.get("query_pre_attn_scalar"),
            feed_forward=config["intermediate_size"],
            activation=config.get("hidden_activation") or config.get("hidden_act", "silu"),
            epsilon=config.get("rms_norm_eps", 1e-6),
            dropout=0.0,
            attention_dropout=config.get("attention_dropout", 0.0),
            pre_norm=True,
            gated=True,
            use_bias=False,
            attention_biases=(has_bias, has_bias),
            norm="rms",
            adapter=config.get("adapter_size"),
            lora=config.get("lora_rank"),
        ).with_dropout(dropout)
        self.block_config = dataclasses.replace(block_config, **_BLOCK_OPTIONS.get(config["model_type"], {}))
        layers = list(_layer_configs(config, self.block_config))
        rotations = sorted({layer.rotation for layer in layers if layer.rotation})
        self._rotary = [(name, *rotary_rates(config, head_width, name)) for name in rotations]
        self.rates, self.gain = rotary_rates(config, head_width, FULL)
        self.is_gemma = config["model_type"] == "gemma3_text"
        self.vocabulary = config["vocab_size"]
        self.words = Embedding("decoder.words", self.vocabulary, width)
        tied = config.get("tie_word_embeddings", False)
        self.head = None if tied else Embedding("decoder.head", self.vocabulary, width)
        self.stack = DecoderStack("decoder.blocks", self.block_config, layers)
        declare(self, group="decoder")
        declare(self.words, self.head, by_token=True)

    def embed(self, ids: tf.Tensor, positions: tf.Tensor, ctx: Context) -> tuple[tf.Tensor, Context]:
        """Ids [B, L] at positions [B, L] or [B, 1] to flat inputs [B * L, D], and the blocks' context."""
        states = self.words(ids, ctx=ctx)
        if self.is_gemma:
            states *= self.block_config.width**0.5
        rotations = {name: rotation(positions, rates, gain, ctx) for name, rates, gain in self._rotary}
        return states, dataclasses.replace(ctx, rotations=rotations)

    def projection(self, states: tf.Tensor, ctx: Context) -> Projection:
        return (self.head or self.words).projection(states, ctx)

    def naming(self) -> Naming:
        layers = {
            "decoder.words": "embed_tokens",
            "decoder.head": "lm_head",
            "decoder.blocks.final_norm": "norm",
        }
        parts = _GEMMA_BLOCK if self.is_gemma else _BLOCK
        for index, block in enumerate(self.stack.blocks):
            layers |= {f"{block.name}.{ours}": f"layers.{index}.{theirs}" for ours, theirs in parts.items()}
        aliases = {"embed_tokens.weight": ["lm_head.weight"]} if self.head is None else {}
        return Naming(layers, r"rotary_emb\.inv_freq$", aliases, prefix="model.")
