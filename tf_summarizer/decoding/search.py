"""Greedy search, beam search and sampling, as one in-graph loop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_summarizer.decoding.rules import NEVER, Settings, forbid, is_end, sample
from tf_summarizer.decoding.special_tokens import SpecialTokens
from tf_summarizer.runtime.context import uniform_by_row
from tf_summarizer.runtime.placement import on_host

# (history [B, beams, L], parents [B, beams], position, cache) to (logits [B * beams, V], cache).
# `parents` says which of the last step's beams each beam continues. The first axis of every tensor
# in the cache is the document, so that finished documents can be dropped from it.
Step = Callable[[tf.Tensor, tf.Tensor, tf.Tensor, Any], tuple[tf.Tensor, Any]]
_LEAST_LIKELY = -100.0  # a floor for one token's log-probability, so that a sum never reaches NEVER


class Found(NamedTuple):
    """When a search draws several samples for each document, each field has their axis after B."""

    tokens: tf.Tensor  # [B, 1 + max_length]: the start marker, the text, its end marker, then -1
    score: tf.Tensor  # [B]: log-probability divided by the length penalty
    capped: tf.Tensor  # [B]: whether the length limit ended it


class _Beams(NamedTuple):
    """The search's state for the documents still being decoded."""

    document: tf.Tensor  # [B]: the row of the input
    min_length: tf.Tensor  # [B]
    draws: tf.Tensor  # [B, beams, max_length]
    history: tf.Tensor  # [B, beams, 1 + max_length]
    totals: tf.Tensor  # [B, beams]: log-probabilities
    parents: tf.Tensor  # [B, beams]
    ended: tf.Tensor  # [B, beams]: scores of the best finished texts, in falling order
    done: tf.Tensor  # [B]


def cache_slots(settings: Settings) -> int:
    """XLA needs a cache of fixed size. Otherwise it starts empty and grows."""
    return settings.beams * settings.max_length if settings.xla else 0


