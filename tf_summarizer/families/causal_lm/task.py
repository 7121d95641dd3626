"""Fine-tuning a language model, with only the summary in the loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.config import CausalLM
from tf_summarizer.data.reading import Record
from tf_summarizer.families.causal_lm.model import LanguageModel
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.families.task import with_adapters
from tf_summarizer.models.layers import Projection
from tf_summarizer.objectives.likelihood import left_to_right
from tf_summarizer.objectives.outputs import Outputs
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch


class CausalLMTask(GeneratingTask[CausalLM, LanguageModel]):
    def build(self) -> LanguageModel:
        return LanguageModel(with_adapters(self.pretrained, self.options), self.options.dropout)

    def backbones(self) -> list[tuple[Any, Pretrained]]:
        return [(self.model, self.pretrained)]

    def targets(self, records: Sequence[Record]) -> list[np.ndarray]:
        """After a plain prompt, a summary starts with a space, as running text does."""
        gap = "" if self.tokenizer.chat is not None or self.prompter.template[-1:].isspace() else " "
        return super().targets([{"summary": gap + record["summary"]} for record in records])

    def forward(self, batch: Batch, ctx: Context) -> Outputs:
        model, source, block = self.model, batch["source"], self.model.decoder.block_config
        # Samples share one reading of their prompt, and stored runs drew their dropout masks for one.
        reads_first = self.options.policy_weight or block.dropout or block.attention_dropout
        reading = model.read(source, ctx) if reads_first else None

        def logits_at(inputs: tf.Tensor, places: tf.Tensor, ctx: Context) -> Projection:
            if reading is None:
                return model.decoder.projection(model.in_one_pass(source, inputs, places, ctx), ctx)
            return model.decoder.projection(tf.gather(model.teacher_force(reading, inputs, ctx), places), ctx)

        return {"decoder": left_to_right(logits_at)}
