"""Where a graph's ops would run on a GPU, read from TensorFlow's kernel registry with no GPU present.

A *wait* is a tensor in the GPU's memory that the host must read, or an op whose output's size the host must
learn from the GPU. Either stops the host from queueing more work until the GPU has caught up.
"""

import dataclasses
import functools
from collections import defaultdict

import tensorflow as tf
from tensorflow.python.framework import kernels

_SIZED_BY_DATA = {"Where", "Unique", "UniqueV2", "DynamicPartition", "DenseBincount", "Bincount"}
_CALLS = {"PartitionedCall": ["f"], "If": ["then_branch", "else_branch"], "While": ["cond", "body"]}


@dataclasses.dataclass
class Placement:
    without_kernel: set[str] = dataclasses.field(default_factory=set)
    # The names of the ops that are waited for, by how many loops they are inside.
    waits: dict[int, list[str]] = dataclasses.field(default_factory=dict)


@functools.cache
def _gpu_kernels(op_type):
    found = kernels.get_registered_kernels_for_op(op_type).kernel
    return sorted(
        (kernel for kernel in found if kernel.device_type in ("GPU", "DEFAULT") and not kernel.label),
        key=lambda kernel: (kernel.device_type != "GPU", -kernel.priority),
    )


def _kernel(op):
    def fits(constraint):
        value = op.node_def.attr[constraint.name]
        return set(value.list.type or [value.type]) <= set(constraint.allowed_values.list.type)

    return next((kernel for kernel in _gpu_kernels(op.type) if all(map(fits, kernel.constraint))), None)


def _on_host(op, kernel, arguments):
    """For each input, or each output."""
    flags = []
    for argument in arguments:
        if argument.type_list_attr:
            flags += [dtype == tf.int32 for dtype in op.get_attr(argument.type_list_attr)]
        else:
            count = op.get_attr(argument.number_attr) if argument.number_attr else 1
            flags += [kernel is None or argument.name in kernel.host_memory_arg] * count
    return flags


def _walk(graph, depth, found, arguments=None):
    """Returns whether each output is on the host. A loop's variable stays where its first value was."""
    on_host, waited, constant = defaultdict(bool), {}, set()
    given = dict(zip((tensor.name for tensor in graph.inputs), arguments or (), strict=False))
    for op in graph.get_operations():
        call = op.type.replace("Stateless", "").replace("Stateful", "")
        if op.type in ("Const", "Placeholder") or (
            op.inputs and call not in _CALLS and all(tensor.name in constant for tensor in op.inputs)
        ):
            for tensor in op.outputs:
                on_host[tensor.name] = op.type != "Placeholder" or given.get(
                    tensor.name, tensor.dtype == tf.int32
                )
            constant |= {tensor.name for tensor in op.outputs if op.type != "Placeholder"}
            continue
        if call in _CALLS:
            inputs = [
                each.dtype == tf.int32 or (call == "If" and not place) for place, each in enumerate(op.inputs)
            ]
            # A constant is made wherever it is needed, unless it is pinned.
            is_free = [each.name in constant and not each.device for each in op.inputs]
            passed = [
                needed or (on_host[each.name] and not free)
                for needed, each, free in zip(inputs, op.inputs, is_free, strict=True)
            ]
            for name in _CALLS[call]:
                inner = graph._get_function(op.get_attr(name).name).graph
                outputs = _walk(inner, depth + (call == "While"), found, passed[call == "If" :])
            if call == "While":
                found.waits[depth + 1] += [
                    op.name for was, now in zip(passed, outputs, strict=True) if was and not now
                ]
                outputs = passed
        else:
            is_pinned = op.device.endswith("CPU:0") and op.type not in ("Shape", "ShapeN", "Size")
            kernel = None if is_pinned else _kernel(op)
            inputs = _on_host(op, kernel, op.op_def.input_arg)
            outputs = _on_host(op, kernel, op.op_def.output_arg)
            reads_gpu = any(not on_host[tensor.name] for tensor in op.inputs)
            if kernel is None and reads_gpu and not is_pinned:
                found.without_kernel.add(f"{op.type}({', '.join(each.dtype.name for each in op.inputs)})")
            if op.type in _SIZED_BY_DATA and kernel is not None and not all(inputs):
                waited[op.name] = op.type
        for tensor, is_needed in zip(op.inputs, inputs, strict=True):
            if is_needed and not on_host[tensor.name] and tensor.dtype != tf.resource:
                waited[tensor.name] = f"{tensor.op.type}>{op.type}"
        on_host |= {tensor.name: flag for tensor, flag in zip(op.outputs, outputs, strict=True)}
    for tensor in graph.outputs:
        is_predicate = len(graph.outputs) == 1 and tensor.dtype == tf.bool
        if (tensor.dtype == tf.int32 or is_predicate) and not on_host[tensor.name]:
            waited[tensor.name] = f"{tensor.op.type}>return"
    found.waits.setdefault(depth, []).extend(f"{name} {how}" for name, how in waited.items())
    return [on_host[tensor.name] or tensor.dtype == tf.int32 for tensor in graph.outputs]


def placement(function):
    found = Placement()
    _walk(function.graph, 0, found)
    return found
