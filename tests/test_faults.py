"""Changing data, a bad cache, a user's files, failed writes, no memory, odd text and a lost tracker."""

import dataclasses
import errno
import io
import json
import os
import socket
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tf_summarizer as tfs
from tests import stand_ins, support, toy
from tf_summarizer.cli import evaluate, init, summarize
from tf_summarizer.cli.running import run_command
from tf_summarizer.config import Config, Decode, Train
from tf_summarizer.config.overrides import override
from tf_summarizer.data import cache
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.decoding import searcher
from tf_summarizer.decoding.rules import Settings
from tf_summarizer.families.seq2seq.task import Seq2SeqTask
from tf_summarizer.fitting import fit
from tf_summarizer.fitting.examples import _outside_code, training_examples
from tf_summarizer.inference.tensorflow_engine import TensorFlowEngine
from tf_summarizer.results import Result
from tf_summarizer.runtime import storage
from tf_summarizer.runtime.console import log, on_screen
from tf_summarizer.training import tracking
from tf_summarizer.training.checkpoints import Checkpoints, saved_steps
from tf_summarizer.training.meter import LossMeter
from tf_summarizer.training.step import TrainStep

RELEASED = Path(__file__).parent / "fixtures/format-1-t5"


@pytest.fixture
def config(folders, files, monkeypatch, tmp_path):
    """For a run in which nothing is traced."""
    stand_ins.install(monkeypatch)
    monkeypatch.setenv("TF_SUMMARIZER_CACHE", str(tmp_path / "cache"))
    return support.config("seq2seq", folders, files, "train.max_steps=4")


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"mine": true}')
    return lambda: all((folder / name).read_text() == '{"mine": true}' for name in names)


# The cache


def test_data_that_is_edited_during_start_up_stops_the_run_and_is_not_cached(config, tmp_path, monkeypatch):
    file, rows = tmp_path / "rows.jsonl", support.rows(10)
    config = override(config, [f"data.train={support.write_rows(file, rows)}"])
    with monkeypatch.context() as patch:
        edited = [*rows[:-1], rows[-1] | {"summary": "night"}]
        patch.setattr(fit, "start_tensorflow", lambda: support.write_rows(file, edited))
        with pytest.raises(tfs.InputError, match=r"rows\.jsonl changed while it was being read"):
            fit.train(config, tmp_path / "first")
    assert not list(cache.cache_folder().glob("*/*.values"))

    support.write_rows(file, rows)
    task = tfs.fit(config, tmp_path / "second").task
    stored = training_examples(task, Corpus(task.config))
    assert stored[9]["target"].tolist() == task.encode(rows)[9]["target"].tolist()


def test_a_dataset_that_shuffles_on_each_pass_is_read_once():
    columns = {name: [row[name] for row in support.rows(30)] for name in ("document", "summary")}
    corpus = Corpus(Config(), tf.data.Dataset.from_tensor_slices(columns).shuffle(30, seed=0))
    documents = [record["document"] for record in [*corpus.train(), *corpus.validation]]
    assert sorted(documents) == sorted(columns["document"])


def test_other_encoding_code_gets_another_entry(config, monkeypatch):
    first = cache.cached("key", lambda: toy.examples(2, seed=0))
    monkeypatch.setattr(cache, "_code_version", lambda: ["later"])
    assert len(cache.cached("key", lambda: toy.examples(3))) == 3 != len(first)

    def keyed(source):
        names = {}
        exec(source, names)
        task = object.__new__(type("Mine", (Seq2SeqTask,), {"encode": names["encode"]}))
        task.config = config
        return _outside_code(task)

    source = "def encode(self, rows): return [row[:5] for row in rows]"
    assert keyed(source) == keyed(source) != keyed(source.replace("5", "6"))


