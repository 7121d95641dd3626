"""Stopping, saving and resuming, with scripted scores."""

import errno
import os
import signal

import numpy as np
import pytest
import tensorflow as tf

from tests import support, toy
from tf_summarizer import InputError, Interrupted, TrainingFailed
from tf_summarizer.models.roles import named_weights
from tf_summarizer.runtime import storage
from tf_summarizer.runtime.console import in_file, on_screen
from tf_summarizer.training import checkpoints
from tf_summarizer.training.checkpoints import saved_steps


@pytest.fixture(autouse=True)
def _messages(monkeypatch):
    monkeypatch.setattr(storage, "RETRY_WAITS", (0, 0, 0))
    with on_screen():
        yield


def steps_of(run, split):
    return [row["step"] for row in support.metrics(run, split)]


def test_patience_survives_a_restart_after_every_evaluation(tmp_path, capsys):
    def score(step, on_progress):
        signal.raise_signal(signal.SIGTERM)
        return {2: 30, 4: 29, 6: 28, 8: 27}[step]

    for _ in range(3):
        with pytest.raises(Interrupted):
            toy.run_loop(tmp_path, 100, score, {"patience": 3})
    progress = toy.run_loop(tmp_path, 100, score, {"patience": 3})
    assert (progress.step, saved_steps(tmp_path / "best")) == (8, [2])
    assert steps_of(tmp_path, "validation") == [2, 4, 6, 8]
    assert toy.run_loop(tmp_path, 100, score, {"patience": 3}).step == 8
    assert "already finished" in capsys.readouterr().err


def test_the_best_k_are_kept_apart_from_the_latest_and_the_end_is_evaluated(tmp_path):
    scores = {2: 5, 4: 9, 6: 7, 8: 9, 10: 1, 11: 2}
    toy.run_loop(tmp_path, 11, lambda step, on_progress: scores[step], {"keep_best": 3})
    assert (saved_steps(tmp_path / "best"), saved_steps(tmp_path / "checkpoints")) == ([4, 6, 8], [10, 11])
    assert checkpoints.load_weights(tmp_path, "best", toy.Toy().weights()) == 4
    with pytest.raises(InputError, match=r"\[4, 6, 8, 10, 11\]"):
        checkpoints.load_weights(tmp_path, 5, toy.Toy().weights())


def test_loss_thresholds_start_evaluation_and_stop_training(tmp_path):
    monitor = {"start_when_loss_below": 0.3, "min_train_loss": 0.02, "patience": None}
    toy.run_loop(tmp_path, 200, monitor=monitor, batch_size=10, eval_every=1, schedule="constant")
    losses = {row["step"]: row["loss"] for row in support.metrics(tmp_path, "train")}
    assert [step for step, loss in losses.items() if loss < 0.02] == [max(losses)]
    assert steps_of(tmp_path, "validation") == [step for step, loss in losses.items() if loss < 0.3]
    assert steps_of(tmp_path, "validation")[0] > 1


def test_the_end_is_evaluated_even_if_the_loss_never_got_low(tmp_path):
    toy.run_loop(tmp_path, 5, monitor={"start_when_loss_below": -1.0})
    assert steps_of(tmp_path, "validation") == [5]


def test_an_interrupted_evaluation_is_redone_and_handlers_are_restored(tmp_path):
    def interrupted(step, on_progress):
        if step == 4:
            signal.raise_signal(signal.SIGINT)
            on_progress(1)
            pytest.fail("the signal must be noticed between batches")
        return 1.0

    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    with pytest.raises(KeyboardInterrupt, match="saved at step 4"):
        toy.run_loop(tmp_path / "a", 7, interrupted)
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    assert steps_of(tmp_path / "a", "validation") == [2]
    toy.run_loop(tmp_path / "a", 7)
    toy.run_loop(tmp_path / "b", 7)
    assert support.differences(tmp_path / "a", tmp_path / "b") == []


