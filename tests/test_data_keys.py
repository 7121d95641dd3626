"""What the reader guesses, and the keys that change it, as the commands and runs show them."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import tf_summarizer as tfs
from tests import support
from tests.reading.support import write
from tests.reading.test_read_guesses import SENTENCES
from tf_summarizer.cli import check_data, evaluate, summarize
from tf_summarizer.config.overrides import override
from tf_summarizer.evaluation.rouge import ROUGE_NAMES

FIXTURES = Path(__file__).parent / "fixtures"
TEXTS = [" ".join(sentences) for sentences in SENTENCES]
PERFECT = dict.fromkeys(ROUGE_NAMES, 100)


@pytest.fixture
def score(call, tmp_path):
    """The scores, or None after a refusal, and the messages."""

    def run(rows, predictions, *settings):
        data = write(tmp_path / "data.jsonl", [{"text": "Some story."} | row for row in rows])
        file = write(tmp_path / ("out.txt" if isinstance(predictions, str) else "out.jsonl"), predictions)
        options = [f"--set={each}" for each in ("monitor.bertscore_model=none", *settings)]
        code, out, err = call(evaluate, "--data", data, "--predictions", file, "--json", *options)
        return None if code else json.loads(out)["scores"], err

    return run


@pytest.mark.parametrize("predictions", ["\n".join(TEXTS), [{"prediction": each} for each in SENTENCES]])
def test_summaries_that_are_lists_of_sentences_are_scored_whole(score, predictions):
    scores, messages = score([{"summary": each} for each in SENTENCES], predictions)
    assert scores == PERFECT
    assert "document from 'text', summary from 'summary'" in messages and "data.summary_list" in messages


@pytest.mark.parametrize("marked", ["{}<q>{}", "{} .<n>{}", "<t> {} </t> <t> {} </t>", "{} [X_SEP] {}"])
def test_sentence_markers_are_sentence_ends_on_either_side(score, marked):
    plain, swapped = "rain fell\nroads shut", marked.format("roads shut", "rain fell")
    for summary, prediction in [(plain, swapped), (swapped, plain)]:
        scores, messages = score([{"summary": summary}], [{"prediction": prediction}])
        assert (scores["rouge1"], scores["rougeL"], scores["rougeLsum"]) == (100, 50, 100)
        assert "markers" in messages
        assert tfs.score(prediction, summary, None)["rougeLsum"] == 100


@pytest.mark.parametrize(
    ("column", "settings"), [("Doc ID", []), ("fname", []), ("key", ["data.id_column=key"])]
)
@pytest.mark.parametrize("ids", ["abc", "aab"])
def test_predictions_are_matched_by_any_id_column(score, column, settings, ids):
    rows = [{column: name, "summary": text} for name, text in zip(ids, TEXTS, strict=True)]
    scores, messages = score(rows, [rows[2], *rows[:2]], *settings)
    assert scores == PERFECT and "Warning" not in messages
    assert f"prediction from 'summary', id from '{column}'" in messages


def test_ids_that_cannot_be_used_are_refused(score):
    predictions = [{"fname": f"f{number}", "summary": text} for number, text in enumerate(TEXTS)]
    scores, messages = score([{"summary": text} for text in TEXTS], predictions)
    assert scores is None and "remove the id column to match by position" in messages
    rows = [row | {"id": "other " + row["fname"]} for row in predictions]
    scores, messages = score(rows, predictions[::-1])
    assert scores is None and "data.id_column" in messages
    assert score(rows, predictions[::-1], "data.id_column=fname")[0] == PERFECT


def test_the_language_reaches_the_scores(score):
    rows, prediction = [{"summary": "les chevaux mangeaient"}], "le cheval mange"
    assert score(rows, prediction)[0]["rouge1"] == 0
    french = score(rows, prediction, "data.language=fr")[0]["rouge1"]
    assert french == tfs.score(prediction, rows[0]["summary"], None, language="fr")["rouge1"] > 60


def test_the_check_names_its_columns_and_refuses_to_pass_over_a_longer_one(call, folders, tmp_path):
    data = write(tmp_path / "a.csv", "headline,text,full\nRed,Red river.,Red river and green stone.\n")
    model = f"--set=model.pretrained={folders['t5']}"
    code, _, err = call(check_data, data, model)
    assert code == 2 and "'full' has much longer text; set data.source_column" in err
    _, out, _ = call(check_data, data, model, "--set=data.source_column=text")
    assert "document from 'text', summary from 'headline'" in out
    _, out, _ = call(check_data, data, model, '--set=data.source_column=["text", "full"]', "--json")
    assert json.loads(out)["files"][0]["columns"] == ["document from 'text', 'full', summary from 'headline'"]


def test_a_run_tries_its_own_columns_and_then_the_usual_ones(call, tmp_path):
    run = Path(shutil.copytree(FIXTURES / "format-1-t5", tmp_path / "run"))
    stored = json.loads((run / "config.json").read_bytes())
    stored["data"] |= {"source_column": "question", "target_column": "gist"}
    (run / "config.json").write_text(json.dumps(stored))
    data = write(tmp_path / "a.csv", "text,summary\nred river,red\n")
    code, out, err = call(summarize, run, data)
    assert (code, out.count("\n")) == (0, 1) and "no column 'question'" in err and "gist" not in err
    code, _, err = call(summarize, run, data, "--set=data.source_column=question")
    assert code == 2 and "no column 'question' among" in err
    assert tfs.load_run(run).evaluate(data).rows[0]["references"] == ["red"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such file names")
def test_a_run_that_read_lists_another_way_names_the_key(untraced, folders, files, tmp_path):
    rows = [{"text": f"red river {number}", "summary": each} for number, each in enumerate(SENTENCES)]
    data = write(tmp_path / os.fsdecode(b"donn\xe9es.jsonl"), rows)
    settings = [f"data.train={data}", f"data.validation={data}", "monitor.bertscore_model=none"]
    config = support.config("seq2seq", folders, files, *settings, "train.max_steps=1")
    as_references = override(config, ["data.summary_list=references"])
    assert tfs.fit(as_references, tmp_path / "run").config.data.train == str(data)
    with pytest.raises(tfs.InputError, match=r"read another way: set data\.summary_list"):
        tfs.fit(config, tmp_path / "run")
    assert (
        tfs.fit(override(as_references, ["train.max_steps=2"]), tmp_path / "run").history()[-1]["step"] == 2
    )
