"""PreSumm's abstractive model, with an optional topic model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.context import Context, normal_by_row
from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import split_roughly
from tf_summarizer.data.tokenizer import Encoded
from tf_summarizer.families.generation import ByPass, GeneratingTask
from tf_summarizer.families.presumm.model import PreSummModel
from tf_summarizer.families.presumm.spec import PreSumm
from tf_summarizer.objectives.gaussian import KLDivergence, draw
from tf_summarizer.objectives.likelihood import left_to_right
from tf_summarizer.objectives.outputs import Objective, Outputs
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.training.loss import Batch, Term


class PreSummTask(GeneratingTask[PreSumm, PreSummModel]):
    def build(self) -> PreSummModel:
        self._check_markers()
        words = self.pretrained.stats.topic_words or []
        return PreSummModel(
            self._architecture(self.pretrained), self.options, self.tokenizer.opening[0], words
        )

    def backbones(self) -> list[tuple[Any, Pretrained]]:
        return [(self.model.encoder, self.pretrained)]

    def _target_positions(self) -> None:
        return None

    def derive_weights(self) -> None:
        self.model.head.table.assign(self.model.encoder.words.table.value)
        if self.model.topics is not None:
            self.model.topics.spread_out()

    def _sources(self, records: Sequence[Record]) -> list[Encoded]:
        """Wrap each sentence in [CLS] and [SEP]. A truncated source still ends with [SEP]."""
        (opening, *_), closing, limit = (
            self.tokenizer.opening,
            self.tokenizer.closing[-1],
            self.config.data.max_source_length,
        )
        sources = []
        for record in records:
            rows = self.tokenizer.split(split_roughly(record["document"]) or [""])
            ids = [token for row in rows for token in (opening, *row, closing)]
            unread = sum(token not in (opening, closing) for token in ids[limit - 1 :])
            kept = ids if len(ids) <= limit else [*ids[: limit - 1], closing]
            sources.append(Encoded(np.array(kept, np.int32), unread))
        return sources

    def _count_tokens(self, sentences: Sequence[str]) -> list[int]:
        counts = super()._count_tokens(sentences)
        return [count + 2 * len(split_roughly(text)) for count, text in zip(counts, sentences, strict=True)]

    def prepare(self, batch: Batch, ctx: Context) -> Batch:
        if not (self.options.topics and ctx.training):
            return batch
        return batch | {"noise": normal_by_row(batch["seed"], self.options.topics, stream=1)}

    def forward(self, batch: Batch, ctx: Context) -> Outputs:
        model, topics, topic = self.model, self.model.topics, None
        outputs: dict[str, Any] = {}
        if topics is not None:
            outputs["bag"] = topics.bag(batch["source"])
            outputs["posterior"] = topics.posterior(outputs["bag"], ctx)
            outputs["mixtures"] = topics.mixtures(draw(outputs["posterior"], batch.get("noise")), ctx)
            topic = topics.vector(outputs["mixtures"], ctx)
        reading = model.read(batch["source"], ctx, topic)

        def logits_at(inputs: tf.Tensor, places: tf.Tensor, ctx: Context) -> tf.Tensor:
            return model.logits(reading, model.draft(reading, inputs, ctx), ctx, places)

        return outputs | {"decoder": left_to_right(logits_at)}

    def objectives(self, training: bool) -> list[Objective]:
        if (topics := self.model.topics) is None:
            return super().objectives(training)
        weight = self.options.topic_weight

        def bag_of_words(batch: Batch, outputs: Outputs, ctx: Context) -> dict[str, Term]:
            bag = outputs["bag"]
            bags = bag[:, None]
            if self.options.split_topics:
                in_summary = topics.bag(batch["target"])
                bags = tf.stack([bag * in_summary, bag * (1 - in_summary)], 1)
            total = -tf.reduce_sum(bags * topics.log_probabilities(outputs["mixtures"], ctx))
            return {"topic_nll": Term(total, "examples", weight)}

        return [*super().objectives(training), bag_of_words, KLDivergence("topic_kl", lambda _: weight)]

    def top_words(self, count: int) -> list[list[str]]:
        """Each topic's likeliest words. Without a topic model, there are no topics."""
        if (topics := self.model.topics) is None:
            return []
        ranked = np.argsort(-topics.words(Context()).numpy(), 1)[:, :count]
        return [[self.tokenizer.decode([token]) for token in topics.word_ids[row]] for row in ranked]

    def _attention(self, source: np.ndarray, texts: ByPass) -> ByPass:
        model, ctx = self.model, Context()
        reading = model.read(tf.constant(source), ctx)
        decoded = model.draft(reading, tf.constant(texts["summary"][:, :-1]), ctx)
        return {"summary": model.attention(reading, decoded, ctx).numpy()}
