"""Rewriting a draft. It is graph code, from sources [B, S] and drafts [B, L] to ids."""

from collections.abc import Callable

import tensorflow as tf

from tf_summarizer.decoding.rules import SpecialTokens, reserved_bias
from tf_summarizer.families.draft_refine.model import DraftRefineModel
from tf_summarizer.families.generation import IDS
from tf_summarizer.runtime.context import Context

_MARGIN = tf.TensorSpec([], tf.float32)


def masked_rewriting(model: DraftRefineModel, special_tokens: SpecialTokens) -> Callable[..., tf.Tensor]:
    """The paper's way: from left to right, mask each token and predict it again."""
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
