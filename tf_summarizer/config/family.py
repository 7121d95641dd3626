"""The `model` section: the keys that every family has."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from tf_summarizer.config.schema import Section, key
from tf_summarizer.errors import InputError

SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SMALL_T5 = "google-t5/t5-small"


def backbone_key(default: str | None, doc: str, part: str = "encoder") -> Any:
    """Declare a key that names a published model, or its folder."""
    return key(default, doc, backbone=part, location=True)


@dataclass(frozen=True, kw_only=True)
class Size(Section):
    """The shape of a model that starts from random weights."""

    _prefix: ClassVar[str] = "model.size."

    layers: int = key(4, "Layers in each stack.", least=1)
    width: int = key(256, "Hidden size.", least=2)
    heads: int = key(4, "Attention heads.", least=1)
    feed_forward: int = key(1024, "Inner size of the feed-forward layers.", least=1)
    positions: int = key(512, "Longest sequence.", least=8)
    vocabulary: int = key(8000, "Most entries in the BPE tokenizer learned from the data.", least=261)

    def _check(self) -> None:
        if self.width % self.heads:
            raise InputError(f"model.size.width ({self.width}) must be a multiple of heads ({self.heads}).")


@dataclass(frozen=True, kw_only=True)
class Family(Section):
    """Keys that every family has."""

    _prefix: ClassVar[str] = "model."
    row_kind: ClassVar[str] = "pairs"  # what the reader looks for: pairs, sentences, dialogs or reviews
    rows_by_corpus: ClassVar[bool] = False  # whether each entry of `data.train` stays a corpus of its own
    writes_text: ClassVar[bool] = True  # false if it only chooses among the source's sentences
    measures: ClassVar[tuple[str, ...]] = ()  # its own scores, which the monitor may use

    pretrained: str | None = backbone_key(
        SMALL_ENCODER, "An encoder's name or folder, or a run; none for random weights."
    )
    size: Size | None = key(None, "The shape of a random start. Needs `pretrained=None`.", backbone="encoder")
    dropout: float | None = key(None, "Every dropout rate. Unset: the model's own.", least=0, below=1)
    adapter_size: int | None = key(
        None, "Add adapters this wide, and freeze the rest but the norms.", least=1
    )
    lora_rank: int | None = key(
        None, "Add LoRA of this rank to each linear layer, and freeze the rest.", least=1
    )

    def _check(self) -> None:
        if (self.pretrained is None) == (self.size is None):
            raise InputError(
                "Set exactly one of model.pretrained and model.size: "
                "a random start needs pretrained=None and a size."
            )

    @property
    def freezes_base(self) -> bool:
        return bool(self.adapter_size or self.lora_rank)

    @property
    def summarizes(self) -> bool:
        """Whether sentences taken from the source are a fair baseline."""
        return self.row_kind == "pairs" and not self.translates

    @property
    def translates(self) -> bool:
        """Whether the output is in another language, and so is scored with BLEU."""
        return False

    def without_noise(self) -> Self:
        """These options for the capacity check: no dropout, and no loss that cannot reach zero."""
        return dataclasses.replace(self, dropout=0.0)
