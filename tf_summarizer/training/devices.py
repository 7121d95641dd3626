"""Replicas, workers and compute dtypes."""

import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from tf_summarizer.errors import InputError

log = logging.getLogger("tf_summarizer")


def has_bfloat16() -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is slower than float32."""
    gpus = tf.config.get_visible_devices("GPU")
    if gpus:
        return all(
            tf.config.experimental.get_device_details(gpu).get("compute_capability", (0,)) >= (8,)
            for gpu in gpus
        )
    processor = Path("/proc/cpuinfo")
    return processor.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(processor.read_text().split())


def compute_dtype(precision: str) -> tf.DType:
    if precision == "auto":
        return tf.bfloat16 if has_bfloat16() else tf.float32
    return tf.as_dtype(precision)


def _local_devices(replicas: int | None) -> list[str]:
    gpus = tf.config.get_visible_devices("GPU")
    if gpus:
        available = len(tf.config.list_logical_devices("GPU"))
        if (replicas or 0) > available:
            raise InputError(f"train.replicas is {replicas} but only {available} GPUs are visible. Lower it.")
        return [f"/GPU:{index}" for index in range(replicas or available)]
    cpu = tf.config.list_physical_devices("CPU")[0]
    replicas = replicas or 1
    if replicas > len(tf.config.get_logical_device_configuration(cpu) or [cpu]):
        try:
            tf.config.set_logical_device_configuration(
                cpu, [tf.config.LogicalDeviceConfiguration()] * replicas
            )
        except RuntimeError as error:
            raise InputError(
                f"train.replicas={replicas} needs new CPU devices, and TensorFlow has already started. "
                "Restart Python and train first."
            ) from error
    return [f"/CPU:{index}" for index in range(replicas)]


def _cluster_size() -> int:
    try:
        cluster = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
        return len(cluster.get("chief", [])) + len(cluster.get("worker", []))
    except (ValueError, AttributeError) as error:
        raise InputError(
            "TF_CONFIG is not a JSON object with a `cluster` and a `task`. Correct or unset it."
        ) from error


class Devices:
    """The distribution strategy and this process's replicas, on one machine or a `TF_CONFIG` cluster."""

    def __init__(self, replicas: int | None = None) -> None:
        self.workers, worker = max(_cluster_size(), 1), 0
        if self.workers > 1:
            if replicas not in (None, len(tf.config.get_visible_devices("GPU")) or 1):
                raise InputError(
                    "With TF_CONFIG, each worker uses all its visible GPUs, or one CPU. Unset train.replicas."
                )
            log.info("Waiting for all %d workers to start.", self.workers)
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
            resolver = self.strategy.cluster_resolver
            chiefs = len(resolver.cluster_spec().as_dict().get("chief", []))
            worker = resolver.task_id + (chiefs if resolver.task_type == "worker" else 0)
        else:
            devices = _local_devices(replicas)
            # The default, NCCL, is for GPUs only.
            reduction = tf.distribute.ReductionToOneDevice() if "CPU" in devices[0] else None
            self.strategy = tf.distribute.MirroredStrategy(devices, reduction)
        self.replicas = self.strategy.num_replicas_in_sync
        each = self.replicas // self.workers
        self.local_replicas = range(worker * each, (worker + 1) * each)
        self.is_chief = worker == 0
        self._gather = tf.function(self._gather_in_graph, autograph=False)

    def _gather_in_graph(self, values: tf.Tensor) -> tf.Tensor:
        return self.strategy.gather(self.strategy.run(tf.identity, (values[None],)), 0)

    def exchange(self, values: Sequence[int]) -> list[list[int]]:
        """All-gather `values` from every replica, the chief's first. It blocks until all workers call it."""
        if self.workers == 1:
            return [list(values)]
        return self._gather(tf.constant(values, tf.int64)).numpy().tolist()
