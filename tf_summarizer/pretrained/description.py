"""A model's architecture, tokenizer and weight files, and how a run directory stores them."""

import dataclasses
import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tf_summarizer.config.migrations import FORMAT_VERSION, migrated
from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.data.vocabulary import NewTokens, extended
from tf_summarizer.errors import InputError
from tf_summarizer.pretrained.model_types import MODEL_TYPES, ModelType, first_position
from tf_summarizer.pretrained.peft import PeftAdapter

RANDOM = "random weights"  # the label of a model that no one has trained
ALTERED = "altered"  # a key in an architecture whose weights are not just those published under its label


@dataclass(frozen=True)
class DataStats:
    """What a model took from its training data, and needs again whenever it is loaded."""

    sentences: int | None = None  # how many the references usually have
    topic_words: list[int] | None = None  # the token ids that a topic model knows
    target_tokens: list[int] | None = None  # the token ids that the target language uses
    users: list[str] | None = None
    items: list[str] | None = None
    summary_chances: dict[str, float] | None = None  # that a document's word is in its summary
    selector: dict[str, Any] | None = None  # the fields of the `Selector` that chooses passages
    needs_request: bool | None = None  # whether nearly all rows had a request; None if none had
    requests: list[str] | None = None  # all that were made, if there were few kinds
    topics: dict[str, Any] | None = None  # the fields of the `Topics` that say what each of those is about
    reads_digits: bool | None = None  # whether a document's spoken numbers are given to it as digits
    cuts_comparisons: bool | None = None  # whether it learns none with a figure that it does not read
    lexicon: dict[str, dict[str, float]] | None = None  # the words that summaries add, for the checker


@dataclass(frozen=True)
class Pretrained:
    label: str
    architecture: dict[str, Any]  # the keys of a Hugging Face config.json
    generation: dict[str, Any]  # the keys of its generation_config.json
    tokenizer: Tokenizer
    weight_files: tuple[Path, ...] = ()
    target: "Pretrained | None" = None  # a second model, with its own tokenizer, for the text that is written
    stats: DataStats = field(default_factory=DataStats)
    trained: bool = False  # whether all the weights come from an earlier run
    wrapped: dict[str, Any] | None = None  # that run's `model` section, for a family that wraps it
    new_tokens: NewTokens = field(default_factory=dict)  # added for this run; its first weights lack them
    adapter: PeftAdapter | None = None  # added to the weights in `weight_files`

    @property
    def is_random(self) -> bool:
        return self.label == RANDOM

    @property
    def model_type(self) -> ModelType:
        return MODEL_TYPES[self.architecture["model_type"]]

    @property
    def is_causal(self) -> bool:
        """Whether it continues its prompt, with no encoder."""
        return self.model_type.kind in ("causal", "decoder")

    @property
    def writer(self) -> "Pretrained":
        """The model whose tokenizer spells the output."""
        return self.target or self

    @property
    def max_length(self) -> int:
        """The most tokens that it has positions for. T5 has no such table, and was trained on 512."""
        if "max_position_embeddings" in self.architecture:
            return self.architecture["max_position_embeddings"] - first_position(self.architecture)
        return self.architecture.get("n_positions", 512)

    @property
    def end_tokens(self) -> list[int]:
        """Those that its generation settings name."""
        ends = self.generation.get("eos_token_id", [])
        return ends if isinstance(ends, list) else [ends]

    def as_new_part(self, target: "Pretrained | None") -> "Pretrained":
        """This backbone as one part of a new model, without what its earlier run added."""
        return dataclasses.replace(self, target=target, stats=DataStats(), trained=False, wrapped=None)

    def with_characters(self, characters: Sequence[str]) -> "Pretrained":
        """With tokens for these. T5's table has a few spare rows, and any table can grow."""
        if not characters:
            return self
        tokenizer, new_tokens = extended(self.tokenizer, characters)
        architecture = self.architecture | {
            "vocab_size": max(self.architecture["vocab_size"], tokenizer.size),
            ALTERED: True,
        }
        return dataclasses.replace(
            self, tokenizer=tokenizer, architecture=architecture, new_tokens=new_tokens
        )

    def with_stats(self, **stats: Any) -> "Pretrained":
        return dataclasses.replace(self, stats=dataclasses.replace(self.stats, **stats))

    def save(self, folder: Path, with_weights: bool = False) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        description = {"label": self.label, "architecture": self.architecture, "generation": self.generation}
        (folder / "model.json").write_text(json.dumps(description, indent=1))
        self.tokenizer.save(folder)
        facts = dataclasses.asdict(self.stats) | {"trained": self.trained or None, "model": self.wrapped}
        if known := {name: value for name, value in facts.items() if value is not None}:
            (folder / "facts.json").write_text(json.dumps(known | {"format_version": FORMAT_VERSION}))
        if self.target is not None:
            self.target.save(folder / "target")
        for file in self.weight_files if with_weights else ():
            shutil.copyfile(file, folder / file.name)

    @classmethod
    def load(cls, folder: Path) -> "Pretrained":
        """Read what `save` wrote."""
        try:
            description, tokenizer = json.loads((folder / "model.json").read_bytes()), Tokenizer.load(folder)
            has_facts = (folder / "facts.json").exists()
            facts = json.loads((folder / "facts.json").read_bytes()) if has_facts else {}
        except (OSError, ValueError) as error:
            raise InputError(
                f"{folder} is damaged ({error}). Copy the run directory again, whole."
            ) from error
        facts = migrated(facts, folder)
        del facts["format_version"]
        return cls(
            **description,
            tokenizer=tokenizer,
            weight_files=tuple(sorted(folder.glob("*.safetensors"))),
            target=cls.load(folder / "target") if (folder / "target").exists() else None,
            trained=facts.pop("trained", False),
            wrapped=facts.pop("model", None),
            stats=DataStats(**facts),
        )
