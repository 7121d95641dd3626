"""Self-critical policy gradient (Rennie et al. 2017): favour a sample that beats its rivals."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tf_summarizer.data.batching import chunks
from tf_summarizer.objectives.likelihood import per_token, token_nll
from tf_summarizer.objectives.outputs import Outputs
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch, Term

# Takes some rows of a batch, and gives texts [B, L]: several samples, or one and then the greedy text.
Proposal = Callable[[dict[str, np.ndarray]], Sequence[tf.Tensor]]
# Texts and their targets, as ids [B, L], to rewards [B] of at most 1.
Reward = Callable[[np.ndarray, np.ndarray], np.ndarray]


def with_limit_penalty(reward: Reward, limit: int, penalty: float) -> Reward:
    """Less for `limit` new tokens. A score cannot see that a text was cut off, and may pay for its length."""
    return lambda texts, targets: reward(texts, targets) - penalty * ((texts[:, 1:] >= 0).sum(1) >= limit)


@dataclasses.dataclass(frozen=True)
class SelfCritical:
    """Each sample's cross-entropy, weighted by how far its reward is above the mean of its row's other texts.

    Those are the greedy text for a single sample, and the other samples for several (Kool et al. 2019).
    """

    propose: Proposal
    reward: Reward
    loss_weight: float
    batch_size: int  # rows to propose for at once
    width: int  # the longest sample
    output: str = "decoder"  # a `TeacherForcing`
    prefix: str = ""  # before the names of its fields and terms
    samples: int = 1
    temperature: float = 1.0  # that the samples were drawn at

    def host_inputs(self, fields: Batch) -> dict[str, np.ndarray]:
        """Decode and score, giving `samples` [B, width, samples] and all texts' `rewards` [B, texts]."""
        arrays = {name: np.asarray(values) for name, values in fields.items()}
        samples = np.full((len(arrays["seed"]), self.width, self.samples), -1, np.int32)
        rewards = np.zeros((len(samples), max(self.samples, 2)), np.float32)
        for rows in chunks(np.flatnonzero(arrays["target"][:, 0] >= 0), self.batch_size):
            proposed = self.propose({name: values[rows] for name, values in arrays.items()})
            texts = [ids.numpy()[:, : self.width] for ids in proposed]
            samples[rows, : texts[0].shape[1]] = np.stack(texts[: self.samples], 2)
            rewards[rows] = np.stack([self.reward(ids, arrays["target"][rows]) for ids in texts], 1)
        return {f"{self.prefix}samples": samples, f"{self.prefix}rewards": rewards}

    def _nll(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """The gradient is unbiased only under the distribution that the samples came from."""
        return token_nll(logits if self.temperature == 1 else logits / self.temperature, labels)

    def __call__(self, batch: Batch, outputs: Outputs, ctx: Context) -> dict[str, Term]:
        rewards, losses = batch[f"{self.prefix}rewards"], []
        gaps = rewards[:, :, None] - rewards[:, None]  # exactly zero where texts tie
        advantages = tf.reduce_sum(gaps, 2) / max(self.samples - 1, 1)
        for number, texts in enumerate(tf.unstack(batch[f"{self.prefix}samples"], self.samples, 2)):
            # The first has no number, so that a run saved with one sample resumes with the same dropout.
            logits, labels, rows, weights = outputs[self.output](texts, ctx.fork(f"sample{number or ''}"))
            advantage = tf.gather(advantages[:, number], rows)
            (nll,) = per_token([self._nll], logits, labels, ctx)
            losses.append(tf.reduce_sum(advantage * (weights * nll)))
        terms = {
            "policy": Term(tf.add_n(losses) / self.samples, "target_tokens", self.loss_weight),
            "reward": Term(tf.reduce_sum(rewards[:, : self.samples]) / self.samples, "examples", None),
        }
        if self.samples == 1:
            terms["greedy_reward"] = Term(tf.reduce_sum(rewards[:, 1]), "examples", None)
        return {self.prefix + name: term for name, term in terms.items()}
