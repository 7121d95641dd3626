"""The attention layer and the Transformer block that all backbones share."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import tensorflow as tf

from tf_summarizer.errors import InputError
from tf_summarizer.models.attention import Attended, KeysValues, Memory, attend
from tf_summarizer.models.layers import ACTIVATIONS, Adapter, Dense, Layer, Norm, lean_gelu
from tf_summarizer.models.layout import Layout
from tf_summarizer.models.recomputing import recomputed
from tf_summarizer.models.rotary import rotated
from tf_summarizer.runtime.context import Context


@dataclass(frozen=True)
class BlockConfig:
    """The sizes and options of a Transformer block."""

    width: int
    heads: int
    feed_forward: int
    activation: str = "gelu"
    epsilon: float = 1e-5
    dropout: float = 0.1
    attention_dropout: float = 0.1
    activation_dropout: float = 0.0
    head_width: int | None = None
    pre_norm: bool = False
    gated: bool = False
    use_bias: bool = True
    norm: Literal["layer", "rms"] = "layer"
    norm_offset: float = 0.0  # added to each norm's stored scale
    query_key_norm: bool = False  # each head's queries and keys are normalized
    output_norm: bool = False  # each sublayer's output is normalized too, before it is added
    scale_scores: bool = True  # divide attention scores by the root of the head's width
    score_width: int | None = None  # for that root, in place of the head's width
    adapter: int | None = None  # the width of each sublayer's adapter
    lora: int | None = None  # the rank of LoRA in each linear layer
    key_value_heads: int | None = None  # where groups of query heads share their keys and values
    attention_biases: tuple[bool, bool] | None = None  # for its inputs and its output, if not `use_bias`
    window: int | None = None  # a token sees only this many, itself included
    rotation: str | None = None  # which of the context's `rotations` its queries and keys get

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise InputError(f"The activation '{self.activation}' is not supported. Choose another model.")

    def with_dropout(self, rate: float | None) -> "BlockConfig":
        if rate is None:
            return self
        inner = rate if self.activation_dropout else 0.0
        return dataclasses.replace(self, dropout=rate, attention_dropout=rate, activation_dropout=inner)

    def resized(self, option: str, heads: int | None, feed_forward: int | None) -> "BlockConfig":
        """The config for a new stack of the same width. `option` is the key to name if `heads` is bad."""
        if heads and self.width % heads:
            raise InputError(f"{option} ({heads}) must divide the encoder's width ({self.width}).")
        return dataclasses.replace(
            self, heads=heads or self.heads, feed_forward=feed_forward or self.feed_forward, epsilon=1e-6
        )

    def make_norm(self, name: str, width: int | None = None) -> Norm:
        return Norm(name, width or self.width, self.epsilon, self.norm == "layer", self.norm_offset)


def _gated(activate: Callable[[tf.Tensor], tf.Tensor], gate: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    return activate(gate) * values


class Attention(Layer):
    """Multi-head attention. All beams or masked copies of a document are one row, and share its keys."""

    def __init__(self, name: str, block_config: BlockConfig) -> None:
        super().__init__(name)
        self.block_config = block_config
        self.head_width = block_config.head_width or block_config.width // block_config.heads
        self.key_value_heads = block_config.key_value_heads or block_config.heads
        inner, shared = block_config.heads * self.head_width, self.key_value_heads * self.head_width
        bias, out_bias = block_config.attention_biases or (block_config.use_bias,) * 2
        width, rank = block_config.width, block_config.lora
        self.query = Dense(f"{name}.query", width, inner, bias, rank)
        self.key = Dense(f"{name}.key", width, shared, bias, rank)
        self.value = Dense(f"{name}.value", width, shared, bias, rank)
        self.out = Dense(f"{name}.out", inner, width, out_bias, rank)
        self.query_norm, self.key_norm = (
            block_config.make_norm(f"{name}.{part}_norm", self.head_width)
            if block_config.query_key_norm
            else None
            for part in ("query", "key")
        )

    def _normalized(self, vectors: tf.Tensor, norm: Norm | None, ctx: Context) -> tf.Tensor:
        """Flat queries or keys [N, heads * head width], head by head."""
        if norm is None:
            return vectors
        return tf.reshape(norm(tf.reshape(vectors, [-1, self.head_width]), ctx=ctx), [-1, vectors.shape[1]])

    def keys_values(self, states: tf.Tensor, layout: Layout, ctx: Context) -> KeysValues:
        """Of flat states [N, D]."""
        keys, values = (
            self._normalized(self.key(states, ctx=ctx), self.key_norm, ctx),
            self.value(states, ctx=ctx),
        )
        keys, values = (layout.split_heads(each, self.key_value_heads) for each in (keys, values))
        return rotated(keys, ctx.rotations.get(self.block_config.rotation)), values

    def mix(
        self, states: tf.Tensor, layout: Layout, memories: Sequence[Memory], ctx: Context, with_weights: bool
    ) -> Attended:
        """Flat states [N, D] to each head's mix of the values, [B, heads, Q, head width]."""
        config, queries = (
            self.block_config,
            self._normalized(self.query(states, ctx=ctx), self.query_norm, ctx),
        )
        if config.scale_scores:
            queries *= (config.score_width or self.head_width) ** -0.5
        queries = rotated(layout.split_heads(queries, config.heads), ctx.rotations.get(config.rotation))
        dropout, site = config.attention_dropout, f"{self.name}.weights"
        return attend(queries, memories, ctx, dropout, site, config.window, with_weights)

    def call(
        self, states: tf.Tensor, layout: Layout, memories: Sequence[Memory], ctx: Context, with_weights: bool
    ) -> Attended:
        """Flat states [N, D] to outputs [N, D]."""
        mixed, weights = self.mix(states, layout, memories, ctx, with_weights)
        return self.out(layout.merge_heads(mixed, self.block_config.heads, self.head_width), ctx=ctx), weights


