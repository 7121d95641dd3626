"""Fine-tuning T5 and BART."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Seq2Seq
from tf_summarizer.decoding.rules import SpecialTokens
from tf_summarizer.families.generation import ByPass, GeneratingTask
from tf_summarizer.models.backbones import backbone_class
from tf_summarizer.models.encoder_decoder import EncoderDecoder
from tf_summarizer.objectives.likelihood import left_to_right
from tf_summarizer.objectives.outputs import Outputs
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch


class Seq2SeqTask(GeneratingTask[Seq2Seq, EncoderDecoder]):
    def build(self) -> EncoderDecoder:
        architecture = self._architecture(self.pretrained)
        return backbone_class(architecture)(architecture, self.options.dropout)

    def backbones(self) -> list[tuple[Any, Pretrained]]:
        return [(self.model, self.pretrained)]

    @functools.cached_property
    def special_tokens(self) -> SpecialTokens:
        generation, end = self.pretrained.generation, self.tokenizer.closing[-1]
        reserved = self.tokenizer.reserved(self.model.vocabulary) - {end}
        if not self.pretrained.is_random:
            # Published BARTs often open with several <s>. A ban would change their summaries.
            reserved -= set(self.tokenizer.opening)
        reserved |= set(generation.get("suppress_tokens", ())) - {end}
        return SpecialTokens(
            start=generation.get(
                "decoder_start_token_id", end if self.pretrained.model_type.starts_with_end else 0
            ),
            end=end,
            reserved=tuple(sorted(reserved)),
            forced_first=generation.get("forced_bos_token_id"),
            end_at_limit="forced_eos_token_id" in generation,
        )

    def forward(self, batch: Batch, ctx: Context) -> Outputs:
        model, reading = self.model, self.model.read(batch["source"], ctx)

        def logits_at(inputs: tf.Tensor, places: tf.Tensor, ctx: Context) -> tf.Tensor:
            return model.logits(tf.gather(model.teacher_force(reading, inputs, ctx)[0], places), ctx)

        return {"decoder": left_to_right(logits_at)}

    def _attention(self, source: np.ndarray, texts: ByPass) -> ByPass:
        reading = self.model.read(tf.constant(source), Context())
        _, weights = self.model.teacher_force(reading, tf.constant(texts["summary"][:, :-1]), Context())
        return {"summary": weights.numpy().mean(1)}
