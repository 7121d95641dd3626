"""What can be measured of the compiled step without a GPU: its shapes and padding, and its memory."""

import argparse
import os
import re
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.ours import new_task
from tf_summarizer.config import load_config
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.runtime.startup import start_tensorflow

_AS_ON_A_GPU = ["train.xla=true", "train.max_batch_tokens=1000000", "monitor.bertscore_model=none"]
_EPOCHS = 3


def padding(files: list[str], overrides: list[str]) -> None:
    """A default run's updates, without making them."""
    start_tensorflow()
    from tf_summarizer.fitting.examples import training_examples
    from tf_summarizer.fitting.first_weights import task_on_devices
    from tf_summarizer.fitting.planning import plan_new_run
    from tf_summarizer.training.devices import Devices

    print("| Data | Shapes | Padding | In attention's rows |\n| --- | --- | --- | --- |")
    for file in files:
        config = load_config("seq2seq", [f"data.train={file}", *_AS_ON_A_GPU, *overrides])
        corpus, devices, size = Corpus(config), Devices(1), config.train.update_size(1)
        plan = plan_new_run(config, corpus, size)
        task = task_on_devices(plan.config, plan.start.pretrained, devices)
        examples = training_examples(task, corpus, plan.selectors)
        feed = task.stages(examples, examples.lengths(), size)[-1].feed(devices)
        shapes, flat, grid = set(), 0, 0
        for step in range(_EPOCHS * feed.order.steps_per_epoch):
            (batch,) = feed.replica_batches(step)
            rows, widths, packed = np.diff(batch["starts"]), batch["widths"], batch["capacities"]
            shapes |= set(zip(rows, *widths.values(), *packed.values(), strict=True))
            flat += sum(packed.get(name, rows * width).sum() for name, width in widths.items())
            grid += sum(rows @ width for width in widths.values())
        real = _EPOCHS * examples.lengths().sum()
        print(f"| {file} | {len(shapes)} | {1 - real / flat:.1%} | {1 - real / grid:.1%} |", flush=True)


def memory(lengths: list[str], overrides: list[str]) -> None:
    """XLA's own plan for two sources of each length, with targets a quarter as long. Nothing is run."""
    with tempfile.TemporaryDirectory() as dumps:
        os.environ["XLA_FLAGS"] = f"--xla_dump_to={dumps} --xla_dump_hlo_as_text"
        task, devices = new_task(load_config("seq2seq", [*_AS_ON_A_GPU, *overrides]))
        import tensorflow as tf

        from tf_summarizer.training.step import TrainStep

        (stage,) = task.stages([], np.zeros(0), 2)
        step, number = TrainStep(task, stage.groups, stage.train, devices, 1), tf.constant(0, tf.int64)
        print("| Tokens | Working memory, MiB | With weights and gradients |\n| --- | --- | --- |")
        for length in map(int, lengths):
            batch = {"source": tf.ones([2, length], tf.int32), "target": tf.ones([2, length // 4], tf.int32)}
            arguments = (batch, {}, task.counts(batch), number, number, tf.constant(0))
            step.micro_step.experimental_get_compiler_ir(*arguments)(stage="optimized_hlo")
            plan = max(
                Path(dumps).glob("*micro_step*buffer-assignment.txt"), key=os.path.getmtime
            ).read_text()
            sizes = re.findall(r"(?m)^allocation \d+: size (\d+)(.*)", plan)
            working = sum(int(size) for size, use in sizes if "preallocated-temp" in use)
            print(f"| {length} | {working >> 20} | {sum(int(size) for size, _ in sizes) >> 20} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compiled", description=__doc__)
    parser.add_argument("job", choices=["padding", "memory"])
    parser.add_argument("inputs", nargs="+", help="training files, or source lengths")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    {"padding": padding, "memory": memory}[options.job](options.inputs, options.set)