class Block(Layer):
    """Self-attention, cross-attention if it is given a class for that, and a feed-forward layer."""

    def __init__(self, name: str, block_config: BlockConfig, cross: type[Attention] | None) -> None:
        super().__init__(name)
        self.block_config = block_config
        self.attention = Attention(f"{name}.attention", block_config)
        self.attention_norm = block_config.make_norm(f"{name}.attention_norm")
        self.cross: Any = cross and cross(f"{name}.cross", block_config)
        if cross:
            self.cross_norm = block_config.make_norm(f"{name}.cross_norm")
        width, inner, rank = block_config.width, block_config.feed_forward, block_config.lora
        self.up = Dense(f"{name}.up", width, inner, block_config.use_bias, rank)
        self.gain = Dense(f"{name}.gain", width, inner, False, rank) if block_config.gated else None
        self.down = Dense(f"{name}.down", inner, width, block_config.use_bias, rank)
        self.feed_norm = block_config.make_norm(f"{name}.feed_norm")
        sublayers = ("attention", "cross", "feed") if cross else ("attention", "feed")
        self.adapters = {
            f"{name}.{sublayer}_norm": Adapter(
                f"{name}.{sublayer}_adapter", block_config.width, block_config.adapter
            )
            for sublayer in sublayers
            if block_config.adapter
        }
        self.output_norms = {
            f"{name}.{sublayer}_norm": block_config.make_norm(f"{name}.{sublayer}_output_norm")
            for sublayer in sublayers
            if block_config.output_norm
        }

    def _enter(self, states: tf.Tensor, norm: Norm, ctx: Context) -> tf.Tensor:
        return norm(states, ctx=ctx) if self.block_config.pre_norm else states

    def _leave(self, states: tf.Tensor, update: tf.Tensor, norm: Norm, ctx: Context) -> tf.Tensor:
        if self.output_norms:
            update = self.output_norms[norm.name](update, ctx=ctx)
        update = ctx.dropout(update, self.block_config.dropout, norm.name)
        if self.adapters:
            update = self.adapters[norm.name](update, ctx=ctx)
        # Unlike `+`, `add_n` cannot broadcast, so its gradient needs no extra ops.
        states = tf.add_n([states, update])
        return states if self.block_config.pre_norm else norm(states, ctx=ctx)

    def project(self, states: tf.Tensor, layout: Layout, ctx: Context) -> tuple[tf.Tensor, KeysValues]:
        """Self-attention's input, and its keys and values."""
        inputs = self._enter(states, self.attention_norm, ctx)
        return inputs, self.attention.keys_values(inputs, layout, ctx)

    def call(
        self,
        states: tf.Tensor,
        inputs: tf.Tensor,
        layout: Layout,
        memories: Sequence[Memory],
        ctx: Context,
        with_weights: bool = False,
    ) -> Attended:
        """Flat states [N, D], and their `inputs` from `project`, to new states and the cross-attention.

        `memories` are any source's and then the tokens' own. With no cross-attention, they act as one.
        """
        own = memories[-1:] if self.cross else memories
        update, weights = self.attention(inputs, layout, own, ctx, with_weights=False)
        states = self._leave(states, update, self.attention_norm, ctx)
        if self.cross:
            inputs = self._enter(states, self.cross_norm, ctx)
            update, weights = self.cross(inputs, layout.by_document, memories[:1], ctx, with_weights)
            states = self._leave(states, update, self.cross_norm, ctx)
        return self._feed(states, ctx), weights

    def _feed(self, states: tf.Tensor, ctx: Context) -> tf.Tensor:
        inputs = self._enter(states, self.feed_norm, ctx)
        hidden, activate = self.up(inputs, ctx=ctx), ACTIVATIONS[self.block_config.activation]
        if ctx.training and self.block_config.activation == "gelu":
            activate = lean_gelu
        drop = functools.partial(ctx.dropout, rate=self.block_config.activation_dropout, site=self.up.name)
        if self.gain is not None:
            gated = functools.partial(_gated, activate)
            pair = hidden, self.gain(inputs, ctx=ctx)
            hidden = drop(recomputed(gated, *pair) if ctx.training else gated(*pair))
        elif self.block_config.activation == "relu":
            # ReLU and dropout commute, and this order keeps one tensor for the backward pass, not two.
            hidden = activate(drop(hidden))
        else:
            hidden = drop(activate(hidden))
        return self._leave(states, self.down(hidden, ctx=ctx), self.feed_norm, ctx)
