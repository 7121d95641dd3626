"""GPT-2, optionally conditioned on a latent vector as in Optimus (Li et al. 2020)."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_summarizer.errors import InputError
from tf_summarizer.models.layers import Dense, Embedding, Layer, Projection
from tf_summarizer.models.roles import declare
from tf_summarizer.models.stacks import Cache, DecoderStack, Reading
from tf_summarizer.models.transformer import BlockConfig
from tf_summarizer.models.weights import Naming
from tf_summarizer.runtime.context import Context

_BLOCK = {
    "attention_norm": "ln_1",
    **{f"attention.{part}": "attn.c_attn" for part in ("query", "key", "value")},
    "attention.out": "attn.c_proj",
    "feed_norm": "ln_2",
    "up": "mlp.c_fc",
    "down": "mlp.c_proj",
}


class Gpt2(Layer):
    """`injection` is "memory", "embedding" or "both"; with None it is plain GPT-2, and ignores latents."""

    def __init__(
        self,
        config: Mapping[str, Any],
        dropout: float | None = None,
        latent_size: int = 1,
        injection: str | None = None,
    ) -> None:
        super().__init__("decoder")
        if config.get("scale_attn_by_inverse_layer_idx") or not config.get("scale_attn_weights", True):
            raise InputError(
                "This GPT-2 scales its attention in a way that is not supported. Choose another."
            )
        width, layers = config["n_embd"], config["n_layer"]
        self.block_config = BlockConfig(
            width=width,
            heads=config["n_head"],
            feed_forward=config.get("n_inner") or 4 * width,
            activation=config.get("activation_function", "gelu_new"),
            epsilon=config.get("layer_norm_epsilon", 1e-5),
            dropout=config.get("resid_pdrop", 0.1),
            attention_dropout=config.get("attn_pdrop", 0.1),
            pre_norm=True,
            adapter=config.get("adapter_size"),
            lora=config.get("lora_rank"),
        ).with_dropout(dropout)
        self.vocabulary, self.max_length = config["vocab_size"], config["n_positions"] - 1
        self.words = Embedding("decoder.words", self.vocabulary, width)
        tied = config.get("tie_word_embeddings", True)
        self.head = None if tied else Embedding("decoder.head", self.vocabulary, width)
        self.positions = Embedding("decoder.positions", config["n_positions"], width)
        self.stack = DecoderStack("decoder.blocks", self.block_config, layers)
        self.to_memory = self.to_embedding = None
        if injection in ("memory", "both"):
            self.to_memory = Dense("decoder.latent.memory", latent_size, layers * width, bias=False)
        if injection in ("embedding", "both"):
            self.to_embedding = Dense("decoder.latent.embedding", latent_size, width, bias=False)
        self.output_shape = (None, width)
        declare(self, group="decoder")
        declare(self.words, self.head, by_token=True)
        declare(self.to_memory, self.to_embedding, group="latent", is_published=False)

    def _read(self, latent: tf.Tensor, ctx: Context) -> Reading:
        """Project latents [B, Z] to one extra key-value slot per layer, and to an offset for the inputs."""
        rows, block_config, layers = tf.shape(latent)[0], self.block_config, len(self.stack.blocks)
        latent, slots = tf.cast(latent, ctx.dtype), int(self.to_memory is not None)
        size = [rows, layers, block_config.heads, slots, block_config.width // block_config.heads]
        memory = (
            tf.zeros(size, ctx.dtype)
            if self.to_memory is None
            else tf.reshape(self.to_memory(latent, ctx=ctx), size)
        )
        reading = {
            "source": [(each, each) for each in tf.unstack(memory, layers, 1)],
            "source_mask": tf.ones([rows, slots], tf.bool),
        }
        return (
            reading if self.to_embedding is None else reading | {"added": self.to_embedding(latent, ctx=ctx)}
        )

    def _embed(self, ids: tf.Tensor, positions: tf.Tensor, reading: Reading, ctx: Context) -> tf.Tensor:
        """Ids [B, L] at positions [L] or [1] to flat inputs [B * L, D]."""
        width = self.block_config.width
        positions = tf.minimum(positions + int(self.to_memory is not None), self.max_length)
        states = tf.reshape(self.words(ids, ctx=ctx), [tf.shape(ids)[0], -1, width]) + self.positions(
            positions, ctx=ctx
        )
        if "added" in reading:
            states += reading["added"][:, None]
        return ctx.dropout(tf.reshape(states, [-1, width]), self.block_config.dropout, self.words.name)

    def embed(self, ids: tf.Tensor, positions: tf.Tensor, ctx: Context) -> tuple[tf.Tensor, Context]:
        """With no latent: ids [B, L] at positions [B, L] or [B, 1] to flat inputs [B * L, D]."""
        positions = tf.broadcast_to(tf.minimum(positions, self.max_length), tf.shape(ids))
        states = self.words(ids, ctx=ctx) + self.positions(positions, ctx=ctx)
        return ctx.dropout(states, self.block_config.dropout, self.words.name), ctx

    def teacher_force(self, latent: tf.Tensor, inputs: tf.Tensor, ctx: Context) -> tf.Tensor:
        """Flat states [B * T, D] for latents [B, Z] and ids [B, T]."""
        reading, length = self._read(latent, ctx), tf.shape(inputs)[1]
        states = self._embed(inputs, tf.range(length), reading, ctx)
        return self.stack.run(states, inputs, reading, ctx)[0]

    def projection(self, states: tf.Tensor, ctx: Context) -> Projection:
        return (self.head or self.words).projection(states, ctx)

    def logits(self, states: tf.Tensor, ctx: Context) -> tf.Tensor:
        return self.projection(states, ctx).logits()

    def start(self, latent: tf.Tensor, beams: int, slots: int, ctx: Context) -> Cache:
        return self.stack.new_cache(self._read(latent, ctx), beams, slots)

    def step(
        self, history: tf.Tensor, parents: tf.Tensor, position: tf.Tensor, cache: Cache, ctx: Context
    ) -> tuple[tf.Tensor, Cache]:
        """Logits [B * beams, V] for the token after `history[:, :, position]`."""
        states = self._embed(tf.gather(history, position, axis=2), position[None], cache, ctx)
        states, cache = self.stack.step(states, parents, position, cache, ctx)
        return self.logits(states, ctx), cache

    def naming(self) -> Naming:
        layers = {"decoder.words": "wte", "decoder.positions": "wpe", "decoder.blocks.final_norm": "ln_f"}
        for index, block in enumerate(self.stack.blocks):
            layers |= {f"{block.name}.{ours}": f"h.{index}.{theirs}" for ours, theirs in _BLOCK.items()}
        layers["decoder.head"] = "lm_head"
        aliases = {"wte.weight": ["lm_head.weight"]} if self.head is None else {}
        return Naming(layers, r"\.attn\.(masked_)?bias$", aliases, prefix="transformer.", fused=True)
