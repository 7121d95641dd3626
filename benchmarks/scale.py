"""Measure preparation, memory, resuming and scoring on corpora of growing size, made from ACLSum's text."""

import argparse
import contextlib
import io
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from aclsum import ACLSum

from tf_summarizer.cli import check_data, evaluate
from tf_summarizer.runtime.startup import start_tensorflow

SHARD = 1000
SIZE = '{"layers": 1, "width": 32, "heads": 2, "feed_forward": 32, "vocabulary": 2000}'
SETTINGS = [
    "model.pretrained=none",
    f"model.size={SIZE}",
    "monitor.bertscore_model=none",
    "monitor.max_examples=8",
    "train.log_every=1",
]


def write_corpus(folder: Path, documents: int) -> None:
    sentences = [sentence for paper in ACLSum("train") for sentence in paper.get_all_sentences()]
    generator = random.Random(0)
    folder.mkdir()
    for shard in range(documents // SHARD):
        groups = (generator.choices(sentences, k=generator.randint(3, 9)) for _ in range(SHARD))
        rows = (json.dumps({"document": " ".join(group), "summary": group[0]}) + "\n" for group in groups)
        (folder / f"shard-{shard}.jsonl").write_text("".join(rows))


def train_to(step: int, folder: Path) -> tuple[float, float]:
    """Seconds from process start to that update, and the peak of memory that is not a mapped file, in MiB."""
    settings = [*SETTINGS, f"data.train={folder / 'data'}", f"train.max_steps={step}"]
    command = [
        sys.executable,
        "-m",
        "tf_summarizer.train",
        f"--run-dir={folder / 'run'}",
        *(f"--set={each}" for each in settings),
    ]
    environment = os.environ | {"TF_SUMMARIZER_CACHE": str(folder / "cache")}
    started, peak = time.time(), 0
    process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        memory = process.memory_info()
        peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.05)
    rows = [json.loads(line) for line in (folder / "run/metrics.jsonl").read_text().splitlines()]
    return next(row["time"] for row in rows if row["step"] == step) - started, peak / 2**20


def move_to_step(run: Path, step: int) -> None:
    """Rewrite the newest checkpoint's step, which saves training for days to get there."""
    start_tensorflow()
    import tensorflow as tf

    from tf_summarizer.runtime.checksums import sealed
    from tf_summarizer.training.checkpoints import saved_steps
    from tf_summarizer.training.journal import read_metrics

    reader = tf.train.load_checkpoint(str(run / f"checkpoints/ckpt-{saved_steps(run / 'checkpoints')[-1]}"))
    tensors = {key: reader.get_tensor(key) for key in reader.get_variable_to_shape_map()}
    key = next(key for key in tensors if key.startswith("state"))
    # The log is as long as it would be by then, at the default interval.
    row = read_metrics(run)[0]
    rows = [json.dumps(sealed(row | {"step": logged})) + "\n" for logged in range(10, step + 1, 10)]
    (run / "metrics.jsonl").write_text("".join(rows))
    tensors[key] = json.dumps(
        json.loads(tensors[key]) | {"step": step, "evaluated_step": step, "metric_rows": len(rows)}
    )
    prefix = str(run / f"checkpoints/ckpt-{step}")
    tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=list(tensors.values()),
    )


def seconds_to_check_and_score(rows: int, length: int, punctuated: bool) -> list[float]:
    """CPU seconds of each command, without imports. References are a tenth as long as the documents."""
    sentences = [sentence for paper in ACLSum("train") for sentence in paper.get_all_sentences()]
    if not punctuated:
        sentences = [re.sub(r"[^a-z ]", "", sentence.lower()) for sentence in sentences]
    generator = random.Random(0)

    def text(words: int) -> str:
        return " ".join(" ".join(generator.choices(sentences, k=words // 10)).split()[:words])

    with tempfile.TemporaryDirectory() as folder:
        data, predictions = Path(folder, "data.jsonl"), Path(folder, "predictions.txt")
        pairs = ({"document": text(length), "summary": text(length // 10)} for _ in range(rows))
        data.write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
        predictions.write_text("".join(text(100) + "\n" for _ in range(rows)), "utf-8")
        scoring = [f"--data={data}", f"--predictions={predictions}", "--set=monitor.bertscore_model=none"]
        seconds = []
        for command, arguments in ((check_data, [str(data)]), (evaluate, scoring)):
            started = time.process_time()
            with contextlib.redirect_stdout(io.StringIO()):
                command.main(arguments)
            seconds.append(time.process_time() - started)
        return seconds


def print_growth() -> None:
    print("| Text | Rows | Words | `check_data`, s | `evaluate`, s |\n" + "| --- " * 5 + "|")
    seconds_to_check_and_score(50, 1000, True)  # Imports and downloads.
    for punctuated in (True, False):
        first: list[float] = []
        for rows, length in ((50, 1000), (500, 1000), (50, 10_000)):
            seconds = seconds_to_check_and_score(rows, length, punctuated)
            first = first or seconds
            cells = " | ".join(
                f"{own:.2f} (x{own / base:.1f})" for own, base in zip(seconds, first, strict=True)
            )
            print(
                f"| {'Prose' if punctuated else 'Unpunctuated'} | {rows} | {length:,} | {cells} |", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[30_000, 300_000])
    parser.add_argument("--scoring", action="store_true", help="time check_data and evaluate instead")
    options = parser.parse_args()
    if options.scoring:
        print_growth()
        return
    print(
        "| Documents | First start, s | Resume at step 1, s | Resume at step 200,000, s | Peak memory, "
        "MiB |\n" + "| --- " * 5 + "|"
    )
    for documents in options.sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_corpus(folder / "data", documents)
            first, early = train_to(1, folder), train_to(2, folder)
            move_to_step(folder / "run", 200_000)
            late = train_to(200_001, folder)
            print(
                f"| {documents:,} | {first[0]:.1f} | {early[0]:.1f} | {late[0]:.1f} | "
                f"{max(first[1], early[1], late[1]):.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
