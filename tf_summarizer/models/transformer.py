"""The attention layer and the Transformer block that all backbones share."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import tensorflow as tf

from tf_summarizer.errors import InputError
from tf_summarizer.models.layers import ACTIVATIONS, Adapter, Dense, Layer, Norm, lean_gelu
from tf_summarizer.models.packing import Packing
from tf_summarizer.models.rotary import rotated
from tf_summarizer.runtime.context import Context, cast

# Keys, values and, with topics, the topic's attention output; each [B, heads, length, head width].
KeysValues = tuple[tf.Tensor, ...]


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
    scale_scores: bool = True  # divide attention scores by the root of the head's width
    adapter: int | None = None  # the width of each sublayer's adapter
    lora: int | None = None  # the rank of LoRA in each linear layer
    key_value_heads: int | None = None  # where groups of query heads share their keys and values
    attention_biases: tuple[bool, bool] | None = None  # for its inputs and its output, if not `use_bias`
    topic_gate: bool = False  # cross-attention is blended with attention queried by a topic vector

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

    def make_norm(self, name: str) -> Norm:
        return Norm(name, self.width, self.epsilon, centred=self.norm == "layer")


def hide(visible: tf.Tensor, ctx: Context) -> tf.Tensor:
    """An attention bias from a boolean mask. It is finite, so a row of padding gives no NaN."""
    return tf.cast(~visible, ctx.dtype) * (-1e4 if ctx.dtype == tf.float16 else -1e9)


def padding_bias(ids: tf.Tensor, ctx: Context) -> tf.Tensor:
    """Ids [B, S] to a bias [B, 1, 1, S] that hides padding."""
    return hide(ids[:, None, None, :] >= 0, ctx)


def causal_bias(length: tf.Tensor, ctx: Context) -> tf.Tensor:
    """A bias [1, 1, T, T] that hides the future."""
    positions = tf.range(length)
    return hide(positions[None, None, :, None] >= positions, ctx)


class Attention(Layer):
    def __init__(self, name: str, block_config: BlockConfig, topic_gate: bool = False) -> None:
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
        if topic_gate:
            self.topic_query = Dense(f"{name}.topic_query", block_config.width, inner)
            self.topic_gate = Dense(f"{name}.topic_gate", block_config.width, block_config.heads)

    def with_topic(self, context: KeysValues, topic: tf.Tensor, bias: tf.Tensor, ctx: Context) -> KeysValues:
        """Append the source attention output for topic vectors [B, D], which all queries share."""
        queries = self.topic_query(topic, ctx=ctx) * self.head_width**-0.5
        queries = tf.reshape(queries, [-1, self.block_config.heads, 1, self.head_width])
        scores = cast(tf.matmul(queries, context[0], transpose_b=True) + bias, tf.float32)
        return (*context, tf.matmul(cast(tf.nn.softmax(scores), ctx.dtype), context[1]))

    def project(self, states: tf.Tensor, packing: Packing, ctx: Context) -> KeysValues:
        """Keys and values of packed states [N, D]."""
        keys, values = self.key(states, ctx=ctx), self.value(states, ctx=ctx)
        keys, values = (packing.split_heads(each, self.key_value_heads, ctx) for each in (keys, values))
        return rotated(keys, ctx), values

    def _product(self, left: tf.Tensor, right: tf.Tensor, transpose: bool = False) -> tf.Tensor:
        """[B, heads, Q, X] times keys or values. A group of heads is one row, so those need no copy."""
        heads = self.block_config.heads
        if self.key_value_heads == heads:
            return tf.matmul(left, right, transpose_b=transpose)
        rows, _, queries, size = tf.unstack(tf.shape(left))
        grouped = tf.reshape(
            left, [rows, self.key_value_heads, heads // self.key_value_heads * queries, size]
        )
        product = tf.matmul(grouped, right, transpose_b=transpose)
        return tf.reshape(product, [rows, heads, queries, tf.shape(product)[3]])

    def _queries(self, states: tf.Tensor, packing: Packing, ctx: Context) -> tf.Tensor:
        queries = self.query(states, ctx=ctx)
        if self.block_config.scale_scores:
            queries *= self.head_width**-0.5
        return rotated(packing.split_heads(queries, self.block_config.heads, ctx), ctx)

    def attend_to_parts(
        self,
        states: tf.Tensor,
        packing: Packing,
        parts: Sequence[KeysValues],
        biases: Sequence[tf.Tensor],
        ctx: Context,
    ) -> tf.Tensor:
        """Outputs [N, D], as if the parts were one. Joining their scores spares a copy of a long prompt."""
        queries = self._queries(states, packing, ctx)
        scores = [
            self._product(queries, keys, transpose=True) + bias
            for (keys, _), bias in zip(parts, biases, strict=True)
        ]
        weights = tf.nn.softmax(tf.concat(scores, 3))
        shares = tf.split(weights, [tf.shape(keys)[2] for keys, _ in parts], 3)
        mixed = tf.add_n([self._product(own, values) for own, (_, values) in zip(shares, parts, strict=True)])
        return self.out(packing.merge_heads(mixed, self.block_config.heads, self.head_width), ctx=ctx)

    def attend(
        self, states: tf.Tensor, packing: Packing, context: KeysValues, bias: tf.Tensor, ctx: Context
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Packed queries [N, D] to outputs [N, D] and weights [B, heads, Q, length].

        All beams or masked copies of a document are one row of queries, so they share its keys and values.
        """
        (keys, values, *topic), heads = context, self.block_config.heads
        scores = self._product(self._queries(states, packing, ctx), keys, transpose=True)
        weights = tf.nn.softmax(scores + bias)  # its kernels sum in float32, so no float32 copy is needed
        mixed = self._product(
            ctx.dropout(weights, self.block_config.attention_dropout, f"{self.name}.weights"), values
        )
        if topic:
            mixed += packing.split_heads(tf.sigmoid(self.topic_gate(states, ctx=ctx)), heads, ctx) * (
                topic[0] - mixed
            )
        return self.out(packing.merge_heads(mixed, heads, self.head_width), ctx=ctx), weights


