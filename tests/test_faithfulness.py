"""The entailment score, beside transformers."""

import shutil

import numpy as np
import pytest
import transformers

import tf_summarizer as tfs
from tests import support
from tests.test_report import Page
from tf_summarizer.evaluation.faithfulness import passages

DOCUMENT = "Red river stone. Blue tiger glass. Night music paper. Blue water."


@pytest.fixture
def their_judge(folders, tmp_path_factory, monkeypatch):
    torch = pytest.importorskip("torch")
    folder = shutil.copytree(folders["bart"], tmp_path_factory.mktemp("nli") / "model")
    torch.manual_seed(0)
    config = transformers.BartConfig(
        **support.ARCHITECTURES["bart"], id2label=support.LABELS, vocab_size=support.VOCABULARY, init_std=0.3
    )
    model = transformers.BartForSequenceClassification(config).eval()
    model.save_pretrained(folder)
    monkeypatch.setattr("tf_summarizer.runtime.hardware.has_bfloat16", lambda: False)
    return str(folder), model


def test_the_shortlist_is_the_nearest_sentence_and_those_that_cover_the_rest():
    assert passages(["Red night music paper.", "Blue water.", "Nothing."], DOCUMENT, "en") == [
        ["Night music paper.", "Red river stone. Night music paper."],
        ["Blue water."],
        ["Red river stone."],
    ]


def test_the_score_is_worked_from_transformers_probabilities(their_judge):
    import torch

    folder, model = their_judge
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def chances(passage, sentence):
        first, second = tokenizer([passage, sentence])["input_ids"]
        ids = torch.tensor([[*first, first[-1], *second[1:]]])
        return model(ids).logits.softmax(-1)[0].detach().numpy()

    shortlist = ["Night music paper.", "Red river stone. Night music paper."]
    both = np.array([chances(passage, "Red night music paper.") for passage in shortlist])
    alone = chances("Blue water.", "Blue water.")
    # The document has two of the first sentence's three word pairs, and the second's one.
    leads = np.array([(both[:, 2] - both[:, 0]).mean(), alone[2] - alone[0]])
    expected = 100 * (1 + leads + [2 / 3, 1]) / 3
    row, empty, blind = tfs.faithfulness(
        ["Red night music paper. Blue water.", "", "Red."], [DOCUMENT, DOCUMENT, ""], folder
    )
    assert [each["score"] for each in row["support"]] == pytest.approx(expected, abs=0.02)
    assert (
        row["faithfulness"] == pytest.approx(np.mean(expected), abs=0.02) and abs(leads[0] - leads[1]) > 0.004
    )
    assert row["support"][0]["evidence"] == shortlist[both[:, 2].argmax()]
    assert empty == {"faithfulness": 0, "support": []} and blind["faithfulness"] == 0


@pytest.mark.parametrize("place", [0, 333, 700])
def test_the_part_of_an_endless_sentence_that_bears_on_the_summary_is_read(place):
    words, claim = (
        np.random.default_rng(0).choice(support.WORDS, 700).tolist(),
        "the owner declined the offer",
    )
    (shortlist,) = passages([claim], " ".join([*words[:place], claim, *words[place:]]), "en")
    assert all(claim in passage and len(passage.split()) < 200 for passage in shortlist)


@pytest.mark.parametrize("language", ["de", "en"], ids=["as stated", "as the text shows"])
def test_a_text_that_is_not_english_gets_a_reason_and_no_score(language, judge):
    document = "Der Zug fährt morgen nicht nach Bremen, weil dort eine alte Brücke erneuert wird. " * 3
    (row,) = tfs.faithfulness("Der Zug fährt morgen.", document, judge, language=language)
    assert row["faithfulness"] is None and "only English" in row["reason"]


def test_bad_input_is_refused(judge, folders, files, tmp_path):
    with pytest.raises(tfs.InputError, match="2 summaries and 1 documents"):
        tfs.faithfulness(["a", "b"], "c", judge)
    with pytest.raises(tfs.InputError, match="no BART with entailment"):
        tfs.faithfulness("a", "b", folders["bart"])
    with pytest.raises(tfs.InputError, match=r"Set monitor\.faithfulness_model"):
        tfs.fit(support.config("seq2seq", folders, files, 'monitor.weights={"faithfulness": 1}'), tmp_path)


@pytest.mark.slow
def test_the_monitor_evaluate_and_results_agree(judge, folders, files, tmp_path):
    options = (
        f"monitor.faithfulness_model={judge}",
        'monitor.weights={"faithfulness": 1}',
        "train.max_steps=1",
    )
    english = [row | {"document": f"the {row['document']} and the"} for row in support.rows(5, seed=1)]
    files = files | {"validation": support.write_rows(tmp_path / "english.jsonl", english)}
    run = tfs.fit(support.config("seq2seq", folders, files, *options), tmp_path / "run")
    logged, evaluation = support.metrics(run.path, "validation")[-1], run.evaluate()
    assert (
        logged["score"]
        == logged["faithfulness"]
        == pytest.approx(evaluation.scores["faithfulness"], abs=0.01)
    )
    assert "faithfulness" in evaluation.intervals and "faithfulness" in evaluation.compare(evaluation)
    (result,) = run.summarize(DOCUMENT)
    expected = tfs.faithfulness(result.summary, DOCUMENT, judge)[0]["support"]
    assert [each["score"] for each in result.support] == [each["score"] for each in expected] != []
    assert "faithfulness" in Page(run.report()).text
