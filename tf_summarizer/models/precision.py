"""The types in which weights are stored, and in which a search reads them."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence

import keras
import tensorflow as tf

from tf_summarizer.models.lora import merged_kernels
from tf_summarizer.models.roles import role_of
from tf_summarizer.runtime.context import Context, cast
from tf_summarizer.runtime.placement import has_gpu

_in_bfloat16: contextvars.ContextVar[Callable[[str], bool]] = contextvars.ContextVar("in_bfloat16")


@contextlib.contextmanager
def storing_in_bfloat16(is_chosen: Callable[[str], bool]) -> Iterator[None]:
    """Kernels and tables that are made inside are bfloat16 if their name is chosen. They must never train."""
    token = _in_bfloat16.set(is_chosen)
    try:
        yield
    finally:
        _in_bfloat16.reset(token)


def is_stored_in_bfloat16(name: str) -> bool:
    return _in_bfloat16.get(lambda _: False)(name)


def search_context(weights: Sequence[keras.Variable], dtype: tf.DType, fixed_shapes: bool) -> Context:
    """Weights are cast, merged and sent to the search's device once, and not for each token.

    In bfloat16, LoRA stays apart as in training: rounding W + 2AB would lose much of so small a change.
    """
    merges_lora = dtype == tf.float32
    values = {
        variable.name: cast(
            tf.convert_to_tensor(variable.value), dtype if len(variable.shape) > 1 else tf.float32
        )
        for variable in weights
        if role_of(variable).kind is not None
    }
    values |= merged_kernels(weights) if merges_lora else {}
    # On a CPU, a float32 product is a sixth slower when it must transpose. Unused ones are never computed.
    tables = [each.name for each in weights if role_of(each).kind == "table" and role_of(each).by_token]
    transposed = {
        name: tf.transpose(values[name]) for name in tables if dtype == tf.float32 and not has_gpu()
    }
    return Context(
        dtype=dtype,
        fixed_shapes=fixed_shapes,
        cast_weights=values,
        lora_is_merged=merges_lora,
        transposed_tables=transposed,
    )
