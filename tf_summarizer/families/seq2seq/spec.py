"""Seq2Seq's options and backbones."""

from collections.abc import Sequence
from typing import Any

from tf_summarizer.config import Seq2Seq
from tf_summarizer.data.reading import Record
from tf_summarizer.families.spec import Spec, published_decoding
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.random_start import random_start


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
