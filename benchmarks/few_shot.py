"""Ten examples of a new domain, tuned from each of several starting points.

Each start is NAME=MODEL[:RATE], where MODEL is a run or a Hugging Face name. The updates are those of
`adapt`; they are made here directly so that one traced step and one search serve every seed.
"""

import argparse
import random
from statistics import fmean

import numpy as np

import tf_summarizer as tfs
from tf_summarizer.cli.model_argument import ModelSource
from tf_summarizer.workflows.adapt import adaptation_config

SCORES = ("rouge1", "rouge2", "rougeLsum")


def _scores(run: tfs.Run, records: list[dict]) -> list[float]:
    summaries = [result.summary for result in run.summarize(records)]
    scores = tfs.score(summaries, [record["references"] for record in records], bertscore_model=None)
    return [scores[name] for name in SCORES]


def _row(label: str, rows: list[list[float]]) -> str:
    means = " / ".join(f"{fmean(column):.1f}" for column in zip(*rows, strict=True))
    return f"| {label} | {means} | {', '.join(f'{row[0]:.1f}' for row in rows)} |"


def _tuned(run: tfs.Run, rate: str, shots: list[list[dict]], records: list[dict]) -> list[list[float]]:
    from tf_summarizer.models.roles import trainable_groups
    from tf_summarizer.training.devices import Devices
    from tf_summarizer.training.feed import Feed
    from tf_summarizer.training.step import TrainStep

    task, devices, rows = run._task.for_evaluation().task, Devices(), []
    train = adaptation_config(run._task, "", [f"train.learning_rate={rate}"] if rate else []).train
    update = TrainStep(task, trainable_groups(task.model), train, devices, 1)
    state = [*update.optimizer.weights.values(), *update.variables().values()]
    first = [variable.numpy() for variable in state]
    for chosen in shots:
        feed = Feed([task.encode(chosen)], np.ones(len(chosen)), train, devices)
        for step in range(train.epochs * feed.order.steps_per_epoch):
            update(feed.replica_batches(step), step)
        rows.append(_scores(run, records))
        for variable, values in zip(state, first, strict=True):
            variable.assign(values)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.few_shot", description=__doc__)
    parser.add_argument("train", help="the file that the examples are drawn from")
    parser.add_argument("test", help="the file that is scored")
    parser.add_argument("starts", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], help="an override for every start")
    options = parser.parse_args()
    pool, records = tfs.read_records(options.train), tfs.read_records(options.test)
    shots = [random.Random(seed).sample(pool, 10) for seed in range(options.seeds)]
    print("| Start | ROUGE | ROUGE-1 by seed |\n| --- | --- | --- |")
    for start in options.starts:
        name, _, model = start.partition("=")
        model, _, rate = model.partition(":")
        run = ModelSource(model, options.set).open("best")
        print(_row(f"{name}, not tuned", [_scores(run, records)]), flush=True)
        print(_row(f"{name}, tuned", _tuned(run, rate, shots, records)), flush=True)


if __name__ == "__main__":
    main()
