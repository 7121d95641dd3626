"""Refining a draft: from left to right, mask each token and predict it again."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Decode
from tf_summarizer.data.batching import pad
from tf_summarizer.data.prompts import Prompt
from tf_summarizer.decoding.rules import reserved_bias
from tf_summarizer.decoding.searcher import IDS
from tf_summarizer.decoding.special_tokens import SpecialTokens
from tf_summarizer.families.draft_refine.model import DraftRefineModel
from tf_summarizer.families.draft_refine.task import DraftRefineTask
from tf_summarizer.inference.engine import Draft
from tf_summarizer.inference.tensorflow_engine import TensorFlowEngine
from tf_summarizer.results import OnProgress
from tf_summarizer.runtime.context import Context

_MARGIN = tf.TensorSpec([], tf.float32)


def masked_rewriting(model: DraftRefineModel, special_tokens: SpecialTokens) -> Callable[..., tf.Tensor]:
    """Graph code, from sources [B, S], drafts [B, L] and a margin to ids [B, L]."""
    ctx, end = Context(), special_tokens.end
    reserved = reserved_bias((*special_tokens.reserved, end), model.vocabulary)

    def refine(source: tf.Tensor, draft: tf.Tensor, margin: tf.Tensor) -> tf.Tensor:
        reading = model.read(source, ctx)

        def rewrite(position: tf.Tensor, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            rows = tf.where((text[:, position] >= 0) & tf.not_equal(text[:, position], end))[:, 0]
            own = tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), reading)
            texts = tf.gather(text, rows)
            logits = model.logits(
                own, model.refine(own, texts, tf.fill([tf.size(rows), 1], position), ctx), ctx
            )
            probabilities = tf.nn.softmax(logits)
            old, new = texts[:, position], tf.argmax(probabilities + reserved, 1, tf.int32)
            gain = tf.gather(probabilities, new, batch_dims=1) - tf.gather(probabilities, old, batch_dims=1)
            places = tf.stack([tf.cast(rows, tf.int32), tf.fill(tf.shape(rows), position)], 1)
            return position + 1, tf.tensor_scatter_nd_update(text, places, tf.where(gain > margin, new, old))

        last = tf.reduce_max(
            tf.reduce_sum(tf.cast((draft[:, 1:] >= 0) & tf.not_equal(draft[:, 1:], end), tf.int32), 1)
        )
        return tf.while_loop(lambda position, _: position <= last, rewrite, (tf.constant(1), draft))[1]

    return tf.function(refine, input_signature=[IDS, IDS, _MARGIN], autograph=False)


class DraftRefineEngine(TensorFlowEngine[DraftRefineTask]):
    @functools.cached_property
    def _rewrite(self) -> Callable[..., tf.Tensor]:
        return masked_rewriting(self.task.model, self.task.special_tokens)

    def refined_ids(self, source: Any, tokens: Any, decode: Decode) -> Any:
        """Drafts [B, L] of sources [B, S], rewritten. It also runs in a graph."""
        # No probability can exceed another by more than 1.
        is_on = self.task.options.refine and decode.refine_margin < 1
        return self._rewrite(source, tokens, decode.refine_margin) if is_on else tokens

    def refine(
        self, prompts: Sequence[Prompt], drafts: Sequence[Draft], decode: Decode, on_progress: OnProgress
    ) -> list[Draft] | None:
        if not self.task.options.refine:
            return None

        def rewrite(source: np.ndarray, indices: list[int]) -> np.ndarray:
            tokens = pad([np.asarray(drafts[index].tokens) for index in indices])
            return np.asarray(self.refined_ids(source, tokens, decode))

        refined = list(drafts)
        for indices, rows in self.in_batches(prompts, decode, rewrite):
            for index, ids in zip(indices, rows, strict=False):
                text = self.detokenize(ids, prompts[index])
                refined[index] = dataclasses.replace(drafts[index], text=text, tokens=ids[ids >= 0])
            on_progress(0)
        return refined
