import dataclasses
import itertools
import random

import numpy as np
import pytest
import tensorflow as tf

import tf_summarizer as tfs
from tests import support
from tf_summarizer.data.batching import pad
from tf_summarizer.decoding.selection import select, windows
from tf_summarizer.evaluation.oracle import oracle_indices
from tf_summarizer.families.extractive.task import _steps
from tf_summarizer.runtime.context import Context

FOUR = ["Red river.", "Green Stone!", "Blue cloud?", "Tiger tiger TIGER."]


@pytest.fixture(scope="module")
def make(folders, files):
    return lambda *overrides: support.new_task(support.config("extractive", folders, files, *overrides))


@pytest.fixture(scope="module")
def tiger_hunter(make):
    """A model whose score is how much of a sentence is the word tiger."""
    task = make("model.head=linear")
    encoder, direction = task.model.encoder, np.eye(32, dtype=np.float32)[0]
    for variable in encoder.weights:
        if not variable.name.endswith("scale"):
            variable.assign(np.zeros(variable.shape))
    table = np.zeros(encoder.words.table.shape, np.float32)
    table[task.tokenizer.split(["tiger"])[0][0]] = direction
    encoder.words.table.assign(table)
    task.model.out.kernel.assign(direction[:, None])
    return support.run_of(task)


def overlap(sentences, reference):
    total = 0
    for size in (1, 2):
        ours, theirs = (
            {
                tuple(text.split()[start : start + size])
                for text in texts
                for start in range(len(text.split()) - size + 1)
            }
            for texts in (sentences, [reference])
        )
        total += 2 * len(ours & theirs) / (len(ours) + len(theirs))
    return total


def test_extracts_of_wrapped_text_are_whole_and_of_endless_text_are_bounded(tiger_hunter, caplog):
    wrapped = "Red river stone and apple night. A tiger\nand another tiger came to the blue\ncloud. Stone."
    [result] = tiger_hunter.summarize(wrapped, num_sentences=1)
    assert result.summary == "A tiger and another tiger came to the blue cloud." and not caplog.records
    [result] = tiger_hunter.summarize("red river " * 200 + "tiger " + "blue cloud " * 200, num_sentences=1)
    assert "tiger" in result.summary and len(result.summary) <= 200
    assert "no sentence ends" in caplog.text


def test_the_greedy_oracle_is_close_to_exhaustive_search():
    generator, shares = random.Random(0), []
    for _ in range(200):
        sentences = [" ".join(generator.choices(support.WORDS, k=generator.randint(2, 5))) for _ in range(6)]
        reference = " ".join(generator.choices(support.WORDS, k=9))
        for most in (1, 3):
            subsets = (
                subset for size in range(most) for subset in itertools.combinations(sentences, size + 1)
            )
            best = max(overlap(subset, reference) for subset in subsets)
            greedy = overlap(
                [sentences[index] for index in oracle_indices(sentences, reference, most)], reference
            )
            assert greedy == pytest.approx(best) if most == 1 else greedy <= best + 1e-12
        shares.append(greedy / best)
    assert np.mean(shares) > 0.98 and np.median(shares) == 1


def test_labels_come_from_the_sentences_that_fit_or_from_the_user(make):
    sentences = [" ".join(["red"] * 30), "green apple", " ".join(["blue"] * 30), "green apple night"]
    record = {"document": " ".join(sentences), "sentences": sentences, "summary": "green apple night"}
    task = make()
    assert task.encode([record])[0]["labels"].tolist() == [0, 1, 0]
    assert task.encode([record | {"labels": [1, 0, 1, 0]}])[0]["labels"].tolist() == [1, 0, 1]
    assert make("model.own_labels=false").encode([record | {"labels": [1, 0, 1, 0]}])[0][
        "labels"
    ].tolist() == [0, 1, 0]
    (read,) = tfs.read_records([{"sentences": ["A b.", "C d."], "labels": [0, 1]}])
    assert read["summary"] == "C d."


def test_any_number_of_sentences_come_back_whole_and_in_order(tiger_hunter):
    (one,), (all_four,) = (tiger_hunter.summarize(" ".join(FOUR), num_sentences=count) for count in (1, 5))
    assert (one.summary, one.indices) == (FOUR[3], [3])
    assert (all_four.sentences, all_four.indices) == (FOUR, [0, 1, 2, 3])
    assert len(one.sentence_scores) == 4 and np.argmax(one.sentence_scores) == 3


def test_a_repeated_trigram_is_passed_over(tiger_hunter):
    text = "Tiger tiger tiger night. Red river. Tiger, tiger, tiger! Tiger stone."
    assert tiger_hunter.summarize(text, num_sentences=2)[0].indices == [0, 3]
    assert tiger_hunter.summarize(text, num_sentences=2, no_repeat_ngram_size=0)[0].indices == [0, 2]


