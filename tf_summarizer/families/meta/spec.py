"""Meta's options, and the Seq2Seq or PreSumm model that it wraps."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from tf_summarizer.config import Config, Family, Train, key
from tf_summarizer.config.families import SMALL_T5, backbone_key
from tf_summarizer.config.plain import family_from_plain, to_plain
from tf_summarizer.data.reading import Record
from tf_summarizer.families.presumm.spec import PreSumm
from tf_summarizer.families.registry import register_family, spec_of
from tf_summarizer.families.seq2seq.spec import Seq2Seq
from tf_summarizer.families.spec import EarlierRun, Spec
from tf_summarizer.pretrained.description import Pretrained


@dataclass(frozen=True, kw_only=True)
class Meta(Family):
    """Learn adapters that adapt from a few examples. Each entry of `data.train` is one corpus."""

    _rows_by_corpus: ClassVar[bool] = True

    pretrained: str | None = backbone_key(
        SMALL_T5, "A T5 or BART name or folder, or a Seq2Seq or PreSumm run."
    )
    adapter_size: int | None = key(64, "The adapters' width; none to adapt every weight.", least=1)
    prefix: str | None = key(None, "Text put before each document. Unset: the model's own.")
    support_size: int = key(4, "Examples that an episode adapts on.", least=1)
    query_size: int = key(4, "Other examples that it is then judged on.", least=1)
    length_bands: int = key(1, "Tasks to split each corpus into, by the summaries' length.", least=1)
    style_bands: int = key(1, "Tasks to split each of those into, by how much the summaries copy.", least=1)
    inner_steps: int = key(4, "Updates on the support set.", least=1)
    inner_optimizer: Literal["adam", "sgd"] = key("adam", "Their rule. Its state is new in each episode.")
    inner_learning_rate: float = key(1e-3, "Their rate.", above=0)
    second_order: bool = key(False, "Differentiate through those updates. Slower, and needs more memory.")
    validation_steps: int = key(8, "Updates on the validation corpus before it is scored.", least=1)


class MetaSpec(Spec[Meta]):
    has_attention = True

    def _inner_options(self, earlier: dict[str, Any] | None) -> Family:
        """Those of the run that it started from, or else a plain Seq2Seq's, with Meta's own on top."""
        own = self.options
        inner = family_from_plain(earlier) if earlier else Seq2Seq(pretrained=own.pretrained, size=own.size)
        if isinstance(inner, Seq2Seq):
            prefix = inner.prefix if own.prefix is None else own.prefix
            inner = dataclasses.replace(inner, prefix=prefix, policy_weight=0.0, contrastive_weight=0.0)
        return dataclasses.replace(
            inner, dropout=own.dropout, adapter_size=own.adapter_size, lora_rank=own.lora_rank
        )

    def unwrapped(self, pretrained: Pretrained) -> Spec:
        return spec_of(self._inner_options(pretrained.wrapped))

    def source_backbone(self, sample: Sequence[Record]) -> Pretrained:
        return spec_of(self._inner_options(None)).source_backbone(sample)

    def parts_from(self, earlier: Spec) -> list[str]:
        return ["all"] if isinstance(earlier.options, Seq2Seq | PreSumm) else []

    def inherit(self, part: str, earlier: EarlierRun, config: Config, sample: Sequence[Record]) -> Pretrained:
        return dataclasses.replace(earlier.backbone, trained=True, wrapped=to_plain(earlier.spec.options))

    def prefix(self, pretrained: Pretrained) -> str:
        return self.unwrapped(pretrained).prefix(pretrained)

    def learning_rate(self, pretrained: Pretrained) -> float:
        return self.unwrapped(pretrained).learning_rate(pretrained)

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        return self.unwrapped(pretrained).decode_defaults(pretrained)

    def adaptation(self, train: Train) -> dict[str, Any]:
        """It goes on as its inner loop would, on batches of a support set."""
        rate = self.options.inner_learning_rate if self.options.inner_optimizer == "adam" else None
        return {"batch_size": self.options.support_size, "learning_rate": rate}


register_family(Meta, "tf_summarizer.families.meta.task:MetaTask", MetaSpec)
