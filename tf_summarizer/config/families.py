"""The `model` section: the keys that families share, and the registry of their options classes."""

import dataclasses
import importlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from tf_summarizer.config.schema import Section, key
from tf_summarizer.errors import InputError

SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SMALL_T5 = "google-t5/t5-small"

# Each built-in family, and its folder in `families/`. The folder's spec.py registers it on first use.
_BUILT_IN = {
    "Seq2Seq": "seq2seq",
    "CausalLM": "causal_lm",
    "DraftRefine": "draft_refine",
    "Extractive": "extractive",
    "PreSumm": "presumm",
    "Meta": "meta",
    "VAE": "latent",
    "Dialog": "latent",
    "ReviewGenerator": "review",
}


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
    _rows: ClassVar[str] = "pairs"  # what the reader looks for: pairs, sentences, dialogs or reviews
    _rows_by_corpus: ClassVar[bool] = False  # whether each entry of `data.train` stays a corpus of its own
    _measures: ClassVar[tuple[str, ...]] = ()  # its own scores, which the monitor may use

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
    def _freezes_base(self) -> bool:
        return bool(self.adapter_size or self.lora_rank)

    @property
    def _summarizes(self) -> bool:
        """Whether sentences taken from the source are a fair baseline."""
        return self._rows == "pairs" and not self._translates

    @property
    def _translates(self) -> bool:
        """Whether the output is in another language, and so is scored with BLEU."""
        return False

    def _without_noise(self) -> Self:
        """These options for the capacity check: no dropout, and no loss that cannot reach zero."""
        return dataclasses.replace(self, dropout=0.0)


@dataclass(frozen=True, kw_only=True)
class Rewarded(Family):
    """Keys of the families that can train with the self-critical policy gradient."""

    policy_weight: float = key(0.0, "The policy gradient's share of the loss; 0 is off.", least=0, most=1)
    reward: Literal["rougeL", "rouge", "bertscore"] = key("rougeL", "What the policy gradient raises.")
    policy_samples: int = key(
        1,
        "Its samples for each row. One is held to the greedy text, and more to each other.",
        least=1,
        most=32,
    )
    policy_temperature: float = key(1.0, "Below 1, those samples stay nearer the likeliest text.", above=0)
    policy_limit_penalty: float = key(
        0.0, "Taken off the reward, which is at most 1, of a text that reaches the length limit.", least=0
    )

    def _without_noise(self) -> Self:
        return dataclasses.replace(super()._without_noise(), policy_weight=0.0)


@dataclass(frozen=True, kw_only=True)
class LatentDecoder(Family):
    """Keys of the families that steer GPT-2 with a latent vector."""

    latent_size: int = key(32, "Numbers in GPT-2's latent vector.", least=1)
    injection: Literal["both", "memory", "embedding"] = key("both", "How the latent enters GPT-2.")
    freeze_words: bool = key(False, "Keep GPT-2's word table fixed, which saves a third of the time.")


class _Registry(Mapping[str, type[Family]]):
    """Each family's options class, by its name."""

    def __init__(self) -> None:
        self._classes: dict[str, type[Family]] = {}

    def add(self, options: type[Family]) -> None:
        name = options.__name__
        if name in _BUILT_IN and options.__module__ != self._module(name):
            raise InputError(f"{name} is the name of a built-in family. Give your class another name.")
        self._classes[name] = options

    @staticmethod
    def _module(name: str) -> str:
        return f"tf_summarizer.families.{_BUILT_IN[name]}.spec"

    def __getitem__(self, name: str) -> type[Family]:
        if name in _BUILT_IN:
            importlib.import_module(self._module(name))
        return self._classes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_BUILT_IN | self._classes)

    def __len__(self) -> int:
        return len(_BUILT_IN | self._classes)


FAMILIES = _Registry()
BUILT_IN_NAMES = tuple(_BUILT_IN)


def __getattr__(name: str) -> type[Family]:
    if name not in _BUILT_IN:
        raise AttributeError(f"tf_summarizer.config has no attribute '{name}'")
    return FAMILIES[name]
