"""Putting a few examples, a quiet model and the trainer together for the capacity check."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np

from tf_summarizer.config import Config
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.families.registry import make_summarizer
from tf_summarizer.families.task import Task
from tf_summarizer.fitting.examples import as_trained
from tf_summarizer.fitting.first_weights import initialize, task_on_devices
from tf_summarizer.fitting.planning import plan_new_run
from tf_summarizer.runtime.memory import needing_memory
from tf_summarizer.training.capacity import Capacity, overfit
from tf_summarizer.training.devices import Devices
from tf_summarizer.training.feed import update_size
from tf_summarizer.training.step import TrainStep

log = logging.getLogger("tf_summarizer")
_CANDIDATES = 200


def without_noise(config: Config, replicas: int) -> Config:
    """Each update takes all the examples, at the peak rate."""
    count = config.monitor.capacity_examples
    plain: dict[str, Any] = {"schedule": "constant", "warmup_steps": 0, "weight_decay": 0.0}
    batch_size = min(config.train.batch_size, math.ceil(count / replicas))
    train = replace(
        config.train,
        **plain,
        groups={name: replace(group, **plain) for name, group in config.train.groups.items()},
        label_smoothing=0.0,
        batch_size=batch_size,
        effective_batch_size=None,
        gradient_accumulation_steps=math.ceil(count / (batch_size * replicas)),
    )
    return replace(config, model=config.model.without_noise(), train=train)


def _choose(task: Task, sample: list[Record]) -> dict[str, Record]:
    """Records by their perfect output. The check proves nothing unless sources and targets all differ."""
    count = task.config.monitor.capacity_examples
    # The shorter half keeps the check quick.
    candidates = sorted(
        sample,
        key=lambda record: len(record["document"]) + 8 * len(record["summary"]),
    )
    middle = max(len(candidates) // 4 - count, 0)
    chosen: dict[str, Record] = {}
    for record in candidates[middle:] + candidates[:middle]:
        target = task.perfect_output(record)
        is_new = target not in chosen and all(
            record["document"] != other["document"] for other in chosen.values()
        )
        if target and is_new and len(chosen) < count:
            chosen[target] = record | {"corpus": 0}
    if len(chosen) < 2:
        raise InputError(
            "The capacity check needs two rows with different documents and summaries that the model can "
            "write exactly. Check the tokenizer, or for Extractive, decode.num_sentences."
        )
    return chosen


@needing_memory("checking capacity", "Lower train.batch_size to 1, or lower data.max_source_length.")
def check_capacity(config: Config, corpus: Corpus) -> Capacity:
    devices = Devices(config.train.replicas)
    config, sample = without_noise(config, devices.replicas), corpus.sample() or list(corpus.train())
    plan = plan_new_run(config, corpus, update_size(config.train, devices))
    config, start = plan.config, plan.start
    task, train = task_on_devices(config, start.pretrained, devices), config.train
    initialize(task, start.inherited())
    chosen = _choose(task, as_trained(task, sample[:: math.ceil(len(sample) / _CANDIDATES)]))
    records = list(chosen.values())
    stage = task.stages(task.encode(records), np.ones(len(records)), update_size(train, devices))[-1]
    update = TrainStep(stage.loss, stage.groups, stage.train, devices, config.monitor.capacity_steps)
    setup = task.for_evaluation(records, support=records)
    greedy = replace(config.decode.greedy(), max_length=task.target_length - 1)
    summarizer = make_summarizer(task).with_decode(greedy)
    log.info("Overfitting %d examples at a rate of %g.", len(records), train.learning_rate)

    def generate() -> list[str]:
        with setup.adapted():
            return [result.summary for result in summarizer.summarize(records)]

    return overfit(update, stage.feed(devices), config.monitor, list(chosen), generate)
