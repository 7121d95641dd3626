"""Which tokens the search may take next."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.decoding.special_tokens import SpecialTokens
from tf_summarizer.runtime.hardware import uses_xla
from tf_summarizer.runtime.placement import added_at

NEVER = -1e9
_NUCLEUS_SIZES = (128, 2048)  # sorting the whole vocabulary can take longer than the model's step


@dataclass(frozen=True)
class Settings:
    """Resolved decoding settings. Lengths count new tokens."""

    max_length: int
    beam_size: int = 1
    min_length: int = 0
    length_penalty: float = 1.0
    length_form: str = "power"
    beam_stop: str = "likely"
    no_repeat_ngram_size: int = 0
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    xla: bool = False
    precision: str = "float32"
    drafts: int | None = None  # sample this many texts for each document, and return them all
    seed: int | None = 0  # of those; None draws them independently, from each row's own seed

    @classmethod
    def of(cls, decode: Any) -> "Settings":
        """From a resolved `decode` section."""
        return cls(
            **{
                each.name: getattr(decode, each.name)
                for each in fields(cls)
                if each.name not in ("drafts", "seed", "xla")
            },
            xla=uses_xla(decode.xla),
        )

    def for_drafts(self, count: int, seed: int) -> "Settings":
        """The same rules, for sampling varied texts that still read well."""
        return replace(self, drafts=count, seed=seed, temperature=0.7, top_k=20, top_p=1.0)

    @property
    def samples(self) -> bool:
        return self.temperature > 0 or self.top_k > 0 or self.top_p < 1

    @property
    def beams(self) -> int:
        return self.drafts or (1 if self.samples else self.beam_size)

    def length_divisor(self, length: tf.Tensor | int) -> tf.Tensor:
        length = tf.cast(length, tf.float32)
        return ((5 + length) / 6 if self.length_form == "gnmt" else length) ** self.length_penalty


def is_end(tokens: tf.Tensor, special_tokens: SpecialTokens) -> tf.Tensor:
    return functools.reduce(tf.logical_or, (tf.equal(tokens, end) for end in special_tokens.ends))


def reserved_bias(ids: tuple[int, ...], vocabulary: int) -> np.ndarray:
    """A logit bias [V] that is `NEVER` at `ids` and zero elsewhere."""
    bias = np.zeros(vocabulary, np.float32)
    bias[list(ids)] = NEVER
    return bias


def forbid(
    logits: tf.Tensor,
    history: tf.Tensor,
    position: tf.Tensor,
    may_end: tf.Tensor,
    special_tokens: SpecialTokens,
    ngram: int,
) -> tf.Tensor:
    """Rule out reserved tokens, an early end and repeated n-grams.

    `logits` is [N, V], `history` is [N, L] and filled up to `position`, and `may_end` is [N].
    """
    rows, length = tf.shape(history)[0], history.shape[1]
    tokens = tf.tile([special_tokens.ends], [rows, 1])
    banned = tf.tile(~may_end[:, None], [1, len(special_tokens.ends)])
    if 0 < ngram <= length:
        starts = length - ngram + 1
        repeats = tf.broadcast_to(tf.range(starts) + ngram - 1 <= position, [rows, starts])
        for offset in range(ngram - 1):
            latest = tf.gather(history, tf.maximum(position - ngram + 2 + offset, 0), axis=1)
            repeats &= tf.equal(history[:, offset : offset + starts], latest[:, None])
        tokens = tf.concat([tokens, tf.maximum(history[:, ngram - 1 :], 0)], 1)
        banned = tf.concat([banned, repeats], 1)
    logits = tf.nn.bias_add(logits, reserved_bias(special_tokens.reserved, logits.shape[1]))
    return added_at(logits, tokens, tf.where(banned, NEVER, 0.0))


def _drawn(probabilities: tf.Tensor, draws: tf.Tensor, top_p: float) -> tf.Tensor:
    """Each draw's place [N] among probabilities [N, K], which for top-p are in falling order."""
    if top_p < 1:
        probabilities *= tf.cast(tf.cumsum(probabilities, 1, exclusive=True) <= top_p, tf.float32)
    cumulative = tf.cumsum(probabilities, 1)
    # With `<`, a draw of zero would take the first token even if it were forbidden. A GPU sums int64.
    return tf.reduce_sum(tf.cast(cumulative <= draws[:, None] * cumulative[:, -1:], tf.int64), 1)


def _from_nucleus(
    probabilities: tf.Tensor, draws: tf.Tensor, top_p: float, sizes: Sequence[int]
) -> tf.Tensor:
    """Top-p, sorting only the first of `sizes` that holds every row's nucleus."""
    likeliest, tokens = tf.math.top_k(probabilities, sizes[0])

    def draw() -> tf.Tensor:
        return tf.gather(tokens, _drawn(likeliest, draws, top_p), batch_dims=1)

    if len(sizes) == 1:
        return draw()
    is_enough = tf.reduce_all(tf.cumsum(likeliest, 1)[:, -1] > top_p)
    return tf.cond(is_enough, draw, lambda: _from_nucleus(probabilities, draws, top_p, sizes[1:]))


def sample(logits: tf.Tensor, draws: tf.Tensor, settings: Settings) -> tf.Tensor:
    """One token [N] for each uniform draw [N]: temperature, then top-k, then top-p."""
    vocabulary, tokens = logits.shape[1], None
    if settings.top_k:
        logits, tokens = tf.math.top_k(logits, min(settings.top_k, vocabulary))
    probabilities = tf.nn.softmax(logits / (settings.temperature or 1.0))
    if tokens is None and settings.top_p < 1:
        sizes = [size for size in _NUCLEUS_SIZES if size < vocabulary]
        return _from_nucleus(probabilities, draws, settings.top_p, [*sizes, vocabulary])
    place = _drawn(probabilities, draws, settings.top_p)
    return tf.cast(place, tf.int32) if tokens is None else tf.gather(tokens, place, batch_dims=1)
