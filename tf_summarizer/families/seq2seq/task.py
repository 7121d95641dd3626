"""Fine-tuning an encoder-decoder: T5, mT5, BART or PEGASUS."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Seq2Seq
from tf_summarizer.data.cache import Example
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.families.task import with_adapters
from tf_summarizer.models.backbones import backbone_class
from tf_summarizer.models.encoder_decoder import EncoderDecoder
from tf_summarizer.models.layers import Projection
from tf_summarizer.objectives.likelihood import left_to_right
from tf_summarizer.objectives.outputs import Outputs
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch
from tf_summarizer.training.stages import Stage, within_cpu_memory


class Seq2SeqTask(GeneratingTask[Seq2Seq, EncoderDecoder]):
    def build(self) -> EncoderDecoder:
        architecture = with_adapters(self.pretrained, self.options)
        return backbone_class(architecture)(architecture, self.options.dropout)

    def backbones(self) -> list[tuple[Any, Pretrained]]:
        return [(self.model, self.pretrained)]

    def stages(self, examples: Sequence[Example], lengths: np.ndarray, update_size: int) -> list[Stage]:
        (stage,) = super().stages(examples, lengths, update_size)
        return [within_cpu_memory(stage, self.model.count_params())]

    def forward(self, batch: Batch, ctx: Context) -> Outputs:
        model, reading = self.model, self.model.read(batch["source"], ctx)

        def logits_at(inputs: tf.Tensor, places: tf.Tensor, ctx: Context) -> Projection:
            return model.projection(tf.gather(model.teacher_force(reading, inputs, ctx), places), ctx)

        return {"decoder": left_to_right(logits_at)}
