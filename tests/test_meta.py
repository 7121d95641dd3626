import json

import numpy as np
import pytest
import tensorflow as tf

import tf_summarizer as tfs
from tests import support
from tf_summarizer.cli import adapt, rank
from tf_summarizer.cli.running import run_command
from tf_summarizer.families.meta.episodes import Episodes
from tf_summarizer.models.roles import role_of
from tf_summarizer.runtime.context import Context

CTX = Context()


def weights(model):
    return {variable.name: variable.numpy() for variable in model.weights}


@pytest.mark.parametrize(
    ("family", "backbone"),
    [("seq2seq", "t5"), ("seq2seq", "bart"), ("draft_refine", "bert"), ("vae", "bert")],
)
def test_fresh_adapters_change_little_and_freeze_the_backbone(family, backbone, folders, files):
    plain, adapted = (
        support.new_task(
            support.config(family, folders, files, f"model.pretrained={folders[backbone]}", *extra)
        )
        for extra in ((), ["model.adapter_size=8"])
    )
    batch = support.batch_of(plain.encode(support.rows(3)))
    before, after = plain.model(batch).numpy(), adapted.model(batch).numpy()
    assert 0 < np.abs(after - before).max() < 0.01 * np.abs(before).max()
    trained = {variable.name for variable in adapted.model.trainable_weights}
    for layer, _ in adapted.backbones():
        names = {variable.name for variable in layer.weights if ".latent." not in variable.name}
        assert names & trained == {name for name in names if "_adapter." in name or "norm." in name}
        assert any(role_of(each).is_adapter for each in layer.weights)


def test_an_episode_is_two_disjoint_sets_from_one_corpus_and_every_example_is_queried():
    corpora = [0] * 11 + [1] * 3 + [2] * 7
    examples = [
        {"source": np.array([index]), "target": np.array([index]), "corpus": np.array([corpus])}
        for index, corpus in enumerate(corpora)
    ]
    episodes, queried, turns = Episodes(examples, 3, 2, seed=1), set(), []
    for number in range(18):
        supports, queries = episodes.members(number)
        assert len({*supports, *queries}) == len(supports) + len(queries)
        (corpus,) = {corpora[index] for index in [*supports, *queries]}
        turns.append(corpus)
        queried |= set(queries)
    assert turns == [0, 1, 2] * 6 and queried == set(range(21))
    later = {
        episodes.at(index, epoch)["query_source"][0, 0]
        for index in range(len(episodes))
        for epoch in range(9)
    }
    assert later >= set(range(11)) > {episode["query_source"][0, 0] for episode in episodes} & set(range(11))
    assert episodes[1]["support_source"].tolist() == [[episodes.members(1)[0][0], -1, -1]]


def outer(task, batch):
    """The outer loss and its gradient."""
    prepared, variables = task.prepare(batch, CTX), [each.value for each in task.model.trainable_weights]
    with tf.GradientTape() as tape:
        loss = task.losses(prepared, Context(training=True))["outer_loss"].total
    return float(loss), [tf.convert_to_tensor(each).numpy() for each in tape.gradient(loss, variables)]


def episode_task(folders, files, *overrides):
    task = support.new_task(support.config("meta", folders, files, "model.dropout=0", *overrides))
    episodes = support.main_stage(task, task.encode(support.rows(4))).examples
    return task, support.batch_of([episodes[0]])


def test_second_order_matches_finite_differences_and_first_order_does_not(folders, files):
    options = (
        "model.inner_optimizer=sgd",
        "model.inner_learning_rate=0.3",
        f"model.pretrained={folders['bart']}",
    )
    task, batch = episode_task(folders, files, *options, "model.second_order=true")
    first_order, _ = episode_task(folders, files, *options)
    for variable in [*task.model.weights, *first_order.model.weights]:
        if variable.name.endswith("_adapter.down.bias"):  # away from ReLU's kink, where differences mislead
            variable.assign(np.ones(variable.shape))
    (loss, exact), (same_loss, rough) = outer(task, batch), outer(first_order, batch)
    assert loss == pytest.approx(same_loss, rel=1e-5)
    norm = np.sqrt(sum((each**2).sum() for each in exact))
    start, ends = [each.numpy() for each in task.model.trainable_weights], []
    for distance in (0.01, -0.01):
        for variable, values, gradient in zip(task.model.trainable_weights, start, exact, strict=True):
            variable.assign(values + distance * gradient / norm)
        ends.append(float(task.losses(batch, CTX)["outer_loss"].total))
    slope = (ends[0] - ends[1]) / 0.02
    assert norm == pytest.approx(slope, rel=5e-3)
    assert sum((one * other).sum() for one, other in zip(exact, rough, strict=True)) / norm != pytest.approx(
        slope, rel=0.05
    )


