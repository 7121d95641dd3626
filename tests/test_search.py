"""The search, against brute force on a model whose next token depends on the whole past."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from tf_summarizer.decoding.rules import Settings, SpecialTokens, sample
from tf_summarizer.decoding.search import search

START, END, VOCABULARY, STATES = 0, 1, 5, 101
MARKERS = SpecialTokens(START, END, reserved=(START,))
TABLES = np.random.default_rng(0).normal(0, 1.5, (12, STATES, VOCABULARY)).astype(np.float32)


def decode(settings, tables=TABLES, markers=MARKERS, lengths=None, seeds=None):
    def step(history, parents, position, cache):
        # The state is a hash of the past that lives only in the cache, so beams must be followed rightly.
        state = (
            tf.gather(cache["state"], parents, batch_dims=1) * 7 + tf.gather(history, position, axis=2)
        ) % STATES
        logits = tf.gather(cache["table"], state, batch_dims=1)
        return tf.reshape(logits, [-1, VOCABULARY]), {**cache, "state": state}

    @tf.function(jit_compile=settings.xla, autograph=False)
    def run(tables, lengths, seeds):
        cache = {"table": tables, "state": tf.zeros([tables.shape[0], settings.beams], tf.int32)}
        return search(step, cache, lengths, seeds, markers, settings)

    count = len(tables)
    found = run(tables, np.int32(lengths or [99] * count), np.int32(seeds or range(count)))
    rows = found.tokens.numpy().reshape(-1, settings.max_length + 1).tolist()
    return [[token for token in row[1:] if token >= 0] for row in rows], found


def log_probability(table, tokens):
    total = state = 0
    for token in tokens:
        total += table[state, token] - np.log(np.exp(table[state]).sum())
        state = (state * 7 + token) % STATES
    return total


def brute_force(table, settings):
    scored = []
    for length in range(1, settings.max_length + 1):
        for text in itertools.product((2, 3, 4), repeat=length - 1):
            for last in (END, 2, 3, 4) if length == settings.max_length else (END,):
                tokens, size = [*text, last], settings.no_repeat_ngram_size
                grams = (
                    [tuple([START, *tokens][i : i + size]) for i in range(length + 2 - size)] if size else []
                )
                if len(grams) == len(set(grams)) and (last != END or len(text) >= settings.min_length):
                    base = (5 + length) / 6 if settings.length_form == "gnmt" else length
                    scored.append((log_probability(table, tokens) / base**settings.length_penalty, tokens))
    return max(scored)


@pytest.mark.parametrize(
    "options",
    [
        {"length_penalty": 0.0},
        {"length_penalty": 2.0, "no_repeat_ngram_size": 2},
        {"length_penalty": 0.8, "length_form": "gnmt", "min_length": 2, "no_repeat_ngram_size": 1},
        {"length_penalty": 1.0, "min_length": 2, "no_repeat_ngram_size": 3, "xla": True},
    ],
)
def test_a_wide_beam_finds_what_exhaustive_search_finds(options):
    settings = Settings(max_length=5, beam_size=330, beam_stop="exact", **options)
    texts, found = decode(settings)
    scores, best = zip(*(brute_force(table, settings) for table in TABLES), strict=True)
    assert texts == list(best)
    np.testing.assert_allclose(found.score, scores, rtol=1e-4)
    assert found.capped.numpy().tolist() == [text[-1] != END for text in texts]


def test_one_beam_is_greedy():
    for table, text in zip(TABLES, decode(Settings(max_length=9))[0], strict=True):
        expected, state = [], 0
        while len(expected) < 9 and END not in expected:
            expected.append(1 + int(table[state, 1:].argmax()))
            state = (state * 7 + expected[-1]) % STATES
        assert text == expected


@pytest.mark.parametrize("options", [{"beam_size": 3}, {"beam_size": 3, "beam_stop": "full"}, {"top_p": 0.9}])
def test_a_result_does_not_depend_on_the_batch(options):
    settings = Settings(max_length=12, **options)
    together = decode(settings)[0]
    assert len(set(map(len, together))) > 2
    assert decode(settings, TABLES[[7, 2]], seeds=[7, 2])[0] == [together[7], together[2]]


def test_a_short_source_is_not_padded_out_to_the_minimum():
    eager_to_end = TABLES[:2] + np.float32([0, 20, 0, 0, 0])
    texts, found = decode(Settings(max_length=12, min_length=50, beam_size=2), eager_to_end, lengths=[8, 60])
    assert [len(text) for text in texts] == [1, 12]
    assert found.capped.numpy().tolist() == [False, True]


def test_forced_tokens_open_and_close_the_text():
    markers = SpecialTokens(START, END, reserved=(START,), forced_first=START, end_at_limit=True)
    texts, found = decode(Settings(max_length=4, min_length=4, beam_size=2), markers=markers)
    assert all(text[0] == START and text[3] == END and min(text[1:3]) > END for text in texts)
    assert found.capped.numpy().all()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"temperature": 1.0}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0.5}, np.array([1, 16, 4, 9]) / 30),
        ({"top_k": 2}, [0, 4 / 7, 0, 3 / 7]),
        ({"top_p": 0.75}, [0, 4 / 9, 2 / 9, 3 / 9]),
        ({"top_k": 3, "top_p": 0.75}, [0, 4 / 7, 0, 3 / 7]),
    ],
)
def test_sampling_has_the_worked_distribution(options, expected):
    draws = (np.arange(2000, dtype=np.float32) + 0.5) / 2000
    tokens = sample(
        tf.math.log(tf.tile([[0.1, 0.4, 0.2, 0.3]], [2000, 1])), tf.constant(draws), Settings(1, **options)
    )
    np.testing.assert_allclose(np.bincount(tokens, minlength=4) / 2000, expected, atol=1e-3)


def test_the_most_extreme_draws_take_no_forbidden_token():
    logits, draws = tf.constant([[-1e9, 0.3, 0.1, -1e9]] * 2), tf.constant([0, 1 - 2.0**-23])
    assert sample(logits, draws, Settings(1, temperature=1.0)).numpy().tolist() == [1, 2]


@pytest.mark.parametrize("xla", [False, True])
def test_each_of_several_drafts_follows_its_own_past_and_the_rules(xla):
    settings = Settings(max_length=6, min_length=2, no_repeat_ngram_size=2, xla=xla).for_drafts(5, seed=0)
    texts, found = decode(settings)
    expected = [log_probability(TABLES[index // 5], text) / len(text) for index, text in enumerate(texts)]
    np.testing.assert_allclose(np.ravel(found.score), expected, rtol=1e-4)
    assert np.ravel(found.capped).tolist() == [text[-1] != END for text in texts]
    assert all(len(text) > 2 and END not in text[:-1] and START not in text for text in texts)
    assert all(len(set(itertools.pairwise(text))) == len(text) - 1 for text in texts)
    assert len(set(map(tuple, texts[:5]))) > 1 and len(set(map(len, texts))) > 1
    assert decode(settings, TABLES[7:8])[0] == texts[35:40]


def test_drafts_open_with_each_token_as_often_as_the_model_would():
    texts, _ = decode(Settings(max_length=1).for_drafts(50, seed=3))
    weights = np.exp(TABLES[:, 0, 1:] / 0.7)
    counts = [np.bincount(row, minlength=VOCABULARY)[1:] for row in np.reshape(texts, (-1, 50))]
    np.testing.assert_allclose(counts, 50 * weights / weights.sum(1, keepdims=True), atol=1)
