"""What this machine's devices are, and which types they compute in."""

import os
import re
from collections import Counter
from pathlib import Path

import tensorflow as tf

from tf_summarizer.errors import InputError
from tf_summarizer.runtime.placement import has_gpu

GPU_INSTALL = "pip install '.[gpu]'"
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA, _GRAPHICS_CLASS = "0x10de", "0x03"
_WSL_DRIVER = Path("/usr/lib/wsl/lib/nvidia-smi")  # under Windows, the card is not on the bus


def gpu_details() -> list[dict]:
    return [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.get_visible_devices("GPU")]


def _processor_says(field: str) -> str:
    file = Path("/proc/cpuinfo")
    lines = file.read_text().splitlines() if file.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(field)), "")


def describe_devices(count: int | None = None) -> str:
    """The first `count` GPUs, or all of them, or else the processor."""
    if has_gpu():
        names = Counter(details.get("device_name", "unnamed") for details in gpu_details()[:count])
        return ", ".join(f"{number} x GPU ({name})" for name, number in names.items())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"the CPU ({_processor_says('model name') or 'unnamed'}, {cores} {'core' if cores == 1 else 'cores'})"
    )


def unused_gpu_warning() -> str | None:
    """For an NVIDIA card that TensorFlow does not see, unless the user hid it."""
    if tf.config.list_physical_devices("GPU") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    has_card = _WSL_DRIVER.exists() or any(
        vendor.read_text().strip() == _NVIDIA
        and vendor.with_name("class").read_text().startswith(_GRAPHICS_CLASS)
        for vendor in _PCI_DEVICES.glob("*/vendor")
    )
    if not has_card:
        return None
    return (
        "This machine has an NVIDIA card that TensorFlow cannot use, so the CPU does the work. "
        f"Check the driver with nvidia-smi, then run: {GPU_INSTALL} && tf-summarizer doctor"
    )


def _instruction_limit() -> str:
    """oneDNN can be told to use less than the processor has. Trying a kernel past that ends the process."""
    return (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or "ALL").upper()


def has_bfloat16() -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is slower than float32."""
    if has_gpu():
        return all(details.get("compute_capability", (0,)) >= (8,) for details in gpu_details())
    is_allowed = re.fullmatch(r"ALL|DEFAULT|AVX10.*|AVX512_CORE_(BF16|FP16|AMX.*)", _instruction_limit())
    has_kernels = bool(is_allowed) and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    return has_kernels and not {"avx512_bf16", "amx_bf16"}.isdisjoint(_processor_says("flags").split())


def compute_dtype(precision: str) -> tf.DType:
    if precision == "auto":
        return tf.bfloat16 if has_bfloat16() else tf.float32
    if precision == "bfloat16" and not has_gpu() and re.fullmatch(r"SSE41|AVX|AVX2.*", _instruction_limit()):
        raise InputError("ONEDNN_MAX_CPU_ISA leaves no kernel for bfloat16. Unset it, or use float32.")
    return tf.as_dtype(precision)


def unscaled_dtype(precision: str) -> tf.DType:
    """For a run's passes outside its step. Nothing there would catch an overflow of float16."""
    return tf.float32 if precision == "float16" else compute_dtype(precision)


def uses_xla(setting: bool | None) -> bool:
    """Unset, `train.xla` and `decode.xla` are on for a GPU. On a CPU, XLA is slower."""
    return has_gpu() if setting is None else setting
