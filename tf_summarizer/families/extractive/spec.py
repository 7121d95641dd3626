"""Extractive's options, and how many sentences it chooses."""

from collections.abc import Iterable, Sequence
from typing import Any

from tf_summarizer.config import Config, Extractive
from tf_summarizer.data.reading import Record
from tf_summarizer.evaluation.baselines import usual_sentence_count
from tf_summarizer.families.spec import Spec
from tf_summarizer.pretrained.description import Pretrained


class ExtractiveSpec(Spec[Extractive]):
    gives = takes = ("encoder",)
    exports = ("savedmodel",)
    marks_sentences = True

    def fitted_to_data(
        self, pretrained: Pretrained, config: Config, sample: Sequence[Record], records: Iterable[Record]
    ) -> Pretrained:
        pretrained = super().fitted_to_data(pretrained, config, sample, records)
        return pretrained.with_stats(sentences=usual_sentence_count(sample, config.data.language))

    def positions(self, pretrained: Pretrained, source_length: int) -> tuple[int | None, int | None]:
        return pretrained.max_length, None

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        count = pretrained.stats.sentences
        return {"num_sentences": count, "no_repeat_ngram_size": 3, "long_documents": "chunk"}
