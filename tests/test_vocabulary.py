"""Characters and line breaks that a tokenizer lacks."""

import json
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_summarizer as tfs
from tests import stand_ins, support
from tf_summarizer.cli import check_data, summarize
from tf_summarizer.cli.running import run_command
from tf_summarizer.config.overrides import override
from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.data.vocabulary import extended, missing_characters
from tf_summarizer.exporting.text import GraphTokenizer
from tf_summarizer.pretrained.fetching import fetch

KINDS = {"t5": "encoder_decoder", "bert": "encoder"}
NEW = "łź%≤\n"
PAIRS = [("red łódź stone", "red\nłódź ≤ stone"), ("blue 5% river", "blue\n5% river")]


@pytest.fixture(scope="module", params=KINDS)
def tokenizers(request, folders):
    old = fetch(folders[request.param], KINDS[request.param], "this test").tokenizer
    new = extended(old, missing_characters(old, Counter(NEW + "red")))[0]
    return old, new, GraphTokenizer(new)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.lists(
        st.lists(st.text("rdł≤", min_size=1, max_size=4), min_size=1, max_size=3), min_size=1, max_size=3
    )
)
def test_extended_text_comes_back_whole_in_python_and_in_a_graph(tokenizers, lines):
    _, tokenizer, graph = tokenizers
    text = "\n".join(" ".join(words) for words in lines)
    (ids,) = tokenizer.split([text])
    assert tokenizer.decode(ids, text) == text
    assert graph.split(tf.constant([text])).to_list() == [ids]
    assert graph.decode(tf.constant([ids]), tf.constant([text])).numpy()[0].decode() == text


def test_wordpiece_opens_a_new_line_with_a_capital(folders):
    old, text = fetch(folders["bert"], "encoder", "this test").tokenizer, "Red stone.\nBlue river"
    tokenizer = extended(old, ["\n"])[0]
    assert tokenizer.decode(tokenizer.split([text])[0], "Some source") == text


def test_old_text_keeps_its_ids_and_the_extension_is_saved(tokenizers, tmp_path):
    old, new, _ = tokenizers
    assert old.unreadable("red ł\n≤") == ["ł", "≤"] and new.unreadable(NEW) == []
    assert new.split(["red riverx, stone."]) == old.split(["red riverx, stone."])
    new.save(tmp_path)
    assert Tokenizer.load(tmp_path).split([NEW]) == new.split([NEW])
    assert missing_characters(new, Counter(NEW)) == []


@pytest.fixture(scope="module")
def learned(folders, tmp_path_factory):
    """More characters than the table has spare rows for, so it grows."""
    pairs = [*PAIRS, ("".join(chr(0x4E00 + index) for index in range(90)), "green")]
    config = support.config(
        "seq2seq", folders, {}, "model.dropout=0", "train.learning_rate=0.02", "decode.max_length=16"
    )
    path = tmp_path_factory.mktemp("learned")

    def fit(steps):
        return tfs.fit(
            override(config, [f"train.max_steps={steps}", "train.eval_every=60"]),
            path,
            train=pairs,
            validation=PAIRS,
        )

    with pytest.MonkeyPatch.context() as patch:
        stand_ins.install(patch)
        fit(1)  # so the real training is a resume
    return fit(60)


def test_a_run_writes_its_references_exactly(learned):
    documents, references = map(list, zip(*PAIRS, strict=True))
    assert learned.model.vocabulary > support.VOCABULARY
    assert [result.summary for result in learned.summarize(documents)] == references


@pytest.mark.slow
def test_so_does_its_savedmodel(learned, tmp_path):
    documents, references = map(list, zip(*PAIRS, strict=True))
    served = tf.saved_model.load(str(learned.export(tmp_path))).signatures["serving_default"]
    assert [text.decode() for text in served(text=tf.constant(documents))["summary"].numpy()] == references


def test_the_transformers_export_spells_them_too(learned, tmp_path):
    folder, text = learned.export(tmp_path / "out", "transformers"), PAIRS[0][1]
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    ids = theirs(text, add_special_tokens=False)["input_ids"]
    assert [ids] == learned.task.tokenizer.split([text]) and theirs.decode(ids) == text
    assert tfs.load_pretrained(folder).summarize(PAIRS[0][0])[0].summary == text


def test_a_later_run_adds_its_own_characters_and_keeps_every_trained_row(untraced, learned):
    adapted = learned.adapt(
        [("red ж", "ж"), ("blue", "red")], overrides=["train.learning_rate=1e-12", "train.epochs=1"]
    )
    old, new = (run.model.words.table.numpy() for run in (learned, adapted))
    assert len(new) == len(old) + 1 and np.abs(new[-1]).max() > 0
    np.testing.assert_allclose(new[:-1], old, atol=1e-6)


def test_summarize_and_check_data_name_what_the_model_cannot_read(untraced, folders, tmp_path, capsys):
    rows = [{"document": "red ≤", "summary": "red"}, {"document": "blue", "summary": "red"}]
    file = support.write_rows(tmp_path / "rows.jsonl", rows)
    assert run_command(summarize.main, [folders["t5"], file, "--json"]) == 0
    printed = capsys.readouterr()
    assert [json.loads(line).get("unread_characters") for line in printed.out.splitlines()] == [["≤"], None]
    assert "could not read these characters" in printed.err and ": ≤." in printed.err
    assert run_command(check_data.main, [file, "--set", f"model.pretrained={folders['t5']}"]) == 0
    assert "cannot read these characters in the documents: ≤." in capsys.readouterr().out


@pytest.mark.slow
def test_t5_keeps_a_leading_dot_a_superscript_and_polish_letters():
    old = fetch("google-t5/t5-small", "encoder_decoder", "this test").tokenizer
    text = "Errors fell to .5 percent on .NET, in Łódź.\n- p <0.01 for 10² cells, or 1½ at 25 ºC"
    tokenizer, new_tokens = extended(old, missing_characters(old, Counter(text)))
    ids, graph = tokenizer.split([text, "It ended ."]), GraphTokenizer(tokenizer)
    assert [tokenizer.decode(each) for each in ids] == [text, "It ended."]
    assert graph.split(tf.constant([text])).to_list() == ids[:1]
    assert graph.decode(tf.constant(ids[:1]), tf.constant([""])).numpy()[0].decode() == text
    lookalikes = {tokenizer.pieces([token])[0]: old.pieces(alike) for token, alike in new_tokens.items()}
    assert (lookalikes["Ł"], lookalikes["ź"]) == (["L"], ["z"])
