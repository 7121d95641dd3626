"""Runs saved by earlier releases must open, whole, in this one. Never regenerate these fixtures.

Only the public API is used here, so that no change to the internals has a reason to touch this file.
"""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import tf_summarizer as tfs
from tests.support import metrics
from tf_summarizer.config import (
    VAE,
    Config,
    Data,
    Decode,
    Dialog,
    DraftRefine,
    Extractive,
    Meta,
    Monitor,
    PreSumm,
    ReviewGenerator,
    Seq2Seq,
    Size,
    Train,
)
from tf_summarizer.config.overrides import override

FIXTURES = Path(__file__).parent / "fixtures"
RUNS = sorted(path.name for path in FIXTURES.glob("format-*"))
# Each used something that is gone, or that works in another way now.
MIGRATED = [f"format-1-{name}" for name in ("mending", "edits", "contrastive", "select")]
GONE = {"flag_unsupported", "mend_joins", "contrastive_weight", "refine_method"}


def typed(model, file, steps, rate, decode=None, **lengths):
    return Config(
        model=model,
        data=Data(train=file, validation=file, **lengths),
        train=Train(
            max_steps=steps, learning_rate=rate, precision="float32", log_every=steps, eval_every=steps
        ),
        monitor=Monitor(bertscore_model=None),
        decode=Decode(**(decode or {"max_length": 8})),
    )


# The configs that made the runs, with most keys unset. The pretrained models that they name are gone.
SHORT = {"max_source_length": 72, "max_target_length": 16}
LATENT = {"pretrained": "tiny-bert", "decoder": "tiny-gpt2", "latent_size": 8}
EPISODES = {"adapter_size": 8, "support_size": 2, "query_size": 2, "inner_steps": 1, "validation_steps": 1}
TYPED = {
    "format-1-extractive": typed(
        Extractive(pretrained="tiny-bert", head_layers=1), "extracts.jsonl", 40, 0.01, {"num_sentences": 1}
    ),
    "format-1-presumm": typed(
        PreSumm(pretrained="tiny-bert", decoder_layers=1, topics=4), "train.jsonl", 400, 0.02
    ),
    "format-1-adapters": typed(Seq2Seq(pretrained="tiny-t5", adapter_size=8), "train.jsonl", 400, 0.03),
    "format-1-meta": typed(Meta(pretrained="tiny-t5", **EPISODES), "train.jsonl", 150, 0.03),
    "format-1-meta-presumm": typed(Meta(pretrained="format-1-presumm", **EPISODES), "train.jsonl", 20, 0.003),
    "format-1-vae": typed(VAE(**LATENT, beta=0.05), "sentences.jsonl", 400, 0.02, **SHORT),
    "format-1-dialog": typed(
        Dialog(**LATENT), "dialogs.jsonl", 400, 0.02, {"max_length": 8, "num_responses": 2}, **SHORT
    ),
    "format-1-review": typed(
        ReviewGenerator(size=Size(width=8, vocabulary=320), vector_size=4), "reviews.jsonl", 300, 0.03
    ),
    "format-1-translation": typed(
        DraftRefine(pretrained="tiny-bert", decoder_layers=1, translate=True),
        "train.jsonl",
        400,
        0.02,
        **SHORT,
    ),
}


def slow_except(names, *quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


@pytest.fixture
def path(name, tmp_path, monkeypatch):
    """A copy of the run, in a working directory that has the files its config names."""
    for file in FIXTURES.glob("*.jsonl"):
        shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copytree(FIXTURES / name, tmp_path / "run"))


def assert_resumes(config, path):
    """The rate has fallen almost to zero, so one more step must leave the loss near where it was."""
    last = metrics(path, "validation")[-1]
    tfs.fit(override(config, [f"train.max_steps={last['step'] + 1}"]), path)
    *_, before, resumed = metrics(path, "validation")
    assert before == last
    assert resumed["step"] == last["step"] + 1
    assert resumed["loss"] == pytest.approx(last["loss"], rel=0.02)
    assert resumed["loss"] != last["loss"]


@pytest.mark.parametrize("name", slow_except(RUNS, *MIGRATED, "format-1-lora", "format-1-causal-lm"))
def test_a_saved_run_gives_its_logged_output(name, path):
    run = tfs.load_run(path)
    evaluation = run.evaluate(candidates=1)  # the monitor scores without a ranker
    logged = (path / f"predictions/step-{run.step}.jsonl").read_text("utf-8").splitlines()
    for row, expected in zip(evaluation.rows, map(json.loads, logged), strict=True):
        for field in expected.keys() & {"id", "summary", "stop_reason", "draft", "indices", "responses"}:
            assert row[field] == expected[field]
        if "sentence_scores" in expected:
            assert row["sentence_scores"] == pytest.approx(expected["sentence_scores"], abs=1e-4)
    last = metrics(path, "validation")[-1]
    for measure in last.keys() & evaluation.scores.keys() & {"kl", "response_nll", "perplexity"}:
        assert evaluation.scores[measure] == pytest.approx(last[measure], rel=1e-3)


