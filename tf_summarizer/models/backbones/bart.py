"""BART, and PEGASUS, which has fixed positions and normalizes before each sublayer."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_summarizer.models.encoder_decoder import EncoderDecoder
from tf_summarizer.models.layers import Embedding, Layer, Projection, sinusoids
from tf_summarizer.models.roles import declare
from tf_summarizer.models.stacks import DecoderStack, EncoderStack
from tf_summarizer.models.transformer import Attention, BlockConfig
from tf_summarizer.models.weights import Naming
from tf_summarizer.runtime.context import Context

_FIRST_POSITION = 2
_BLOCK = {
    "attention_norm": "self_attn_layer_norm",
    "cross_norm": "encoder_attn_layer_norm",
    "feed_norm": "final_layer_norm",
    "up": "fc1",
    "down": "fc2",
} | {
    f"{our_kind}.{ours}": f"{their_kind}.{theirs}_proj"
    for our_kind, their_kind in (("attention", "self_attn"), ("cross", "encoder_attn"))
    for ours, theirs in (("query", "q"), ("key", "k"), ("value", "v"), ("out", "out"))
}


class _Positions(Layer):
    def __init__(self, side: str, length: int, block_config: BlockConfig) -> None:
        super().__init__(f"{side}.inputs", block_config.width)
        self.table = Embedding(f"{side}.positions", length + _FIRST_POSITION, block_config.width)
        self.norm = block_config.make_norm(f"{side}.norm")


class Bart(EncoderDecoder):
    max_length: int

    def __init__(self, config: Mapping[str, Any], dropout: float | None = None) -> None:
        super().__init__("bart", config=config, dropout=dropout)
        self.is_pegasus = config["model_type"] == "pegasus"
        encoder, decoder = (
            BlockConfig(
                width=config["d_model"],
                heads=config[f"{side}_attention_heads"],
                feed_forward=config[f"{side}_ffn_dim"],
                activation=config.get("activation_function", "gelu"),
                dropout=config.get("dropout", 0.1),
                attention_dropout=config.get("attention_dropout", 0.0),
                activation_dropout=config.get("activation_dropout", 0.0),
                pre_norm=self.is_pegasus,
                adapter=config.get("adapter_size"),
                lora=config.get("lora_rank"),
            ).with_dropout(dropout)
            for side in ("encoder", "decoder")
        )
        self.vocabulary, self.max_length = config["vocab_size"], config["max_position_embeddings"]
        self.word_scale = encoder.width**0.5 if config.get("scale_embedding") else None
        self.words = Embedding("words", self.vocabulary, encoder.width)
        tied = config.get("tie_word_embeddings", True)
        self.head = None if tied else Embedding("decoder.head", self.vocabulary, encoder.width)
        self.output_bias = self.add_weight(
            name="decoder.head.bias", shape=[self.vocabulary], initializer="zeros", trainable=False
        )
        self.encoder_inputs = None if self.is_pegasus else _Positions("encoder", self.max_length, encoder)
        self.decoder_inputs = None if self.is_pegasus else _Positions("decoder", self.max_length, decoder)
        self.encoder = EncoderStack("encoder.blocks", encoder, config["encoder_layers"])
        self.decoder = DecoderStack("decoder.blocks", decoder, config["decoder_layers"], Attention)
        declare(self.output_bias, kind="bias")
        declare(self.words, self.head, self.output_bias, by_token=True)
        declare(self.head, self.output_bias, self.decoder_inputs, self.decoder, group="decoder")

    def embed(self, ids: tf.Tensor, positions: tf.Tensor, side: str, ctx: Context) -> tf.Tensor:
        inputs = self.encoder_inputs if side == "encoder" else self.decoder_inputs
        states = self.words(ids, ctx=ctx)
        if self.word_scale:
            states *= self.word_scale
        if inputs is None:
            waves = sinusoids(positions, self.encoder.block_config.width)
            waves = tf.cast(tf.concat([waves[:, 0::2], waves[:, 1::2]], 1), ctx.dtype)
            states += tf.tile(waves, [tf.shape(ids)[0], 1])
            return ctx.dropout(states, self.encoder.block_config.dropout, f"{side}.inputs")
        # Clamping is safe, because only padding can have a position past the table's end.
        offsets = inputs.table(tf.minimum(positions, self.max_length - 1) + _FIRST_POSITION, ctx=ctx)
        states = inputs.norm(states + tf.tile(offsets, [tf.shape(ids)[0], 1]), ctx=ctx)
        return ctx.dropout(states, self.encoder.block_config.dropout, inputs.name)

    def projection(self, states: tf.Tensor, ctx: Context) -> Projection:
        return (self.head or self.words).projection(states, ctx, self.output_bias)

    def naming(self) -> Naming:
        layers = {"words": "shared", "decoder.head": "lm_head", "decoder.head.bias": "final_logits_bias"}
        for side, stack in (("encoder", self.encoder), ("decoder", self.decoder)):
            layers |= {
                f"{side}.positions": f"{side}.embed_positions",
                f"{side}.norm": f"{side}.layernorm_embedding",
                f"{stack.name}.final_norm": f"{side}.layer_norm",
            }
            for index, block in enumerate(stack.blocks):
                layers |= {f"{block.name}.{a}": f"{side}.layers.{index}.{b}" for a, b in _BLOCK.items()}
        copies = ["encoder.embed_tokens.weight", "decoder.embed_tokens.weight"]
        copies += ["lm_head.weight"] if self.head is None else []
        unused = r"^final_logits_bias$|\.version$|^classification_head\."
        unused += r"|\.embed_positions\." * self.is_pegasus
        return Naming(layers, unused, {"shared.weight": copies}, prefix="model.")