@pytest.mark.parametrize("name", ["ids.values", "ids.ends", "fields.json", "checksum"])
@pytest.mark.parametrize("harm", [lambda old: bytes(len(old)), lambda old: old[:-8], lambda old: b"", None])
def test_a_damaged_cache_entry_is_made_again(config, name, harm):
    examples = toy.examples(5)
    file = cache.cache_folder() / cache.cached("key", lambda: examples).key / name
    file.write_bytes(harm(file.read_bytes())) if harm else file.unlink()
    found = cache.cached("key", lambda: examples)
    assert [each["ids"].tolist() for each in found] == [each["ids"].tolist() for each in examples]


def test_the_cache_drops_what_was_unused_for_longest_and_nothing_of_a_users(config, monkeypatch):
    monkeypatch.setenv("TF_SUMMARIZER_CACHE_GB", "2.5e-5")
    is_intact = put(cache.cache_folder(), "0" * 32 + "/notes.txt")

    def use(key, time):
        entry = cache.cached(key, lambda: [{"ids": np.ones(2500, np.int32)}])  # 10 kB
        os.utime(cache.cache_folder() / entry.key, (time, time))
        return entry

    first, second, _, third = use(1, 1), use(2, 2), use(1, 3), use(3, 4)
    assert {file.parent.name for file in cache.cache_folder().glob("*/ids.values")} == {first.key, third.key}
    assert is_intact() and second[0]["ids"].sum() == 2500
    monkeypatch.setenv("TF_SUMMARIZER_CACHE_GB", "much")
    with pytest.raises(tfs.InputError, match="number of gigabytes"):
        use(1, 5)


# A user's files


@pytest.mark.parametrize("name", ["assets/logo.png", "config.json", "mlflow.json", "tensorboard/a", "best/a"])
def test_a_failed_start_gives_no_right_to_what_is_put_there_later(config, tmp_path, name):
    with pytest.raises(tfs.InputError):
        fit.train(override(config, [f"model.pretrained={tmp_path}/absent"]), tmp_path / "mine")
    assert (tmp_path / "mine/train.log").exists()
    is_intact = put(tmp_path / "mine", name)
    with pytest.raises(tfs.InputError, match="would be overwritten"):
        fit.train(config, tmp_path / "mine")
    assert is_intact()


def test_another_programs_format_version_does_not_make_a_run(config, tmp_path):
    (tmp_path / "config.json").write_text('{"format_version": 1}')
    with pytest.raises(tfs.InputError, match=r"config\.json"):
        fit.train(config, tmp_path)
    assert (tmp_path / "config.json").read_text() == '{"format_version": 1}'


def test_files_put_inside_a_run_outlive_a_restart_a_resume_and_a_report(config, tmp_path, monkeypatch):
    run = tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "save", raising(KeyboardInterrupt()))
        fit.train(config, run)
    is_intact = put(
        run,
        *("assets/logo.png", "assets/model/notes.json", "mlflow.json", "report.html", "config.json.partial"),
        *("tensorboard/mine/a", "tensorboard/events.out.tfevents.1.laptop", ".partial-download/a"),
        *("best/ckpt-1.index.bak", "checkpoints/ckpt-1.data.txt", "checkpoints/ckpt-1_temp_mine/a"),
        *("predictions/step-09.jsonl", "predictions/trial-mine.jsonl"),
    )
    fit.train(config, run)
    loaded = tfs.fit(override(config, ["train.max_steps=9"]), run)
    with pytest.raises(tfs.InputError, match="no page of ours"):
        loaded.report()
    assert is_intact() and saved_steps(run / "checkpoints") == [6, 9]