@pytest.mark.parametrize("name", slow_except(RUNS, "format-1-t5"))
def test_a_saved_run_resumes_with_its_stored_config(name, path):
    assert_resumes(tfs.load_run(path).config, path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format-1-extractive", "format-1-presumm", "format-1-review"])
def test_a_saved_run_resumes_with_the_config_as_it_was_typed(name, path):
    assert_resumes(TYPED[name], path)


@pytest.mark.parametrize("name", TYPED)
def test_unset_keys_keep_the_values_that_a_run_was_trained_with(name, path, untraced):
    """The run is finished, so this only costs the check that comes before resuming."""
    stored, logged = json.loads((path / "config.json").read_bytes()), metrics(path)
    tfs.fit(TYPED[name], path)
    after = json.loads((path / "config.json").read_bytes())
    for section in ("model", "data", "train", "monitor", "decode"):
        kept = stored[section].keys() - GONE
        assert {key: after[section][key] for key in kept} == {key: stored[section][key] for key in kept}
    assert metrics(path) == logged


@pytest.mark.parametrize("name", [*MIGRATED, "format-1-meta-contrastive"])
def test_a_migrated_run_goes_on_and_is_stored_in_the_present_format(name, path, untraced):
    before = tfs.load_run(path)
    run = tfs.fit(override(before.config, [f"train.max_steps={before.step + 1}"]), path)
    stored = json.loads((path / "config.json").read_bytes())
    assert run.checkpoints()[-1] == before.step + 1 and stored["format_version"] == 2
    assert (
        GONE.isdisjoint([*stored["model"], *stored["decode"]]) and run.config.decode == before.config.decode
    )


def test_a_run_keeps_the_way_that_it_read_long_documents_and_takes_no_request(asked):
    row = json.loads((FIXTURES / "long.jsonl").read_text().splitlines()[0]) | {"question": "red"}
    long = [row | {"document": " ".join([row["document"]] * 3)}]
    (cut,), (chosen,) = (
        tfs.load_run(FIXTURES / f"format-1-{name}").summarize(long) for name in ("t5", "select")
    )
    assert [start for start, _ in cut.passages] == [0] != [start for start, _ in chosen.passages]
    assert not any("request" in prompt.record for prompt in asked)


def test_a_run_that_mended_or_edited_now_gives_its_draft():
    document = "The red river is stone for night. Blue tiger is glass for paper."
    for name in ("mending", "edits"):
        run = tfs.load_run(FIXTURES / f"format-1-{name}")
        prompts = run.summarizer.prompter.prompts([{"document": document}])
        ((draft,),) = run.summarizer.engine.draft(prompts, run.config.decode, lambda _: None)
        assert run.summarize(document)[0].summary == draft.text
    with pytest.raises(tfs.InputError, match="mend_joins"):
        run.summarize(document, mend_joins=True)


EXPORTS = FIXTURES / "exports-1"
OUTPUTS = json.loads((EXPORTS / "outputs.json").read_bytes())


def texts(results):
    return [(row["id"], row["summary"], row["stop_reason"], row.get("draft")) for row in results]


def test_a_saved_ranker_chooses_the_same_drafts():
    results = tfs.load_run(FIXTURES / "format-1-ranker").summarize(FIXTURES / "unseen.jsonl")
    assert texts(each.to_dict() for each in results) == texts(OUTPUTS["format-1-ranker"])


@pytest.mark.parametrize("name", ["int8", "int8-causal-lm", "transformers"])
def test_a_saved_export_writes_the_same_text(name):
    results = tfs.load_pretrained(EXPORTS / name).summarize(FIXTURES / "train.jsonl")
    assert texts(each.to_dict() for each in results) == texts(OUTPUTS[name])


@pytest.mark.parametrize("name", ["lora.keras", "edits.keras", "causal-lm.keras"])
def test_a_saved_keras_file_gives_the_same_logits(name):
    model = keras.saving.load_model(EXPORTS / name)
    logits = model({"source": np.array([[2, 7, 9, 11, 3]]), "target": np.array([[2, 7]])})
    np.testing.assert_allclose(np.asarray(logits)[0, -1, :16], OUTPUTS[name], atol=1e-3)