def test_windows_reach_a_sentence_past_the_limit_and_truncation_says_what_it_missed(tiger_hunter):
    sentences = ["Red river stone cloud."] * 150 + [FOUR[3]] + ["Green apple."] * 20
    (far,), (cut,) = (
        tiger_hunter.summarize(" ".join(sentences), long_documents=mode) for mode in (None, "truncate")
    )
    assert (far.indices, far.unread_tokens) == ([150], 0)
    assert None not in far.sentence_scores
    assert cut.sentence_scores.index(None) == 10
    assert cut.unread_tokens == 140 * 5 + 4 + 20 * 3


def test_every_sentence_lies_in_the_window_that_speaks_for_it():
    generator = np.random.default_rng(0)
    for _ in range(150):
        limit = int(generator.integers(8, 60))
        lengths = generator.integers(2, limit // 2 + 1, generator.integers(1, 40)).astype(np.int32)
        firsts, lasts, owners = (each.numpy() for each in windows(tf.constant(lengths), limit))
        assert all(0 < lengths[first:last].sum() <= limit for first, last in zip(firsts, lasts, strict=True))
        assert all(firsts[owner] <= index < lasts[owner] for index, owner in enumerate(owners))
        assert (np.diff(owners) >= 0).all() and len(firsts) <= 1 + lengths.sum() // (limit // 2)


def test_training_and_selection_measure_overlap_alike():
    sentences, seen = ["red blue red green", "blue red green night", "stone"], []

    def rescore(chosen, overlaps):
        seen.append(overlaps.numpy())
        return tf.constant([3.0, 2.0, 1.0])

    select(rescore, tf.ragged.constant([text.split() for text in sentences]), 2, 0, (1, 2, 3))
    steps = _steps(sentences, [[0.5, 0.2, 0.0], [0.0, 0.1, 0.0]], 2)
    np.testing.assert_allclose(seen[1][1], [3 / 4, 2 / 3, 1 / 2])
    np.testing.assert_allclose(steps[:, :, 2:], np.stack(seen, 1))
    np.testing.assert_allclose(
        steps[:, :, :2].transpose(2, 1, 0), [np.eye(3)[:2], [[0, 0, 0], [1, 0, 0]]], atol=1e-4
    )


@pytest.mark.parametrize("head", ["transformer", "lstm", "iterative"])
def test_a_head_does_not_read_padding(make, head):
    task = make(f"model.head={head}", "model.pooling=cls")
    rows = [np.concatenate(task.document({"document": " ".join(FOUR[:count])}).rows) for count in (4, 2)]
    together = task.model({"source": pad(rows)}).numpy()
    np.testing.assert_allclose(together[1, :2], task.model({"source": rows[1][None]})[0], atol=1e-5)
    assert np.diff(np.sort(together[0])).min() > 1e-6


@pytest.mark.parametrize("head", ["lstm", "iterative"])
def test_a_head_learns_to_pick_two_sentences(folders, head):
    generator, rows = random.Random(0), []
    for _ in range(12):
        sentences = [" ".join(generator.sample(support.WORDS, 4)) + " ." for _ in range(4)]
        rows.append({"sentences": sentences, "summary": " ".join(generator.sample(sentences, 2))})
    config = support.config("extractive", folders, {}, f"model.head={head}", "decode.num_sentences=2")
    outcome = tfs.check_model_capacity(config, train=rows)
    assert outcome, str(outcome)
    assert all(text.count("\n") == 1 for text in outcome.predictions)


def test_positions_past_the_table_start_as_copies_of_its_last(make):
    task = make("data.max_source_length=200")
    table = task.model.encoder.positions.table.numpy()
    np.testing.assert_array_equal(table[:80], make().model.encoder.positions.table.numpy())
    np.testing.assert_array_equal(table[80:], np.tile(table[79], (120, 1)))


def test_segments_alternate_by_sentence(make):
    task = make()
    ids = np.concatenate(task.document({"document": "red\nblue green\nstone"}).rows)[None]
    expected = task.model.encoder(
        tf.constant(ids), ctx=Context(), segments=tf.constant([[0, 0, 0, 1, 1, 1, 1, 0, 0, 0]])
    )
    task.model.options = dataclasses.replace(task.options, head="linear")
    vectors, _ = task.model.read(tf.constant(ids), Context())
    np.testing.assert_allclose(vectors[0, 1], expected.numpy()[3:7].mean(0), atol=1e-5)


def test_always_picking_the_same_position_is_reported(tiger_hunter, capsys):
    for places, warned in (([0] * 6, True), ([0, 1] * 3, False)):
        rows = [
            {"sentences": [f"tiger {word}", "red"][:: 1 - 2 * place], "summary": word}
            for word, place in zip(support.WORDS[1:], places, strict=False)
        ]
        support.validate(tiger_hunter.task, rows)
        assert ("same positions in 100%" in capsys.readouterr().err) == warned
