import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

import tf_summarizer as tfs
from tests import support
from tf_summarizer.evaluation import statistics
from tf_summarizer.evaluation.baselines import baseline_texts, oracle_indices
from tf_summarizer.evaluation.rouge import ROUGE_NAMES, rouge

ASCII = st.lists(
    st.sampled_from(["running", "runs", "Run", "skies", "a_b", "it's", "3.5", "the"])
    | st.text(st.characters(codec="ascii"), max_size=4)
)
CORPORA = Path(os.environ.get("TF_SUMMARIZER_CORPORA", "absent"))
needs_corpora = pytest.mark.skipif(not CORPORA.is_dir(), reason="TF_SUMMARIZER_CORPORA names no folder")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(ASCII, ASCII, ASCII, ASCII)
def test_ascii_scores_equal_the_reference_library(one, two, three, four):
    candidate, reference = (
        "x " + " ".join(a) + "\n" + " ".join(b) + " y" for a, b in ((one, two), (three, four))
    )
    expected = RougeScorer(ROUGE_NAMES, use_stemmer=True).score(reference, candidate)
    assert rouge(candidate, [reference]) == {name: 100 * score.fmeasure for name, score in expected.items()}


@pytest.mark.parametrize("separator", [" ", "\n"])
def test_reordered_sentences_lower_l_but_not_lsum(separator):
    sentences = ["Rain fell hard.", "Roads were closed.", "Schools stayed shut."]
    scores = tfs.score(separator.join(sentences[::-1]), separator.join(sentences), None)
    assert (scores["rougeL"], scores["rougeLsum"]) == pytest.approx((100 / 3, 100))


@pytest.mark.parametrize(
    ("text", "other"),
    [
        ("बारिश हो रही है", "बरश ह"),
        ("今天下雨", "明日晴朗"),
        ("إنها تمطر اليوم", "الشمس مشرقة"),
        ("déjà écrit", "d j crit"),
    ],
)
def test_any_script_is_scored_and_labelled(text, other):
    assert rouge(text, [text]) == dict.fromkeys(ROUGE_NAMES, 100)
    assert rouge(other, [text])["rouge1"] == 0
    assert oracle_indices([other, text], text, 3) == [1]


def test_all_scores_come_from_the_reference_with_the_best_rouge1():
    assert rouge("a b c d", ["a b x y", "d c b a"])["rouge2"] == 0


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from("abcdef"), min_size=1, max_size=5), min_size=2, max_size=6))
def test_the_one_sentence_oracle_equals_exhaustive_search(texts):
    def overlap(words):
        pairs = [
            (set(words), set(texts[0])),
            (set(itertools.pairwise(words)), set(itertools.pairwise(texts[0]))),
        ]
        return sum(2 * len(a & b) / (len(a) + len(b)) for a, b in pairs if a & b)

    scores = [overlap(words) for words in texts[1:]]
    expected = [scores.index(max(scores))] if max(scores) else []
    assert oracle_indices([" ".join(words) for words in texts[1:]], " ".join(texts[0]), 1) == expected


def test_scores_and_intervals_are_the_same_in_another_process():
    code = (
        "import tf_summarizer as tfs; from tf_summarizer.evaluation.statistics import interval;"
        "print(tfs.score(['a b c', 'd e'], ['a c', 'e d f'], None), interval(range(9)))"
    )
    there = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert (
        there.strip()
        == f"{tfs.score(['a b c', 'd e'], ['a c', 'e d f'], None)} {statistics.interval(range(9))}"
    )


def test_the_interval_and_the_paired_test_agree_with_theory():
    values = np.random.default_rng(0).normal(40, 10, 400)
    half = 1.96 * values.std() / 20
    assert statistics.interval(values) == pytest.approx([values.mean() - half, values.mean() + half], abs=0.1)
    # Of the 2^5 ways to flip five equal differences, two are as extreme.
    assert statistics.paired_test([2] * 5, [1] * 5)["p_value"] == pytest.approx(2 / 32, abs=0.015)
    assert statistics.paired_test(values, values)["p_value"] == 1


def test_bertscore_states_its_settings_and_counts_odd_items(folders):
    long = " ".join(support.WORDS * 40)
    scores = tfs.score(["", "red stone", long], ["red", "red stone", long], folders["bert"])
    assert scores["bertscore"] == pytest.approx(200 / 3, abs=1e-3)
    assert scores["settings"]["empty_candidates"] == 1
    assert scores["settings"]["bertscore"] | {"model": ""} == {
        "model": "",
        "layer": 1,
        "idf": False,
        "rescaled": False,
        "backend": "native",
    }


def test_bertscore_rescales_by_a_baseline(folders):
    raw = tfs.score("red stone", "blue river", folders["bert"])["bertscore"]
    rescaled = tfs.score(
        "red stone", "blue river", folders["bert"], bertscore_rescale=True, bertscore_baseline=0.2
    )
    assert rescaled["bertscore"] == pytest.approx((raw - 20) / 0.8)
    with pytest.raises(tfs.InputError, match="bertscore_baseline"):
        tfs.score("a", "b", folders["bert"], bertscore_rescale=True)


@pytest.mark.parametrize(
    ("candidates", "references"), [(["a", "b"], "ab"), ([], []), ([None], ["a"]), (["a"], [[]])]
)
def test_mismatched_inputs_are_refused(candidates, references):
    with pytest.raises(tfs.InputError):
        tfs.score(candidates, references, None)


def published(name):
    return [json.loads(line) for line in (CORPORA / "scorers" / name).read_text("utf-8").splitlines()]


@needs_corpora
def test_rouge_matches_the_perl_scorer():
    rows = [row for row in published("rouge_google.jsonl") if row["stemming"]]
    assert rows
    for row in rows:
        assert rouge(row["prediction"], [row["reference"]])[row["metric"]] == pytest.approx(
            100 * row["f"], abs=1e-2
        )
    # The Perl scorer drops accented letters, and we keep them.
    rows = [
        row for row in published("rouge_realsumm.jsonl") if "é" not in row["prediction"] + row["reference"]
    ]
    for name in ("rouge1", "rouge2", "rougeLsum"):
        assert (
            fmean(
                abs(rouge(row["prediction"], [row["reference"]])[name] - 100 * row[name]["f"]) for row in rows
            )
            < 0.4
        )


@needs_corpora
@pytest.mark.slow
@pytest.mark.parametrize(
    ("corpus", "count", "expected"),
    [("cnndm_tokenized", 3, (41.1, 18.4, 37.3)), ("scitldr", 1, (31.3, 11.4, 24.1))],
)
def test_lead_baselines_match_known_figures(corpus, count, expected):
    records = tfs.read_records(CORPORA / corpus / "test.jsonl")
    scores = tfs.score(
        baseline_texts(records, count)["lead"], [record["references"] for record in records], None
    )
    assert (scores["rouge1"], scores["rouge2"], scores["rougeLsum"]) == pytest.approx(expected, abs=0.5)
