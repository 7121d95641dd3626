"""Kill a real run at seeded random moments, and check that it ends bit-identical to one left alone."""

import argparse
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.support import differences
from tf_summarizer.cli.demo import write_split

SIZE = '{"layers": 1, "width": 64, "heads": 2, "feed_forward": 128, "vocabulary": 1000}'
SETTINGS = [
    *(
        "model.pretrained=none",
        f"model.size={SIZE}",
        "data.max_source_length=96",
        "data.max_target_length=32",
    ),
    *(
        "train.deterministic=true",
        "train.batch_size=2",
        "train.gradient_accumulation_steps=2",
        "train.epochs=15",
    ),
    *("train.learning_rate=2e-3", "train.save_every=7", "train.eval_every=20", "train.log_every=5"),
    *(
        "monitor.bertscore_model=none",
        "monitor.patience=none",
        "monitor.max_examples=8",
        "monitor.keep_best=2",
    ),
]


def train(arguments: list[str]) -> None:
    from tf_summarizer.cli import train
    from tf_summarizer.cli.running import exit_with

    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    exit_with(train.main, arguments)


def logged_step(run: Path, since: float) -> int:
    """The last step that was logged after the time `since`."""
    file = run / "metrics.jsonl"
    rows = map(json.loads, file.read_text().split("\n")[:-1] if file.exists() else [])
    return max((row["step"] for row in rows if row["time"] > since), default=0)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    generator = random.Random(options.seed)
    # Real processes, forked from one that has TensorFlow imported.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.preload"])
    with tempfile.TemporaryDirectory() as folder:
        whole, killed = Path(folder, "whole"), Path(folder, "killed")
        settings = [
            *SETTINGS,
            f"data.train={write_split('train', Path(folder, 'train.jsonl'))}",
            *options.set,
        ]

        def start(run: Path) -> multiprocessing.Process:
            process = context.Process(
                target=train, args=([f"--run-dir={run}", *(f"--set={each}" for each in settings)],)
            )
            process.start()
            return process

        reference = start(whole)
        reference.join()
        landed = 0
        for step in sorted(
            generator.randrange(1, logged_step(whole, 0) * 8 // 10) for _ in range(options.kills)
        ):
            started, process = time.time(), start(killed)
            # A fifth of the kills come during start-up, and the rest soon after a random step.
            during_start = generator.random() < 0.2
            while not during_start and process.is_alive() and logged_step(killed, started) < step:
                time.sleep(0.02)
            process.join(generator.uniform(0, 3 if during_start else 0.4))
            process.kill()
            process.join()
            landed += process.exitcode == -signal.SIGKILL
            print(
                f"exit {process.exitcode}; checkpoints: "
                f"{sorted(path.name for path in killed.glob('checkpoints/*[xp]'))}",
                flush=True,
            )
        last = start(killed)
        last.join()
        changed = differences(whole, killed)
    print(
        f"{landed} of {options.kills} kills landed; what differs from the uninterrupted run: "
        f"{changed or 'nothing'}"
    )
    return int(bool(changed or reference.exitcode or last.exitcode or landed < options.kills))


if __name__ == "__main__":
    sys.exit(main())
