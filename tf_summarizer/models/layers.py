"""Basic layers. Each reads its weights through `Context.read`, which casts them to the compute dtype."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_summarizer.models import lora
from tf_summarizer.models.precision import is_stored_in_bfloat16
from tf_summarizer.models.roles import Kind, declare
from tf_summarizer.runtime.context import Context, cast

_ROOT_HALF, _ROOT_TWO_OVER_PI, _CUBIC = 0.5**0.5, (2 / np.pi) ** 0.5, 0.044715


def _normal_cdf(values: tf.Tensor) -> tf.Tensor:
    """`tf.nn.gelu` uses erfc, which takes twice as long as erf in float32, and six times in bfloat16."""
    return tf.math.erf(values * _ROOT_HALF) * 0.5 + 0.5


def _gelu(values: tf.Tensor) -> tf.Tensor:
    return values * _normal_cdf(values)


@tf.custom_gradient
def lean_gelu(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """GELU that keeps one activation tensor for the backward pass instead of three, to save memory."""

    def backward(gradient: tf.Tensor) -> tf.Tensor:
        # The control dependency stops TensorFlow from computing these early and holding them in memory.
        with tf.control_dependencies([gradient := tf.convert_to_tensor(gradient)]):
            inputs = tf.identity(values)
        density = tf.exp(inputs * -0.5 * inputs) * (_ROOT_TWO_OVER_PI / 2)
        return gradient * (_normal_cdf(inputs) + inputs * density)

    return _gelu(values), backward


def _tanh_gelu(values: tf.Tensor) -> tf.Tensor:
    """GELU's tanh approximation. TensorFlow's version uses `pow`, which is several times slower."""
    return values * tf.sigmoid(
        values * (2 * _ROOT_TWO_OVER_PI * _CUBIC * tf.square(values) + 2 * _ROOT_TWO_OVER_PI)
    )


ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "relu": tf.nn.relu,
    "gelu": _gelu,
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), _tanh_gelu),
    **dict.fromkeys(("silu", "swish"), tf.nn.silu),
}


class Layer(keras.layers.Layer):
    """A layer that creates its weights in `__init__`, and whose name is its full dotted path.

    A weight's name is its key in checkpoints, so names must never change.
    """

    def __init__(self, name: str, outputs: int | None = None) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)
        self.output_shape = (None, outputs)  # for `summary()`
        self.built = True

    def build(self, input_shape: Any) -> None:
        """The weights exist already."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Keras's own would look for masks and types that these layers never have, and slow the tracing."""
        return self.call(*arguments, **options)

    def weight(self, kind: Kind, *shape: int, label: str | None = None) -> keras.Variable:
        """Add a weight, zero until it is loaded or randomized. `label` tells two of one kind apart."""
        name = ".".join(part for part in (self.name, label, kind) if part)
        dtype = "bfloat16" if len(shape) > 1 and is_stored_in_bfloat16(name) else "float32"
        variable = self.add_weight(name=name, shape=shape, dtype=dtype, initializer="zeros", autocast=False)
        declare(variable, kind=kind)
        return variable


