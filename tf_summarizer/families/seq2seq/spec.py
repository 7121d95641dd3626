"""Seq2Seq's options and backbones."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from tf_summarizer.config import key
from tf_summarizer.config.families import SMALL_T5, Rewarded, backbone_key
from tf_summarizer.data.reading import Record
from tf_summarizer.families.registry import register_family
from tf_summarizer.families.spec import Spec, published_decoding
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.random_start import random_start


@dataclass(frozen=True, kw_only=True)
class Seq2Seq(Rewarded):
    """Fine-tune T5, Flan-T5, mT5, BART or PEGASUS."""

    pretrained: str | None = backbone_key(
        SMALL_T5, "An encoder-decoder's name or folder, or a run; none for random weights."
    )
    prefix: str | None = key(None, "Text put before each document. Unset: the model's own.")
    contrastive_weight: float = key(
        0.0, "Weight of BRIO's loss, which makes drafts with a higher `reward` likelier; 0 is off.", least=0
    )

    def _without_noise(self) -> Self:
        return dataclasses.replace(super()._without_noise(), contrastive_weight=0.0)


class Seq2SeqSpec(Spec[Seq2Seq]):
    exports = ("savedmodel", "transformers", "peft", "ctranslate2")
    has_attention = True

    def source_backbone(self, sample: Sequence[Record]) -> Pretrained:
        if self.options.size is not None:
            return random_start("bart", self.options.size, sample, "document", "summary")
        advice = " To train on BERT, use Extractive or DraftRefine; for a language model, CausalLM."
        return fetch(str(self.options.pretrained), "encoder_decoder", self.name, advice)

    def prefix(self, pretrained: Pretrained) -> str:
        return pretrained.generation.get("prefix", "") if self.options.prefix is None else self.options.prefix

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        return published_decoding(pretrained.generation)


register_family(Seq2Seq, "tf_summarizer.families.seq2seq.task:Seq2SeqTask", Seq2SeqSpec)
