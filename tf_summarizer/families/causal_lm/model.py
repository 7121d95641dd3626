"""A language model that reads its prompt once, and then attends to it as a decoder does to its source."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_summarizer.models.backbones import backbone_class
from tf_summarizer.models.network import Network
from tf_summarizer.models.stacks import Cache, Reading
from tf_summarizer.models.weights import Naming
from tf_summarizer.runtime.context import Context


def _last_positions(ids: tf.Tensor) -> tf.Tensor:
    """Ids [B, L] to [B, 1]."""
    return tf.maximum(tf.reduce_sum(tf.cast(ids >= 0, tf.int32), 1, keepdims=True) - 1, 0)


class LanguageModel(Network):
    """Called on {"source": [B, S], "target": [B, T]} ids padded with -1, it gives logits [B, T, V].

    The source is the whole prompt. Its last token takes the place of the target's start marker.
    """

    def __init__(self, architecture: Mapping[str, Any], dropout: float | None = None) -> None:
        super().__init__("causal_lm", architecture=architecture, dropout=dropout)
        self.decoder = backbone_class(architecture)(architecture, dropout)
        self.vocabulary = self.decoder.vocabulary
        self.max_length = architecture.get("max_position_embeddings") or architecture["n_positions"]

    def read(self, source: tf.Tensor, ctx: Context) -> Reading:
        """Each block's keys and values for prompts [B, S]. No logits are computed for them."""
        ctx, places = ctx.fork("prompt"), tf.range(tf.shape(source)[1])
        last = _last_positions(source)
        states, ctx = self.decoder.embed(source, places[None], ctx)
        return {
            "source": self.decoder.stack.read_prefix(states, source, ctx),
            "source_mask": places < last,
            "last_position": last,
            "last_token": tf.gather(source, last, batch_dims=1),
        }

    def teacher_force(self, reading: Reading, inputs: tf.Tensor, ctx: Context) -> tf.Tensor:
        """Flat states [B * T, D] for ids [B, T] that open with the start marker."""
        places = tf.range(tf.shape(inputs)[1])
        ids = tf.where(tf.equal(places, 0), reading["last_token"], inputs)
        states, ctx = self.decoder.embed(ids, reading["last_position"] + places, ctx)
        return self.decoder.stack.run(states, inputs, reading, ctx)[0]

    def in_one_pass(self, source: tf.Tensor, inputs: tf.Tensor, places: tf.Tensor, ctx: Context) -> tf.Tensor:
        """`teacher_force`'s states [N, D] at flat `places`, with each prompt and its text in one row.

        Its graph is half as large, and a deep model's graph takes as much memory as its activations.
        """
        last, width, length = _last_positions(source), tf.shape(source)[1], tf.shape(inputs)[1]
        longest = (
            width + length - 1 if ctx.fixed_shapes else tf.reduce_max(last + _last_positions(inputs)) + 1
        )
        positions = tf.range(longest)[None]
        columns = tf.where(positions <= last, positions, width + tf.minimum(positions - last, length))
        both = tf.concat([source, inputs, -tf.ones_like(last)], 1)
        ids = tf.gather(both, columns, batch_dims=1)
        first, second = ctx.capacity(source), ctx.capacity(inputs)
        if first is not None or second is not None:
            capacity = tf.size(source) if first is None else first
            ctx = ctx.with_capacity(ids, capacity + (tf.size(inputs) if second is None else second))
        states, ctx = self.decoder.embed(ids, positions, ctx)
        rows = places // length
        places = rows * longest + tf.gather(last[:, 0], rows) + places % length
        return self.decoder.stack.run_alone(states, ids, places, ctx)

    def forward(self, batch: Mapping[str, tf.Tensor], ctx: Context) -> tf.Tensor:
        states = self.teacher_force(self.read(batch["source"], ctx), batch["target"], ctx)
        return tf.reshape(
            self.decoder.projection(states, ctx).logits(), [tf.shape(batch["target"])[0], -1, self.vocabulary]
        )

    def start(self, source: tf.Tensor, beams: int, slots: int, ctx: Context) -> Cache:
        return self.decoder.stack.new_cache(self.read(source, ctx), beams, slots)

    def step(
        self, history: tf.Tensor, parents: tf.Tensor, position: tf.Tensor, cache: Cache, ctx: Context
    ) -> tuple[tf.Tensor, Cache]:
        """Logits [B * beams, V] for the token after `history[:, :, position]`."""
        ids = tf.where(position > 0, tf.gather(history, position, axis=2), cache["last_token"])
        states, ctx = self.decoder.embed(ids, cache["last_position"] + position, ctx)
        states, cache = self.decoder.stack.step(states, parents, position, cache, ctx)
        return self.decoder.projection(states, ctx).logits(), cache

    def naming(self) -> Naming:
        return self.decoder.naming()
