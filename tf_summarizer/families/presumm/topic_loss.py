"""What the topic model is trained on, beside the summarizer or alone before it."""

import dataclasses
from typing import Any

import tensorflow as tf

from tf_summarizer.families.presumm.topics import Topics
from tf_summarizer.objectives.gaussian import KLDivergence, draw
from tf_summarizer.objectives.likelihood import count_rows
from tf_summarizer.objectives.outputs import Outputs
from tf_summarizer.runtime.context import Context, normal_by_row
from tf_summarizer.training.loss import Batch, Term


@dataclasses.dataclass
class TopicLoss:
    """The bag of words' reconstruction loss and the KL divergence. It is also a whole stage's `Loss`."""

    topics: Topics
    words_weight: float
    kl_weight: float
    rows_at_once: int | None = None

    def host_inputs(self, fields: Batch) -> dict[str, Any]:
        return {}

    def prepare(self, batch: Batch, ctx: Context) -> Batch:
        if not ctx.training:
            return batch
        return batch | {"noise": normal_by_row(batch["seed"], self.topics.count, stream=1)}

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        return {"examples": count_rows(batch["target"])}

    def forward(self, batch: Batch, ctx: Context) -> dict[str, Any]:
        bag = self.topics.bag(batch["source"])
        posterior = self.topics.posterior(bag, ctx)
        mixtures = self.topics.mixtures(draw(posterior, batch.get("noise")), ctx)
        return {"bag": bag, "posterior": posterior, "mixtures": mixtures}

    def __call__(self, batch: Batch, outputs: Outputs, ctx: Context) -> dict[str, Term]:
        bag = outputs["bag"]
        bags = bag[:, None]
        if self.topics.groups == 2:
            in_summary = self.topics.bag(batch["target"])
            bags = tf.stack([bag * in_summary, bag * (1 - in_summary)], 1)
        total = -tf.reduce_sum(bags * self.topics.log_probabilities(outputs["mixtures"], ctx))
        kl = KLDivergence("topic_kl", lambda _: self.kl_weight)(batch, outputs, ctx)
        return {"topic_nll": Term(total, "examples", self.words_weight)} | kl

    def losses(self, batch: Batch, ctx: Context) -> dict[str, Term]:
        return self(batch, self.forward(batch, ctx), ctx)
