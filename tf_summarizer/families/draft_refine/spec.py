"""DraftRefine's options and backbones."""

from collections.abc import Iterable, Sequence
from typing import Any

from tf_summarizer.config import Config, DraftRefine
from tf_summarizer.data.reading import Record
from tf_summarizer.families.spec import Spec
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.random_start import random_start


class DraftRefineSpec(Spec[DraftRefine]):
    gives = takes = ("encoder",)
    exports = ("savedmodel",)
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

    def positions(self, pretrained: Pretrained, source_length: int) -> tuple[int | None, int | None]:
        return pretrained.max_length, pretrained.writer.max_length

    def learning_rate(self, pretrained: Pretrained) -> float:
        return 5e-4 if self.options.is_frozen else super().learning_rate(pretrained)

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        return {"beam_size": 4, "length_form": "gnmt", "length_penalty": 0.8, "no_repeat_ngram_size": 3}
