"""The entailment score, beside transformers."""

import shutil

import numpy as np
import pytest
import transformers
from safetensors.numpy import load_file, save_file

import tf_summarizer as tfs
from tests import support
from tests.test_report import Page
from tf_summarizer.evaluation.faithfulness import passages

DOCUMENT = "Red river stone. Blue tiger glass. Night music paper. Blue water."
LABELS = dict(enumerate(["CONTRADICTION", "NEUTRAL", "ENTAILMENT"]))


@pytest.fixture(scope="module")
def judge(folders, tmp_path_factory):
    """A BART with a random head for the three labels."""
    folder = shutil.copytree(folders["bart"], tmp_path_factory.mktemp("nli") / "model")
    support.edit_json(folder / "config.json", id2label=LABELS)
    tensors, random = load_file(folder / "model.safetensors"), np.random.default_rng(0)
    for layer, size in (("dense", 32), ("out_proj", 3)):
        tensors[f"classification_head.{layer}.weight"] = random.normal(0, 0.3, (size, 32)).astype(np.float32)
        tensors[f"classification_head.{layer}.bias"] = np.zeros(size, np.float32)
    save_file(tensors, folder / "model.safetensors")
    return str(folder)


@pytest.fixture
def their_judge(folders, tmp_path_factory, monkeypatch):
    torch = pytest.importorskip("torch")
    folder = shutil.copytree(folders["bart"], tmp_path_factory.mktemp("nli") / "model")
    torch.manual_seed(0)
    config = transformers.BartConfig(
        **support.ARCHITECTURES["bart"], id2label=LABELS, vocab_size=support.VOCABULARY, init_std=0.3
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
    run = tfs.fit(support.config("seq2seq", folders, files, *options), tmp_path / "run")
    logged, evaluation = support.metrics(run.path, "validation")[-1], run.evaluate()
    assert (
        logged["score"]
        == logged["faithfulness"]
        == pytest.approx(evaluation.scores["faithfulness"], abs=0.01)
    )
    assert "faithfulness" in evaluation.intervals and "faithfulness" in evaluation.compare(evaluation)
    (result,) = run.summarize(DOCUMENT)
    assert result.support == tfs.faithfulness(result.summary, DOCUMENT, judge)[0]["support"]
    assert "faithfulness" in Page(run.report()).text
