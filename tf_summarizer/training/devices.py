"""Replicas and workers."""

import json
import logging
import os
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_summarizer.errors import InputError
from tf_summarizer.runtime.hardware import compute_dtype, describe_devices, unused_gpu_warning
from tf_summarizer.runtime.placement import has_gpu

log = logging.getLogger("tf_summarizer")
_PACK_BYTES = 32 * 2**20  # one pack would be a second copy of all gradients, and wait for the last of them
_HOSTS = 2**30  # a key for the collective ops between the workers' CPUs, far from any of the strategy's
_TRAINING_ROLES = ("chief", "worker")


def _local_devices(replicas: int | None) -> list[str]:
    if has_gpu():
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
        described = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster, role = described.get("cluster", {}), described.get("task", {}).get("type", "worker")
        sizes = {name: len(addresses) for name, addresses in cluster.items()}
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(
            "TF_CONFIG is not a JSON object with a `cluster` and a `task`. Correct or unset it."
        ) from error
    # Such a process would take itself for the chief, and write into the run beside the true one.
    if role not in _TRAINING_ROLES and sum(sizes.values()) > 1:
        raise InputError(
            f"TF_CONFIG makes this process a '{role}', but only a chief and workers train. Start none such."
        )
    if sizes.get("chief", 0) > 1 or (sizes.get("master") and sum(sizes.values()) > 1):
        raise InputError("TF_CONFIG may name one `chief`, and no `master`. List the others under `worker`.")
    return sum(sizes.get(name, 0) for name in _TRAINING_ROLES)


def _communication() -> tf.distribute.experimental.CommunicationOptions:
    """Left to itself, TensorFlow sends gradients between machines over gRPC, even from GPUs."""
    ways = tf.distribute.experimental.CommunicationImplementation
    return tf.distribute.experimental.CommunicationOptions(
        bytes_per_pack=_PACK_BYTES, implementation=ways.NCCL if has_gpu() else ways.AUTO
    )


class Devices:
    """The distribution strategy and this process's replicas, on one machine or a `TF_CONFIG` cluster."""

    def __init__(self, replicas: int | None = None, on_cpu: bool = False) -> None:
        self.workers, worker = max(_cluster_size(), 1), 0
        if self.workers > 1:
            if replicas not in (None, len(tf.config.get_visible_devices("GPU")) or 1):
                raise InputError(
                    "With TF_CONFIG, each worker uses all its visible GPUs, or one CPU. Unset train.replicas."
                )
            log.info("Waiting for all %d workers to start.", self.workers)
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy(communication_options=_communication())
            resolver = self.strategy.cluster_resolver
            chiefs = len(resolver.cluster_spec().as_dict().get("chief", []))
            worker = resolver.task_id + (chiefs if resolver.task_type == "worker" else 0)
        else:
            devices = ["/CPU:0"] if on_cpu else _local_devices(replicas)
            # The default, NCCL, is for GPUs only.
            reduction = tf.distribute.ReductionToOneDevice() if "CPU" in devices[0] else None
            self.strategy = tf.distribute.MirroredStrategy(devices, reduction)
        self.replicas = self.strategy.num_replicas_in_sync
        each = self.replicas // self.workers
        self.local_replicas = range(worker * each, (worker + 1) * each)
        self.is_chief = worker == 0
        self._worker = worker

    def summed(self, values: Any) -> Any:
        """Inside a replica: each tensor's sum over all replicas."""
        if self.replicas == 1:
            return values
        return tf.distribute.get_replica_context().all_reduce("sum", values, _communication())

    def exchange(self, values: Sequence[int]) -> list[list[int]]:
        """All-gather `values` from every worker, the chief's first. It blocks until all of them call it.

        It runs between the CPUs, so that it does not wait for the work that a GPU has queued.
        """
        if self.workers == 1:
            return [list(values)]
        with tf.device("/CPU:0"):
            rows = tf.raw_ops.CollectiveGatherV2(
                input=tf.constant([[self._worker, *values]], tf.int64),
                group_size=self.workers,
                group_key=_HOSTS,
                instance_key=_HOSTS + len(values),
                ordering_token=[],
            )
        return [own for _, *own in sorted(rows.numpy().tolist())]


def announce(devices: Devices, precision: str) -> None:
    each = f", on each of {devices.workers} machines" if devices.workers > 1 else ""
    described = describe_devices(len(devices.local_replicas))
    log.info("Devices: %s%s, in %s", described, each, compute_dtype(precision).name, extra={"aside": True})
    if warning := unused_gpu_warning():
        log.warning(warning)
