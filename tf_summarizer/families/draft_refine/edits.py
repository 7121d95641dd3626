"""Learning where a text needs a token deleted, replaced or inserted, and making those edits."""

import dataclasses
import difflib
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tf_summarizer.context import Context
from tf_summarizer.data.batching import bucket, chunks, pad
from tf_summarizer.objectives.likelihood import token_nll
from tf_summarizer.objectives.outputs import Outputs
from tf_summarizer.training.loss import Batch, Term

KEEP, DELETE, REPLACE, INSERT = EDITS = range(4)  # an insertion goes before its token
UNKNOWN = -1
_LONGEST_SLIP = 3  # a longer difference from the reference is another way to say it, and no slip
_DRAFTED_ONE_IN = 4  # drafting a row costs half as much as training on it
_EDITS_IN_A_ROUND = 3


def edits_toward(text: Sequence[int], reference: Sequence[int]) -> list[int]:
    """The edit that each token needs. Both texts have their markers."""
    edits = [KEEP] * len(text)
    for kind, first, last, low, high in difflib.SequenceMatcher(None, text, reference, False).get_opcodes():
        if kind == "equal":
            continue
        if max(last - first, high - low) > _LONGEST_SLIP:
            edits[first:last] = [UNKNOWN] * (last - first)
        elif kind != "insert":
            edits[first:last] = [REPLACE if index < high - low else DELETE for index in range(last - first)]
        elif first < len(text):
            edits[first] = INSERT
    return edits


def with_slips(reference: list[int], source: list[int], random: np.random.Generator) -> list[int]:
    """The reference with up to two slips of the kinds that a copying decoder makes where phrases join."""
    text, words = list(reference), source[1:-1]
    for _ in range(random.integers(3)):
        if len(text) < 4 or not words:
            break
        place, size = int(random.integers(1, len(text) - 1)), int(random.integers(1, _LONGEST_SLIP + 1))
        # Where it can, the wrong phrase is what follows the previous token in the source.
        starts = [index + 1 for index, token in enumerate(words[:-1]) if token == text[place - 1]]
        start = int(random.choice(starts or len(words)))
        phrase, kind = words[start : start + size], random.integers(3)
        if kind == 0:
            text[place:place] = phrase
        elif kind == 1:
            text[place] = phrase[0]
        else:
            del text[place : min(place + size, len(text) - 1)]
    return text


@dataclasses.dataclass(frozen=True)
class Editing:
    """Cross-entropy of the edit that each token needs, in own drafts and in spoiled references."""

    draft: Callable[[np.ndarray], np.ndarray]  # sources [B, S] to drafts [B, L]
    batch_size: int  # rows to draft at once
    longest: int  # the positions that the encoder has
    fixed_shapes: bool

    def host_inputs(self, fields: Batch) -> dict[str, np.ndarray]:
        """Gives `flawed` texts [B, L] and their `edits` [B, L]."""
        sources, targets, seeds = (np.asarray(fields[name]) for name in ("source", "target", "seed"))
        references = [row[row >= 0].tolist() for row in targets]
        texts = [
            with_slips(reference, source[source >= 0].tolist(), np.random.default_rng(seed))
            for reference, source, seed in zip(references, sources, seeds, strict=True)
        ]
        drafted = np.flatnonzero((targets[:, 0] >= 0) & (seeds % _DRAFTED_ONE_IN == 0))
        for rows in chunks(drafted, self.batch_size):
            for row, ids in zip(rows, self.draft(sources[rows]), strict=True):
                texts[row] = ids[ids >= 0].tolist()
        width = max(2, *map(len, texts))
        width = min(bucket(width) if self.fixed_shapes else width, self.longest)
        lists = {"flawed": texts, "edits": list(map(edits_toward, texts, references))}
        return {
            name: pad([np.array(row[:width], np.int32) for row in rows], width)
            for name, rows in lists.items()
        }

    def __call__(self, batch: Batch, outputs: Outputs, ctx: Context) -> dict[str, Term]:
        losses = token_nll(outputs["editor"](batch["flawed"], ctx), tf.reshape(batch["edits"], [-1]))
        return {"edit_nll": Term(tf.reduce_sum(losses), "target_tokens", 1.0)}


def surest_edits(probabilities: tf.Tensor, text: tf.Tensor, end: int, margin: tf.Tensor) -> tf.Tensor:
    """From each edit's probability [B, L, 4], the few edits [B, L] that beat keeping by the widest margin."""
    is_word = (text >= 0) & tf.not_equal(text, end) & (tf.range(tf.shape(text)[1]) > 0)
    allowed = tf.stack([tf.zeros_like(is_word), is_word, is_word, is_word | tf.equal(text, end)], -1)
    gains = tf.where(allowed, probabilities - probabilities[..., KEEP, None], -1.0)
    best = tf.reduce_max(gains, -1)
    ranks = tf.argsort(tf.argsort(-best, stable=True), stable=True)
    return tf.where((best > margin) & (ranks < _EDITS_IN_A_ROUND), tf.argmax(gains, -1, tf.int32), KEEP)


def edited(text: tf.Tensor, edits: tf.Tensor, mask: int, longest: tf.Tensor) -> tf.Tensor:
    """Texts [B, L] after their edits, with `mask` for new tokens. None is emptied or passes `longest`."""

    def count(marks: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.cast(marks, tf.int32), 1, keepdims=True)

    inserts, deletes, length = tf.equal(edits, INSERT), tf.equal(edits, DELETE), count(text >= 0)
    inserts &= length + count(inserts) <= longest
    deletes &= length - count(deletes) > 2
    own = tf.where(deletes, -1, tf.where(tf.equal(edits, REPLACE), mask, text))
    spaced = tf.reshape(tf.stack([tf.where(inserts, mask, -1), own], -1), [tf.shape(text)[0], -1])
    return tf.ragged.boolean_mask(spaced, spaced >= 0).to_tensor(-1)
