import numpy as np
import pytest
import tensorflow as tf

import tf_summarizer as tfs
from tests import support, toy
from tf_summarizer.data.sentences import split_roughly
from tf_summarizer.fitting.warm_start import warm_start
from tf_summarizer.runtime.context import Context


def test_sentences_get_their_own_markers_and_cutting_keeps_the_last(folders, files):
    task = support.new_task(support.config("presumm", folders, files, "data.max_source_length=9"))
    (source,) = task.prompter.prompts([{"document": "Red river. Green stone cloud night."}])
    assert " ".join(task.tokenizer.pieces(source.ids)) == "[CLS] red river . [SEP] [CLS] green stone [SEP]"
    assert source.unread == 3
    assert split_roughly("Dr. Li, e.g. of the U.S. Navy, won. “Yes!” He left.") == [
        "Dr. Li, e.g. of the U.S. Navy, won.",
        "“Yes!”",
        "He left.",
    ]


@pytest.mark.parametrize("options", [(), ("model.copy=true", "model.topics=0", "model.split_topics=false")])
def test_cached_steps_equal_teacher_forcing(folders, files, options):
    task = support.new_task(support.config("presumm", folders, files, *options))
    batch = support.batch_of(task.encode([{**row, "summary": row["document"]} for row in support.rows(2)]))
    support.assert_steps_equal_teacher_forcing(
        task.model, batch["source"], batch["source"], batch["target"][:, :5]
    )


def test_the_encoder_can_come_from_an_extractive_run(folders, files, tmp_path):
    earlier = tfs.fit(support.config("extractive", folders, files, "train.max_steps=2"), tmp_path / "first")
    config = support.config(
        "presumm", folders, files, f"train.init_from={earlier.path}", "data.max_source_length=90"
    )
    task = support.started_from(config, support.rows(10))
    ours, theirs, published = (
        {variable.name: variable.numpy() for variable in model.encoder.weights}
        for model in (task.model, earlier.model, support.new_task(config).model)
    )
    for name, values in theirs.items():
        np.testing.assert_array_equal(ours[name][: len(values)], values)
    assert not np.array_equal(ours["encoder.words.table"], published["encoder.words.table"])
    np.testing.assert_array_equal(task.model.head.table.numpy(), theirs["encoder.words.table"])
    with pytest.raises(tfs.InputError, match="is a Extractive run, and has no part that fits Seq2Seq"):
        warm_start(support.config("seq2seq", folders, files, f"train.init_from={earlier.path}"), [], ())


def test_topics_part_two_kinds_of_document_and_steer_attention(folders, files):
    generator, kinds = np.random.default_rng(0), (support.WORDS[:8], support.WORDS[8:])
    rows = [
        {"document": " ".join(generator.choice(kinds[index % 2], 30)), "summary": "red"}
        for index in range(32)
    ]
    config = support.config(
        "presumm",
        folders,
        files,
        "model.topics=2",
        "model.split_topics=false",
        "model.topic_weight=1",
        "model.dropout=0",
    )
    trainer = toy.trainer(
        lambda task: task.encode(rows),
        150,
        lambda: support.new_task(config, rows),
        batch_size=32,
        learning_rate=0.02,
    )
    trainer.steps(150)
    topics = support.run_of(trainer.objective).topics(words=8)
    assert {frozenset(row["words"]) for row in topics} == set(map(frozenset, kinds))

    model = support.new_task(config, rows).model
    batch = support.batch_of(trainer.objective.encode(rows[:1]))
    states = [
        model.draft(model.read(batch["source"], Context(), topic[None]), batch["target"], Context()).states
        for topic in tf.unstack(model.topics.topic_table.value)
    ]
    assert np.abs(states[0] - states[1]).max() > 1e-4


def test_topics_that_are_learned_first_part_the_documents(folders, files, tmp_path, capsys):
    generator, kinds = np.random.default_rng(0), (support.WORDS[:8], support.WORDS[8:])
    rows = [
        {"document": " ".join(generator.choice(kinds[index % 2], 30)), "summary": "red"}
        for index in range(32)
    ]
    options = ("model.topics=2", "model.split_topics=false", "model.topic_steps=150", "train.epochs=1")
    config = support.config(
        "presumm",
        folders,
        files,
        *options,
        "train.max_steps=none",
        "train.eval_every=none",
        "train.batch_size=8",
        "train.log_every=1000",
    )
    run = tfs.fit(config, tmp_path, train=rows, validation=rows[:4])
    assert {frozenset(row["words"]) for row in run.topics(words=8)} == set(map(frozenset, kinds))
    assert [row["step"] for row in support.metrics(tmp_path, "validation")] == [154]
    assert "topic_steps" not in capsys.readouterr().err
    (warning,) = run.task.warnings({"topic_kl": 0.2})
    assert "model.topic_steps" in warning