def sinusoids(positions: tf.Tensor, width: int) -> tf.Tensor:
    """Sinusoidal position encodings: positions [L] to float32 [L, width]."""
    columns = np.arange(width)
    rates, phases = 1e4 ** (-(columns // 2 * 2) / width), columns % 2 * np.pi / 2
    return tf.sin(
        tf.cast(positions, tf.float32)[:, None] * rates.astype("float32") + phases.astype("float32")
    )


class Dense(Layer):
    """[N, inputs] to [N, outputs]. Tokens stay flat, because 2-D products are the fastest."""

    def __init__(
        self, name: str, inputs: int, outputs: int, bias: bool = True, rank: int | None = None
    ) -> None:
        """With a `rank`, it has LoRA."""
        super().__init__(name, outputs)
        self.kernel = self.weight("kernel", inputs, outputs)
        self.bias = self.weight("bias", outputs) if bias else None
        self.rank = rank
        if rank:
            self.lora_a = self.weight("kernel", inputs, rank, label=lora.DOWN)
            self.lora_b = self.weight("kernel", rank, outputs, label=lora.UP)
            for variable, spread in ((self.lora_a, (3 * inputs) ** -0.5), (self.lora_b, 0.0)):
                declare(variable, is_adapter=True, is_published=False, spread=spread)

    def call(self, values: tf.Tensor, *, ctx: Context) -> tf.Tensor:
        outputs = tf.matmul(values, ctx.read(self.kernel))
        if self.rank and not ctx.lora_is_merged:
            low_rank = tf.matmul(values, ctx.read(self.lora_a)) * lora.SCALE
            outputs = tf.add_n([outputs, tf.matmul(low_rank, ctx.read(self.lora_b))])
        return outputs if self.bias is None else tf.nn.bias_add(outputs, ctx.read(self.bias))


class Norm(Layer):
    """Layer normalisation of [N, D] in float32, or the RMS form when not `centred`.

    Gemma stores its scale less an `offset` of 1.
    """

    def __init__(
        self, name: str, width: int, epsilon: float, centred: bool = True, offset: float = 0.0
    ) -> None:
        super().__init__(name, width)
        self.epsilon, self.offset = epsilon, offset
        self.scale = self.weight("scale", width)
        self.bias = self.weight("bias", width) if centred else None
        declare(self, is_norm=True)

    def call(self, values: tf.Tensor, *, ctx: Context) -> tf.Tensor:
        weights = [ctx.read(each, tf.float32) for each in (self.scale, self.bias) if each is not None]
        if self.offset:
            weights[0] += self.offset
        if not ctx.training:
            return cast(self._scaled(values, *weights), ctx.dtype)

        # Autodiff would keep three float32 copies of the input. This keeps the input alone.
        @tf.custom_gradient
        def lean(inputs: tf.Tensor, *weights: tf.Tensor) -> tuple[tf.Tensor, Callable[..., list[tf.Tensor]]]:
            outputs = cast(self._scaled(inputs, *weights), ctx.dtype)
            return outputs, lambda gradient: self._gradients(inputs, weights[0], gradient)

        return lean(values, *weights)

    def _normalized(self, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[N, D], and the factor [N, 1] that gave each row its unit size."""
        values = cast(values, tf.float32)
        if self.bias is not None:
            values -= tf.reduce_mean(values, -1, keepdims=True)
        factor = tf.math.rsqrt(tf.reduce_mean(tf.square(values), -1, keepdims=True) + self.epsilon)
        return values * factor, factor

    def _scaled(self, values: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor | None = None) -> tf.Tensor:
        values = self._normalized(values)[0] * scale
        return values if bias is None else tf.nn.bias_add(values, bias)

    def _gradients(self, inputs: tf.Tensor, scale: tf.Tensor, gradient: tf.Tensor) -> list[tf.Tensor]:
        """For the inputs, the scale and any bias."""
        with tf.control_dependencies([gradient := cast(tf.convert_to_tensor(gradient), tf.float32)]):
            normalized, factor = self._normalized(tf.identity(inputs))
        scaled = gradient * scale
        change = scaled - normalized * tf.reduce_mean(scaled * normalized, -1, keepdims=True)
        own = [tf.reduce_sum(gradient * normalized, 0)]
        if self.bias is not None:
            change -= tf.reduce_mean(change, -1, keepdims=True)
            own.append(tf.reduce_sum(gradient, 0))
        return [cast(change * factor, inputs.dtype), *own]


class Projection(NamedTuple):
    """Logits that are not yet multiplied out, so that a loss can take a few tokens at a time."""

    states: tf.Tensor  # [N, D]
    table: tf.Tensor  # [V, D], unless it is transposed
    bias: tf.Tensor | None  # float32 [V]
    is_transposed: bool = False

    def logits(self) -> tf.Tensor:
        """Float32 [N, V]."""
        logits = cast(tf.matmul(self.states, self.table, transpose_b=not self.is_transposed), tf.float32)
        return logits if self.bias is None else tf.nn.bias_add(logits, self.bias)


class Embedding(Layer):
    """An embedding table [rows, D] that can also serve as a tied output layer."""

    def __init__(self, name: str, rows: int, width: int) -> None:
        super().__init__(name, width)
        self.table = self.weight("table", rows, width)

    def call(self, ids: tf.Tensor, *, ctx: Context) -> tf.Tensor:
        """Ids of any shape to flat vectors [N, D]. Padding (-1) reads row 0."""
        # Gathering straight from a variable makes TensorFlow copy all of it on every later read.
        table = ctx.value_of(self.table)
        return cast(tf.gather(table, tf.reshape(tf.maximum(ids, 0), [-1])), ctx.dtype)

    def projection(self, states: tf.Tensor, ctx: Context, bias: keras.Variable | None = None) -> Projection:
        """As an output layer, for states [N, D]."""
        offsets = None if bias is None else ctx.read(bias, tf.float32)
        if self.table.name in ctx.transposed_tables:
            return Projection(states, ctx.transposed_tables[self.table.name], offsets, is_transposed=True)
        return Projection(states, ctx.read(self.table), offsets)

    def logits(self, states: tf.Tensor, ctx: Context, bias: keras.Variable | None = None) -> tf.Tensor:
        """[N, D] to float32 [N, rows]."""
        return self.projection(states, ctx, bias).logits()


class Adapter(Layer):
    """Residual bottleneck adapter (Houlsby et al. 2019): x + up(relu(down(x))). It starts close to x."""

    def __init__(self, name: str, width: int, size: int) -> None:
        super().__init__(name)
        self.down, self.up = Dense(f"{name}.down", width, size), Dense(f"{name}.up", size, width)
        declare(self, is_adapter=True, is_published=False)

    def call(self, values: tf.Tensor, *, ctx: Context) -> tf.Tensor:
        return tf.add_n([values, self.up(tf.nn.relu(self.down(values, ctx=ctx)), ctx=ctx)])
