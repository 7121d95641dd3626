"""How much of a batch's gradient is signal: the share that batches of other documents agree with.

It takes the settings that `train` does, and moves no weight. An update needs about `batch_size / share`
documents before its signal matches its noise (McCandlish et al. 2018).
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tf_summarizer.config import Config, load_config
from tf_summarizer.config.summarizers import Rewarded
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.evaluation.bertscore import scorer_for
from tf_summarizer.fitting.examples import as_trained
from tf_summarizer.fitting.first_weights import initialize, task_on_devices
from tf_summarizer.fitting.planning import plan_new_run
from tf_summarizer.fitting.rewards import text_reward
from tf_summarizer.training.devices import Devices
from tf_summarizer.training.step import TrainStep


def gradients(config: Config, batches: int) -> Iterator[dict[str, np.ndarray]]:
    """Each batch's gradient, by weight. With `beta1` at 0, that is what Adam stores as its mean."""
    still = replace(
        config.train, beta1=0.0, learning_rate=1e-30, clip_norm=None, groups={}, group_by_length=False
    )
    config, devices, size = replace(config, train=still), Devices(1), config.train.batch_size
    corpus = Corpus(config, None, None)
    plan = plan_new_run(config, corpus, size)
    task = task_on_devices(plan.config, plan.start.pretrained, devices)
    initialize(task, plan.start.inherited())
    if isinstance(task.options, Rewarded) and task.options.policy_weight:
        scorer = scorer_for(config.monitor, []) if task.options.reward == "bertscore" else None
        decode = task.pretrained.writer.tokenizer.decode
        task.reward = text_reward(task.options.reward, decode, scorer, config.data.language)
    records = as_trained(task, list(corpus.train())[: batches * size], plan.selectors)
    stage = task.stages(task.encode(records), np.ones(len(records)), size)[-1]
    update, feed = TrainStep(stage.loss, stage.groups, stage.train, devices, batches), stage.feed(devices)
    for step in range(len(records) // size):
        update(feed.replica_batches(step), step)
        yield {name: update.optimizer.slots[f"{name}.mean"].numpy() for name in update.optimizer.weights}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gradient_noise", description=__doc__)
    parser.add_argument("--config")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--batches", type=int, default=16)
    options = parser.parse_args()
    config = load_config(options.config, options.set)
    totals: dict[str, np.ndarray] = {}
    squares, count = defaultdict[str, float](float), 0
    for gradient in gradients(config, options.batches):
        count += 1
        for name, values in gradient.items():
            totals[name] = totals.get(name, 0) + values
            squares[name] += float(np.square(values).sum())
    # The mean product of two different batches, over that of a batch with itself. Adam scales each weight
    # on its own, so each tensor counts alike.
    shares = [
        (float(np.square(total).sum()) / squares[name] - 1) / (count - 1)
        for name, total in totals.items()
        if squares[name]
    ]
    print(
        f"{np.mean(shares):.1%} of the gradient is shared, over {count} batches of {config.train.batch_size}."
    )


if __name__ == "__main__":
    main()
