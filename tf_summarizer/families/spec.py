"""What the rest of the package must know about a family before TensorFlow is imported."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from tf_summarizer.config import Config, Family, Group, Train
from tf_summarizer.config.changes import check_same_shape
from tf_summarizer.data.prompts import Prompter, SentencePrompter
from tf_summarizer.data.reading import Record
from tf_summarizer.decoding.special_tokens import SpecialTokens
from tf_summarizer.errors import InputError
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.model_types import first_position
from tf_summarizer.pretrained.random_start import random_start

Options = TypeVar("Options", bound=Family)

_RANDOM_START_RATE = 5e-4


@dataclasses.dataclass(frozen=True)
class EarlierRun:
    """A run that a new one starts from."""

    label: str
    spec: "Spec"  # of the model whose weights it holds
    backbone: Pretrained


class Spec(Generic[Options]):
    """A family's options, and what follows from them. The defaults suit one that writes with a BERT."""

    gives: ClassVar[tuple[str, ...]] = ()  # the parts that another family can start from, such as "encoder"
    takes: ClassVar[tuple[str, ...]] = ()  # the parts that it can take from another, the largest first
    exports: ClassVar[tuple[str, ...]] = ()  # the formats that can hold it
    has_new_decoder: ClassVar[bool] = False  # even on a published encoder, it must learn to write
    marks_sentences: ClassVar[bool] = False  # each source sentence has its own [CLS] and [SEP]
    has_latent_space: ClassVar[bool] = False  # its run can encode texts and decode latents

    def __init__(self, options: Options) -> None:
        self.options = options

    @property
    def name(self) -> str:
        return type(self.options).__name__

    def unwrapped(self, pretrained: Pretrained) -> "Spec":
        """The spec of the model that holds the weights. Only a family that wraps another has two."""
        return self

    # What it is built on. `sample` is always some of the training `records`.

    def source_backbone(self, sample: Sequence[Record]) -> Pretrained:
        """The model that `pretrained` or `size` describes."""
        if self.options.size is not None:
            sides = ["document"] if self.options.translates else ["document", "summary"]
            return random_start("bert", self.options.size, sample, *sides)
        return fetch(str(self.options.pretrained), "encoder", self.name, " For T5 or BART, use Seq2Seq.")

    def target_backbone(self, sample: Sequence[Record], source: Pretrained) -> Pretrained | None:
        """The second model of a family that writes with a tokenizer of its own."""
        return None

    def fitted_to_data(
        self, pretrained: Pretrained, config: Config, sample: Sequence[Record], records: Iterable[Record]
    ) -> Pretrained:
        """Add the family's `DataStats`. Those that an earlier run's weights depend on must stay."""
        return _with_room_for_sentences(pretrained, config) if self.marks_sentences else pretrained

    def backbone(self, sample: Sequence[Record] = ()) -> Pretrained:
        """The published or random models that a new run starts from."""
        source = self.source_backbone(sample)
        return dataclasses.replace(source, target=self.target_backbone(sample, source))

    # What it can inherit from an earlier run

    def parts_from(self, earlier: "Spec") -> list[str]:
        """The parts that fit, the largest first."""
        whole = ["all"] if earlier.name == self.name else []
        return whole + [part for part in self.takes if part in earlier.gives]

    def inherit(self, part: str, earlier: EarlierRun, config: Config, sample: Sequence[Record]) -> Pretrained:
        """What the new run is built on, when it takes this part."""
        theirs = earlier.backbone
        if part == "all":
            check_same_shape(earlier.spec.options, self.options, earlier.label)
            return dataclasses.replace(theirs, trained=True)
        if part == "encoder":
            return theirs.as_new_part(self.target_backbone(sample, theirs))
        if config.train.init_from is None:
            raise InputError(
                "With only a run's decoder, model.pretrained names the encoder. Use train.init_from."
            )
        return dataclasses.replace(self.source_backbone(sample), target=theirs.target)

    def inherits_weight(self, part: str, name: str) -> bool:
        """Whether this part includes the weight of this name in the earlier run's checkpoint."""
        return part == "all" or name.startswith(f"{part}.")

    # How it is asked, and how it answers

    def prompter(self, pretrained: Pretrained, limit: int) -> Prompter:
        return (SentencePrompter if self.marks_sentences else Prompter)(pretrained.tokenizer, limit)

    def special_tokens(self, pretrained: Pretrained) -> SpecialTokens:
        tokenizer, architecture = pretrained.writer.tokenizer, pretrained.writer.architecture
        # GPT-2's tokenizer puts no markers around a text.
        start = tokenizer.opening[0] if tokenizer.opening else architecture["bos_token_id"]
        end = tokenizer.closing[-1] if tokenizer.closing else architecture["eos_token_id"]
        return SpecialTokens(
            start, end, tuple(sorted(tokenizer.reserved(architecture["vocab_size"]) - {end}))
        )

    def positions(self, pretrained: Pretrained, source_length: int) -> tuple[int | None, int | None]:
        """The most tokens of a source and of a target that it has positions for. None is no limit."""
        return None, None

    # Values for the keys that a config leaves unset

    def longest_source(self, pretrained: Pretrained) -> int:
        """The most tokens that `data.max_source_length` is given when it is unset."""
        return pretrained.max_length

    def learning_rate(self, pretrained: Pretrained) -> float:
        """The peak rate without adapters."""
        return _RANDOM_START_RATE if pretrained.is_random else pretrained.model_type.learning_rate

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        """The `decode` keys in which the family differs from plain greedy search."""
        return {}

    def adaptation(self, train: Train) -> dict[str, Any]:
        """The `train` keys with which `adapt` tunes a run that was trained with `train`."""
        groups = {name: Group(learning_rate=group.learning_rate) for name, group in train.groups.items()}
        return {"batch_size": 4, "learning_rate": train.learning_rate, "groups": groups}


def _with_room_for_sentences(pretrained: Pretrained, config: Config) -> Pretrained:
    """Enough positions for the source, and two segments. Added rows start as copies of a table's last."""
    architecture = pretrained.architecture
    positions = (config.data.max_source_length or 512) + first_position(architecture)
    grown = {
        "max_position_embeddings": max(architecture["max_position_embeddings"], positions),
        "type_vocab_size": max(architecture.get("type_vocab_size", 2), 2),
        "grown": True,
    }
    return dataclasses.replace(pretrained, architecture=architecture | grown)


def check_markers(pretrained: Pretrained) -> None:
    if not pretrained.tokenizer.opening or not pretrained.tokenizer.closing:
        raise InputError(f"{pretrained.label} lacks a [CLS] or [SEP] token. Use its own tokenizer.")
