"""LoRA (Hu et al. 2021): a frozen kernel W acts as W + 2AB, where A and B are narrow and B starts at zero."""

from collections.abc import Iterable

import keras
import tensorflow as tf

SCALE = 2.0  # PEFT's alpha / rank
DOWN, UP = "lora_a", "lora_b"


def lora_pairs(
    weights: Iterable[keras.Variable],
) -> list[tuple[keras.Variable, keras.Variable, keras.Variable]]:
    """Each kernel [inputs, outputs] that has LoRA, with its A [inputs, rank] and its B [rank, outputs]."""
    by_name, ending = {variable.name: variable for variable in weights}, f".{DOWN}.kernel"
    layers = [name.removesuffix(ending) for name in by_name if name.endswith(ending)]
    return [
        (by_name[f"{layer}.kernel"], by_name[layer + ending], by_name[f"{layer}.{UP}.kernel"])
        for layer in layers
    ]


def merged_kernels(weights: Iterable[keras.Variable]) -> dict[str, tf.Tensor]:
    """W + 2AB, by the name of W."""
    return {
        kernel.name: tf.cast(kernel.value, tf.float32) + tf.matmul(down.value * SCALE, up.value)
        for kernel, down, up in lora_pairs(weights)
    }
