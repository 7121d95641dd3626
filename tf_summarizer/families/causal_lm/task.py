"""Fine-tuning a language model, with only the summary in the loss."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import tensorflow as tf

from tf_summarizer.config import CausalLM
from tf_summarizer.data.chat import Frame
from tf_summarizer.data.prompts import framed
from tf_summarizer.data.reading import Record
from tf_summarizer.data.tokenizer import Encoded
from tf_summarizer.decoding.rules import SpecialTokens
from tf_summarizer.errors import InputError
from tf_summarizer.families.causal_lm.model import LanguageModel
from tf_summarizer.families.causal_lm.spec import CausalLMSpec
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.objectives.likelihood import left_to_right
from tf_summarizer.objectives.outputs import Outputs
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch


class CausalLMTask(GeneratingTask[CausalLM, LanguageModel]):
    def build(self) -> LanguageModel:
        return LanguageModel(self._architecture(self.pretrained), self.options.dropout)

    def backbones(self) -> list[tuple[Any, Pretrained]]:
        return [(self.model, self.pretrained)]

    @functools.cached_property
    def frame(self) -> Frame:
        return cast(CausalLMSpec, self.spec).frame(self.pretrained)

    @functools.cached_property
    def special_tokens(self) -> SpecialTokens:
        end, banned = self.frame.end, self.pretrained.generation.get("suppress_tokens", ())
        # The start marker is never read, so any id that is no text will do.
        return SpecialTokens(
            end, end, tuple(sorted({*self.tokenizer.reserved(self.vocabulary), *banned} - {end}))
        )

    def _target_positions(self) -> int:
        return self.spec.longest_target(self.pretrained, self.config.data.max_source_length)

    def _check_length(self, name: str, length: int, positions: int | None) -> None:
        if name != "data.max_source_length" and positions is not None and length > positions:
            raise InputError(
                f"{name} is {length}, but data.max_source_length leaves only {positions} of the model's "
                f"{self.pretrained.max_length} positions. Lower one of them."
            )
        super()._check_length(name, length, positions)

    def _sources(self, records: Sequence[Record]) -> list[Encoded]:
        documents = [record["document"] for record in records]
        return framed(documents, self.frame, self.tokenizer, self.config.data.max_source_length)

    def _targets(self, records: Sequence[Record]) -> list[np.ndarray]:
        """After a plain prompt, a summary starts with a space, as running text does."""
        gap = "" if self.tokenizer.chat is not None or self.frame.after[-1:].isspace() else " "
        return super()._targets([{"summary": gap + record["summary"]} for record in records])

    def encoding_key(self) -> list[Any]:
        return [*super().encoding_key(), dataclasses.asdict(self.frame)]

    def forward(self, batch: Batch, ctx: Context) -> Outputs:
        model, reading = self.model, self.model.read(batch["source"], ctx)

        def logits_at(inputs: tf.Tensor, places: tf.Tensor, ctx: Context) -> tf.Tensor:
            return model.decoder.logits(tf.gather(model.teacher_force(reading, inputs, ctx), places), ctx)

        return {"decoder": left_to_right(logits_at)}
