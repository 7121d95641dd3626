"""Stacks of blocks: an encoder, and a decoder that can also run one token at a time."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python.xla import dynamic_update_slice

from tf_summarizer.models.attention import Attended, KeysValues, Mask, Memory
from tf_summarizer.models.layers import Layer
from tf_summarizer.models.layout import Layout, layout_of
from tf_summarizer.models.transformer import Attention, Block, BlockConfig
from tf_summarizer.runtime.context import Context

# What a decoder has read: each block's keys and values as "source", and which of them are visible as
# "source_mask" [B, S]. A model may add its own tensors, each with one row for each document.
Reading = dict[str, Any]
Cache = dict[str, Any]  # a `Reading`, and the keys and values of what has been written
_ALL = slice(None)
# Positions that a cache grows by. A CPU compiles a product for each new length, and keeps 0.6 MB for it.
_GROWTH = 16


def _self_mask(ids: tf.Tensor, is_causal: bool, distance_bias: tf.Tensor | None = None) -> Mask:
    positions = tf.range(tf.shape(ids)[1])[None]
    # Padding comes last, so a causal mask already hides it, and is then the same for all rows.
    visible = positions >= 0 if is_causal else ids >= 0
    return Mask(visible[:, None], positions, positions, is_causal, distance_bias)


def _source_mask(visible: tf.Tensor, query_positions: tf.Tensor) -> Mask:
    """For sources [B, S]. A sliding window needs to know that the queries [1, Q] follow a prompt."""
    lengths = tf.reduce_sum(tf.cast(visible, tf.int32), 1, keepdims=True)
    return Mask(visible[:, None], lengths + query_positions, tf.range(tf.shape(visible)[1])[None])


def _checkpointed(function: Callable[..., Any], ctx: Context, mask: Mask, *inputs: tf.Tensor) -> Any:
    """`function(mask, *inputs)`, computed again in the backward pass if the context asks for that."""
    if not ctx.recompute:
        return function(mask, *inputs)
    if mask.distance_bias is None:
        outputs = tf.recompute_grad(lambda *inputs: function(mask, *inputs))(*inputs)
    else:  # only arguments get a gradient
        outputs = tf.recompute_grad(
            lambda bias, *inputs: function(dataclasses.replace(mask, distance_bias=bias), *inputs)
        )(mask.distance_bias, *inputs)
    # Recomputation cannot take the sparse gradient of a later gather. A reshape makes it dense.
    return tf.nest.map_structure(lambda output: tf.reshape(output, tf.shape(output)), outputs)


class Stack(Layer):
    def __init__(
        self,
        name: str,
        block_config: BlockConfig,
        layers: int | Sequence[BlockConfig],
        cross: type[Attention] | None = None,
    ) -> None:
        """`layers` is how many there are, or else each one's own config."""
        super().__init__(name, block_config.width)
        self.block_config = block_config
        configs = [block_config] * layers if isinstance(layers, int) else layers
        self.blocks = [Block(f"{name}.{index}", config, cross) for index, config in enumerate(configs)]
        self.final_norm = block_config.make_norm(f"{name}.final_norm") if block_config.pre_norm else None

    def _self_attend(
        self, blocks: Sequence[Block], states: tf.Tensor, layout: Layout, mask: Mask, ctx: Context
    ) -> tuple[tf.Tensor, list[KeysValues]]:
        """Flat states [N, D] through blocks that have no source, and each block's keys and values."""

        def through(block: Block, mask: Mask, states: tf.Tensor) -> tuple[tf.Tensor, KeysValues]:
            inputs, own = block.project(states, layout, ctx)
            return block(states, inputs, layout, [Memory(own, mask)], ctx)[0], own

        keys_values = []
        for block in blocks:
            states, own = _checkpointed(functools.partial(through, block), ctx, mask, states)
            keys_values.append(own)
        return states, keys_values

    def _finish(self, states: tf.Tensor, ctx: Context) -> tf.Tensor:
        if self.final_norm is None:
            return states
        return ctx.dropout(self.final_norm(states, ctx=ctx), self.block_config.dropout, self.final_norm.name)


