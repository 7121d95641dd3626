import itertools

import numpy as np
import pytest
import tensorflow as tf

import tf_summarizer as tfs
from tests import support, toy
from tf_summarizer.config import VAE
from tf_summarizer.data.corpus import stream
from tf_summarizer.evaluation.bleu import response_scores
from tf_summarizer.evaluation.rouge import rouge1
from tf_summarizer.families.latent import estimators as latent
from tf_summarizer.families.latent.consensus import consensus
from tf_summarizer.families.latent.dialog import spread
from tf_summarizer.families.latent.vae import beta
from tf_summarizer.runtime.context import Context

TEXTS = ["red river stone", "green apple", "night music paper light", "tiger north"]
RECORDS = [{"id": text, "document": text, "summary": text, "references": [text]} for text in TEXTS]


@pytest.fixture(scope="module")
def vae(folders, tmp_path_factory):
    options = (
        "model.dropout=0",
        "model.mask_rate=0",
        "model.beta=0.05",
        "train.batch_size=4",
        "train.learning_rate=1e-2",
    )
    config = support.config(
        "vae",
        folders,
        {},
        *options,
        "train.max_steps=200",
        "train.eval_every=200",
        "train.log_every=50",
        'monitor.weights={"reconstruction": 1}',
    )
    return tfs.fit(config, tmp_path_factory.mktemp("vae"), train=RECORDS, validation=RECORDS)


def test_the_estimators_agree_with_a_linear_gaussian_model():
    """With z ~ N(0, 1) and x ~ N(z, v), all of them are known. The second unit is idle."""
    generator, noise, count = np.random.default_rng(0), 0.25, 1500
    texts = generator.normal(0, np.sqrt(1 + noise), count)
    mean = np.stack([texts / (1 + noise), np.zeros(count)], 1)
    log_variance = np.tile([np.log(noise / (1 + noise)), 0], (count, 1))
    information = np.log(1 + 1 / noise) / 2
    points = mean + np.exp(log_variance / 2) * generator.standard_normal(mean.shape)
    assert latent.active_units(mean) == 1
    assert latent.mutual_information(mean, log_variance, points) == pytest.approx(information, abs=0.05)
    assert latent.kl(mean, log_variance).mean() == pytest.approx(information, abs=0.05)

    texts, mean, wide = texts[:20], 0.8 * mean[:20], log_variance[:20] + 0.5  # an inexact posterior will do
    points = mean[:, None] + np.exp(wide / 2)[:, None] * generator.standard_normal((20, 20_000, 2))
    losses = (texts[:, None] - points[..., 0]) ** 2 / noise / 2 + np.log(2 * np.pi * noise) / 2
    exact = -(texts**2) / (1 + noise) / 2 - np.log(2 * np.pi * (1 + noise)) / 2
    np.testing.assert_allclose(latent.log_likelihood(mean, wide, points, losses), exact, atol=0.03)


def test_beta_follows_its_cycles():
    values = [float(beta(VAE(cycles=2, beta=2.0), tf.constant(step, tf.int64), 16)) for step in range(16)]
    assert values == [0, 0, 0, 0, 0, 1, 2, 2] * 2


def test_free_bits_length_weighting_and_masking(folders, files):
    task = support.new_task(
        support.config(
            "vae", folders, files, "model.length_weighting=true", "model.free_bits=0.2", "model.mask_rate=0.3"
        )
    )
    batch = task.prepare(support.batch_of(task.encode(RECORDS)), Context())
    terms, (mean, log_variance) = task.losses(batch, Context()), task.posteriors(RECORDS)
    by_unit = (mean**2 + np.exp(log_variance) - log_variance - 1) / 2
    assert 0 < by_unit[by_unit > 0.2].sum() == pytest.approx(float(terms["charged_kl"].total), rel=1e-4)
    assert float(terms["kl"].total) > float(terms["charged_kl"].total)
    targets = task.targets(RECORDS)
    losses = task.text_losses(
        mean + np.exp(log_variance / 2) * batch["noise"].numpy(), targets, lambda _: None
    )
    assert float(terms["text_loss"].total) == pytest.approx(
        sum(losses / [len(ids) - 1 for ids in targets]), rel=1e-4
    )

    clean = support.batch_of(task.encode(RECORDS * 100))
    noisy = task.prepare(clean, Context(training=True))
    changed = (noisy["source"] != clean["source"]).numpy()
    assert (
        set(noisy["source"].numpy()[changed]) == {task.tokenizer.mask} and noisy["target"] is clean["target"]
    )
    assert changed.sum() / 1100 == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("injection", ["memory", "embedding"])
