"""The Python API: fitting, resuming with changes, and loading."""

import gc
import json
import shutil
import signal
import weakref
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest

import tf_summarizer as tfs
from tests import support
from tf_summarizer.config.overrides import override
from tf_summarizer.training import stages


@pytest.fixture
def copy(trained, tmp_path):
    return Path(shutil.copytree(trained[1].path, tmp_path / "copy"))


def test_the_directory_and_the_log_have_what_is_promised(trained):
    path = trained[1].path
    expected = {
        "config.json",
        "assets",
        "checkpoints",
        "best",
        "metrics.jsonl",
        "predictions",
        "tensorboard",
        "train.log",
    }
    assert {entry.name for entry in path.iterdir() if not entry.name.startswith(".")} == expected
    stored = json.loads((path / "config.json").read_text())
    assert (stored["format_version"], stored["decode"]["length_penalty"]) == (2, 1.0)
    log = (path / "train.log").read_text()
    for words in (
        "parameters",
        "10 for training, 5 for validation",
        "Effective batch: 2",
        "reference",
        "generated",
        "median",
    ):
        assert words in log
    row = support.metrics(path, "validation")[-1]
    assert row["score"] == pytest.approx(
        0.8 * row["bertscore"] + 0.2 * (row["rouge1"] + row["rouge2"] + row["rougeL"]) / 3
    )
    assert {"loss", "accuracy", "perplexity", "learning_rate", "tokens_per_second"} <= support.metrics(
        path, "train"
    )[0].keys()


def test_a_run_needs_neither_its_model_nor_its_scorer_to_be_there(trained, copy, folders):
    root = Path(folders["bert"]).parent
    hidden = root.rename(root.with_name("hidden"))
    try:
        run = tfs.load_run(copy, "latest")
        assert run.evaluate().scores["bertscore"] == support.metrics(copy, "validation")[-1]["bertscore"]
    finally:
        hidden.rename(root)


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ("train.batch_size=3", "effective batch: 2 -> 3"),
        ("train.replicas=2", "effective batch: 2 -> 4"),
        ("train.learning_rate=0.1", "train.learning_rate: 0.003 -> 0.1"),
        ("model.pretrained=another/vocabulary", "model.pretrained"),
        ("data.train={train}[:9]", 'training data: "10 rows.* -> "9 rows'),
        ("data.validation={train}", "validation data"),
    ],
)
def test_a_change_of_meaning_is_refused(trained, copy, files, change, shown):
    before = (copy / "config.json").read_text(), support.snapshot(copy)
    with pytest.raises(tfs.InputError, match=f"{shown}.*train.init_from"):
        tfs.fit(override(trained[0], [change.format(**files)]), copy)
    assert before == ((copy / "config.json").read_text(), support.snapshot(copy))


def test_more_steps_another_split_and_a_converted_file_are_accepted(trained, copy, tmp_path, capsys):
    pd.DataFrame(support.rows(10)).to_csv(tmp_path / "same.csv", index=False)
    changes = [
        "train.max_steps=8",
        "train.batch_size=1",
        "train.replicas=2",
        "train.log_every=1",
        f"data.train={tmp_path}/same.csv",
    ]
    tfs.fit(override(trained[0], changes), copy)
    assert "train.max_steps: 6 -> 8" in capsys.readouterr().err
    assert [row["step"] for row in support.metrics(copy, "train")][-3:] == [6, 7, 8]


def test_a_finished_run_says_so_and_offers_a_fresh_start_from_its_weights(
    untraced, trained, copy, tmp_path, capsys
):
    before = support.snapshot(copy)
    best = tfs.fit(override(trained[0], ["train.max_steps=2"]), copy)
    assert (
        "already finished at step 6" in (message := capsys.readouterr().err) and "train.init_from" in message
    )
    assert support.snapshot(copy) == before
    changes = [
        f"train.init_from={copy}",
        "train.max_steps=1",
        "train.learning_rate=1e-9",
        "monitor.bertscore_model=none",
    ]
    fresh = tfs.fit(override(trained[0], changes), tmp_path / "fresh")
    assert fresh.step == 1
    assert f"Model: Seq2Seq from {copy}," in capsys.readouterr().err
    for ours, theirs in zip(fresh.model.weights, best.model.weights, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-6)


def test_a_folder_with_other_work_is_not_overwritten(trained, tmp_path):
    (tmp_path / "assets").mkdir()
    with pytest.raises(tfs.InputError, match="would be overwritten"):
        tfs.fit(trained[0], tmp_path)