def test_evaluating_more_often_does_not_change_the_weights(tmp_path):
    def noisy():
        objective = toy.Toy()
        objective.dropout = 0.3
        return objective

    toy.run_loop(tmp_path / "a", 10, make=noisy, eval_every=5)
    toy.run_loop(tmp_path / "b", 10, make=noisy, eval_every=3)
    changed = support.differences(tmp_path / "a", tmp_path / "b")
    assert "metrics" in changed
    assert not [
        name for name in changed if name.startswith(("checkpoints/10/weights", "checkpoints/10/optimizer"))
    ]


@pytest.mark.parametrize("part", ["data-00000-of-00001", "index"])
def test_a_truncated_checkpoint_falls_back_and_the_logs_do_not_double_back(tmp_path, capsys, part):
    toy.run_loop(tmp_path / "a", 8, lambda step, on_progress: step)
    expected = support.snapshot(tmp_path / "a")
    os.truncate(tmp_path / f"a/checkpoints/ckpt-8.{part}", 100)
    assert checkpoints.load_weights(tmp_path / "a", "latest", toy.Toy().weights()) == 6
    with open(tmp_path / "a/metrics.jsonl", "a") as file:
        file.write('{"step": 9, "spl')
    capsys.readouterr()
    toy.run_loop(tmp_path / "a", 8, lambda step, on_progress: step)
    assert "ckpt-8 is damaged" in capsys.readouterr().err
    assert support.snapshot(tmp_path / "a") == expected

    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    curve = (
        EventAccumulator(str(tmp_path / "a/tensorboard"), purge_orphaned_data=False)
        .Reload()
        .Scalars("train/loss")
    )
    assert [point.step for point in curve] == list(range(1, 9))
    assert [point.value for point in curve] == pytest.approx(
        [row["loss"] for row in support.metrics(tmp_path / "a", "train")]
    )


def test_with_no_readable_checkpoint_it_refuses_to_start_again(tmp_path):
    toy.run_loop(tmp_path, 4)
    for file in (tmp_path / "checkpoints").glob("*.data-*"):
        file.write_bytes(bytes(file.stat().st_size))
    with pytest.raises(InputError, match="no readable checkpoint"):
        toy.run_loop(tmp_path, 8)
    assert saved_steps(tmp_path / "best") == [2]


def test_a_renamed_layer_is_an_error_that_names_it(tmp_path):
    toy.run_loop(tmp_path, 2)
    with pytest.raises(InputError, match=r"decoder\.out\.bias is \[1\] in .* but absent"):
        toy.run_loop(tmp_path, 4, make=lambda: toy.Toy("decoder.renamed"))


def test_a_write_that_fails_for_a_while_is_retried(tmp_path, monkeypatch, capsys):
    failures = iter([True, True])
    flush = checkpoints.flush_to_disk

    def flaky(path):
        if next(failures, False):
            raise OSError(errno.ENOSPC, "No space left on device")
        flush(path)

    monkeypatch.setattr(checkpoints, "flush_to_disk", flaky)
    toy.run_loop(tmp_path, 2)
    assert capsys.readouterr().err.count("No space left") == 2
    assert checkpoints.load_weights(tmp_path, "latest", toy.Toy().weights()) == 2


def test_a_checkpoint_pruned_while_it_is_read_is_replaced_by_a_newer_one(tmp_path, monkeypatch):
    toy.run_loop(tmp_path, 2, lambda step, on_progress: step)
    load = tf.train.load_checkpoint

    def train_on_meanwhile(path):
        monkeypatch.setattr(tf.train, "load_checkpoint", load)
        toy.run_loop(tmp_path, 8, lambda step, on_progress: step)
        return load(path)

    monkeypatch.setattr(tf.train, "load_checkpoint", train_on_meanwhile)
    assert checkpoints.load_weights(tmp_path, "best", toy.Toy().weights()) == 8


def test_one_bad_update_is_skipped_and_counted(tmp_path):
    progress = toy.run_loop(tmp_path, 5, data=[*toy.examples(9), {"ids": np.int32([toy.POISON, 1])}])
    rows = support.metrics(tmp_path, "train")
    assert progress.skipped == rows[-1]["skipped_updates"] == [row["loss"] for row in rows].count(None) == 1