def test_either_injection_steers_the_decoder_and_its_cached_steps(folders, files, injection):
    task = support.new_task(support.config("vae", folders, files, f"model.injection={injection}"))
    batch = support.batch_of(task.encode(RECORDS[:1] + RECORDS[2:3]))
    latents = task.model.posterior(batch["source"], Context())[0]
    support.assert_steps_equal_teacher_forcing(task.model, batch["source"], latents, batch["target"][:, :4])
    first_tokens = task.model(batch).numpy()[:, 0]
    assert np.abs(first_tokens[0] - first_tokens[1]).max() > 1e-3


def test_a_trained_space_reconstructs_and_swapping_latents_swaps_the_texts(vae):
    latents, logged = vae.encode(TEXTS), support.metrics(vae.path, "validation")[-1]
    assert vae.reconstruct(TEXTS) == TEXTS
    assert vae.decode(latents[::-1]) == TEXTS[::-1]
    assert vae.interpolate(*TEXTS[:2], steps=3)[::2] == TEXTS[:2]
    assert vae.analogy(TEXTS[0], TEXTS[1], TEXTS[0]) == TEXTS[1]
    assert vae.sample(3, seed=1) == vae.sample(3, seed=1) != vae.sample(3, seed=2)
    assert (
        logged["score"] == -logged["reconstruction"]
        and logged["swapped_reconstruction"] > logged["reconstruction"] + 3
    )
    assert logged["mutual_information"] == pytest.approx(np.log(4), abs=0.1) and logged["active_units"] >= 2
    assert "collapsed" not in (vae.path / "train.log").read_text()
    assert vae.consensus([TEXTS[1], TEXTS[0], TEXTS[1]]).summary == TEXTS[1]
    with pytest.raises(tfs.InputError, match=r"shape \[N, 8\]"):
        vae.decode([1.0, 2.0])


def test_a_collapsed_posterior_is_reported(folders, files):
    task = support.new_task(support.config("vae", folders, files))
    task.model.gaussian.kernel.assign(np.zeros((32, 16)))
    metrics = task.measure(RECORDS, [], lambda _: None)
    assert (metrics["kl"], metrics["active_units"], metrics["mutual_information"]) == pytest.approx(
        (0, 0, 0), abs=1e-6
    )
    assert "collapsed" in task.warnings(metrics)[0]


@pytest.mark.parametrize("count", [5, 8])
def test_consensus_finds_the_best_combination(count):
    texts = [" ".join(support.WORDS[index : index + 4]) for index in range(count)]

    def write(latents):
        return [" ".join(support.WORDS[index + 1] for index in np.flatnonzero(row)) for row in latents]

    def overlap(text):
        return np.mean([rouge1(text, other) for other in texts])

    summary, indices = consensus(texts, np.eye(count), write)
    best = max(map(overlap, write(itertools.product([0, 1], repeat=count))))
    assert overlap(summary) == pytest.approx(best, rel=1e-9 if count <= 6 else 0.02)  # then a beam search
    assert write([np.eye(count)[indices].sum(0)]) == [summary]


def test_a_consensus_matches_words_by_their_own_languages_stems():
    def write(latents):
        return ["Katze" if row[0] == 1 else "Hunden" for row in latents]

    assert consensus(["Katze", "Hunde", "Hundes"], np.eye(3), write, "de")[0] == "Hunden"