@pytest.mark.parametrize("fast_weights", [(), ("model.adapter_size=none", "model.lora_rank=4")])
def test_the_inner_loop_is_plain_adam_and_leaves_the_weights_untouched(fast_weights, folders, files):
    task, _ = episode_task(folders, files, *fast_weights)
    before, rows = weights(task.model), support.rows(2)
    with pytest.raises(KeyError), task.for_evaluation(rows, rows).adapted():
        adapted = weights(task.model)
        raise KeyError
    with task.for_evaluation(rows, rows).adapted():
        np.testing.assert_equal(weights(task.model), adapted)
    np.testing.assert_equal(weights(task.model), before)

    import keras

    optimizer, variables, batch = (
        keras.optimizers.Adam(1e-3, epsilon=1e-10),
        task.model.trainable_weights,
        support.batch_of(task.for_evaluation().task.encode(rows)),
    )
    for _ in range(2):
        with tf.GradientTape() as tape:
            loss = (
                task.for_evaluation().task.losses(batch, CTX)["nll"].total
                / task.for_evaluation().task.counts(batch)["target_tokens"]
            )
        optimizer.apply(tape.gradient(loss, variables), variables)
    differences = np.concatenate(
        [np.abs(values - adapted[name]).ravel() for name, values in weights(task.model).items()]
    )
    assert np.percentile(differences, 99.5) < 2e-5
    assert max(np.abs(before[name] - adapted[name]).max() for name in before) > 1e-3


def test_evaluation_adapts_only_when_asked(folders, files):
    options = ("model.validation_steps=40", "model.inner_learning_rate=0.03")
    run = support.run_of(episode_task(folders, files, *options)[0])
    rows, before = [row | {"summary": "tiger"} for row in support.rows(8)], weights(run.model)
    assert (
        run.evaluate(rows[4:], adapt_on=rows[:4]).scores["rouge1"]
        > run.evaluate(rows[4:]).scores["rouge1"] + 20
    )
    np.testing.assert_equal(weights(run.model), before)
    with pytest.raises(tfs.InputError, match="at most 32 rows"):
        run.evaluate(rows, adapt_on=support.rows(33))
    with pytest.raises(tfs.InputError, match="Run adapt on this Seq2Seq"):
        support.run_of(run.task.for_evaluation().task).evaluate(rows, adapt_on=rows)


@pytest.mark.slow
def test_second_order_trains_through_the_one_step(folders, files, tmp_path):
    config = support.config(
        "meta", folders, files, "model.second_order=true", "model.inner_steps=1", "train.max_steps=2"
    )
    rows = tfs.fit(config, tmp_path).history()
    assert rows[0]["outer_loss"] == rows[0]["loss"] != rows[0]["inner_loss"]
    assert [row["skipped_updates"] for row in rows[:2]] == [0, 0]


