"""What one forward pass needs to know. The trainer makes it and the layers read it."""

import dataclasses
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from tf_summarizer.runtime.placement import on_host

_RATE_TOLERANCE = 0.02  # so a dropout rate of 0.1 is 26 in 256


def cast(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """`tf.cast` adds an op even when the type is the same, and hundreds of those slow tracing."""
    return values if values.dtype == dtype else tf.cast(values, dtype)


class DropoutMask(NamedTuple):
    keep: tf.Tensor  # bool
    scale: float  # for the values that are kept


@dataclasses.dataclass(frozen=True)
class Context:
    """The step, training flag, seed and compute dtype of a forward pass.

    `seed` is int64 [2], already specific to the step, the micro-batch and the replica.
    """

    training: bool = False
    step: tf.Tensor | int = 0
    seed: tf.Tensor | None = None
    dtype: tf.DType = tf.float32
    recompute: bool = False  # gradient checkpointing
    fixed_shapes: bool = False  # under XLA, no shape may depend on the data
    capacities: Mapping[Any, tf.Tensor] = dataclasses.field(default_factory=dict)  # see `capacity`
    scope: str = ""  # tells apart the dropout masks of two uses of one layer
    total_steps: int = 1
    # Added to weights, by name, as they are read. Meta-learning uses it, as `assign` has no gradient.
    offsets: Mapping[str, tf.Tensor] = dataclasses.field(default_factory=dict)
    # A search casts its weights once, and not for each token. See `search_context`.
    cast_weights: Mapping[str, tf.Tensor] = dataclasses.field(default_factory=dict)
    lora_is_merged: bool = False  # into `cast_weights`
    transposed_tables: Mapping[str, tf.Tensor] = dataclasses.field(default_factory=dict)  # [D, V], for logits
    # The cosines and sines of these tokens' rotary positions, for each type of layer that has them.
    rotations: Mapping[Any, tuple[tf.Tensor, tf.Tensor]] = dataclasses.field(default_factory=dict)

    def value_of(self, variable: Any) -> tf.Tensor:
        """A weight's value plus any offset, in the type that it is stored in."""
        name = variable.name
        values = (
            self.cast_weights[name] if name in self.cast_weights else tf.convert_to_tensor(variable.value)
        )
        return tf.add_n([values, self.offsets[name]]) if name in self.offsets else values

    def capacity(self, ids: tf.Tensor) -> tf.Tensor | None:
        """Under XLA, the most real tokens that these very ids can have, if the trainer knows that."""
        return self.capacities.get(ids.ref())

    def with_capacity(self, ids: tf.Tensor, capacity: tf.Tensor | None) -> "Context":
        return dataclasses.replace(self, capacities={**self.capacities, ids.ref(): capacity})

    def read(self, variable: Any, dtype: tf.DType | None = None) -> tf.Tensor:
        """`value_of`, cast to `dtype` or else to this pass's compute dtype."""
        return cast(self.value_of(variable), dtype or self.dtype)

    def fork(self, name: str) -> "Context":
        """A context with its own random draws, for a second use of the same layers."""
        return dataclasses.replace(self, scope=f"{self.scope}/{name}")

    def frozen(self) -> "Context":
        """A context for layers that do not train."""
        return dataclasses.replace(self, training=False, recompute=False)

    def dropout_mask(
        self, values: tf.Tensor, rate: float, site: str, block: tf.Tensor | None = None
    ) -> DropoutMask | None:
        """It depends only on the seed, the `site` and the number of any `block` there. None drops nothing."""
        if not self.training or not round(rate * 2**16):
            return None
        # Eight random bits for each value cost a quarter as much as a random float. Some rates need sixteen.
        kind = tf.int8 if abs(round(rate * 2**8) / 2**8 - rate) < _RATE_TOLERANCE * rate else tf.int16
        levels, size = 2 ** (8 * kind.size), tf.size(values)
        dropped = min(round(rate * levels), levels - 1)
        seed = self.seed + tf.constant([0, zlib.crc32(f"{self.scope}/{site}".encode())], tf.int64)
        if block is not None:
            seed += tf.cast(tf.stack([0, block]), tf.int64)
        words = tf.random.stateless_uniform(
            [size // (4 // kind.size) + 1], seed, None, None, tf.int32, alg="philox"
        )
        draws = tf.reshape(tf.reshape(tf.bitcast(words, kind), [-1])[:size], tf.shape(values))
        return DropoutMask(draws >= tf.constant(dropped - levels // 2, kind), levels / (levels - dropped))

    def dropout(self, values: tf.Tensor, rate: float, site: str) -> tf.Tensor:
        if (mask := self.dropout_mask(values, rate, site)) is None:
            return values

        def apply(tensor: tf.Tensor) -> tf.Tensor:
            return tf.where(mask.keep, tf.convert_to_tensor(tensor) * mask.scale, tf.zeros([], tensor.dtype))

        # The custom gradient keeps a one-byte mask for the backward pass instead of a four-byte one.
        return tf.custom_gradient(lambda inputs: (apply(inputs), apply))(values)


def uniform_by_row(seeds: tf.Tensor, width: tf.Tensor | int, stream: int = 0) -> tf.Tensor:
    """Uniform draws [B, width], where row b depends only on `seeds[b]` and `stream`, not on its batch."""

    def draw(seed: tf.Tensor) -> tf.Tensor:
        # XLA draws the same integers as TensorFlow's kernel does, but makes its floats from other bits.
        words = tf.random.stateless_uniform(
            [width], tf.stack([seed, stream]), None, None, tf.int32, alg="philox"
        )
        return tf.cast(tf.bitwise.bitwise_and(words, 2**23 - 1), tf.float32) * 2.0**-23

    with on_host():
        return tf.map_fn(draw, seeds, fn_output_signature=tf.float32)


def normal_by_row(seeds: tf.Tensor, width: int, stream: int) -> tf.Tensor:
    """Like `uniform_by_row`, but from the standard normal distribution."""
    draws = tf.math.ndtri(tf.maximum(uniform_by_row(seeds, width, stream), 2.0**-24))
    return tf.ensure_shape(draws, [None, width])
