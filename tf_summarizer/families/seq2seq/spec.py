"""Seq2Seq's options, and how it reads a published model's generation settings."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from tf_summarizer.config import key
from tf_summarizer.config.families import SMALL_T5, Rewarded, backbone_key
from tf_summarizer.data.reading import Record
from tf_summarizer.families.registry import register_family
from tf_summarizer.families.spec import Spec
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.random_start import random_start


@dataclass(frozen=True, kw_only=True)
class Seq2Seq(Rewarded):
    """Fine-tune T5, Flan-T5 or BART."""

    pretrained: str | None = backbone_key(
        SMALL_T5, "A T5 or BART name or folder, or a run; none for random weights."
    )
    prefix: str | None = key(None, "Text put before each document. Unset: the model's own.")
    contrastive_weight: float = key(
        0.0, "Weight of BRIO's loss, which makes drafts with a higher `reward` likelier; 0 is off.", least=0
    )

    def _without_noise(self) -> Self:
        return dataclasses.replace(super()._without_noise(), contrastive_weight=0.0)


class Seq2SeqSpec(Spec[Seq2Seq]):
    exports = ("savedmodel", "transformers")
    has_attention = True

    def source_backbone(self, sample: Sequence[Record]) -> Pretrained:
        if self.options.size is not None:
            return random_start("bart", self.options.size, sample, "document", "summary")
        advice = " To train on BERT, use Extractive or DraftRefine."
        return fetch(str(self.options.pretrained), "encoder_decoder", self.name, advice)

    def prefix(self, pretrained: Pretrained) -> str:
        return pretrained.generation.get("prefix", "") if self.options.prefix is None else self.options.prefix

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        own = pretrained.generation
        defaults: dict[str, Any] = {
            name: own[name] for name in ("length_penalty", "no_repeat_ngram_size") if name in own
        }
        defaults["beam_size"] = own.get("num_beams", 1)
        defaults["beam_stop"] = {True: "full", False: "likely", "never": "exact"}[
            own.get("early_stopping", False)
        ]
        for bound in ("min", "max"):
            # Their lengths count the start marker; ours count new tokens.
            if f"{bound}_new_tokens" in own or f"{bound}_length" in own:
                defaults[f"{bound}_length"] = own.get(
                    f"{bound}_new_tokens", max(own.get(f"{bound}_length", 0) - 1, 0)
                )
        if own.get("do_sample"):
            defaults |= {
                name: own.get(name, usual)
                for name, usual in (("temperature", 1), ("top_k", 50), ("top_p", 1))
            }
        return defaults


register_family(Seq2Seq, "tf_summarizer.families.seq2seq.task:Seq2SeqTask", Seq2SeqSpec)
