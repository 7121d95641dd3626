"""Choosing among drafts: the features, the regression, and a run that learns and keeps a ranker."""

import dataclasses
import json
import math
import shutil
from statistics import fmean

import numpy as np
import pytest
import tensorflow as tf

import tf_summarizer as tfs
from tests import support
from tests.test_export import assert_served_alike
from tf_summarizer.cli import summarize, tune
from tf_summarizer.config.overrides import override
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.decoding.ranker_fitting import Judged, fit_ranker, held_out_choices, logistic_regression
from tf_summarizer.decoding.ranking import (
    REASONS,
    Drafts,
    Ranker,
    best_draft,
    draft_features,
    stems_of,
    uses_in,
)
from tf_summarizer.evaluation.rouge import rouge
from tf_summarizer.fitting import ranker_training


def drafts_of(document, texts):
    texts = np.array([text.encode() for text in texts], object)
    return Drafts(document.encode(), texts, np.zeros(len(texts), np.float32), np.zeros(len(texts), bool))


def phrase(random, least, most, words=support.WORDS):
    return " ".join(random.choice(words, random.integers(least, most + 1)))


def test_stems_ignore_case_punctuation_and_endings_in_any_script():
    texts = ["Self-Supervised models, (2019)!", "ÜBERgrößen\u00a0Київський", "東京タワー is", " ... "]
    assert [[stem.decode() for stem in row] for row in stems_of(texts).to_list()] == [
        ["self", "super", "model", "2019"],
        ["überg", "київс"],
        ["東", "京", "タ", "ワ", "ー", "is"],
        [],
    ]


def test_uses_equal_plain_counting():
    random = np.random.default_rng(0)
    for _ in range(30):
        document, *texts = (phrase(random, 0, 12, support.WORDS[:4]) for _ in range(5))
        for size, uses in enumerate(uses_in(document, texts), 1):
            source, *drafts = (
                list(zip(*(text.encode().split()[start:] for start in range(size)), strict=False))
                for text in (document, *texts)
            )
            found = list(zip(map(tuple, uses.stems.numpy()), uses.earlier.numpy(), strict=True))
            assert sorted(found) == sorted(
                {
                    (gram, use)
                    for draft in drafts
                    for gram in draft
                    for use in range(min(draft.count(gram), 3))
                }
            )
            assert uses.totals.numpy().tolist() == list(map(len, drafts))
            for index, (gram, use) in enumerate(found):
                made, count = [draft.count(gram) > use for draft in drafts], source.count(gram)
                place = source.index(gram) / len(source) if count else 0
                expected = [1, math.log(len(source) or 1), fmean(made), math.log(fmean(made)), made[0]]
                expected += [count > 0, math.log1p(count), place, use > 0, use > 1]
                assert uses.made_by.numpy()[:, index].tolist() == made
                np.testing.assert_allclose(uses.features[index], np.float32(expected), atol=1e-5)


def test_with_true_chances_the_expected_rouge_is_rouge():
    random = np.random.default_rng(1)
    for _ in range(20):
        document, reference, *texts = (phrase(random, 1, 7, support.WORDS[:8]) for _ in range(6))
        row = Judged.of(drafts_of(document, texts), [reference], np.zeros(4))
        for size, name in enumerate(("rouge1", "rouge2")):
            features = draft_features(
                row.drafts, row.uses, list(map(np.float32, row.matches)), row.reference_words - size + 1e-9
            )
            np.testing.assert_allclose(
                features[:, size], [rouge(text, [reference])[name] for text in texts], atol=1e-3
            )


def test_logistic_regression_recovers_planted_weights():
    inputs, planted = np.random.default_rng(0).normal(size=(20_000, 3)), np.array([2, -1, 0])
    np.testing.assert_allclose(
        logistic_regression(inputs, 1 / (1 + np.exp(-inputs @ planted))), planted, atol=0.01
    )


def test_a_choice_is_explained_and_a_copy_of_the_first_draft_is_no_choice():
    features = np.float32([[40, 20, 0, 0, 0, -1, 1, 1], [44, 19, 0.5, 0.25, 1, -2, 0, 0], [99, 99, *[0] * 6]])
    best, leads = best_draft(np.array(["a", "b", "a"]), features, [1, 2, -2, 4, -1, 0.5, 0.25, -5])
    assert int(best) == 1
    expected = {"words": 4, "phrases": -2, "length": -1, "likelihood": -0.75, "brackets": 5}
    assert dict(zip(REASONS, leads.numpy(), strict=True)) == expected
    best, leads = best_draft(np.array(["a", "b", "a"]), features, [0, 2, *[0] * 6])
    assert int(best) == 0 and not leads.numpy().any()


def judged_rows(count, quality):
    """References keep the colours of their documents. Drafts are any five of a document's words."""
    random, rows = np.random.default_rng(2), []
    for _ in range(count):
        words = random.permutation(support.WORDS)[:10]
        reference = " ".join(word for word in words if word in support.WORDS[:6]) or "none"
        texts = [" ".join(random.permutation(words)[:5]) for _ in range(6)]
        rows.append(
            Judged.of(drafts_of(" ".join(words), texts), [reference], np.array(quality(texts, reference)))
        )
    return rows


