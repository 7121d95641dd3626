"""Refining by edits, and BRIO's loss: the two objectives that learn from the model's own drafts."""

import numpy as np
import pytest
import tensorflow as tf

import tf_summarizer as tfs
from tests import support, toy
from tf_summarizer.config import Decode
from tf_summarizer.context import Context
from tf_summarizer.data.batching import MicroBatcher, pad
from tf_summarizer.families.draft_refine.edits import (
    DELETE,
    INSERT,
    KEEP,
    REPLACE,
    UNKNOWN,
    edited,
    edits_toward,
    surest_edits,
    with_slips,
)

START, END, MASK = 0, 1, 2
EDITING, CONTRASTIVE = (
    ("draft_refine", "model.refine_method=edits"),
    ("seq2seq", "model.contrastive_weight=2"),
)


def make(folders, files, family, *overrides):
    short = ("model.dropout=0", "data.max_target_length=10")
    return support.new_task(support.config(family, folders, files, *short, *overrides))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[abcd]", [KEEP] * 6),
        ("[abxcd]", [KEEP, KEEP, KEEP, DELETE, KEEP, KEEP, KEEP]),
        ("[axycd]", [KEEP, KEEP, REPLACE, DELETE, KEEP, KEEP, KEEP]),
        ("[abc]", [KEEP, KEEP, KEEP, KEEP, INSERT]),
        ("[wxyzcd]", [KEEP, *[UNKNOWN] * 4, KEEP, KEEP, KEEP]),
        ("[abcd", [KEEP] * 5),
    ],
)
def test_small_differences_from_the_reference_become_edits(text, expected):
    assert edits_toward(text, "[abcd]") == expected


def test_following_the_labels_undoes_any_slips():
    random, spoiled = np.random.default_rng(0), 0
    for _ in range(100):
        reference, source = (
            [START, *random.permutation(range(3, 60))[:size].tolist(), END] for size in (12, 30)
        )
        text = with_slips(reference, source, random)
        assert (text[0], text[-1]) == (START, END) and set(text) <= {*reference, *source}
        if UNKNOWN not in (edits := edits_toward(text, reference)) and text != reference:
            spoiled += 1
            mended = edited(np.int32([text]), np.int32([edits]), MASK, 99).numpy()[0].tolist()
            remaining = iter(reference)
            assert all(token in remaining for token in mended if token != MASK)
            assert mended != text and len(mended) <= len(reference)
    assert spoiled > 40


def test_edits_neither_empty_a_text_nor_pass_the_limit():
    texts = pad([np.int32(row) for row in ([0, 5, 6, 7, 1], [0, 5, 1], [0, 5, 6, 7, 8, 1])])
    edits = [
        [KEEP, INSERT, DELETE, REPLACE, KEEP, KEEP],
        [KEEP, DELETE, KEEP, KEEP, KEEP, KEEP],
        [KEEP, KEEP, KEEP, KEEP, KEEP, INSERT],
    ]
    assert edited(texts, np.int32(edits), MASK, 6).numpy().tolist() == [
        [0, MASK, 5, MASK, 1, -1],
        [0, 5, 1, -1, -1, -1],
        [0, 5, 6, 7, 8, 1],
    ]


def test_only_the_three_surest_edits_are_made_and_never_to_a_marker():
    text = np.int32([[START, 5, 6, 7, 8, END, -1], [START, 5, END, -1, -1, -1, -1]])
    deleting = np.float32([[1, 0.9, 0.75, 0.95, 0.8, 1, 1], [1, 0.65, 0, 1, 1, 1, 1]])
    probabilities = np.stack([1 - deleting, deleting, 0 * deleting, 0 * deleting], -1)
    probabilities[1, 2] = [0.1, 0, 0, 0.9]
    assert surest_edits(probabilities, text, END, 0.4).numpy().tolist() == [
        [KEEP, DELETE, KEEP, DELETE, DELETE, KEEP, KEEP],
        [KEEP, KEEP, INSERT, KEEP, KEEP, KEEP, KEEP],
    ]


