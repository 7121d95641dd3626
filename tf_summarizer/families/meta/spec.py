"""Meta's options, and the Seq2Seq or PreSumm model that it wraps."""

import dataclasses
from collections.abc import Sequence
from typing import Any, cast

from tf_summarizer.config import Config, Family, Meta, PreSumm, Seq2Seq, Train
from tf_summarizer.config.plain import family_from_plain, to_plain
from tf_summarizer.data.reading import Record
from tf_summarizer.families.presumm.spec import PreSummSpec
from tf_summarizer.families.seq2seq.spec import Seq2SeqSpec
from tf_summarizer.families.spec import EarlierRun, Spec
from tf_summarizer.pretrained.description import Pretrained


class MetaSpec(Spec[Meta]):
    def _inner_options(self, earlier: dict[str, Any] | None) -> Family:
        """Those of the run that it started from, or else a plain Seq2Seq's, with Meta's own on top."""
        own = self.options
        inner = family_from_plain(earlier) if earlier else Seq2Seq(pretrained=own.pretrained, size=own.size)
        if isinstance(inner, Seq2Seq):
            prefix = inner.prefix if own.prefix is None else own.prefix
            inner = dataclasses.replace(inner, prefix=prefix, policy_weight=0.0)
        return dataclasses.replace(
            inner, dropout=own.dropout, adapter_size=own.adapter_size, lora_rank=own.lora_rank
        )

    def unwrapped(self, pretrained: Pretrained) -> Spec:
        inner = self._inner_options(pretrained.wrapped)
        return PreSummSpec(inner) if isinstance(inner, PreSumm) else Seq2SeqSpec(cast(Seq2Seq, inner))

    def source_backbone(self, sample: Sequence[Record]) -> Pretrained:
        return Seq2SeqSpec(cast(Seq2Seq, self._inner_options(None))).source_backbone(sample)

    def parts_from(self, earlier: Spec) -> list[str]:
        return ["all"] if isinstance(earlier.options, Seq2Seq | PreSumm) else []

    def inherit(self, part: str, earlier: EarlierRun, config: Config, sample: Sequence[Record]) -> Pretrained:
        return dataclasses.replace(earlier.backbone, trained=True, wrapped=to_plain(earlier.spec.options))

    def adaptation(self, train: Train) -> dict[str, Any]:
        """It goes on as its inner loop would, on batches of a support set."""
        rate = self.options.inner_learning_rate if self.options.inner_optimizer == "adam" else None
        return {"batch_size": self.options.support_size, "learning_rate": rate}