class Block(Layer):
    """Self-attention, cross-attention if asked for, and a feed-forward layer, on packed states [N, D]."""

    def __init__(self, name: str, block_config: BlockConfig, cross: bool = False) -> None:
        super().__init__(name)
        self.block_config = block_config
        self.attention = Attention(f"{name}.attention", block_config)
        self.attention_norm = block_config.make_norm(f"{name}.attention_norm")
        if cross:
            self.cross = Attention(f"{name}.cross", block_config, block_config.topic_gate)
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

    def _enter(self, states: tf.Tensor, norm: Norm, ctx: Context) -> tf.Tensor:
        return norm(states, ctx=ctx) if self.block_config.pre_norm else states

    def _leave(self, states: tf.Tensor, update: tf.Tensor, norm: Norm, ctx: Context) -> tf.Tensor:
        update = ctx.dropout(update, self.block_config.dropout, norm.name)
        if self.adapters:
            update = self.adapters[norm.name](update, ctx=ctx)
        # Unlike `+`, `add_n` cannot broadcast, so its gradient needs no extra ops.
        states = tf.add_n([states, update])
        return states if self.block_config.pre_norm else norm(states, ctx=ctx)

    def own_context(self, states: tf.Tensor, packing: Packing, ctx: Context) -> tuple[tf.Tensor, KeysValues]:
        """Self-attention's input, and its keys and values."""
        inputs = self._enter(states, self.attention_norm, ctx)
        return inputs, self.attention.project(inputs, packing, ctx)

    def attend_self(
        self,
        states: tf.Tensor,
        inputs: tf.Tensor,
        packing: Packing,
        context: KeysValues,
        bias: tf.Tensor,
        ctx: Context,
    ) -> tf.Tensor:
        update, _ = self.attention.attend(inputs, packing, context, bias, ctx)
        return self._leave(states, update, self.attention_norm, ctx)

    def attend_self_in_parts(
        self,
        states: tf.Tensor,
        inputs: tf.Tensor,
        packing: Packing,
        parts: Sequence[KeysValues],
        biases: Sequence[tf.Tensor],
        ctx: Context,
    ) -> tf.Tensor:
        update = self.attention.attend_to_parts(inputs, packing, parts, biases, ctx)
        return self._leave(states, update, self.attention_norm, ctx)

    def attend_source(
        self, states: tf.Tensor, packing: Packing, source: KeysValues, bias: tf.Tensor, ctx: Context
    ) -> tuple[tf.Tensor, tf.Tensor]:
        update, weights = self.cross.attend(
            self._enter(states, self.cross_norm, ctx), packing, source, bias, ctx
        )
        return self._leave(states, update, self.cross_norm, ctx), weights

    def feed(self, states: tf.Tensor, ctx: Context) -> tf.Tensor:
        inputs = self._enter(states, self.feed_norm, ctx)
        hidden, activate = self.up(inputs, ctx=ctx), ACTIVATIONS[self.block_config.activation]
        if ctx.training and self.block_config.activation == "gelu":
            activate = lean_gelu
        drop = functools.partial(ctx.dropout, rate=self.block_config.activation_dropout, site=self.up.name)
        if self.gain is not None:
            hidden = drop(activate(hidden) * self.gain(inputs, ctx=ctx))
        elif self.block_config.activation == "relu":
            # ReLU and dropout commute, and this order keeps one tensor for the backward pass, not two.
            hidden = activate(drop(hidden))
        else:
            hidden = drop(activate(hidden))
        return self._leave(states, self.down(hidden, ctx=ctx), self.feed_norm, ctx)
