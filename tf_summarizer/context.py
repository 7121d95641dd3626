"""What one forward pass needs to know. The trainer makes it and the layers read it."""

import dataclasses
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

_LEVELS = 2**16


def cast(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """`tf.cast` adds an op even when the type is the same, and hundreds of those slow tracing."""
    return values if values.dtype == dtype else tf.cast(values, dtype)


@dataclasses.dataclass(frozen=True)
class Context:
    """The step, training flag, seed and compute dtype of a forward pass.

    `seed` is int64 [2], already specific to the step, the micro-batch and the replica.
    """

    training: bool = False
    step: tf.Tensor | int = 0
    seed: tf.Tensor | None = None
    dtype: tf.DType = tf.float32
    recompute: bool = False
    fixed_shapes: bool = False  # under XLA, no shape may depend on the data
    scope: str = ""
    total_steps: int = 1
    # Added to weights, by name, as they are read. Meta-learning uses it, as `assign` has no gradient.
    offsets: Mapping[str, tf.Tensor] = dataclasses.field(default_factory=dict)
    # Weights that a search made ready once, by name: in its dtype, and in float32 with their LoRA merged.
    held: Mapping[str, tf.Tensor] = dataclasses.field(default_factory=dict)
    is_merged: bool = False
    rotation: tuple[tf.Tensor, tf.Tensor] | None = None  # of these tokens' queries and keys

    def read(self, variable: Any, dtype: tf.DType | None = None) -> tf.Tensor:
        """A weight's value plus any offset, cast to `dtype` or else to this pass's compute dtype."""
        if variable.name in self.held and dtype in (None, self.dtype):
            return self.held[variable.name]
        values = tf.convert_to_tensor(variable.value)
        if variable.name in self.offsets:
            values = tf.add_n([values, self.offsets[variable.name]])
        return cast(values, dtype or self.dtype)

    def fork(self, name: str) -> "Context":
        """A context with its own random draws, for a second use of the same layers."""
        return dataclasses.replace(self, scope=f"{self.scope}/{name}")

    def frozen(self) -> "Context":
        """A context for layers that do not train."""
        return dataclasses.replace(self, training=False, recompute=False)

    def dropout(self, values: tf.Tensor, rate: float, site: str) -> tf.Tensor:
        """Dropout whose mask depends only on the seed and `site`."""
        dropped = round(rate * _LEVELS)
        if not self.training or not dropped:
            return values
        seed = self.seed + tf.constant([0, zlib.crc32(f"{self.scope}/{site}".encode())], tf.int64)
        # Sixteen random bits for each value cost half as much as a random float.
        size = tf.size(values)
        words = tf.random.stateless_uniform([(size + 1) // 2], seed, None, None, tf.int32, alg="philox")
        draws = tf.reshape(tf.reshape(tf.bitcast(words, tf.int16), [-1])[:size], tf.shape(values))
        keep = draws >= tf.constant(dropped - _LEVELS // 2, tf.int16)
        scale = _LEVELS / (_LEVELS - dropped)

        # The custom gradient keeps a one-byte mask for the backward pass instead of a four-byte one.
        @tf.custom_gradient
        def mask(inputs: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            def apply(tensor: tf.Tensor) -> tf.Tensor:
                return tf.where(keep, tf.convert_to_tensor(tensor) * scale, tf.zeros([], tensor.dtype))

            return apply(inputs), apply

        return mask(values)


def uniform_by_row(seeds: tf.Tensor, width: tf.Tensor | int, stream: int = 0) -> tf.Tensor:
    """Uniform draws [B, width], where row b depends only on `seeds[b]` and `stream`, not on its batch."""
    return tf.map_fn(
        lambda seed: tf.random.stateless_uniform([width], tf.stack([seed, stream]), alg="philox"),
        seeds,
        fn_output_signature=tf.float32,
    )


def normal_by_row(seeds: tf.Tensor, width: int, stream: int) -> tf.Tensor:
    """Like `uniform_by_row`, but from the standard normal distribution."""
    draws = tf.math.ndtri(tf.maximum(uniform_by_row(seeds, width, stream), 2.0**-24))
    return tf.ensure_shape(draws, [None, width])
