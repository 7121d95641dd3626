"""Keeping bookkeeping on the host, so that the host need not wait for a GPU. On a CPU, nothing changes."""

import contextlib

import tensorflow as tf

_HOST = "/device:CPU:0"
_KNOWN_TO_THE_HOST = {"Const", "Shape", "ShapeN", "Size", "Rank"}
_NEVER_MOVED = ("Random", "If", "While", "Call")  # dropout masks are large, and the others hold whole graphs


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def on_host(is_compiled: bool = False) -> contextlib.AbstractContextManager:
    """For work on a few numbers. XLA keeps all of a compiled function on its device."""
    return tf.device(_HOST) if has_gpu() and not is_compiled else contextlib.nullcontext()


def _is_integer(tensor: tf.Tensor) -> bool:
    return tensor.dtype.is_integer or tensor.dtype.is_bool


def _is_on_host(tensor: tf.Tensor) -> bool:
    op = tensor.op
    is_argument = op.type == "Placeholder" and tensor.dtype == tf.int32
    return _is_integer(tensor) and (is_argument or op.type in _KNOWN_TO_THE_HOST or op.device.endswith(_HOST))


def _place(op: tf.Operation) -> str:
    if op.type == "Identity" and op.inputs[0].device.endswith(_HOST):  # a loop wraps its variables in these
        return op.device or _HOST
    is_bookkeeping = op.inputs and all(map(_is_on_host, op.inputs)) and all(map(_is_integer, op.outputs))
    is_moved = is_bookkeeping and not any(word in op.type for word in _NEVER_MOVED)
    return _HOST if is_moved and not op.device else op.device


def integers_on_host(is_compiled: bool = False) -> contextlib.AbstractContextManager:
    """While tracing: ops that make integers from the host's integers stay on the host.

    Ids arrive there. Left alone, TensorFlow gathers int32 on a GPU but reshapes it on the host, and waits for
    each copy back.
    """
    if not has_gpu() or is_compiled or tf.executing_eagerly():
        return contextlib.nullcontext()
    return tf.compat.v1.get_default_graph().device(_place)


def added_at(table: tf.Tensor, columns: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """`table` [N, V], with `values` [N, K] added at each row's `columns` [N, K]."""
    rows = tf.range(tf.shape(columns)[0])[:, None]
    if not has_gpu():
        return tf.tensor_scatter_nd_add(
            table, tf.stack([tf.broadcast_to(rows, tf.shape(columns)), columns], -1), values
        )
    # With deterministic kernels, a GPU's scatter sends the whole table through the host.
    sums = tf.math.unsorted_segment_sum(values, rows * tf.shape(table)[1] + columns, tf.size(table))
    return table + tf.reshape(sums, tf.shape(table))
