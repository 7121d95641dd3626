"""Token-level cross-entropy."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tf_summarizer.models.layout import real_positions
from tf_summarizer.objectives.outputs import Outputs, TeacherForcing, TokenLogits
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch, Term


def count_tokens(ids: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(ids >= 0, tf.float32))


def count_rows(ids: tf.Tensor) -> tf.Tensor:
    return count_tokens(ids[:, 0])


def real_labels(target: tf.Tensor, ctx: Context) -> tuple[tf.Tensor, tf.Tensor]:
    """For targets [B, T]: the flat indices [N] into [B, T - 1] that have a label, and those labels."""
    places = real_positions(target[:, 1:] >= 0, ctx)
    return places, tf.gather(tf.reshape(target[:, 1:], [-1]), places)


def token_nll(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Logits [N, V] and labels [N] to losses [N], which are zero at padding."""
    nll = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(labels, 0), logits)
    return nll * tf.cast(labels >= 0, tf.float32)


def uniform_nll(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Cross-entropy [N] against a uniform target: the term that label smoothing adds, with no one-hots."""
    return -tf.reduce_mean(tf.nn.log_softmax(logits), 1) * tf.cast(labels >= 0, tf.float32)


def is_right(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    best = tf.gather(logits, tf.maximum(labels, 0), batch_dims=1) >= tf.reduce_max(logits, 1)
    return tf.cast(best & (labels >= 0), tf.float32)


def left_to_right(logits_at: Callable[[tf.Tensor, tf.Tensor, Context], tf.Tensor]) -> TeacherForcing:
    """Teacher forcing for a causal decoder.

    `logits_at` takes the decoder's inputs [B, T] and flat indices [N] into them, and gives logits [N, V].
    """

    def predict(texts: tf.Tensor, ctx: Context) -> TokenLogits:
        places, labels = real_labels(texts, ctx)
        return TokenLogits(logits_at(texts[:, :-1], places, ctx), labels, places // (tf.shape(texts)[1] - 1))

    return predict


@dataclasses.dataclass(frozen=True)
class Likelihood:
    """The targets' cross-entropy `nll`, what label smoothing adds to it, and the `accuracy`."""

    smoothing: float = 0.0
    loss_weight: float = 1.0
    output: str = "decoder"  # a `TeacherForcing`
    prefix: str = ""  # before the terms' names

    def __call__(self, batch: Batch, outputs: Outputs, ctx: Context) -> dict[str, Term]:
        logits, labels, _, weights = outputs[self.output](batch["target"], ctx)

        def term(values: tf.Tensor, weight: float | None) -> Term:
            return Term(tf.reduce_sum(weights * values), "target_tokens", weight)

        terms = {
            "nll": term(token_nll(logits, labels), self.loss_weight * (1 - self.smoothing)),
            "accuracy": term(is_right(logits, labels), None),
        }
        if self.smoothing:
            terms["smoothing"] = term(uniform_nll(logits, labels), self.loss_weight * self.smoothing)
        return {self.prefix + name: value for name, value in terms.items()}