@pytest.mark.parametrize("eval_every", [2, 1000])
def test_a_run_that_stays_non_finite_stops_with_its_last_good_checkpoint(tmp_path, eval_every):
    class Breaks(toy.Toy):
        def losses(self, batch, ctx):
            factor = tf.where(tf.convert_to_tensor(ctx.step, tf.int64) >= 4, np.nan, 1.0)
            return {
                name: term._replace(total=term.total * factor)
                for name, term in super().losses(batch, ctx).items()
            }

    with pytest.raises(TrainingFailed, match=r"diverged at step 24.*step 4 is kept"):
        toy.run_loop(
            tmp_path, 100, monitor={"patience": None}, make=Breaks, save_every=2, eval_every=eval_every
        )
    model = toy.Toy().model
    assert checkpoints.load_weights(tmp_path, "latest", named_weights(model)) == 4
    assert all(np.isfinite(variable.numpy()).all() for variable in model.weights)


@pytest.mark.slow
def test_mlflow_gets_parameters_and_one_value_for_each_step_across_a_resume(tmp_path):
    mlflow = pytest.importorskip("mlflow")
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    toy.run_loop(tmp_path / "run", 4, mlflow_uri=uri)
    (tmp_path / "run/checkpoints/ckpt-4.index").unlink()
    toy.run_loop(tmp_path / "run", 6, mlflow_uri=uri)
    client = mlflow.MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("tf_summarizer").experiment_id])
    assert (run.data.params["train.batch_size"], run.info.status) == ("2", "FINISHED")
    assert sorted(metric.step for metric in client.get_metric_history(run.info.run_id, "train/loss")) == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]
    assert run.data.metrics["train/loss"] == support.metrics(tmp_path / "run", "train")[-1]["loss"]


def test_a_failing_tracker_warns_and_training_goes_on(tmp_path, capsys):
    assert toy.run_loop(tmp_path, 4, mlflow_uri="no-such-scheme://x").step == 4
    assert capsys.readouterr().err.count("Warning: MLflow failed") == 1


def test_what_a_power_cut_can_leave_empty_is_repaired(tmp_path):
    toy.run_loop(tmp_path, 4, lambda step, on_progress: step)
    for name in ("best/ckpt-4.index", "checkpoints/checkpoint"):
        os.truncate(tmp_path / name, 0)
    toy.run_loop(tmp_path, 6, lambda step, on_progress: 0)
    assert checkpoints.load_weights(tmp_path, "best", toy.Toy().weights()) == 4
    assert saved_steps(tmp_path / "best") == [4]


def test_falling_back_past_a_pruned_best_leaves_a_best_and_deletes_nothing(tmp_path):
    toy.run_loop(tmp_path, 4, lambda step, on_progress: step, save_every=3)
    os.truncate(tmp_path / "checkpoints/ckpt-4.index", 0)
    progress = toy.run_loop(tmp_path, 6, lambda step, on_progress: 1 / step, save_every=3)
    assert saved_steps(tmp_path / "best") == [step for step, _ in progress.best] == [4]
    assert saved_steps(tmp_path / "set-aside/best") == saved_steps(tmp_path / "set-aside/checkpoints") == [4]


def test_a_log_that_cannot_be_written_warns_once(tmp_path, capsys):
    with in_file(tmp_path / "absent/train.log"):
        toy.run_loop(tmp_path, 4)
    assert capsys.readouterr().err.count("train.log cannot be written") == 1


def test_a_resumed_run_is_pulled_toward_the_same_start(tmp_path):
    def last_loss(name, stops, pull):
        for total in stops:
            toy.run_loop(tmp_path / name, total, pull_to_start=pull, schedule="constant", warmup_steps=0)
        return support.metrics(tmp_path / name, "train")[-1]["loss"]

    assert last_loss("resumed", (4, 8), 5.0) == last_loss("whole", (8,), 5.0) != last_loss("free", (8,), 0.0)
