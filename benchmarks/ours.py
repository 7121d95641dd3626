"""tf_summarizer's side of each benchmark: `python -m benchmarks.ours JOB FOLDER [ARGUMENT]...`"""

import dataclasses
import json
import math
import sys
import tempfile
import time
from typing import Any
from unittest import mock

import numpy as np

import tf_summarizer as tfs
from benchmarks import workload
from tf_summarizer.config import Config, Data, Decode, DraftRefine, Monitor, Seq2Seq, Train, load_config
from tf_summarizer.config.overrides import override
from tf_summarizer.fitting import fit
from tf_summarizer.runtime.startup import start_tensorflow

DECODE = {
    "beam_size": workload.BEAMS,
    "no_repeat_ngram_size": workload.NGRAM,
    "min_length": 0,
    "max_length": workload.NEW_TOKENS,
    "length_penalty": 1.0,
    "beam_stop": "full",
}


def _config(folder: str, name: str, *overrides: str) -> Config:
    files = {
        "train": str(workload.data_file(folder, "train")),
        "validation": str(workload.data_file(folder, "val")),
    }
    if name == "lora":
        settings = (f"data.max_source_length={workload.MAX_SOURCE}", "monitor.bertscore_model=none")
        return load_config("causal_lm", [*settings, *overrides])
    config = Config(
        model=DraftRefine(pretrained=workload.ENCODER)
        if name == "draft"
        else Seq2Seq(pretrained=workload.MODELS[name]),
        data=Data(
            **files,
            max_source_length=workload.MAX_SOURCE,
            max_target_length=workload.MAX_TARGET,
            extend_vocabulary=False,
        ),
        train=Train(
            batch_size=workload.BATCH,
            learning_rate=workload.RATE,
            epochs=workload.EPOCHS,
            warmup_steps=0,
            eval_every=10**6,
        ),
        monitor=Monitor(bertscore_model=None),
        decode=Decode(**DECODE),
    )
    return override(config, overrides)


def matrix_flops(model: Any, sources: np.ndarray, targets: np.ndarray) -> float:
    """Forward and backward matrix products for examples of these lengths, attention included."""
    is_causal, source, target = not hasattr(model, "encoder"), int(sources.sum()), int(targets.sum())
    products = 0
    for variable in (each for each in model.weights if each.name.endswith(".kernel")):
        on_source = any(part in variable.name for part in ("encoder.", ".cross.key", ".cross.value"))
        tokens = source + target if is_causal else source if on_source else target
        products += math.prod(variable.shape) * tokens * (3 if variable.trainable else 2)
    if is_causal:
        stack = model.decoder.stack
        pairs = len(stack.blocks) * ((sources + targets) ** 2).sum() / 2
    else:
        stack = model.decoder
        pairs = (
            len(model.encoder.blocks) * sources @ sources + len(stack.blocks) * (sources + targets) @ targets
        )
    logits = model.vocabulary * target * (2 if is_causal else 3)  # under LoRA, the table is frozen
    return 2 * float(products + stack.block_config.width * (6 * pairs + logits))


def new_task(config: Config) -> tuple[Any, Any]:
    """A task with its first weights, and its devices."""
    start_tensorflow()
    from tf_summarizer.families.registry import spec_of
    from tf_summarizer.fitting.first_weights import initialize, task_on_devices
    from tf_summarizer.fitting.settings import settle
    from tf_summarizer.training.devices import Devices

    pretrained, devices = spec_of(config.model).backbone(()), Devices(config.train.replicas)
    task = task_on_devices(settle(config, pretrained)[0], pretrained, devices)
    initialize(task)
    return task, devices


def train(folder: str, name: str, *overrides: str) -> None:
    task, devices = new_task(_config(folder, name, *overrides))
    from tf_summarizer.data.cache import cached
    from tf_summarizer.fitting.examples import encoding_key
    from tf_summarizer.training.step import TrainStep

    batches = [
        cached([records, encoding_key(task)], lambda records=records: task.encode(records))
        for records in workload.updates(folder, name)
    ]
    # A run plans for its longest examples, so each of these updates does.
    longest = max(examples.lengths().max() for examples in batches)
    feeds, tokens, flops = [], 0, 0.0
    for examples in batches:
        (stage,) = task.stages(examples, np.full(len(examples), longest), workload.BATCH)
        feeds.append(dataclasses.replace(stage, lengths=examples.lengths()).feed(devices, workload.EPOCHS))
        source, target = np.array(
            [(len(example["source"]), len(example["target"]) - 1) for example in examples]
        ).T
        tokens += int(source.sum() + target.sum())
        if name not in ("draft", "lora"):
            flops += matrix_flops(task.model, source, target)

    update = TrainStep(task, stage.groups, stage.train, devices, 1000)

    def work(count: int | None = None) -> dict[str, Any]:
        for step, feed in enumerate(feeds[:count]):
            float(update(feed.replica_batches(0), step)["loss"])
        return {"tokens": tokens, "flops": flops}

    workload.serve(work, lambda: work(None if task.config.train.xla else 1))


def peak(_: str, dtype: str) -> None:
    start_tensorflow()
    import tensorflow as tf

    workload.serve_products(
        lambda size: tf.cast(tf.random.stateless_normal([size, size], [0, 0]), dtype), tf.function(tf.matmul)
    )


def decode(folder: str) -> None:
    run, texts = tfs.load_pretrained(workload.MODELS["t5-small"]), workload.documents(folder)
    workload.serve(
        lambda: {"texts": [result.summary for result in run.summarize(texts, **DECODE)]},
        lambda: run.summarize(texts[-2:], **DECODE),
    )


def decode_lora(folder: str, precision: str) -> None:
    run = tfs.load_pretrained(workload.MODELS["lora"], overrides=["model.lora_rank=16"])
    texts, length = workload.documents(folder)[-workload.DECODE_BATCH :], workload.LORA_TOKENS
    settings = {"min_length": length, "max_length": length, "precision": precision}
    workload.serve(
        lambda: {"texts": [result.summary for result in run.summarize(texts, **settings)]},
        lambda: run.summarize(texts[-1:], **settings),
    )


def bertscore(folder: str, references_known: str) -> None:
    from tf_summarizer.evaluation.bertscore import BertScorer

    candidates, references = workload.scored_pairs(folder)
    scorer = BertScorer(Monitor(bertscore_model=workload.ENCODER))

    def work() -> dict[str, Any]:
        if not json.loads(references_known):
            scorer._native._references.clear()
        return {
            "f1": float(np.mean(scorer.score(candidates, [[text] for text in references], lambda _: None)))
        }

    workload.serve(work)


def job(folder: str) -> None:
    start_tensorflow()
    # The peer does not score its starting model, so neither do we here.
    without_baseline = mock.patch("tf_summarizer.fitting.training_run.score_start")
    with tempfile.TemporaryDirectory() as run, without_baseline:
        fit.train(_config(folder, "t5-small"), run)
        with open(f"{run}/metrics.jsonl") as file:
            rows = [json.loads(line) for line in file]
        workload.report(
            finished_at=time.time(),
            first_update_at=rows[0]["time"],
            rouge1=rows[-1]["rouge1"],
            rouge2=rows[-1]["rouge2"],
        )


if __name__ == "__main__":
    {job.__name__: job for job in (train, peak, decode, decode_lora, bertscore, job)}[sys.argv[1]](
        *sys.argv[2:]
    )
