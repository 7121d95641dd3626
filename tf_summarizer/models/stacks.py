"""Stacks of blocks: an encoder, and a decoder that can also run one token at a time."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_summarizer.models.layers import Layer
from tf_summarizer.models.packing import Packing
from tf_summarizer.models.transformer import Block, BlockConfig, KeysValues, causal_bias, hide
from tf_summarizer.runtime.context import Context

Cache = dict[str, Any]  # every tensor has one row for each document
_ALL = slice(None)


def _checkpointed(function: Callable[..., Any], ctx: Context) -> Callable[..., Any]:
    if not ctx.recompute:
        return function
    # Recomputation cannot take the sparse gradient of a later gather. A reshape makes it dense.
    return lambda *inputs: tf.nest.map_structure(
        lambda output: tf.reshape(output, tf.shape(output)), tf.recompute_grad(function)(*inputs)
    )


class Stack(Layer):
    def __init__(self, name: str, block_config: BlockConfig, layers: int, cross: bool) -> None:
        super().__init__(name, block_config.width)
        self.block_config = block_config
        self.blocks = [Block(f"{name}.{index}", block_config, cross) for index in range(layers)]
        self.final_norm = block_config.make_norm(f"{name}.final_norm") if block_config.pre_norm else None

    def _finish(self, states: tf.Tensor, ctx: Context) -> tf.Tensor:
        if self.final_norm is None:
            return states
        return ctx.dropout(self.final_norm(states, ctx=ctx), self.block_config.dropout, self.final_norm.name)


class EncoderStack(Stack):
    def __init__(self, name: str, block_config: BlockConfig, layers: int) -> None:
        super().__init__(name, block_config, layers, cross=False)

    def run(
        self, states: tf.Tensor, real: tf.Tensor, bias: tf.Tensor, ctx: Context, blocks: slice = _ALL
    ) -> tf.Tensor:
        """Flat states [B * S, D] through `blocks`. `real` [B, S] is false at padding."""
        packing = Packing.of(real, ctx)

        def through(block: Block, states: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
            inputs, context = block.own_context(states, packing, ctx)
            return block.feed(block.attend_self(states, inputs, packing, context, bias, ctx), ctx)

        states = packing.pack(states)
        for block in self.blocks[blocks]:
            states = _checkpointed(functools.partial(through, block), ctx)(states, bias)
        return packing.unpack(self._finish(states, ctx))


class DecoderStack(Stack):
    """Decoder blocks. Without `cross`, the source's keys and values are prepended in self-attention."""

    def __init__(self, name: str, block_config: BlockConfig, layers: int, cross: bool = True) -> None:
        super().__init__(name, block_config, layers, cross)
        self.cross = cross

    def _attend(
        self,
        block: Block,
        states: tf.Tensor,
        inputs: tf.Tensor,
        packings: tuple[Packing, Packing],
        contexts: tuple[KeysValues, KeysValues],
        biases: tuple[tf.Tensor, tf.Tensor],
        ctx: Context,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Self- and cross-attention. Each pair is (target, source). Returns states and attention weights."""
        if self.cross:
            states = block.attend_self(states, inputs, packings[0], contexts[0], biases[0], ctx)
            return block.attend_source(states, packings[1], contexts[1], biases[1], ctx)
        if not ctx.training and contexts[1][0].shape[2] not in (0, 1):  # a prompt, and no latent's slot
            return block.attend_self_in_parts(states, inputs, packings[0], contexts, biases, ctx), tf.zeros(
                [0]
            )
        context = tuple(tf.concat([extra, own], 2) for own, extra in zip(*contexts, strict=True))
        bias = tf.pad(biases[0], [[0, 0], [0, 0], [0, 0], [tf.shape(biases[1])[3], 0]])
        bias += tf.pad(biases[1], [[0, 0], [0, 0], [0, 0], [0, tf.shape(biases[0])[3]]])
        return block.attend_self(states, inputs, packings[0], context, bias, ctx), tf.zeros([0])

    def read_source(self, memory: tf.Tensor, real: tf.Tensor, ctx: Context) -> list[KeysValues]:
        """Each block's cross-attention keys and values for flat encoder states [B * S, D]."""
        packing = Packing.of(real, ctx)
        memory = packing.pack(memory)
        return [block.cross.project(memory, packing, ctx) for block in self.blocks]

    def read_prefix(self, states: tf.Tensor, real: tf.Tensor, ctx: Context) -> list[KeysValues]:
        """Each block's own keys and values for a prompt's flat inputs [B * S, D], read causally."""
        packing, bias = Packing.of(real, ctx), causal_bias(tf.shape(real)[1], ctx)

        def through(block: Block, states: tf.Tensor) -> tuple[tf.Tensor, ...]:
            inputs, context = block.own_context(states, packing, ctx)
            return block.feed(block.attend_self(states, inputs, packing, context, bias, ctx), ctx), *context

        states, contexts = packing.pack(states), []
        for block in self.blocks[:-1]:
            states, *context = _checkpointed(functools.partial(through, block), ctx)(states)
            contexts.append(tuple(context))
        return [*contexts, self.blocks[-1].own_context(states, packing, ctx)[1]]

    def run(
        self,
        states: tf.Tensor,
        real: tf.Tensor,
        bias: tf.Tensor,
        source: list[KeysValues],
        source_bias: tf.Tensor,
        ctx: Context,
        only: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Flat states [rows * T, D] to final states and the last cross-attention [B, heads, Q, S].

        `real` is [rows, T], and `rows` may be a multiple of the source's B. With `only`, one flat index for
        each row, the last block computes just those positions.
        """
        packing = Packing.of(real, ctx)
        final = packing if only is None else Packing.full(tf.shape(real)[0], 1)
        by_document = {
            each: each.regroup(tf.shape(source_bias)[0]) for each in dict.fromkeys((packing, final))
        }

        def through(block: Block, states: tf.Tensor, bias: tf.Tensor, *read: tf.Tensor) -> Any:
            inputs, context = block.own_context(states, packing, ctx)
            queries = final if block is self.blocks[-1] else packing
            if queries is not packing:
                states, inputs = packing.unpack(states, only), packing.unpack(inputs, only)
            packings = queries, by_document[queries]
            states, weights = self._attend(
                block, states, inputs, packings, (context, read), (bias, source_bias), ctx
            )
            return block.feed(states, ctx), weights

        states = packing.pack(states)
        for block, keys_values in zip(self.blocks, source, strict=True):
            states, weights = _checkpointed(functools.partial(through, block), ctx)(
                states, bias, *keys_values
            )
        return final.unpack(self._finish(states, ctx)), weights

    def new_cache(self, source: list[KeysValues], source_bias: tf.Tensor, beams: int, slots: int) -> Cache:
        """An empty key-value cache. With `slots` 0 it grows each step; otherwise its size is fixed, for XLA.

        All beams of a document share one cache. The mask `lineage` [B, beams, slots] marks the slots that
        hold each beam's own prefix, so reordering beams gathers only that mask, and no keys or values.
        """
        keys = source[0][0]
        rows = tf.shape(keys)[0]
        empty = tf.zeros([rows, keys.shape[1], slots, keys.shape[3]], keys.dtype)
        return {
            "source": source,
            "source_bias": source_bias,
            "own": [(empty, empty) for _ in self.blocks],
            "lineage": tf.zeros([rows, beams, slots], tf.int32),  # which, unlike bool, stays on the host
        }

    def step(
        self,
        states: tf.Tensor,
        parents: tf.Tensor,
        position: tf.Tensor,
        cache: Cache,
        ctx: Context,
        distance_bias: Callable[[tf.Tensor], tf.Tensor] | None = None,
    ) -> tuple[tf.Tensor, Cache]:
        """Decode one token from states [B * beams, D]. `parents` [B, beams] is the beam each continues."""
        rows, beams = tf.shape(parents)[0], parents.shape[1]
        lineage = tf.gather(cache["lineage"], parents, batch_dims=1)
        fixed = ctx.fixed_shapes
        if not fixed:
            lineage = tf.pad(lineage, [[0, 0], [0, 0], [0, beams]])
        slots = tf.range(tf.shape(lineage)[2])
        lineage = tf.where(tf.equal(slots, position * beams + tf.range(beams)[:, None]), 1, lineage)
        bias = hide(lineage[:, None] > 0, ctx)
        if distance_bias is not None:
            bias += distance_bias((slots // beams - position)[None])

        def write(old: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
            if not fixed:
                return tf.concat([old, new], 2)
            return tf.where(
                tf.equal(slots // beams, position)[:, None], tf.gather(new, slots % beams, axis=2), old
            )

        own, packing = [], Packing.full(rows, beams)
        for block, source, past in zip(self.blocks, cache["source"], cache["own"], strict=True):
            inputs, (keys, values) = block.own_context(states, packing, ctx)
            own.append((write(past[0], keys), write(past[1], values)))
            biases = bias, cache["source_bias"]
            states, _ = self._attend(
                block, states, inputs, (packing, packing), (own[-1], source), biases, ctx
            )
            states = block.feed(states, ctx)
        return self._finish(states, ctx), {**cache, "own": own, "lineage": lineage}