@pytest.mark.parametrize(
    ("family", "options", "taken"),
    [
        ("vae", ["train.init_part=decoder"], {"decoder"}),
        ("vae", ["train.init_part=encoder"], {"encoder"}),
        ("extractive", [], {"encoder"}),
        ("dialog", [], {"encoder", "latent", "decoder"}),
        ("review", ["model.size=none", "model.latent_size=8"], {"decoder"}),
    ],
)
def test_a_part_of_a_vae_starts_another_run(vae, family, options, taken, folders, files):
    config = support.config(family, folders, files, f"train.init_from={vae.path}", *options)
    records = list(stream(support.rows_for(family, 4), config))
    task = support.started_from(config, records)
    ours = {variable.name: variable.numpy() for variable in task.model.weights}
    changed = [
        each for each in vae.model.weights if "segments" not in each.name and "key.bias" not in each.name
    ]
    for variable in changed:
        assert np.array_equal(ours.get(variable.name), variable.numpy()) == (
            variable.name.split(".")[0] in taken
        ), variable.name
    assert support.predict(task, records)[0].stop_reason


def test_the_push_is_between_different_rows_and_is_bounded():
    latents, real = tf.constant([[0.0], [1.0], [9.0], [0.0]]), tf.constant([True, True, True, False])
    assert float(spread(latents, real, 5.0)) == pytest.approx(1 + 1 + 5)
    assert float(spread(latents, tf.constant([True, False, False, False]), 5.0)) == 0


def test_the_push_alone_depends_on_the_micro_batch(folders, files):
    config = support.config("dialog", folders, files, "model.push_weight=2", "model.dropout=0")
    records = list(stream(support.rows_for("dialog", 8), config))
    trainer = toy.trainer(
        lambda task: task.encode(records), make=lambda: support.new_task(config), batch_size=8
    )
    task, batch = trainer.objective, support.batch_of(trainer.objective.encode(records))

    def totals(rows):
        terms = task.losses(
            task.prepare({name: values[rows] for name, values in batch.items()}, Context()), Context()
        )
        return np.array([terms[name].total for name in ("text_loss", "pull", "push")])

    whole, halves = totals(slice(8)), totals(slice(4)) + totals(slice(4, 8))
    np.testing.assert_allclose(whole[:2], halves[:2], rtol=1e-5)
    assert 0 < whole[2] < halves[2]
    (step,) = trainer.steps(1)
    assert step["finite"] and step["loss"] == pytest.approx(
        step["text_loss"] + step["pull"] - 2 * step["push"], rel=1e-5
    )


def test_a_long_context_loses_its_oldest_turns_and_gets_varied_responses(folders, files):
    task = support.new_task(support.config("dialog", folders, files, "data.max_source_length=7"))
    (source,) = task.prompter.prompts([{"document": "red red red\ngreen blue\nstone"}])
    assert (" ".join(task.tokenizer.pieces(source.ids)), source.unread) == (
        "[CLS] [SEP] green blue [SEP] stone [SEP]",
        3,
    )
    assert not any(".words." in name for name in support.main_stage(task).groups["encoder"])
    (result,) = support.run_of(task).summarize([{"context": ["red", "green"]}], num_responses=4)
    assert len(set(result.responses)) == 4 and result.summary == result.responses[0]


def test_response_scores_on_a_worked_case():
    scores = response_scores([["a b c d", "x y z w"], ["a b c d", "a b c d"]], [["a b c d"], ["p q r"]])
    assert scores == pytest.approx(
        {"bleu_precision": 25, "bleu_recall": 50, "distinct1": 50, "distinct2": 50}
    )


def test_the_summarize_command_gives_a_consensus(vae, tmp_path, capsys):
    from tf_summarizer.cli import summarize

    (tmp_path / "reviews.txt").write_text("\n".join([TEXTS[2], TEXTS[0], TEXTS[2]]))
    summarize.main([str(vae.path), str(tmp_path / "reviews.txt"), "--consensus"])
    assert capsys.readouterr().out == f"{TEXTS[2]}\n"
