"""The types in which weights are stored, and in which a search reads them."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence

import keras
import tensorflow as tf

from tf_summarizer.context import Context, cast
from tf_summarizer.models.lora import merged_kernels
from tf_summarizer.models.roles import role_of

_narrow: contextvars.ContextVar[Callable[[str], bool]] = contextvars.ContextVar("narrow")


@contextlib.contextmanager
def storing_in_bfloat16(is_chosen: Callable[[str], bool]) -> Iterator[None]:
    """For the kernels and tables that are made inside, by name. They must never train."""
    token = _narrow.set(is_chosen)
    try:
        yield
    finally:
        _narrow.reset(token)


def is_narrow(name: str) -> bool:
    return _narrow.get(lambda _: False)(name)


def search_context(weights: Sequence[keras.Variable], dtype: tf.DType, fixed_shapes: bool) -> Context:
    """Casting and merging are done here, once, and not for each token.

    In bfloat16, LoRA stays apart as in training: rounding W + 2AB would lose much of so small a change.
    """
    is_merged = dtype == tf.float32
    held = {
        variable.name: cast(tf.convert_to_tensor(variable.value), dtype)
        for variable in weights
        if role_of(variable).kind in ("kernel", "table") and variable.dtype != dtype.name
    }
    held |= merged_kernels(weights) if is_merged else {}
    return Context(dtype=dtype, fixed_shapes=fixed_shapes, held=held, is_merged=is_merged)
