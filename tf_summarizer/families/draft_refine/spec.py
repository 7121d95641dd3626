"""DraftRefine's options and backbones."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from tf_summarizer.config import Config, key
from tf_summarizer.config.families import Rewarded, backbone_key
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.families.registry import register_family
from tf_summarizer.families.spec import Spec
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.random_start import random_start


@dataclass(frozen=True, kw_only=True)
class DraftRefine(Rewarded):
    """A BERT encoder, and one decoder that drafts a summary and then rewrites it."""

    freeze_encoder: bool = key(True, "Keep the encoder's weights fixed. A random encoder always trains.")
    cache_encoder: bool = key(
        True, "Store a frozen encoder's output on disk, when it fits in 8 GiB.", resumable=True
    )
    decoder_layers: int = key(2, "Layers in the decoder.", least=1)
    decoder_from_encoder: bool = key(
        True, "Start the decoder from the encoder's own lowest layers.", architecture=True
    )
    decoder_heads: int | None = key(
        None, "Heads of a new decoder. Unset: the encoder's.", least=1, architecture=True
    )
    decoder_feed_forward: int | None = key(
        None, "Inner size of a new decoder. Unset: the encoder's.", least=1
    )
    tie_words: bool = key(False, "Use the target's word table as the output layer too.", architecture=True)
    copy: bool = key(True, "Let the decoder copy tokens from the source.")
    refine: bool = key(True, "Train and run the second stage.")
    refine_samples: int | None = key(
        2, "Positions of each summary that refine trains on; none for all.", least=1
    )
    refine_method: Literal["masked", "edits"] = key(
        "masked",
        "Predict every token again, or learn where to delete, replace and insert.",
        architecture=True,
    )
    translate: bool = key(False, "Give the target its own tokenizer and encoder.", architecture=True)
    target_pretrained: str | None = backbone_key(
        None, "That encoder's name or folder. Unset: as the source's.", "target"
    )

    def _check(self) -> None:
        super()._check()
        if self.decoder_from_encoder and (self.decoder_heads or self.decoder_feed_forward):
            raise InputError(
                "A decoder that starts from the encoder has the encoder's shape: "
                "set model.decoder_from_encoder=false to choose its heads or feed-forward size."
            )
        if self.target_pretrained and not (self.translate and self.pretrained):
            raise InputError("model.target_pretrained needs model.translate=true and a model.pretrained.")

    @property
    def _translates(self) -> bool:
        return self.translate

    @property
    def _edits(self) -> bool:
        return self.refine and self.refine_method == "edits"

    @property
    def _is_frozen(self) -> bool:
        """A random encoder always trains, and so do the adapters in one."""
        return self.freeze_encoder and self.pretrained is not None and not self._freezes_base

    def _without_noise(self) -> Self:
        # With few samples, a low loss says nothing of the other positions, and refining then spoils them.
        samples = self.refine_samples and max(self.refine_samples, 32)
        return dataclasses.replace(super()._without_noise(), refine_samples=samples)


class DraftRefineSpec(Spec[DraftRefine]):
    gives = takes = ("encoder",)
    exports = ("savedmodel",)
    has_attention = True
    has_new_decoder = True

    def target_backbone(self, sample: Sequence[Record], source: Pretrained) -> Pretrained | None:
        if not self.options.translate:
            return None
        if self.options.size is not None:
            return random_start("bert", self.options.size, sample, "summary")
        return fetch(self.options.target_pretrained or source.label, "encoder", "model.target_pretrained")

    def fitted_to_data(
        self, pretrained: Pretrained, config: Config, sample: Sequence[Record], records: Iterable[Record]
    ) -> Pretrained:
        if pretrained.target is None or pretrained.stats.target_tokens is not None:
            return pretrained
        rows = pretrained.target.tokenizer.split([record["summary"] for record in sample])
        return pretrained.with_stats(target_tokens=sorted({token for ids in rows for token in ids}))

    def learning_rate(self, pretrained: Pretrained) -> float:
        return 5e-4 if self.options._is_frozen else super().learning_rate(pretrained)

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        return {"beam_size": 4, "length_form": "gnmt", "length_penalty": 0.8, "no_repeat_ngram_size": 3}


register_family(DraftRefine, "tf_summarizer.families.draft_refine.task:DraftRefineTask", DraftRefineSpec)
