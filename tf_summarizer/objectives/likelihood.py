"""Token-level cross-entropy."""

import dataclasses
from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_summarizer.models.layers import Projection
from tf_summarizer.models.layout import real_positions
from tf_summarizer.models.recomputing import in_blocks, runs_in_blocks
from tf_summarizer.objectives.outputs import Outputs, TeacherForcing, TokenLogits
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch, Term

_LOGITS_AT_ONCE = 2**26
Measure = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # logits [N, V] and labels [N] to a number for each [N]


def count_tokens(ids: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(ids >= 0, tf.float32))


def count_rows(ids: tf.Tensor) -> tf.Tensor:
    return count_tokens(ids[:, 0])


def real_labels(target: tf.Tensor, ctx: Context) -> tuple[tf.Tensor, tf.Tensor]:
    """For targets [B, T]: the flat indices [N] into [B, T - 1] that have a label, and those labels."""
    places = real_positions(target[:, 1:] >= 0, ctx, ctx.capacity(target))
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


def per_token(
    measures: Sequence[Measure], logits: tf.Tensor | Projection, labels: tf.Tensor, ctx: Context
) -> list[tf.Tensor]:
    """Each measure [N]. A compiled pass multiplies out a `Projection` for a few tokens at a time."""
    if not (isinstance(logits, Projection) and runs_in_blocks(ctx)):
        whole = logits.logits() if isinstance(logits, Projection) else logits
        return [measure(whole, labels) for measure in measures]

    def measure_block(
        first: tf.Tensor, states: tf.Tensor, table: tf.Tensor, bias: tf.Tensor = None
    ) -> tf.Tensor:
        own = tf.gather(labels, tf.minimum(first + tf.range(tf.shape(states)[0]), tf.size(labels) - 1))
        block = Projection(states, table, bias).logits()
        return tf.stack([measure(block, own) for measure in measures], 1)

    shared, most = (
        [each for each in logits[1:3] if each is not None],
        _LOGITS_AT_ONCE // logits.table.shape[0],
    )
    return tf.unstack(in_blocks(measure_block, logits.states, shared, most, tf.float32), axis=1)


def left_to_right(
    logits_at: Callable[[tf.Tensor, tf.Tensor, Context], tf.Tensor | Projection],
) -> TeacherForcing:
    """Teacher forcing for a causal decoder.

    `logits_at` takes the decoder's inputs [B, T] and flat indices [N] into them, and gives logits [N, V].
    """

    def predict(texts: tf.Tensor, ctx: Context) -> TokenLogits:
        inputs, (places, labels) = texts[:, :-1], real_labels(texts, ctx)
        ctx = ctx.with_capacity(inputs, ctx.capacity(texts))
        return TokenLogits(logits_at(inputs, places, ctx), labels, places // (tf.shape(texts)[1] - 1))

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
        parts: dict[str, tuple[Measure, float | None]] = {
            "nll": (token_nll, self.loss_weight * (1 - self.smoothing)),
            "accuracy": (is_right, None),
        }
        if self.smoothing:
            parts["smoothing"] = (uniform_nll, self.loss_weight * self.smoothing)
        measured = per_token([measure for measure, _ in parts.values()], logits, labels, ctx)
        return {
            self.prefix + name: Term(tf.reduce_sum(weights * values), "target_tokens", weight)
            for (name, (_, weight)), values in zip(parts.items(), measured, strict=True)
        }