@pytest.mark.slow
def test_a_trained_editor_repairs_what_masked_rewriting_cannot(folders, files):
    rows = [
        {"document": row["document"], "summary": "red green blue river stone"} for row in support.rows(16)
    ]
    task = make(folders, files, *EDITING, "model.freeze_encoder=false", "train.batch_size=16")
    settings = {"batch_size": 16, "learning_rate": 0.005}
    toy.trainer(lambda task: task.encode(rows), 200, lambda: task, **settings).steps(200)
    texts = ["red green blue river stone", "red green tiger blue river stone", "red green river stone"]
    examples = task.encode([{**rows[0], "summary": text} for text in texts])
    sources, drafts = (pad([example[name] for example in examples]) for name in ("source", "target"))
    mended = task.rewrite(sources, drafts, task.resolve(Decode()))["refine"]
    assert [task.tokenizer.decode(ids) for ids in mended.numpy()] == [texts[0]] * 3


def test_the_contrastive_loss_equals_a_loop_over_pairs(folders, files):
    task = make(folders, files, *CONTRASTIVE, "model.reward=rouge")
    examples = task.encode([{**row, "summary": " ".join(support.WORDS[:8])} for row in support.rows(3)])
    fields = MicroBatcher(4, fixed_shapes=True).collate(examples, [1, 2, 3], examples[0])["fields"]
    extra = task.host_inputs(fields)
    terms = task.losses({name: tf.constant(each) for name, each in (fields | extra).items()}, Context(True))
    expected = 0
    for example, drafts in zip(examples, extra["drafts"], strict=False):
        scored = []
        for ids in (ids[ids >= 0] for ids in drafts.T):
            logits = task.model({"source": example["source"][None], "target": ids[None, :-1]})[0]
            scores = tfs.score(*map(task.tokenizer.decode, (ids, example["target"])), bertscore_model=None)
            likelihood = tf.nn.log_softmax(logits).numpy()[range(len(ids) - 1), ids[1:]].mean()
            scored.append((scores["rouge1"] + scores["rouge2"] + scores["rougeL"], likelihood))
        for better, (reward, likelihood) in enumerate(scored):
            for worse, other in enumerate(scored):
                if reward > other[0] + 1e-4:
                    assert better < worse
                    expected += max(0, other[1] - likelihood + 0.01 * (worse - better)) / 15
    assert expected > 0 and float(terms["contrastive"].total) == pytest.approx(expected, rel=1e-3)
    assert (terms["contrastive"].weight, terms["nll"].weight) == (2, 1)


@pytest.mark.slow
@pytest.mark.parametrize(("options", "term"), [(EDITING, "edit_nll"), (CONTRASTIVE, "contrastive")])
def test_the_update_does_not_depend_on_the_split_or_on_xla(options, term, folders, files):
    rows, results = [{**row, "summary": row["document"][:40]} for row in support.rows(7)], []
    for split in (
        {"batch_size": 8},
        {"batch_size": 2, "gradient_accumulation_steps": 2, "replicas": 2, "xla": True},
    ):
        overrides = [f"train.xla={'xla' in split}".lower()]
        trainer = toy.trainer(
            lambda task: task.encode(rows),
            make=lambda overrides=overrides: make(folders, files, *options, *overrides),
            **split,
        )
        results.append(trainer.steps(1)[0])
    assert results[0] == pytest.approx(results[1], rel=1e-4) and results[0][term] > 0


@pytest.mark.slow
def test_the_capacity_check_passes_with_edits_and_candidates(folders, files):
    overrides = ("decode.candidates=4", "model.freeze_encoder=false", "train.learning_rate=0.01")
    outcome = tfs.check_model_capacity(support.config(EDITING[0], folders, files, EDITING[1], *overrides))
    assert outcome, str(outcome)
