"""Faults, in real processes. Ten examples in batches of two make five steps an epoch."""

import json
import signal
import socket
import time

import numpy as np
import pytest

import tf_summarizer as tfs
from tests import support
from tests.processes import Training
from tf_summarizer.config.overrides import override
from tf_summarizer.training.checkpoints import saved_steps


@pytest.fixture(scope="module")
def config(folders, files):
    return support.config(
        "seq2seq", folders, files, "train.max_steps=15", "train.save_every=2", "train.log_every=4"
    )


@pytest.fixture(scope="module")
def whole(config, tmp_path_factory):
    run = tmp_path_factory.mktemp("whole") / "run"
    training = Training(config, run)
    assert training.wait() == 0, training.output
    return config, run


def suffer(config, run, faults):
    for fault, code, saved in faults:
        training = Training(config, run, fault)
        assert (training.wait(), saved_steps(run / "checkpoints")[-1:]) == (code, saved), (
            fault,
            training.output,
        )
        assert "Traceback" not in training.output
    return training


@pytest.mark.slow
def test_kills_at_every_kind_of_moment_change_nothing(whole, tmp_path):
    config, run, killed = whole[0], tmp_path / "run", -signal.SIGKILL
    faults = [
        (("kill", "update", 2), killed, []),  # before the first save
        (("kill", "best", 1), killed, [3]),  # between a save and its copy in best/
        (("kill", "update", 3), killed, [4]),  # at the epoch's boundary
        (("kill", "evaluation", 1), killed, [4]),
        (("kill", "update", 4), killed, [6]),  # in the second epoch
        (("die in mid-write", "save", 2), -signal.SIGXFSZ, [8]),
        (None, 0, [15]),
    ]
    suffer(config, run, faults)
    assert "starts again from step 0" in (run / "train.log").read_text()
    assert support.differences(whole[1], run) == []
    assert not list(run.rglob("*_temp"))


@pytest.mark.slow
def test_signals_and_a_full_disk_change_nothing(whole, tmp_path):
    config, run = whole[0], tmp_path / "run"
    faults = [
        (("term", "trace", 1), 143, [1]),
        (("term", "evaluation", 1), 143, [3]),
        (("interrupt", "update", 4), 130, [7]),
        (("fill the disk", "save", 1), 1, [7]),
    ]
    output = suffer(config, run, faults).output
    assert output.count("Trying again") == 3
    assert saved_steps(run / "checkpoints") == [6, 7]
    suffer(config, run, [(None, 0, [15])])
    assert support.differences(whole[1], run) == []


def test_a_second_interrupt_exits_at_once(config, tmp_path):
    assert (
        "without saving"
        in suffer(config, tmp_path / "run", [(("interrupt twice", "update", 1), 130, [])]).output
    )


def test_a_live_run_can_be_loaded_but_not_trained_twice(config, untraced, tmp_path):
    run = tmp_path / "run"
    first = Training(config, run, ("hang", "update", 4))
    while not saved_steps(run / "best") and first.process.is_alive():
        time.sleep(0.1)
    with pytest.raises(tfs.InputError, match="Another trainer"):
        tfs.fit(config, run)
    assert tfs.load_run(run).step == 3
    first.process.kill()
    first.wait()
    assert tfs.fit(override(config, ["train.max_steps=3"]), run).step == 3


def start_workers(config, run, faults=(None, None), second_config=None):
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]}
    return [
        Training(
            (config, second_config or config)[index],
            run,
            fault,
            f"worker{index}",
            TF_CONFIG=json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}),
        )
        for index, fault in enumerate(faults)
    ]


@pytest.mark.slow
def test_two_workers_match_one_process_and_resume_after_faults(folders, files, tmp_path):
    settings = [
        "model.dropout=0",
        "train.max_steps=8",
        "train.epsilon=1e-3",
        "train.gradient_accumulation_steps=2",
    ]
    config, run = support.config("seq2seq", folders, files, *settings), tmp_path / "run"

    workers = start_workers(config, run, second_config=override(config, ["train.seed=1"]))
    assert [worker.wait() for worker in workers] == [2, 2], workers[0].output
    workers = start_workers(config, run, (None, ("kill", "update", 5)))
    assert [worker.wait() for worker in workers] == [1, -signal.SIGKILL], workers[0].output
    assert "Another worker was lost" in workers[0].output
    workers = start_workers(config, run, (None, ("term", "update", 2)))
    assert [worker.wait() for worker in workers] == [143, 143], workers[0].output
    assert saved_steps(run / "checkpoints") == [3, 5]
    workers = start_workers(config, run)
    assert [worker.wait() for worker in workers] == [0, 0], workers[0].output

    tfs.fit(
        override(config, ["train.batch_size=8", "train.gradient_accumulation_steps=1"]), tmp_path / "alone"
    )
    together, alone = (tfs.load_run(path, "latest") for path in (run, tmp_path / "alone"))
    for ours, theirs in zip(together.model.weights, alone.model.weights, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5)
    assert [row["loss"] for row in together.history()] == pytest.approx(
        [row["loss"] for row in alone.history()], rel=1e-5
    )
