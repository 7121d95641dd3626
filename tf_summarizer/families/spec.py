"""What the rest of the package must know about a family before TensorFlow is imported."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from tf_summarizer.config import Config, Decode, Family, Group, Train
from tf_summarizer.config.changes import check_same_shape
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.families.extracts import summary_chances
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.model_types import first_position
from tf_summarizer.pretrained.random_start import random_start

Options = TypeVar("Options", bound=Family)

_ADAPTER_RATE, _RANDOM_START_RATE = 1e-3, 5e-4
_GREEDY = {
    **{"beam_size": 1, "min_length": 0, "length_penalty": 1.0, "length_form": "power", "beam_stop": "likely"},
    **{"no_repeat_ngram_size": 0, "temperature": 0.0, "top_k": 0, "top_p": 1.0},
}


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
    writes_text: ClassVar[bool] = True  # false if it only chooses among the source's sentences
    has_new_decoder: ClassVar[bool] = False  # even on a published encoder, it must learn to write
    marks_sentences: ClassVar[bool] = False  # each source sentence has its own [CLS] and [SEP]
    has_attention: ClassVar[bool] = False  # `summarize(attention=True)` works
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

    def backbone(
        self, config: Config, sample: Sequence[Record] = (), records: Iterable[Record] = ()
    ) -> Pretrained:
        """All that a new run is built on, when it starts from no earlier run."""
        source = self.source_backbone(sample)
        both = dataclasses.replace(source, target=self.target_backbone(sample, source))
        return self.with_data_stats(both, config, sample, records)

    def with_data_stats(
        self, pretrained: Pretrained, config: Config, sample: Sequence[Record], records: Iterable[Record]
    ) -> Pretrained:
        """The family's own, and those that any family needs."""
        if (
            config.data.long_documents == "select"
            and self.options.summarizes
            and pretrained.stats.summary_chances is None
        ):
            pretrained = pretrained.with_stats(summary_chances=summary_chances(sample, config.data.language))
        return self.fitted_to_data(pretrained, config, sample, records)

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

    # Values for the keys that a config leaves unset

    def prefix(self, pretrained: Pretrained) -> str:
        """The text that goes before each document."""
        return ""

    def prompt(self, pretrained: Pretrained) -> str:
        """What the model is given, with `{document}` for each document."""
        return self.prefix(pretrained) + "{document}"

    def longest_source(self, pretrained: Pretrained) -> int:
        """The most tokens that `data.max_source_length` is given when it is unset."""
        return pretrained.max_length

    def longest_target(self, pretrained: Pretrained, source_length: int) -> int:
        return pretrained.writer.max_length

    def learning_rate(self, pretrained: Pretrained) -> float:
        """The peak rate without adapters."""
        return _RANDOM_START_RATE if pretrained.is_random else pretrained.model_type.learning_rate

    def training_need(self, pretrained: Pretrained) -> float:
        """How much training it needs, where fine-tuning a whole published model needs 1."""
        if pretrained.trained:
            return 1
        return 10 if pretrained.is_random else 3 if self.has_new_decoder else 1

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        """The `decode` keys in which the family differs from plain greedy search."""
        return {}

    def adaptation(self, train: Train) -> dict[str, Any]:
        """The `train` keys with which `adapt` tunes a run that was trained with `train`."""
        groups = {name: Group(learning_rate=group.learning_rate) for name, group in train.groups.items()}
        return {"batch_size": 4, "learning_rate": train.learning_rate, "groups": groups}

    def resolve(self, config: Config, pretrained: Pretrained) -> Config:
        """`config` with its rate and its `decode` keys filled in."""
        usual = _ADAPTER_RATE if self.options.adapter_size else self.learning_rate(pretrained)
        if self.options.lora_rank:
            usual = min(10 * usual, _ADAPTER_RATE)
        train = dataclasses.replace(config.train, learning_rate=config.train.learning_rate or usual)
        as_trained = {
            "max_length": config.data.max_target_length - 1,
            "long_documents": config.data.long_documents,
        }
        defaults = _GREEDY | as_trained if self.writes_text else {}
        decode = _filled_in(config.decode, defaults | self.decode_defaults(pretrained))
        return dataclasses.replace(config, train=train, decode=decode)


def published_decoding(own: Mapping[str, Any]) -> dict[str, Any]:
    """The `decode` keys that mean what these generation settings mean in transformers."""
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
            name: own.get(name, usual) for name, usual in (("temperature", 1), ("top_k", 50), ("top_p", 1))
        }
    return defaults


def _filled_in(decode: Decode, defaults: dict[str, Any]) -> Decode:
    unset = {name: value for name, value in defaults.items() if getattr(decode, name) is None}
    return dataclasses.replace(decode, **unset)


def _with_room_for_sentences(pretrained: Pretrained, config: Config) -> Pretrained:
    """Enough positions for the source, and two segments. Added rows start as copies of a table's last."""
    architecture = pretrained.architecture
    positions = config.data.max_source_length + first_position(architecture)
    grown = {
        "max_position_embeddings": max(architecture["max_position_embeddings"], positions),
        "type_vocab_size": max(architecture.get("type_vocab_size", 2), 2),
        "grown": True,
    }
    return dataclasses.replace(pretrained, architecture=architecture | grown)
