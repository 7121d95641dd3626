"""The two ways to rewrite a draft. Each is graph code, from sources [B, S] and drafts [B, L] to ids."""

from collections.abc import Callable

import tensorflow as tf

from tf_summarizer.context import Context
from tf_summarizer.decoding.rules import SpecialTokens, reserved_bias
from tf_summarizer.families.draft_refine.edits import EDITS, KEEP, edited, surest_edits
from tf_summarizer.families.draft_refine.model import DraftRefineModel
from tf_summarizer.families.generation import IDS

_MARGIN, _LENGTH = tf.TensorSpec([], tf.float32), tf.TensorSpec([], tf.int32)
_ROUNDS = 3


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


def rounds_of_edits(model: DraftRefineModel, special_tokens: SpecialTokens) -> Callable[..., tf.Tensor]:
    """Each round makes the surest few edits, and then fills all their masks at once."""
    ctx, end, mask = Context(), special_tokens.end, model.mask_id
    reserved = reserved_bias((*special_tokens.reserved, end), model.vocabulary)
    assert mask is not None

    def edit(source: tf.Tensor, draft: tf.Tensor, margin: tf.Tensor, longest: tf.Tensor) -> tf.Tensor:
        reading = model.read(source, ctx)

        def filled(text: tf.Tensor) -> tf.Tensor:
            places = tf.where(tf.equal(text, mask))
            flat = tf.cast(places[:, 0], tf.int32) * tf.shape(text)[1] + tf.cast(places[:, 1], tf.int32)
            logits = model.logits(reading, model.read_whole(reading, text, ctx), ctx, flat)
            return tf.tensor_scatter_nd_update(text, places, tf.argmax(logits + reserved, 1, tf.int32))

        def one_round(_: tf.Tensor, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            logits = tf.reshape(model.edit_logits(reading, text, ctx), [tf.shape(text)[0], -1, len(EDITS)])
            edits = surest_edits(tf.nn.softmax(logits), text, end, margin)
            new = edited(text, edits, mask, longest)
            new = tf.cond(tf.reduce_any(tf.equal(new, mask)), lambda: filled(new), lambda: new)
            return tf.reduce_any(tf.not_equal(edits, KEEP)), tf.ensure_shape(new, [None, None])

        return tf.while_loop(
            lambda changed, _: changed, one_round, (True, draft), maximum_iterations=_ROUNDS
        )[1]

    return tf.function(edit, input_signature=[IDS, IDS, _MARGIN, _LENGTH], autograph=False)
