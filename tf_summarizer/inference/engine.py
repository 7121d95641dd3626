"""What runs a model: prompts in, drafts out."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_summarizer.config import Decode
from tf_summarizer.data.prompts import Prompt
from tf_summarizer.errors import InputError
from tf_summarizer.results import OnProgress


@dataclasses.dataclass(frozen=True)
class Draft:
    text: str
    stop_reason: str = "end"
    tokens: np.ndarray | None = None  # the start marker, the text's ids and any end marker
    likelihood: float = 0.0  # the mean log-probability of a token
    details: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # further fields of its `Result`


class Engine(abc.ABC):
    counts_words = False  # whether its drafts already follow `decode.words`

    @abc.abstractmethod
    def draft(self, prompts: Sequence[Prompt], decode: Decode, on_progress: OnProgress) -> list[list[Draft]]:
        """`decode.candidates` drafts for each prompt: the beam or greedy one, and then samples."""

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """It differs between two models that may write differently."""

    def keep_drafts_in(self, file: Path) -> None:  # noqa: B027
        """An engine whose drafts cost money stores each at once, and does not ask for it again."""

    def refine(
        self, prompts: Sequence[Prompt], drafts: Sequence[Draft], decode: Decode, on_progress: OnProgress
    ) -> list[Draft] | None:
        """Each draft rewritten, or None if the model has no second stage."""
        return None

    def attention(self, prompt: Prompt, draft: Draft, stage: str) -> dict[str, Any]:
        """The draft's `tokens`, the `source_tokens`, and the `weights` [T, S] that it gave them."""
        raise InputError("This model gives no attention over its input. Leave that option out.")
