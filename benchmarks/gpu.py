"""Train and decode on this machine's GPU, beside transformers at its best, and print a table to paste."""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import workload
from tf_summarizer.cli.demo import write_split

MODELS = {
    "t5-small": "google-t5/t5-small",
    "bart-large": "facebook/bart-large-cnn",
    "llama-lora": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}
Result = dict[str, Any]


def run(python: str, module: str, job: workload.GpuJob) -> Result:
    """One contender at a time, in a process of its own, so that it has the whole device."""
    started = time.time()
    command = [python, "-m", f"benchmarks.{module}", json.dumps(job._asdict())]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{module} failed on {job.model}:\n{done.stderr[-3000:]}")
    result = json.loads(done.stdout.rpartition("RESULT ")[2].partition("\n")[0])
    return result | {"job_seconds": result["finished_at"] - started}


def rows(name: str, results: dict[str, Result]) -> Iterator[list[str]]:
    """All contenders do the same work in an epoch, so ours counts it. The first epoch is left out."""
    ours = results["ours"]
    for label, result in results.items():
        seconds = median(end - start for start, end in itertools.pairwise(result["epochs_ended_at"]))
        yield [
            *(name, label, f"{ours['tokens'] / seconds:,.0f}"),
            f"{ours['flops'] / seconds / ours['peak_flops']:.1%}",
            *(f"{result['device_mib']:,}", f"{result['job_seconds']:.0f}", f"{result['search_seconds']:.2f}"),
        ]


def arguments(given: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"names or folders; default: {', '.join(MODELS)}")
    parser.add_argument("--data", help="a folder with train.jsonl and val.jsonl; default: the demo's data")
    parser.add_argument("--batch", type=int, default=16, help="rows in an update, and in a search")
    parser.add_argument("--epochs", type=int, default=20, help="at least 2")
    parser.add_argument("--peer-python", default=sys.executable, help="one that has PyTorch for this GPU")
    parser.add_argument("--no-torch-compile", action="store_true", help="leave that contender out")
    options = parser.parse_args(given)
    if options.epochs < 2:
        parser.error("--epochs must be at least 2, since the first one compiles")
    return options


def main(given: list[str] | None = None) -> None:
    options = arguments(given)
    header = [
        "Model",
        "Trainer",
        "Tokens/s",
        "Share of the peak",
        "Peak MiB",
        "Whole job, s",
        "Beam search, s",
    ]
    print("| " + " | ".join(header) + " |", "|" + " --- |" * len(header), sep="\n")
    with tempfile.TemporaryDirectory() as scratch:
        for split in () if options.data else ("train", "val"):
            write_split(split, workload.data_file(scratch, split))
        for name in options.models or MODELS:
            job = workload.GpuJob(
                MODELS.get(name, name), options.data or scratch, options.batch, options.epochs
            )
            results = {"ours": run(sys.executable, "gpu_ours", job)}
            for compiles in (False,) if options.no_torch_compile else (False, True):
                label = "transformers, torch.compile" if compiles else "transformers"
                results[label] = run(options.peer_python, "gpu_peer", job._replace(compiles=compiles))
            for cells in rows(Path(name).name, results):
                print("| " + " | ".join(cells) + " |", flush=True)
    print(f"\nThe peak is a large matrix product's: {results['ours']['peak_flops'] / 1e12:.2f} TFLOP/s.")
    print(f"Batches of {options.batch}, for {options.epochs} epochs.")
    print(*(f"{label}: {results[label]['setup']}" for label in ("ours", "transformers")), sep="\n")


if __name__ == "__main__":
    main()
