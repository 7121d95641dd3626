"""Choosing among drafts: the features, the regression, and a run that learns and keeps a ranker."""

import itertools
import json
import math
import shutil
from collections import Counter
from statistics import fmean

import numpy as np
import pytest

import tf_summarizer as tfs
from tests import support
from tests.test_export import assert_served_alike
from tf_summarizer import summarize, tune
from tf_summarizer.config.overrides import override
from tf_summarizer.data.batching import pad
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.decoding.ranking import FEATURES, REASONS, Drafts, Ranker, draft_features
from tf_summarizer.workflows import ranker_training
from tf_summarizer.workflows.ranker_training import Judged, fit_ranker, held_out_choices


def random_drafts(random, documents, count=4, vocabulary=9):
    sources = [random.integers(2, vocabulary, random.integers(1, 15)).tolist() for _ in range(documents)]
    texts = [
        [*random.integers(2, vocabulary + 2, random.integers(8)).tolist(), 1]
        for _ in range(documents * count)
    ]
    tokens = pad([np.int32([0, *text]) for text in texts]).reshape(documents, count, -1)
    totals = -random.random((documents, count), np.float32)
    capped = random.random((documents, count)) < 0.2
    features = draft_features(pad(list(map(np.int32, sources))), tokens, totals, capped).numpy()
    return sources, totals, Drafts(tokens, capped, features)


def test_features_equal_plain_counting():
    sources, totals, drafts = random_drafts(np.random.default_rng(0), 25)

    def f1(first, second):
        size = len(first) + len(second)
        return 2 * (Counter(first) & Counter(second)).total() / size if size else 0

    def pairs(ids):
        return list(itertools.pairwise(ids))

    for row, source in enumerate(sources):
        texts = [[token for token in ids[1:] if token >= 0] for ids in drafts.tokens[row].tolist()]
        weights = {token: math.log1p(count) for token, count in Counter(source).items()}
        for number, text in enumerate(texts):
            others = texts[:number] + texts[number + 1 :]
            places = [
                fmean(index / len(pairs(source)) for index, own in enumerate(pairs(source)) if own == pair)
                for pair in pairs(text)
                if pair in pairs(source)
            ]
            expected = {
                "is_first": number == 0,
                "mean_log_probability": totals[row, number] / len(text),
                "log_probability": totals[row, number],
                "log_length": math.log(len(text)),
                "log_length_squared": math.log(len(text)) ** 2,
                "capped": drafts.capped[row, number],
                "token_agreement": fmean(f1(text, other) for other in others),
                "pair_agreement": fmean(f1(pairs(text), pairs(other)) for other in others),
                "copied_tokens": fmean(token in source for token in text),
                "copied_pairs": len(places) / max(len(text) - 1, 1),
                "source_coverage": sum(weights.get(token, 0) for token in set(text)) / sum(weights.values()),
                "repeated_tokens": 1 - len(set(text)) / len(text),
                "place": fmean(places or [0]),
                "place_squared": fmean(places or [0]) ** 2,
            }
            np.testing.assert_allclose(
                drafts.features[row, number], [float(expected[name]) for name in FEATURES], atol=1e-5
            )


def test_a_choice_is_explained_by_a_worked_figure():
    tokens = np.int32([[[0, 5, 1, -1], [0, 7, 7, 1], [0, 5, 1, -1]]] * 2)
    features = np.zeros((2, 3, len(FEATURES)), np.float32)
    features[..., list(FEATURES).index("token_agreement")] = [[0.5, 0.25, 9], [2, 0, 9]]
    best, leads = Ranker({"token_agreement": 4}, {"7": 3, "1": 6}).choose(Drafts(tokens, None, features))
    # Wording: (3 + 3 + 6) / 3 against 6 / 2 gains 1, which only ties with agreement's loss of 1.
    assert best.numpy().tolist() == [0, 0] and not leads.numpy().any()
    best, leads = Ranker({"token_agreement": 4}, {"7": 6, "1": 6}).choose(Drafts(tokens, None, features))
    assert best.numpy().tolist() == [1, 0]
    found = {reason: lead for reason, lead in zip(REASONS, leads[0].numpy(), strict=True) if lead}
    assert found == pytest.approx({"agreement": -1, "wording": 3})


def test_a_planted_rule_is_learned_and_noise_is_not():
    random = np.random.default_rng(1)
    _, _, drafts = random_drafts(random, 300)
    texts, rows = drafts.tokens[..., 1:], np.arange(300)
    planted = 30 * drafts.features[..., list(FEATURES).index("copied_tokens")]
    planted += 40 * (texts == 4).sum(2) / (texts >= 0).sum(2)
    # Some documents are easy for every draft, which says nothing about their order.
    quality = planted + random.normal(0, 30, (300, 1)) + random.normal(0, 1, planted.shape)
    judged = Judged(drafts, quality, quality)
    assert np.mean(planted.max(1) - planted[rows, held_out_choices(judged)]) < 0.5
    assert max(fit_ranker(judged).wording.items(), key=lambda pair: pair[1])[0] == "4"

    _, _, drafts = random_drafts(random, 300, vocabulary=200)
    noise = random.normal(0, 10, planted.shape)
    judged = Judged(drafts, noise, noise)
    assert np.mean(noise[rows, fit_ranker(judged).choose(drafts)[0]]) > 2
    assert abs(np.mean(noise[rows, held_out_choices(judged)])) < 1.5


def test_a_ranker_that_loses_on_unseen_rows_is_not_used():
    _, _, drafts = random_drafts(np.random.default_rng(2), 40)
    quality = np.tile([1.0, 0, 0, 0], (40, 1))
    assert ranker_training._worthwhile(Judged(drafts, quality, quality)) == Ranker()


@pytest.fixture(scope="module")
def ranked(folders, files, tmp_path_factory):
    root = tmp_path_factory.mktemp("ranked")
    files = files | {"validation": support.write_rows(root / "rows.jsonl", support.rows(60, seed=1))}
    options = (
        "train.max_steps=3",
        "monitor.max_examples=5",
        "decode.candidates=5",
        "model.refine_method=edits",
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


def test_too_few_rows_keep_the_first_draft(trained, tmp_path, call):
    copy = shutil.copytree(trained[1].path, tmp_path / "run")
    code, output, messages = call(tune, copy, "--set", "decode.candidates=4")
    assert (code, output) == (0, "decode.candidates=4\n") and "needs 20 rows" in messages
    assert stored_ranker(copy) == {"weights": {}, "wording": {}}


def test_models_that_cannot_choose_refuse_candidates(folders, files):
    with pytest.raises(tfs.InputError, match=r"decode\.candidates=1"):
        support.new_task(support.config("extractive", folders, files, "decode.candidates=2"))
    with pytest.raises(tfs.InputError, match="only a run has"):
        tfs.load_pretrained(folders["t5"]).summarize("red river", candidates=2)


@pytest.mark.slow
def test_a_saved_model_chooses_and_edits_as_the_run_does(ranked, folders, files, tmp_path):
    pytest.importorskip("tensorflow_text")
    edits = tfs.load_run(ranked[1].path, overrides=["decode.refine_margin=0"])
    t5 = tfs.Run(support.new_task(support.config("seq2seq", folders, files, "decode.candidates=4")))
    t5._task.use_ranker(Ranker({"copied_tokens": 1.0, "is_first": -1.0}, {"5": 2.0}))
    (result,) = t5.summarize("red river stone", attention=True)
    assert result.summary != result.draft and result.attention
    runs = [edits, t5]
    assert_served_alike(runs, [run.export(tmp_path / str(index)) for index, run in enumerate(runs)], tmp_path)