def test_a_newer_format_asks_for_an_upgrade(copy):
    (copy / "config.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(tfs.InputError, match="Upgrade"):
        tfs.load_run(copy)


@pytest.mark.parametrize("family", ["seq2seq", "vae"])
def test_a_random_start_learns_from_rows_in_memory(family, folders, tmp_path):
    size = json.dumps({"layers": 1, "width": 32, "heads": 2, "feed_forward": 32, "positions": 80})
    settings = [
        "model.pretrained=none",
        f"model.size={size}",
        "train.max_steps=30",
        "train.eval_every=30",
        "train.log_every=10",
    ]
    run = tfs.fit(
        support.config(family, folders, {}, *settings), tmp_path, train=pd.DataFrame(support.rows(40))
    )
    losses = [row["loss"] for row in support.metrics(tmp_path, "train")]
    assert losses[-1] < 0.75 * losses[0]
    assert "a seeded slice of 4 training rows is held out" in (tmp_path / "train.log").read_text()
    assert len(run.evaluate().rows) == 4


def test_a_model_that_ignores_its_input_is_reported(folders, files, capsys):
    task = support.new_task(support.config("seq2seq", folders, files))
    task.model.decoder.blocks[0].cross.out.kernel.assign(np.zeros((16, 32)))
    metrics = support.validate(task, files["validation"])
    assert (metrics["distinct"], metrics["swapped_source_loss_gap"]) == pytest.approx((0.2, 0), abs=1e-5)
    warnings = capsys.readouterr().err
    assert "much alike" in warnings and "sources swapped" in warnings


def test_prediction_never_sees_the_targets(trained, files, monkeypatch):
    engine, seen = trained[1].summarizer.engine, set()
    original = engine.draft

    def draft(prompts, *rest):
        seen.update(*(prompt.record for prompt in prompts))
        return original(prompts, *rest)

    monkeypatch.setattr(engine, "draft", draft)
    trained[1].evaluate(files["validation"])
    assert seen == {"id", "document"}


def test_float16_t5_is_warned_about(folders, files, capsys):
    tfs.check_model_capacity(
        support.config("seq2seq", folders, files, "train.precision=float16", "monitor.capacity_steps=1")
    )
    assert "Use train.precision=bfloat16" in capsys.readouterr().err


def test_results_show_as_tables_with_text_escaped(trained):
    run = trained[1]
    evaluation = run.evaluate([{"id": "<script>", "document": "red <b> stone", "summary": "<i>red</i>"}])
    assert "&lt;script&gt;" in evaluation.rows._repr_html_() and "<i>" not in evaluation.rows._repr_html_()
    assert "lead-1" in evaluation._repr_html_() and "<th" in run.history()._repr_html_()
    assert run.plot()._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(tfs.InputError, match=r"decode\.beam_size"):
        run.summarize("red", beamsize=2)


@pytest.mark.slow
def test_ten_trainers_in_one_process_leave_nothing_behind(folders, files, tmp_path, monkeypatch):
    made, make = [], stages.TrainStep

    def remember(task, *rest):
        update = make(task, *rest)
        made.extend(weakref.ref(each) for each in (task, update, task.model.weights[0].value))
        return update

    monkeypatch.setattr(stages, "TrainStep", remember)
    state = (
        keras.config.dtype_policy().name,
        signal.getsignal(signal.SIGINT),
        signal.getsignal(signal.SIGTERM),
    )
    config = support.config("seq2seq", folders, files, "train.max_steps=1", "train.precision=bfloat16")
    for index in range(10):
        tfs.fit(config, tmp_path / str(index))
    for _ in range(3):
        gc.collect()
    assert [each() for each in made[:-3] if each() is not None] == []
    assert state == (
        keras.config.dtype_policy().name,
        signal.getsignal(signal.SIGINT),
        signal.getsignal(signal.SIGTERM),
    )


def test_another_family_cannot_resume_or_load_a_run(trained, copy):
    with pytest.raises(tfs.InputError, match="is a Seq2Seq run, not DraftRefine"):
        tfs.fit(override(trained[0], ["model=DraftRefine"]), copy)
    with pytest.raises(tfs.InputError, match="is a Seq2Seq run"):
        tfs.load_run(copy, overrides=["model=DraftRefine"])


def test_starting_from_a_run_refuses_an_architecture_that_only_looks_the_same(folders, files, tmp_path):
    earlier = Path(__file__).parent / "fixtures/format-1-draft-refine"
    config = support.config(
        "draft_refine", folders, files, f"train.init_from={earlier}", "model.decoder_from_encoder=false"
    )
    with pytest.raises(tfs.InputError, match="decoder_from_encoder: true -> false"):
        tfs.fit(config, tmp_path)
