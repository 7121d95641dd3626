"""PreSumm's abstractive model, with an optional topic model."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.config import PreSumm
from tf_summarizer.data.cache import Example
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.families.presumm.model import PreSummModel
from tf_summarizer.families.presumm.topic_loss import TopicLoss
from tf_summarizer.families.spec import check_markers
from tf_summarizer.families.task import with_adapters
from tf_summarizer.objectives.likelihood import left_to_right
from tf_summarizer.objectives.outputs import Objective, Outputs
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch
from tf_summarizer.training.stages import Stage

# A bag of words is cheap, and its small model needs a far higher rate than a summarizer can bear.
_TOPIC_TRAINING: dict[str, Any] = {
    **{"batch_size": 64, "effective_batch_size": 64, "max_batch_tokens": None, "group_by_length": False},
    **{"learning_rate": 0.01, "schedule": "linear", "warmup_steps": 0, "weight_decay": 0.0, "groups": {}},
}
_FIRST_KL_WEIGHT = 0.1  # at 1, most topics end as lists of the commonest words
_COLLAPSED_KL = 1.0  # nats for each document


class PreSummTask(GeneratingTask[PreSumm, PreSummModel]):
    def build(self) -> PreSummModel:
        check_markers(self.pretrained)
        words = self.pretrained.stats.topic_words or []
        return PreSummModel(
            with_adapters(self.pretrained, self.options), self.options, self.tokenizer.opening[0], words
        )

    def backbones(self) -> list[tuple[Any, Pretrained]]:
        return [(self.model.encoder, self.pretrained)]

    def derive_weights(self) -> None:
        self.model.head.table.assign(self.model.encoder.words.table.value)
        if self.model.topics is not None:
            self.model.topics.spread_out()

    @property
    def _topic_loss(self) -> TopicLoss | None:
        topics, weight = self.model.topics, self.options.topic_weight
        return topics and TopicLoss(topics, weight, weight)

    def stages(self, examples: Sequence[Example], lengths: np.ndarray, update_size: int) -> list[Stage]:
        main, topics, steps = (
            super().stages(examples, lengths, update_size),
            self.model.topics,
            self.options.topic_steps,
        )
        if topics is None or not steps or self.pretrained.trained:
            return main
        train = dataclasses.replace(self.config.train, **_TOPIC_TRAINING)
        weights = {"topics": {each.name: each for each in topics.trainable_weights}}
        return [
            Stage(TopicLoss(topics, 1.0, _FIRST_KL_WEIGHT), weights, train, examples, lengths, steps),
            *main,
        ]

    def warnings(self, metrics: Mapping[str, float]) -> list[str]:
        if metrics.get("topic_kl", math.inf) >= _COLLAPSED_KL:
            return []
        return [
            f"The topics say almost nothing of a document: their KL is {metrics['topic_kl']:.2f}. A new run "
            "can learn them first, with --set model.topic_steps=600."
        ]

    def prepare(self, batch: Batch, ctx: Context) -> Batch:
        return self._topic_loss.prepare(batch, ctx) if self._topic_loss else batch

    def forward(self, batch: Batch, ctx: Context) -> Outputs:
        model, loss = self.model, self._topic_loss
        outputs = loss.forward(batch, ctx) if loss else {}
        topic = loss.topics.vector(outputs["mixtures"], ctx) if loss else None
        reading = model.read(batch["source"], ctx, topic)

        def logits_at(inputs: tf.Tensor, places: tf.Tensor, ctx: Context) -> tf.Tensor:
            return model.logits(reading, model.draft(reading, inputs, ctx), ctx, places)

        return outputs | {"decoder": left_to_right(logits_at)}

    def objectives(self, training: bool) -> list[Objective]:
        return super().objectives(training) + ([self._topic_loss] if self._topic_loss else [])

    def top_words(self, count: int) -> list[list[str]]:
        """Each topic's likeliest words. Without a topic model, there are no topics."""
        if (topics := self.model.topics) is None:
            return []
        ranked = np.argsort(-topics.words(Context()).numpy(), 1)[:, :count]
        return [[self.tokenizer.decode([token]) for token in topics.word_ids[row]] for row in ranked]
