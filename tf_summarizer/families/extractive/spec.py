"""Extractive's options, and how many sentences it chooses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tf_summarizer.config import Config, Family, key
from tf_summarizer.data.reading import Record
from tf_summarizer.evaluation.baselines import usual_sentence_count
from tf_summarizer.families.registry import register_family
from tf_summarizer.families.spec import Spec
from tf_summarizer.pretrained.description import Pretrained


@dataclass(frozen=True, kw_only=True)
class Extractive(Family):
    """BertSum: choose the document's best sentences."""

    head: Literal["linear", "transformer", "lstm", "iterative"] = key("transformer", "What scores sentences.")
    pooling: Literal["mean", "cls"] = key("mean", "A sentence's vector: its mean token, or its `[CLS]`.")
    head_layers: int = key(2, "Layers of the Transformer head.", least=1)
    head_attention_heads: int | None = key(
        None, "Its heads. Unset: the encoder's.", least=1, architecture=True
    )
    head_feed_forward: int | None = key(None, "Its inner size. Unset: the encoder's.", least=1)
    own_labels: bool = key(True, "Use a row's `labels` where it has them, instead of the oracle's.")


class ExtractiveSpec(Spec[Extractive]):
    gives = takes = ("encoder",)
    exports = ("savedmodel",)
    writes_text = False
    marks_sentences = True

    def fitted_to_data(
        self, pretrained: Pretrained, config: Config, sample: Sequence[Record], records: Iterable[Record]
    ) -> Pretrained:
        pretrained = super().fitted_to_data(pretrained, config, sample, records)
        return pretrained.with_stats(sentences=usual_sentence_count(sample, config.data.language))

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        count = pretrained.stats.sentences
        return {"num_sentences": count, "no_repeat_ngram_size": 3, "long_documents": "chunk"}


register_family(Extractive, "tf_summarizer.families.extractive.task:ExtractiveTask", ExtractiveSpec)
