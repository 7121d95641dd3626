"""BRIO's contrastive loss (Liu et al. 2022): of two drafts, the better one must be the likelier."""

import dataclasses
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tf_summarizer.context import Context
from tf_summarizer.data.batching import bucket, chunks, pad
from tf_summarizer.objectives.likelihood import token_nll
from tf_summarizer.objectives.outputs import Outputs
from tf_summarizer.objectives.self_critical import Reward
from tf_summarizer.training.loss import Batch, Term

DRAFTS = 6
_MARGIN = 0.01  # in mean log-probability, for each place between two drafts in their order


@dataclasses.dataclass(frozen=True)
class Contrastive:
    """A hinge on each pair of a row's drafts, which are scored by their mean log-probability."""

    draw: Callable[[np.ndarray], np.ndarray]  # sources [B, S] to drafts [B, DRAFTS, L]
    reward: Reward
    loss_weight: float
    batch_size: int  # rows to draw for at once
    fixed_width: int | None = None  # under XLA: the most that the drafts may be padded to

    def host_inputs(self, fields: Batch) -> dict[str, np.ndarray]:
        """Gives `drafts` [B, L, DRAFTS] and their `draft_rewards` [B, DRAFTS], the best first."""
        sources, targets = np.asarray(fields["source"]), np.asarray(fields["target"])
        drafts = [np.full((2, DRAFTS), -1, np.int32)] * len(targets)
        rewards = np.zeros((len(targets), DRAFTS), np.float32)
        for rows in chunks(np.flatnonzero(targets[:, 0] >= 0), self.batch_size):
            for row, texts in zip(rows, self.draw(sources[rows]), strict=True):
                scores = self.reward(texts, np.tile(targets[row], (DRAFTS, 1)))
                order = np.argsort(-scores, kind="stable")
                drafts[row], rewards[row] = texts[order, : (texts >= 0).sum(1).max()].T, scores[order]
        width = max(map(len, drafts))
        if self.fixed_width is not None:
            width = min(bucket(width), self.fixed_width)
        return {"drafts": pad(drafts, width), "draft_rewards": rewards}

    def __call__(self, batch: Batch, outputs: Outputs, ctx: Context) -> dict[str, Term]:
        rewards = batch["draft_rewards"]
        texts = tf.reshape(tf.transpose(batch["drafts"], [0, 2, 1]), [tf.size(rewards), -1])
        # Dropout would move the scores by more than the margin.
        logits, labels, rows, _ = outputs["decoder"](texts, dataclasses.replace(ctx, training=False))
        totals = tf.math.unsorted_segment_sum(-token_nll(logits, labels), rows, tf.size(rewards))
        lengths = tf.reduce_sum(tf.cast(texts[:, 1:] >= 0, tf.float32), 1)
        scores = tf.reshape(totals / tf.maximum(lengths, 1), [-1, DRAFTS])
        places = tf.range(DRAFTS, dtype=tf.float32)
        hinges = tf.nn.relu(scores[:, None] - scores[..., None] + _MARGIN * (places - places[:, None]))
        is_better = tf.cast(rewards[..., None] > rewards[:, None], tf.float32)
        loss = tf.reduce_sum(hinges * is_better) / (DRAFTS * (DRAFTS - 1) / 2)
        return {"contrastive": Term(loss, "examples", self.loss_weight)}
