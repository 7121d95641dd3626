"""Ten examples of a new domain, tuned from each of several starting points.

Each start is NAME=MODEL:RATE[,RATE...], where MODEL is a run or a Hugging Face name. Its rate is chosen on
the validation rows, with a draw of examples that the test does not use. The updates are those of `adapt`;
they are made here directly so that one traced step and one search serve every draw. Finished starts are kept
in `--out`, and each is compared with the first.
"""

import argparse
import dataclasses
import json
import random
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import numpy as np

import tf_summarizer as tfs
from benchmarks.defaults import rouge1
from tf_summarizer.cli.model_argument import ModelSource
from tf_summarizer.display.tables import text_table
from tf_summarizer.evaluation.statistics import paired_test
from tf_summarizer.fitting.adapt import adaptation_config
from tf_summarizer.fitting.examples import as_trained
from tf_summarizer.runtime.storage import write_whole

Records = list[dict]


def tuner(run: tfs.Run) -> Callable[[Records, float, Records], list[str]]:
    """(examples, a rate, records) to the records' summaries. Each call starts from the run's own weights."""
    from tf_summarizer.models.roles import trainable_groups
    from tf_summarizer.training.devices import Devices
    from tf_summarizer.training.feed import Feed
    from tf_summarizer.training.step import TrainStep

    task, devices = run.task.for_evaluation().task, Devices()
    train = adaptation_config(run.task, run.config, "", (), None).train
    update = TrainStep(task, trainable_groups(task.model), train, devices, 1)
    state = [*update.optimizer.weights.values(), *update.variables().values()]
    first, settings = [variable.numpy() for variable in state], update.optimizer.settings

    def tuned(examples: Records, rate: float, records: Records) -> list[str]:
        settings.update(
            {name: dataclasses.replace(own, learning_rate=rate) for name, own in settings.items()}
        )
        feed = Feed([task.encode(as_trained(task, examples))], np.ones(len(examples)), train, devices)
        for step in range(train.epochs * feed.order.steps_per_epoch):
            update(feed.replica_batches(step), step)
        summaries = [result.summary for result in run.summarize(records)]
        for variable, values in zip(state, first, strict=True):
            variable.assign(values)
        return summaries

    return tuned


def measured(model: str, rates: list[float], options: argparse.Namespace) -> dict:
    pool, validation, test = map(tfs.read_records, (options.train, options.validation, options.test))
    tuned = tuner(ModelSource(model, options.set).open("best"))
    trial = random.Random("validation").sample(pool, 10)
    tried = {rate: fmean(rouge1(tuned(trial, rate, validation), validation)) for rate in rates}
    best = max(tried, key=tried.__getitem__)
    draws = [tuned(random.Random(seed).sample(pool, 10), best, test) for seed in range(options.draws)]
    return {"tried": tried, "rate": best, "summaries": draws}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.few_shot", description=__doc__)
    parser.add_argument("train", help="the file that the examples are drawn from")
    parser.add_argument("validation", help="the file that rates are chosen on")
    parser.add_argument("test", help="the file that is scored")
    parser.add_argument("starts", nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--set", action="append", default=[], help="an override for every start")
    options, rows, means = parser.parse_args(), [], []
    options.out.mkdir(parents=True, exist_ok=True)
    records = tfs.read_records(options.test)
    for start in options.starts:
        name, _, model = start.partition("=")
        model, _, rates = model.rpartition(":")
        if not (file := options.out / f"{name}.json").exists():
            write_whole(file, json.dumps(measured(model, list(map(float, rates.split(","))), options)))
        found = json.loads(file.read_text("utf-8"))
        scores = np.array([rouge1(summaries, records) for summaries in found["summaries"]])
        means.append(scores.mean(0).tolist())
        test: dict = paired_test(means[-1], means[0])
        rows.append(
            {"start": name, "rate": f"{found['rate']:g}", "rouge1": scores.mean()}
            | {"by draw": ", ".join(f"{each:.1f}" for each in scores.mean(1))}
            | {"lead": "{:+.2f} ({:+.1f} to {:+.1f})".format(test["difference"], *test["interval"])}
        )
    print(text_table(rows))


if __name__ == "__main__":
    main()
