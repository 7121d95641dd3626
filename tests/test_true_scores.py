"""A score is true or absent, and one on rows that the model has seen says so."""

import shutil

import pytest
import sacrebleu

import tf_summarizer as tfs
from tests import support
from tests.test_report import Page
from tf_summarizer.cli import compare, evaluate
from tf_summarizer.config import Config
from tf_summarizer.data.corpus import Corpus


def test_chinese_bleu_keeps_latin_words_and_numbers_whole():
    candidate, reference = (
        "新的 Orion 工厂将在2041年生产900台机器。",
        "新的 Orbit 工厂将在2042年生产900台机器。",
    )
    expected = sacrebleu.corpus_bleu([candidate], [[reference]], tokenize="zh").score
    by_character = sacrebleu.corpus_bleu([candidate], [[reference]], tokenize="char").score
    assert (
        tfs.score(candidate, reference, None)["bleu"] == pytest.approx(expected)
        and expected < by_character - 5
    )


@pytest.mark.parametrize(
    ("candidate", "reference", "language", "expected"),
    [
        ("IRMAK İÇİN", "ırmak için", "tr", 100),
        ("KIR", "kir", "tr", 0),
        ("INDIA", "india", "en", 100),
        ("the har\u00adbour was re\u00adbuilt", "the harbour was rebuilt", "en", 100),
    ],
)
def test_case_follows_the_language_and_a_soft_hyphen_splits_no_word(candidate, reference, language, expected):
    assert tfs.score(candidate, reference, None, language=language)["rouge1"] == expected


def test_unknown_tokens_never_match_and_a_text_of_them_has_no_bertscore(folders, capsys):
    known = " ".join(support.WORDS[:9])
    scores = tfs.score(f"{known} ฝนตก", f"{known} แมว", folders["bert"])
    assert scores["bertscore"] <= 90.001  # nine of its ten tokens
    scores = tfs.score("ฝนตก หนัก", "แมว นอน", folders["bert"])
    assert "bertscore" not in scores and "cannot read this text" in capsys.readouterr().err


def test_nothing_is_ranked_by_a_bertscore_that_cannot_be_had(untraced, folders, tmp_path):
    rows = [row | {"summary": "ฝนตก หนัก red"} for row in support.rows(10)]
    settings = ("train.max_steps=1", f"monitor.bertscore_model={folders['bert']}")
    run = tfs.fit(support.config("seq2seq", folders, {}, *settings), tmp_path, train=rows)
    (row,) = support.metrics(tmp_path, "validation")
    assert "bertscore" not in row and "bertscore" not in run.evaluate().scores
    assert row["score"] == pytest.approx((row["rouge1"] + row["rouge2"] + row["rougeL"]) / 3)


# Rows that were seen


def test_a_score_on_seen_rows_says_so_wherever_it_is_shown(trained, untraced, call, tmp_path):
    run, new = trained[1], support.rows(4, seed=8)
    near_copies = [row | {"document": row["document"].upper()} for row in support.rows(3)]
    file = support.write_rows(tmp_path / "rows.jsonl", [*near_copies, *support.rows(2, seed=1), *new])
    caveat = "Of these 9 rows, 3 were trained on and 2 chose its checkpoint or settings"
    assert run.evaluate(new).caveat is None and caveat in run.evaluate(file)._repr_html_()
    stranger, plain = run.config.model.pretrained, "--set=monitor.bertscore_model=none"
    for arguments in (
        (evaluate, run.path),
        (evaluate, run.path, "--json"),
        (evaluate, stranger, "--compare", run.path),
        (compare, stranger, run.path, "--out", tmp_path / "both.html"),
    ):
        assert caveat in call(*arguments, "--data", file, plain)[1]
    assert caveat in Page(tmp_path / "both.html").text
    assert "5 chose its checkpoint or settings" in (run.path / "train.log").read_text()


def test_rows_stay_seen_after_tuning_and_in_a_later_run(trained, untraced, tmp_path):
    run = tfs.load_run(
        shutil.copytree(trained[1].path, tmp_path / "run"), overrides=["monitor.bertscore_model=none"]
    )
    tuned_on, adapted_on = support.rows(3, seed=5), support.rows(2, seed=6)
    run.tune(tuned_on)
    assert "3 chose its checkpoint or settings" in run.evaluate(tuned_on).caveat
    assert "12 were trained on" in run.adapt(adapted_on).evaluate([*support.rows(10), *adapted_on]).caveat


def test_validation_rows_that_are_also_training_rows_are_dropped(untraced, folders, tmp_path):
    rows, new = support.rows(10), support.rows(3, seed=1)
    repeats = [row | {"document": f" {row['document'].title()}!"} for row in rows[:4]]
    config = support.config("seq2seq", folders, {}, "train.max_steps=1")
    for _ in range(2):  # the second is a resume
        run = tfs.fit(config, tmp_path, train=rows, validation=[*repeats, *new])
    assert sorted(each["document"] for each in run.validation_records()) == sorted(
        row["document"] for row in new
    )
    assert "Left out of validation: 4 rows" in (tmp_path / "train.log").read_text()
    corpus = Corpus(Config(), rows, repeats)
    assert corpus.validates_on_training and len(corpus.validation) == 4