class EncoderStack(Stack):
    def run(
        self,
        states: tf.Tensor,
        ids: tf.Tensor,
        ctx: Context,
        blocks: slice = _ALL,
        distance_bias: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """The flat states [B * S, D] of ids [B, S] through `blocks`."""
        layout, mask = layout_of(ids, ctx), _self_mask(ids, False, distance_bias)
        states, _ = self._self_attend(self.blocks[blocks], layout.unpad(states), layout, mask, ctx)
        return layout.pad(self._finish(states, ctx))


class DecoderStack(Stack):
    """With no `cross` class, the source is a prefix: a prompt or a latent, seen by self-attention."""

    def read_source(self, states: tf.Tensor, ids: tf.Tensor, ctx: Context) -> Reading:
        """For cross-attention, from the encoder's flat states [B * S, D] of ids [B, S]."""
        layout = layout_of(ids, ctx)
        states = layout.unpad(states)
        source = [block.cross.keys_values(states, layout, ctx) for block in self.blocks]
        return {"source": source, "source_mask": ids >= 0}

    def read_prefix(self, states: tf.Tensor, ids: tf.Tensor, ctx: Context) -> list[KeysValues]:
        """Each block's own keys and values for the flat inputs [B * S, D] of a prompt [B, S]."""
        layout, mask = layout_of(ids, ctx), _self_mask(ids, is_causal=True)
        states, prefix = self._self_attend(self.blocks[:-1], layout.unpad(states), layout, mask, ctx)
        return [*prefix, self.blocks[-1].project(states, layout, ctx)[1]]

    def run_alone(self, states: tf.Tensor, ids: tf.Tensor, places: tf.Tensor, ctx: Context) -> tf.Tensor:
        """With no source: the flat inputs [B * T, D] of ids [B, T] to the final states at flat `places`."""
        layout, mask = layout_of(ids, ctx), _self_mask(ids, is_causal=True)
        states, _ = self._self_attend(self.blocks, layout.unpad(states), layout, mask, ctx)
        return self._finish(layout.pad(states, places), ctx)

    def run(
        self,
        states: tf.Tensor,
        ids: tf.Tensor,
        reading: Reading,
        ctx: Context,
        distance_bias: tf.Tensor | None = None,
        masked: tf.Tensor | None = None,
        with_weights: bool = False,
    ) -> Attended:
        """The flat states [rows * T, D] of ids [rows, T] to final states and the last cross-attention.

        With `masked`, one flat index for each row, a document may have several rows. Attention then sees
        the future too, and the last block computes just those positions.
        """
        layout = last_layout = layout_of(ids, ctx)
        mask = _self_mask(ids, masked is None, distance_bias)
        source_mask, weights = _source_mask(reading["source_mask"], mask.query_positions), []
        if masked is not None:
            last_layout = Layout(layout.rows, 1)
            for each in (layout, last_layout):
                each.by_document = each.regrouped(tf.shape(source_mask.visible)[0])

        def through(block: Block, mask: Mask, states: tf.Tensor, *source: tf.Tensor) -> tf.Tensor:
            (inputs, own), is_last = block.project(states, layout, ctx), block is self.blocks[-1]
            if is_last and masked is not None:
                states, inputs = layout.pad(states, masked), layout.pad(inputs, masked)
            memories = Memory(source, source_mask), Memory(own, mask)
            states, found = block(
                states, inputs, last_layout if is_last else layout, memories, ctx, with_weights and is_last
            )
            weights.append(found)
            return states

        states = layout.unpad(states)
        for block, source in zip(self.blocks, reading["source"], strict=True):
            states = _checkpointed(functools.partial(through, block), ctx, mask, states, *source)
        return last_layout.pad(self._finish(states, ctx)), weights[-1]

    def new_cache(self, reading: Reading, beams: int, slots: int) -> Cache:
        """An empty key-value cache. With `slots` 0 it grows as needed; otherwise its size is fixed, for XLA.

        All beams of a document share one cache. The mask `lineage` [B, beams, slots] marks the slots that
        hold each beam's own prefix, so reordering beams gathers only that mask, and no keys or values.
        """
        keys = reading["source"][0][0]
        rows = tf.shape(keys)[0]
        empty = tf.zeros([rows, keys.shape[1], slots, keys.shape[3]], keys.dtype)
        return reading | {
            "own": [(empty, empty) for _ in self.blocks],
            # Unlike bool, int32 stays on the host.
            "lineage": tf.zeros([rows, beams, slots], tf.int32),
            "source_mask": tf.cast(reading["source_mask"], tf.int32),
        }

    def step(
        self,
        states: tf.Tensor,
        parents: tf.Tensor,
        position: tf.Tensor,
        cache: Cache,
        ctx: Context,
        distance_bias: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, Cache]:
        """Decode one token from states [B * beams, D]. `parents` [B, beams] is the beam each continues."""
        rows, beams = tf.shape(parents)[0], parents.shape[1]
        lineage = tf.gather(cache["lineage"], parents, batch_dims=1)
        if not ctx.fixed_shapes:
            growth = tf.cast(tf.equal(position % _GROWTH, 0), tf.int32) * _GROWTH * beams
            lineage = tf.pad(lineage, [[0, 0], [0, 0], [0, growth]])
            heads = cache["own"][0][0].shape[1]
            places = tf.stack(
                tf.meshgrid(
                    tf.range(rows), tf.range(heads), position * beams + tf.range(beams), indexing="ij"
                ),
                -1,
            )
        slots = tf.range(tf.shape(lineage)[2])
        lineage = tf.where(tf.equal(slots, position * beams + tf.range(beams)[:, None]), 1, lineage)
        mask = Mask(lineage > 0, position[None, None], slots[None] // beams, distance_bias=distance_bias)
        source_mask = _source_mask(cache["source_mask"] > 0, mask.query_positions)

        def write(old: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
            """Either way is in place."""
            if ctx.fixed_shapes:
                return dynamic_update_slice(old, new, tf.stack([0, 0, position * beams, 0]))
            grown = tf.ensure_shape(
                tf.pad(old, [[0, 0], [0, 0], [0, growth], [0, 0]]), [None, heads, None, old.shape[3]]
            )
            return tf.tensor_scatter_nd_update(grown, places, new)

        own, layout = [], Layout(rows, beams)
        for block, source, past in zip(self.blocks, cache["source"], cache["own"], strict=True):
            inputs, new = block.project(states, layout, ctx)
            own.append(tuple(map(write, past, new)))
            memories = Memory(source, source_mask), Memory(own[-1], mask)
            states, _ = block(states, inputs, layout, memories, ctx)
        return self._finish(states, ctx), cache | {"own": own, "lineage": lineage}
