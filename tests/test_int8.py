"""CTranslate2 exports, beside the models that they came from."""

import dataclasses
import json

import numpy as np
import pytest

import tf_summarizer as tfs
from tests import support
from tests.test_export import python
from tf_summarizer.cli import evaluate, export
from tf_summarizer.exporting.int8 import write_int8

ctranslate2 = pytest.importorskip("ctranslate2")
DOCUMENTS = [row["document"] for row in support.rows(8)] + ["", "red"]


def model_of(kind, folders, files, *overrides):
    family = "causal_lm" if kind in ("llama", "gpt2") else "seq2seq"
    settings = (
        f"model.pretrained={folders[kind]}",
        "model.lora_rank=2",
        "decode.beam_size=1",
        "decode.min_length=4",
    )
    lengths = ("data.max_source_length=30", "data.max_target_length=20")
    task = support.new_task(support.config(family, folders, files, *settings, *lengths, *overrides))
    for number, variable in enumerate(task.model.weights):  # so that no part is zero, or like another
        noise = np.random.default_rng(number).normal(0, 0.15, variable.shape)
        variable.assign(variable.numpy() * (0.3 if "words" in variable.name else 1) + noise)
    return support.run_of(task)


@pytest.mark.parametrize("kind", ["t5", "bart", "llama", "gpt2"])
def test_without_rounding_it_writes_what_we_write(kind, folders, files, tmp_path):
    run = model_of(kind, folders, files, *["decode.no_repeat_ngram_size=2"] * (kind in ("t5", "bart")))
    exported = tfs.load_pretrained(write_int8(run.task, run.config, tmp_path / "model", None))
    ours, theirs = run.summarize(DOCUMENTS), exported.summarize(DOCUMENTS)
    assert len({result.summary for result in ours}) > 2 and any(result.unread_tokens for result in ours)
    if kind == "bart":  # we force its end marker at the limit, where CTranslate2 writes one more token
        assert all(
            own.summary == "" or other.summary.startswith(own.summary)
            for own, other in zip(ours, theirs, strict=True)
        )
    else:
        assert theirs == ours
    beams = exported.summarize(DOCUMENTS, beam_size=3)
    assert [exported.summarize(text, beam_size=3)[0].summary for text in DOCUMENTS] == [
        each.summary for each in beams
    ]


def test_its_search_waits_for_more_texts_unless_ours_would_stop_at_once(exported, monkeypatch):
    patiences = []

    class Watched(ctranslate2.Translator):
        def translate_batch(self, *arguments, **options):
            patiences.append(options["patience"])
            return super().translate_batch(*arguments, **options)

    monkeypatch.setattr(ctranslate2, "Translator", Watched)
    for stop in ("likely", "full"):
        tfs.load_pretrained(exported).summarize("red river", beam_size=2, beam_stop=stop)
    assert patiences == [2, 1]


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    return trained[1].export(tmp_path_factory.mktemp("int8") / "model", "ctranslate2")


def test_an_export_is_a_model_that_needs_neither_tensorflow_nor_pytorch(exported, files, tmp_path):
    program = """
import sys
from tf_summarizer.cli import evaluate
from tf_summarizer.cli import summarize
model, data, out = sys.argv[1:]
summarize.main([model, data, "--out", out, "--set", "decode.long_documents=chunk"])
evaluate.main([model, "--data", data])
assert not {"tensorflow", "keras", "torch"} & sys.modules.keys()
"""
    assert "rouge1" in python(program, exported, files["validation"], tmp_path / "out.jsonl").stdout
    assert all(json.loads(line)["prediction"] for line in (tmp_path / "out.jsonl").read_text().splitlines())


def test_it_carries_the_runs_settings_and_refuses_what_it_lacks(exported, trained, files, call):
    model = tfs.load_pretrained(exported)
    assert model.config.decode == dataclasses.replace(trained[1].config.decode, xla=False)
    with pytest.raises(tfs.InputError, match="has no sampling"):
        model.summarize("red", temperature=1.0)
    with pytest.raises(tfs.InputError, match="only summarizes"):
        model.export("elsewhere")
    assert "no checkpoints" in call(evaluate, exported, "--data", files["train"], "--checkpoint", "3")[2]
    assert "only summarizes" in call(export, exported, "--format", "peft", "--out", "elsewhere")[2]


def test_another_family_is_refused_with_its_own_format(folders, files, tmp_path):
    run = support.run_of(support.new_task(support.config("extractive", folders, files)))
    with pytest.raises(tfs.InputError, match="Try --format savedmodel"):
        run.export(tmp_path / "model", "ctranslate2")
