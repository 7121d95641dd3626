"""Rotary positions (Su et al. 2021), and the scalings that stretch them over longer texts."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.errors import InputError
from tf_summarizer.runtime.context import Context, cast

FULL, SLIDING = "full_attention", "sliding_attention"  # transformers' types of layer
_KNOWN_KEYS = {
    *("rope_type", "type", "rope_theta", "factor", "original_max_position_embeddings"),
    *("low_freq_factor", "high_freq_factor", "beta_fast", "beta_slow", "attention_factor"),
}


def rotary_settings(config: Mapping[str, Any], layer_type: str) -> dict[str, Any]:
    """Those of one type of layer, from an old or a new config.json."""
    own, base = config.get("rope_parameters") or {}, config.get("rope_theta", 10_000)
    own = own.get(layer_type, own)
    if layer_type == SLIDING and "rope_local_base_freq" in config:  # Gemma's are never scaled
        own = {"rope_theta": config["rope_local_base_freq"], **own}
    else:
        own = {"rope_theta": base, **(config.get("rope_scaling") or own)}
    return {name: value for name, value in own.items() if value is not None}


def rotary_rates(config: Mapping[str, Any], width: int, layer_type: str) -> tuple[np.ndarray, float]:
    """The angle for each position [width / 2], and a factor for the rotated vectors."""
    own = rotary_settings(config, layer_type)
    kind = own.get("rope_type", own.get("type", "default"))
    if own.pop("partial_rotary_factor", config.get("partial_rotary_factor") or 1) != 1:
        raise InputError("This model's partial_rotary_factor is not supported. Choose another model.")
    if kind not in ("default", "linear", "llama3", "yarn") or own.keys() - _KNOWN_KEYS:
        what = f"option {min(own.keys() - _KNOWN_KEYS)}" if kind == "yarn" else f"scaling '{kind}'"
        raise InputError(f"This model's rotary {what} is not supported. Choose another model.")
    base, pairs = own["rope_theta"], np.arange(width // 2)
    rates = float(base) ** (-2 * pairs / width)
    if kind == "default":
        return rates, 1.0
    factor, trained = (
        own["factor"],
        own.get("original_max_position_embeddings", config["max_position_embeddings"]),
    )
    slowed, gain = np.ones(len(rates)), 1.0  # how far each rate moves toward its rate over the factor
    if kind == "llama3":
        high, turns = own["high_freq_factor"], trained * rates / (2 * math.pi)
        slowed = (high - turns) / (high - own["low_freq_factor"])
    elif kind == "yarn":
        first, last = (
            width * math.log(trained / (turns * 2 * math.pi)) / (2 * math.log(base))
            for turns in (own.get("beta_fast", 32), own.get("beta_slow", 1))
        )
        first, last = max(math.floor(first), 0), min(math.ceil(last), width - 1)
        slowed = (pairs - first) / ((last - first) or 1e-3)
        gain = own.get("attention_factor", 1 + 0.1 * math.log(max(factor, 1)))
    return rates * (1 + np.clip(slowed, 0, 1) * (1 / factor - 1)), gain


def rotation(
    positions: tf.Tensor, rates: np.ndarray, gain: float, ctx: Context
) -> tuple[tf.Tensor, tf.Tensor]:
    """Positions [B, L] to the cosines and signed sines [B, 1, L, width] that `rotated` takes."""
    angles = tf.cast(positions, tf.float32)[:, None, :, None] * rates.astype(np.float32)
    cosines, sines = tf.cos(angles) * gain, tf.sin(angles) * gain
    return cast(tf.concat([cosines, cosines], -1), ctx.dtype), cast(tf.concat([-sines, sines], -1), ctx.dtype)


def rotated(vectors: tf.Tensor, rotation: tuple[tf.Tensor, tf.Tensor] | None) -> tf.Tensor:
    """Queries or keys [B, heads, L, width], rotated by their positions if the layer has rotary ones."""
    if rotation is None:
        return vectors
    first, second = tf.split(vectors, 2, -1)
    return vectors * rotation[0] + tf.concat([second, first], -1) * rotation[1]
