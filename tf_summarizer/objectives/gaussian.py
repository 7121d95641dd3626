"""Diagonal Gaussians, given as means and log-variances [B, Z]."""

import dataclasses
from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_summarizer.objectives.outputs import Outputs
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch, Term


def draw(posterior: Sequence[tf.Tensor], noise: tf.Tensor | None) -> tf.Tensor:
    """A sample for standard normal `noise` [B, Z], or without it the mean."""
    mean, log_variance = posterior
    return mean if noise is None else mean + tf.exp(log_variance / 2) * noise


def kl_by_unit(posterior: Sequence[tf.Tensor]) -> tf.Tensor:
    """Each latent unit's KL divergence from the standard normal, [B, Z]."""
    mean, log_variance = posterior
    return (tf.square(mean) + tf.exp(log_variance) - log_variance - 1) / 2


@dataclasses.dataclass(frozen=True)
class KLDivergence:
    """The KL divergence of a posterior from the standard normal, averaged over examples."""

    name: str
    loss_weight: Callable[[Context], tf.Tensor | float | None]  # may vary by step; None: logged only
    free_bits: float | None = None  # a unit whose KL is at most this many nats adds no loss
    output: str = "posterior"

    def __call__(self, batch: Batch, outputs: Outputs, ctx: Context) -> dict[str, Term]:
        kl = kl_by_unit(outputs[self.output]) * tf.cast(batch["target"][:, :1] >= 0, tf.float32)
        if self.free_bits is not None:
            kl = tf.where(kl > self.free_bits, kl, 0.0)
        return {self.name: Term(tf.reduce_sum(kl), "examples", self.loss_weight(ctx))}