def test_a_start_that_dies_among_its_assets_can_be_repeated(config, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tf_summarizer.fitting.run_directory.flush_to_disk", raising(KeyboardInterrupt()))
        fit.train(config, tmp_path / "run")
    assert tfs.fit(config, tmp_path / "run").checkpoints() == [3, 4]


# Writes


def test_a_failed_write_keeps_the_earlier_page_and_leaves_no_part(config, tmp_path, monkeypatch, capsys):
    run = tfs.fit(config, tmp_path / "run")
    page = run.report().read_bytes()
    monkeypatch.setattr(storage, "flush_to_disk", raising(OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(tfs.InputError, match=r"report\.html cannot be written \(No space left"):
        tfs.load_run(run.path, overrides=["decode.beam_size=1"]).report()
    assert run_command(init.main, ["vae", "--out", str(tmp_path / "vae.py")]) == 2
    assert (run.path / "report.html").read_bytes() == page and not (tmp_path / "vae.py").exists()
    assert not list(tmp_path.rglob(".partial-*"))


def test_a_killed_writers_folder_is_removed_and_a_live_ones_is_not(tmp_path):
    script = (
        "import os, pathlib, sys; from tf_summarizer.runtime.storage import new_folder\n"
        "with new_folder(pathlib.Path(sys.argv[1])) as folder: (folder / 'half').touch(); os._exit(9)"
    )
    with storage.new_folder(tmp_path / "live") as folder:
        assert subprocess.run([sys.executable, "-c", script, tmp_path / "killed"]).returncode == 9
        assert len(list(tmp_path.glob(".partial-*"))) == 2
        with storage.new_folder(tmp_path / "next"):
            (folder / "whole").touch()
    assert sorted(os.listdir(tmp_path)) == ["live", "next"] and (tmp_path / "live/whole").exists()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_standard_output_on_a_full_disk_gives_one_line(unbuffered):
    with open("/dev/full", "w") as full:
        process = subprocess.run(
            [sys.executable, "-m", "tf_summarizer.init"],
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        )
    (line,) = process.stderr.splitlines()
    assert process.returncode == 2 and line.startswith("Error: Standard output cannot be written (No space")


# Memory

EXHAUSTED = tf.errors.ResourceExhaustedError(None, None, "OOM")


@pytest.mark.parametrize("error", [EXHAUSTED, MemoryError()])
def test_no_memory_in_validation_saves_and_names_a_key_that_the_resume_takes(config, tmp_path, error):
    class RunsOut(tfs.Callback):
        def on_start(self, step):
            patch.setattr(TensorFlowEngine, "draft", raising(error))

    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(tfs.TrainingFailed, match=r"Lower decode\.batch_"),
    ):
        tfs.fit(config, tmp_path / "run", callbacks=[RunsOut()])
    assert saved_steps(tmp_path / "run/checkpoints") == [3]
    tfs.fit(override(config, ["decode.batch_size=1"]), tmp_path / "run")
    assert [row["step"] for row in support.metrics(tmp_path / "run", "validation")] == [3, 4]


def test_no_memory_for_a_loss_or_an_update_names_the_training_batch(config, tmp_path, monkeypatch):
    monkeypatch.setattr(TrainStep, "__call__", raising(EXHAUSTED))
    for work in (lambda: tfs.fit(config, tmp_path / "run"), lambda: tfs.check_model_capacity(config)):
        with pytest.raises(tfs.TrainingFailed, match=r"Lower train\.batch_size"):
            work()
    monkeypatch.undo()
    meter = LossMeter(toy.Toy(), 2)
    meter._function = raising(EXHAUSTED)
    with pytest.raises(tfs.TrainingFailed, match=r"validation loss\. Lower train\.batch_size"):
        meter.measure(toy.examples(2), 0, print)


@pytest.mark.parametrize(("command", "flags"), [(summarize, []), (evaluate, ["--data"])])
def test_no_memory_in_a_command_gives_one_line(files, monkeypatch, capsys, command, flags):
    monkeypatch.setattr(TensorFlowEngine, "draft", raising(EXHAUSTED))
    assert run_command(command.main, [str(RELEASED), *flags, files["validation"]]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "out of memory" in line and "decode.batch_size" in line


@pytest.mark.parametrize("key", ["max_length", "min_length", "beam_size", "top_k", "num_responses"])
def test_a_size_that_no_search_could_hold_is_refused(key):
    with pytest.raises(tfs.InputError, match=f"decode.{key} must be at most"):
        Decode(**{key: 3_000_000_000})


def test_only_the_latest_searches_are_kept(monkeypatch):
    task = tfs.load_run(RELEASED).task
    monkeypatch.setattr(searcher, "_SEARCHES_KEPT", 2)
    monkeypatch.setattr(type(task.model), "start", lambda *_: None)
    monkeypatch.setattr(searcher, "search", lambda step, cache, lengths, *_: lengths + 1)
    graphs = [
        weakref.ref(
            task.searcher.traced(
                Settings.of(dataclasses.replace(task.config.decode, temperature=value))
            ).graph
        )
        for value in (0.1, 0.2, 0.1, 0.3)
    ]
    assert [graph() is not None for graph in graphs] == [True, False, True, True]
    assert graphs[0]() is graphs[2]()


# Terminals


@pytest.mark.parametrize("is_terminal", [True, False])
def test_escape_codes_are_spelled_out_on_a_terminal_and_kept_in_a_file(files, monkeypatch, is_terminal):
    text = "red\x1b[2J\x9b1m\x07 é"
    results = [Result(id="1", summary=text, stop_reason="end")]
    monkeypatch.setattr(tfs.Run, "summarize", lambda *_, **__: results)
    out = type("Stream", (io.StringIO,), {"isatty": lambda _: is_terminal})()
    monkeypatch.setattr(sys, "stdout", out)
    for flags in ([], ["--json"]):
        assert run_command(summarize.main, [str(RELEASED), files["validation"], *flags]) == 0
    plain, as_json = out.getvalue().splitlines()
    assert plain == ("red\\u001b[2J\\u009b1m\\u0007 é" if is_terminal else text)
    assert json.loads(as_json)["summary"] == text


def test_samples_and_errors_cannot_command_a_terminal(capsys):
    def command(_):
        log.info("generated %s", "a\x1b]0;title\x07\rb")
        raise tfs.InputError("no column '\x1b[31m'")

    run_command(command)
    assert capsys.readouterr().err == (
        "generated a\\u001b]0;title\\u0007\\u000db\nError: no column '\\u001b[31m'\n"
    )


# MLflow


def start_trackers(run, uri):
    with on_screen():
        tracking.Trackers(run, [], Config(train=Train(mlflow_uri=uri))).close(finished=True)


@pytest.fixture
def mlflow(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return pytest.importorskip("mlflow")


def test_a_server_that_is_down_is_not_waited_for(mlflow, tmp_path, monkeypatch, capsys):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    with socket.socket() as reserved:  # bound but not listening, so it refuses
        reserved.bind(("127.0.0.1", 0))
        start_trackers(tmp_path, f"http://127.0.0.1:{reserved.getsockname()[1]}")
    assert capsys.readouterr().err.count("Warning: MLflow failed") == 1 and sum(waits) < 3
    assert "MLFLOW_HTTP_REQUEST_MAX_RETRIES" not in os.environ


def test_a_database_that_never_answers_is_given_up(mlflow, tmp_path, monkeypatch, capsys):
    released = threading.Event()
    monkeypatch.setattr(mlflow, "MlflowClient", lambda uri: released.wait())
    monkeypatch.setattr(tracking, "_SECONDS_TO_CONNECT", 0.01)
    start_trackers(tmp_path, "postgresql://stand-in")
    released.set()
    assert "no connection to its database" in capsys.readouterr().err


def test_an_mlflow_file_that_is_not_ours_is_named_and_kept(mlflow, tmp_path, capsys):
    is_intact = put(tmp_path, "mlflow.json")
    start_trackers(tmp_path, f"sqlite:///{tmp_path}/mlflow.db")
    assert "mlflow.json is damaged or not this run's" in capsys.readouterr().err and is_intact()