def _candidates(
    logits: tf.Tensor, beams: _Beams, position: tf.Tensor, special_tokens: SpecialTokens, settings: Settings
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each beam's best next tokens and their log-probabilities, both [B * beams, C]."""
    # A softmax kernel finds the normaliser in one pass; `reduce_logsumexp` takes four.
    log_probabilities = tf.nn.log_softmax(logits)
    allowed = forbid(
        log_probabilities,
        tf.reshape(beams.history, [-1, settings.max_length + 1]),
        position,
        tf.repeat(position >= beams.min_length, settings.beams),
        special_tokens,
        settings.no_repeat_ngram_size,
    )
    if settings.samples:
        draws = tf.reshape(tf.gather(beams.draws, position, axis=2), [-1])
        tokens = sample(allowed, draws, settings)[:, None]
        scores = tf.gather(allowed, tokens, batch_dims=1)
    else:
        # More than the beams, since some may be end markers.
        scores, tokens = tf.math.top_k(
            allowed, min(settings.beams + len(special_tokens.ends), logits.shape[1])
        )
    return scores, tokens


def _forced(
    scores: tf.Tensor,
    tokens: tf.Tensor,
    position: tf.Tensor,
    special_tokens: SpecialTokens,
    settings: Settings,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The candidates, or the one token that this position must have."""
    forced = [
        (0, special_tokens.forced_first),
        (settings.max_length - 1, special_tokens.end if special_tokens.end_at_limit else None),
    ]
    for when, token in forced:
        if token is not None:
            now = tf.equal(position, when)
            tokens = tf.where(now, token, tokens)
            scores = tf.where(now, tf.where(tf.range(tf.shape(tokens)[1]) > 0, NEVER, 0.0), scores)
    return scores, tokens


def _advance(
    scores: tf.Tensor,
    tokens: tf.Tensor,
    beams: _Beams,
    found: Found,
    position: tf.Tensor,
    special_tokens: SpecialTokens,
    settings: Settings,
) -> tuple[_Beams, Found]:
    rows, width = tf.shape(beams.totals)[0], settings.beams
    choices = tokens.shape[1]
    totals = tf.reshape(tf.reshape(beams.totals, [-1, 1]) + scores, [rows, width * choices])
    totals, picks = tf.math.top_k(totals, min((1 + len(special_tokens.ends)) * width, width * choices))
    parents = picks // choices
    tokens = tf.gather(tf.reshape(tokens, [rows, width * choices]), picks, batch_dims=1)
    history = tf.gather(beams.history, parents, batch_dims=1)
    history = tf.where(tf.equal(tf.range(settings.max_length + 1), position + 1), tokens[..., None], history)

    at_limit = position + 1 >= settings.max_length
    ends = is_end(tokens, special_tokens) | at_limit
    # As in transformers, a candidate may finish only if it ranks within the beam width.
    finishes = ends[:, :width] & (totals[:, :width] > NEVER / 2) & ~beams.done[:, None]
    finished = tf.where(finishes, totals[:, :width] / settings.length_divisor(position + 1), NEVER)
    winner = tf.argmax(finished, 1, tf.int32)
    improves = tf.reduce_max(finished, 1) > beams.ended[:, 0]
    capped = at_limit & (
        special_tokens.end_at_limit | ~is_end(tf.gather(tokens, winner, batch_dims=1), special_tokens)
    )
    new = Found(tf.gather(history, winner, batch_dims=1), tf.reduce_max(finished, 1), capped)
    found = Found(*(_replace_rows(*pair, beams.document, improves) for pair in zip(found, new, strict=True)))
    ended = tf.math.top_k(tf.concat([beams.ended, finished], 1), width).values

    totals, kept = tf.math.top_k(tf.where(ends, NEVER, totals), width)
    done = ended[:, -1] > NEVER / 2
    if settings.beam_stop != "full" and width > 1:
        can_grow = settings.beam_stop == "exact" and settings.length_penalty > 0
        hope = totals[:, 0] / settings.length_divisor(settings.max_length if can_grow else position + 1)
        done &= hope <= ended[:, -1]
    return beams._replace(
        history=tf.gather(history, kept, batch_dims=1),
        totals=totals,
        parents=tf.gather(parents, kept, batch_dims=1),
        ended=ended,
        done=beams.done | done | at_limit,
    ), found


def _advance_samples(
    scores: tf.Tensor,
    tokens: tf.Tensor,
    beams: _Beams,
    found: Found,
    position: tf.Tensor,
    special_tokens: SpecialTokens,
    settings: Settings,
) -> tuple[_Beams, Found]:
    """Each beam is a sample that continues itself. Its `ended` is its own score, once it has one."""
    scores, tokens = (tf.reshape(each, [-1, settings.beams]) for each in (scores, tokens))
    is_open, at_limit = beams.ended <= NEVER, position + 1 >= settings.max_length
    is_next = tf.equal(tf.range(settings.max_length + 1), position + 1)
    history = tf.where(is_next & is_open[..., None], tokens[..., None], beams.history)
    totals = beams.totals + tf.where(is_open, tf.maximum(scores, _LEAST_LIKELY), 0.0)
    ends = is_end(tokens, special_tokens)
    ended = tf.where(is_open & (ends | at_limit), totals / settings.length_divisor(position + 1), beams.ended)
    capped = at_limit & is_open & (special_tokens.end_at_limit | ~ends)
    new = Found(history, ended, capped)
    found = Found(
        *(_replace_rows(*pair, beams.document, ~beams.done) for pair in zip(found, new, strict=True))
    )
    return beams._replace(
        history=history,
        totals=totals,
        parents=tf.broadcast_to(tf.range(settings.beams), tf.shape(totals)),
        ended=ended,
        done=tf.reduce_all(ended > NEVER, 1),
    ), found


def _draws(seeds: tf.Tensor, settings: Settings) -> tf.Tensor:
    """The numbers from 0 to 1 that pick each sampled token, [B, beams, max_length]."""
    rows, width = tf.shape(seeds)[0], settings.beams
    if not settings.samples:
        return tf.zeros([rows, width, 0])
    if settings.drafts is None or settings.seed is None:
        draws = uniform_by_row(seeds, width * settings.max_length)
        return tf.reshape(draws, [rows, width, settings.max_length])
    # Evenly spaced draws, dealt out anew at each position, give fewer duplicates and no freak token.
    random = np.random.default_rng(settings.seed)
    order = np.stack([random.permutation(width) for _ in range(settings.max_length)], 1)
    return tf.tile(((order + 0.5) / width).astype(np.float32)[None], [rows, 1, 1])


def _replace_rows(table: tf.Tensor, new: tf.Tensor, rows: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
    wanted = tf.reshape(wanted, [-1] + [1] * (table.shape.rank - 1))
    return tf.tensor_scatter_nd_update(table, rows[:, None], tf.where(wanted, new, tf.gather(table, rows)))


def _drop_finished(beams: _Beams, cache: Any) -> tuple[_Beams, Any]:
    with on_host():
        unfinished, has_finished = tf.where(~beams.done)[:, 0], tf.reduce_any(beams.done)
        beams = tf.nest.map_structure(lambda tensor: tf.gather(tensor, unfinished), beams)
        unfinished = tf.cast(unfinished, tf.int32)
    return beams, tf.cond(
        has_finished,
        lambda: tf.nest.map_structure(lambda tensor: tf.gather(tensor, unfinished), cache),
        lambda: cache,
    )


def _start(
    source_lengths: tf.Tensor, seeds: tf.Tensor, special_tokens: SpecialTokens, settings: Settings
) -> tuple[_Beams, Found]:
    rows, width, limit = tf.shape(seeds)[0], settings.beams, settings.max_length
    blank = tf.constant([special_tokens.start] + [-1] * limit)
    beams = _Beams(
        document=tf.range(rows),
        # Forcing a summary to outgrow its source would only produce filler.
        min_length=tf.where(source_lengths < settings.min_length, 0, settings.min_length),
        draws=_draws(seeds, settings),
        history=tf.tile(blank[None, None], [rows, width, 1]),
        totals=tf.tile([[0.0] + [0.0 if settings.samples else NEVER] * (width - 1)], [rows, 1]),
        parents=tf.zeros([rows, width], tf.int32),
        ended=tf.fill([rows, width], NEVER),
        done=tf.zeros([rows], tf.bool),
    )
    shape = [rows] if settings.drafts is None else [rows, width]
    found = Found(tf.broadcast_to(blank, [*shape, limit + 1]), tf.fill(shape, NEVER), tf.ones(shape, tf.bool))
    return beams, found


def search(
    step: Step,
    cache: Any,
    source_lengths: tf.Tensor,
    seeds: tf.Tensor,
    special_tokens: SpecialTokens,
    settings: Settings,
) -> Found:
    """Decode B documents, independently of each other. `source_lengths` and `seeds` are int32 [B]."""
    with on_host(settings.xla):
        beams, found = _start(source_lengths, seeds, special_tokens, settings)
    advance = _advance if settings.drafts is None else _advance_samples

    def body(position: tf.Tensor, beams: _Beams, cache: Any, found: Found) -> tuple:
        logits, cache = step(beams.history, beams.parents, position, cache)
        candidates = _candidates(logits, beams, position, special_tokens, settings)
        with on_host(settings.xla):  # these few numbers are all that it waits for
            candidates = _forced(*candidates, position, special_tokens, settings)
            beams, found = advance(*candidates, beams, found, position, special_tokens, settings)
        if not settings.xla:
            beams, cache = _drop_finished(beams, cache)
        return position + 1, beams, cache, found

    def goes_on(position: tf.Tensor, beams: _Beams, *_: Any) -> tf.Tensor:
        with on_host(settings.xla):
            return ~tf.reduce_all(beams.done)

    def loosen(tensor: tf.Tensor) -> tf.TensorShape:
        # The batch axis shrinks as documents finish, and the cache's empty axes grow.
        return tf.TensorShape([None, *(size or None for size in tensor.shape[1:])])

    state = (tf.constant(0), beams, cache, found)
    invariants = (tf.TensorShape([]), *tf.nest.map_structure(loosen, state[1:]))
    return tf.while_loop(
        goes_on,
        body,
        state,
        shape_invariants=None if settings.xla else invariants,
        parallel_iterations=1,
    )[3]