def test_a_presumm_run_is_meta_trained_adapted_and_saved(folders, files, tmp_path, capsys):
    plain = ("model.topics=0", "model.split_topics=false", "train.max_steps=1")
    base = tfs.fit(support.config("presumm", folders, files, *plain), tmp_path / "base")
    corpora = json.dumps(
        [support.write_rows(tmp_path / f"{seed}.jsonl", support.rows(4, seed)) for seed in (3, 4)]
    )
    config = support.config(
        "meta", folders, files, f"model.pretrained={base.path}", f"data.train={corpora}", "train.max_steps=2"
    )
    meta = tfs.fit(config, tmp_path / "meta")
    assert "inner_loss" in meta.history()[-1]
    before = weights(meta.model)
    changed = {
        name for name, values in weights(base.model).items() if not np.array_equal(values, before[name])
    }
    assert changed and all("norm." in name for name in changed)

    adapted = meta.adapt(support.rows(3, seed=9), overrides=["train.epochs=3"])
    np.testing.assert_equal(weights(meta.model), before)
    # Training losses are of different rows, under dropout, so they need not fall.
    learners = [run.task.for_evaluation().task for run in (meta, adapted)]
    batch = support.batch_of(learners[0].encode(tfs.read_records(support.rows(3, seed=9))))
    start, end = (float(task.losses(task.prepare(batch, CTX), CTX)["nll"].total) for task in learners)
    assert end < start and adapted.step == 6
    saved = tfs.load_run(adapted.save(tmp_path / "kept"))
    assert type(saved.config.model).__name__ == "PreSumm"
    np.testing.assert_equal(weights(saved.model), weights(adapted.model))
    assert (
        run_command(adapt.main, [str(meta.path), "--data", files["train"], "--run-dir", str(base.path)]) == 2
    )
    assert "already holds another run" in capsys.readouterr().err


@pytest.mark.parametrize(("language", "cosine"), [("de", 100), ("en", 0)])
def test_corpora_are_compared_by_the_stems_of_their_language(language, cosine, tmp_path, capsys):
    paths = [
        support.write_rows(tmp_path / f"{number}.jsonl", [{"document": text}])
        for number, text in enumerate(("Haus Kind", "Häusern Kindern"))
    ]
    assert run_command(rank.main, [*paths, "--json", "--set", f"data.language={language}"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["cosine"] == cosine


def test_corpora_are_ranked_by_their_likeness(tmp_path, capsys):
    documents = {"target": "a b c d", "near": "a b c e", "far": "a x y z w v u t"}
    paths = {
        name: support.write_rows(tmp_path / f"{name}.jsonl", [{"document": text}])
        for name, text in documents.items()
    }
    assert run_command(rank.main, [paths["target"], paths["far"], paths["near"], "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == [
        {"corpus": paths["near"], "mean_rank": 1, "cosine": 75, "precision": 75, "length_gap": 0},
        {
            "corpus": paths["far"],
            "mean_rank": 2,
            "cosine": pytest.approx(100 / 32**0.5),
            "precision": 12.5,
            "length_gap": 4,
        },
    ]


def test_the_adapt_command_adds_adapters_to_any_run(trained, files, tmp_path, capsys):
    command = [str(trained[1].path), "--data", files["validation"], "--run-dir", str(tmp_path / "new")]
    assert run_command(adapt.main, [*command, "--set", "model=Extractive"]) == 2
    assert "is a Seq2Seq run" in capsys.readouterr().err
    keys = [
        "--set",
        "model.adapter_size=4",
        "--set",
        "train.epochs=1",
        "--set",
        "monitor.bertscore_model=none",
    ]
    assert run_command(adapt.main, [*command, *keys]) == 0
    after = weights(tfs.load_run(capsys.readouterr().out.strip()).model)
    changed = [name for name, values in weights(trained[1].model).items() if (values != after[name]).any()]
    assert changed and all("norm." in name for name in changed)


def test_a_published_model_is_never_given_a_random_head(folders):
    with pytest.raises(tfs.InputError, match="only a model that already writes works without training"):
        tfs.load_pretrained(folders["bert"], overrides=["model=PreSumm"])


def test_bands_keep_an_episode_to_one_length_and_one_style():
    kinds = [(length, copies) for length in (3, 9) for copies in (False, True)] * 4
    examples = [
        {"source": np.arange(10), "target": np.arange(length) + 50 * (not copies), "corpus": np.array([0])}
        for length, copies in kinds
    ]

    def kinds_by_episode(*bands):
        episodes = Episodes(examples, 2, 2, 0, *bands)
        return [{kinds[index] for index in np.concatenate(episodes.members(number))} for number in range(8)]

    assert kinds_by_episode(2, 2) == [{kind} for kind in kinds[:4]] * 2
    assert max(map(len, kinds_by_episode(1, 1))) > 1
    assert all(len(Episodes(examples, 2, 2, 0, 50, 50).members(number)[0]) == 2 for number in range(8))
