"""Several drafts of each document, made ready for the ranker."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Decode
from tf_summarizer.decoding.ranking import REASONS, Drafts
from tf_summarizer.decoding.rules import Settings
from tf_summarizer.decoding.search import Found


class Sources(NamedTuple):
    """A batch of documents, as arrays or as a graph's tensors."""

    ids: Any  # [B, S]
    lengths: Any  # [B]
    seeds: Any  # [B]
    documents: Any  # [B]: their text
    spell: Callable[[tf.Tensor, tf.Tensor], Any]  # written ids [N, L], and each one's document, to text [N]


def draw_drafts(
    search: Callable[[Settings], Callable[..., Found]], sources: Sources, decode: Decode
) -> tuple[tf.Tensor, Drafts]:
    """The search's own text and then samples, N in all: their ids [B, N, L], and what a ranker reads."""
    settings, inputs = Settings.of(decode), (sources.ids, sources.lengths, sources.seeds)
    first = search(settings)(*inputs)
    others = search(settings.for_drafts(decode.candidates - 1, decode.seed))(*inputs)
    tokens, scores, capped = (
        tf.concat([one[:, None], rest], 1) for one, rest in zip(first, others, strict=True)
    )
    lengths = tf.reduce_sum(tf.cast(tokens[..., 1:] >= 0, tf.float32), 2)
    documents = tf.convert_to_tensor(sources.documents)
    texts = sources.spell(
        tf.reshape(tokens, [-1, settings.max_length + 1]), tf.repeat(documents, decode.candidates)
    )
    texts = tf.reshape(texts, [-1, decode.candidates])
    likelihoods = scores * settings.length_divisor(lengths) / lengths
    return tokens, Drafts(documents, texts, likelihoods, capped)


def unpadded(tokens: tf.Tensor) -> tf.Tensor:
    return tokens[:, : tf.maximum(tf.reduce_max(tf.reduce_sum(tf.cast(tokens >= 0, tf.int32), 1)), 2)]


def explained(leads: np.ndarray) -> dict[str, float] | None:
    """The largest first. None when the first draft was kept."""
    ordered = sorted(zip(REASONS, leads.tolist(), strict=True), key=lambda pair: -pair[1])
    return {reason: round(lead, 2) for reason, lead in ordered} if leads.any() else None