def test_the_ranker_learns_which_words_references_keep():
    rows = judged_rows(60, lambda texts, reference: [rouge(text, [reference])["rouge1"] for text in texts])
    quality = np.array([row.quality for row in rows])
    best = quality.max(1).mean()
    assert quality[:, 0].mean() < best - 15 < best - 2 < quality[range(60), held_out_choices(rows)].mean()
    stored = Ranker(**json.loads(json.dumps(dataclasses.asdict(fit_ranker(rows)))))
    odd = [
        drafts_of("red blue", ["red (blue", "(red) blue", ""]),
        drafts_of("night red blue", ["night", "red blue", ""]),
    ]
    assert stored.choose(Drafts(*map(tf.stack, zip(*odd, strict=True))))[0].numpy().tolist() == [1, 1]
    assert stored.choose(Drafts(*(tf.stack([each]) for each in drafts_of("", ["", ""]))))[0][0] == 0


def test_a_ranker_that_gains_nothing_on_unseen_rows_is_not_used():
    rows = judged_rows(20, lambda *_: [1.0, 0, 0, 0, 0, 0])
    assert ranker_training._worthwhile(rows, np.array([row.quality for row in rows])) == Ranker()


@pytest.fixture(scope="module")
def ranked(folders, files, tmp_path_factory):
    root = tmp_path_factory.mktemp("ranked")
    files = files | {"validation": support.write_rows(root / "rows.jsonl", support.rows(60, seed=1))}
    options = (
        "train.max_steps=3",
        "monitor.max_examples=5",
        "decode.candidates=5",
    )
    config = support.config("draft_refine", folders, files, *options)
    return config, tfs.fit(config, root / "run")


def stored_ranker(path):
    return json.loads((path / "config.json").read_text())["notes"]["ranker"]


@pytest.mark.slow
def test_a_run_keeps_the_plain_draft_beside_the_one_that_it_chose(ranked):
    run, rows = ranked[1], support.rows(12, seed=7)
    assert "cross-validated on 60 rows" in (run.path / "train.log").read_text()
    results, plain = (run.summarize(rows, refine_margin=1, candidates=count) for count in (5, 1))
    assert [result.draft for result in results] == [result.summary for result in plain]
    changed = [result for result in results if result.summary != result.draft]
    assert changed and all(sum(result.reasons.values()) > -0.05 for result in changed)
    assert [run.summarize([row], refine_margin=1)[0].summary for row in rows[:3]] == [
        result.summary for result in results[:3]
    ]
    logged = support.metrics(run.path, "validation")[-1]
    assert run.evaluate().scores["draft_rouge1"] == logged["draft_rouge1"]


@pytest.mark.slow
def test_a_run_stopped_before_its_ranker_says_so_and_resumes_to_the_same_one(
    ranked, tmp_path, monkeypatch, call
):
    config, whole = ranked

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ranker_training, "_worthwhile", interrupt)
        tfs.fit(config, tmp_path / "run")
    code, _, messages = call(summarize, tmp_path / "run", config.data.train)
    assert code == 0 and "learned no ranker yet" in messages and "--set decode.candidates=5" in messages

    tuned = shutil.copytree(tmp_path / "run", tmp_path / "tuned")
    assert call(tune, tuned, "--set", "decode.candidates=5", "--data", config.data.validation)[0] == 0
    assert stored_ranker(tuned)["weights"] == pytest.approx(stored_ranker(whole.path)["weights"], abs=1e-3)

    tfs.fit(config, tmp_path / "run")
    assert stored_ranker(tmp_path / "run") == stored_ranker(whole.path)
    assert support.differences(whole.path, tmp_path / "run") == []


def test_the_ranker_never_learns_from_training_rows(folders, files):
    config = support.config("seq2seq", folders, files, "monitor.max_examples=2")
    rows = support.rows(30)
    unseen = Corpus(config, rows[:20], rows[15:]).unseen(8)
    assert len(unseen) == 8 and {row["id"] for row in unseen} <= {row["id"] for row in rows[20:]}
    corpus = Corpus(override(config, ["data.validation=none"]), rows)
    assert {row["id"] for row in corpus.unseen(8)}.isdisjoint(row["id"] for row in corpus.train())


def test_too_few_rows_keep_the_first_draft(untraced, trained, tmp_path, call):
    copy = shutil.copytree(trained[1].path, tmp_path / "run")
    code, output, messages = call(tune, copy, "--set", "decode.candidates=4")
    assert (code, output) == (0, "decode.candidates=4\n") and "needs 20 rows" in messages
    assert stored_ranker(copy)["weights"] == []


def test_models_that_cannot_choose_refuse_candidates(folders, files):
    with pytest.raises(tfs.InputError, match=r"decode\.candidates=1"):
        support.new_task(support.config("extractive", folders, files, "decode.candidates=2"))
    with pytest.raises(tfs.InputError, match="has no ranker"):
        tfs.load_pretrained(folders["t5"]).summarize("red river", candidates=2)


@pytest.mark.slow
def test_a_saved_model_chooses_and_refines_as_the_run_does(ranked, folders, files, tmp_path):
    pytest.importorskip("tensorflow_text")
    refining = tfs.load_run(ranked[1].path, overrides=["decode.refine_margin=0"])
    t5 = support.run_of(support.new_task(support.config("seq2seq", folders, files, "decode.candidates=4")))
    ranker = dataclasses.replace(refining.summarizer.ranker, weights=[1.0, 1, 0, 0, 0, 0, -99, 0])
    t5.summarizer = dataclasses.replace(t5.summarizer, ranker=ranker)
    (result,) = t5.summarize("red river stone", attention=True)
    assert result.summary != result.draft and result.attention
    runs = [refining, t5]
    assert_served_alike(runs, [run.export(tmp_path / str(index)) for index, run in enumerate(runs)], tmp_path)
