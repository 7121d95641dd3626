"""Users' own metrics and callbacks."""

import json

import pytest

import tf_summarizer as tfs
from tests import support, toy
from tf_summarizer.cli import evaluate
from tf_summarizer.cli.running import run_command
from tf_summarizer.config import Config, Monitor
from tf_summarizer.evaluation.user_metrics import user_scores


class Diary(tfs.Callback):
    def __init__(self, act_at=None, act=None):
        self.events, self.act_at, self.act = [], act_at, act

    def note(self, *event):
        self.events.append(event)
        if event == self.act_at:
            self.act(self)

    def on_start(self, step):
        self.note("start", step)

    def on_log(self, step, metrics):
        self.note("log", step)

    def on_evaluation(self, step, metrics):
        self.note("evaluation", step)
        self.score = metrics["score"]

    def on_end(self, step):
        self.note("end", step)


def test_events_come_in_order_and_a_callback_can_stop_the_run(tmp_path):
    diary = Diary(("log", 3), lambda self: setattr(self, "stop_training", True))
    assert toy.run_loop(tmp_path, 4, lambda step, _: step, callbacks=[diary]).step == 3
    assert toy.run_loop(tmp_path, 4, lambda step, _: step, callbacks=[diary]).step == 4
    assert diary.events == [
        *[("start", 0), ("log", 1), ("log", 2), ("evaluation", 2), ("log", 3), ("evaluation", 3), ("end", 3)],
        *[("start", 3), ("log", 4), ("evaluation", 4), ("end", 4)],
    ]
    assert diary.score == 4


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    run = tmp_path_factory.mktemp("whole")
    toy.run_loop(run, 6)
    return run


@pytest.mark.parametrize("event", [("log", 3), ("log", 4), ("evaluation", 4), ("end", 6), ("metric", 4)])
def test_an_error_in_a_callback_or_an_evaluation_loses_no_training(event, undisturbed, tmp_path):
    diary = Diary(event, lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        toy.run_loop(tmp_path, 6, lambda step, _: diary.note("metric", step) or 1.0, callbacks=[diary])
    assert (tmp_path / f"checkpoints/ckpt-{event[1]}.index").exists()
    toy.run_loop(tmp_path, 6)
    assert support.differences(undisturbed, tmp_path) == []


def test_a_users_metric_drives_early_stopping_and_the_run_loads_without_it(
    untraced, folders, files, tmp_path, capsys
):
    values = iter([1, 5, 2, 3, 7])

    def scripted(summaries, records):
        assert len(summaries) == len(records) and records[0]["document"]
        return [next(values)] * len(summaries)

    config = support.config(
        "seq2seq", folders, files, 'monitor.weights={"mine": 1}', "monitor.patience=2", "train.eval_every=1"
    )
    run = tfs.fit(config, tmp_path, metrics={"mine": scripted})
    assert [row["score"] for row in support.metrics(tmp_path, "validation")] == [1, 5, 2, 3]
    assert run.step == 2
    evaluation = run.evaluate()
    assert evaluation.scores["mine"] == evaluation.rows[0]["mine"] == 7 and "mine" in str(evaluation)

    capsys.readouterr()
    arguments = [str(tmp_path), "--data", files["validation"], "--checkpoint", "all", "--json"]
    assert run_command(evaluate.main, arguments) == 0
    printed = capsys.readouterr()
    assert "ranked without mine" in printed.err and "mine" not in json.loads(printed.out)["scores"]
    with pytest.raises(tfs.InputError, match=r"'mine'.*fit\(\.\.\., metrics=\)"):
        tfs.fit(config, tmp_path)


@pytest.mark.parametrize(
    ("weights", "arguments", "message"),
    [
        ({"rogue": 1}, {}, "Did you mean 'rouge'"),
        ({"kl": 1}, {}, "Seq2Seq measures rouge"),
        ({"rouge": 1}, {"metrics": {"loss": len}}, "built-in"),
        ({"rouge": 1}, {"metrics": [len]}, "map names to functions"),
        ({"rouge": 1}, {"callbacks": [Diary]}, "instances of tf_summarizer.Callback"),
    ],
)
def test_wrong_metrics_and_callbacks_are_refused_before_any_work(weights, arguments, message):
    with pytest.raises(tfs.InputError, match=message):
        tfs.fit(Config(monitor=Monitor(weights=weights)), **arguments)


@pytest.mark.parametrize("returned", [0.5, [1.0], [1.0, float("nan")], ["1", "2"], None])
def test_a_metric_must_give_a_number_for_each_example(returned):
    with pytest.raises(tfs.InputError, match="one finite number for each of the 2"):
        user_scores({"mine": lambda *_: returned}, ["a", "b"], [{}, {}])
