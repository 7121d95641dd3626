"""Measure tf_summarizer and its peers, taking turns on the same data, and print Markdown tables."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

from benchmarks import workload
from tf_summarizer.cli.demo import write_split

Result = dict[str, Any]


def contenders(bfloat16: bool) -> dict[str, dict[str, list[str]]]:
    """For each benchmark, each contender's module, job and arguments."""
    types = ["float32", "bfloat16"] if bfloat16 else ["float32"]

    def training(name: str) -> dict[str, list[str]]:
        return {"ours": ["ours", "train", name]} | {
            f"Seq2SeqTrainer {kind}": ["peers", "train", name, kind]
            for kind in (*types, f"{types[-1]} compiled")
        }

    return {
        "peak": {
            f"{label} {kind}": [module, "peak", kind]
            for label, module in (("TensorFlow", "ours"), ("PyTorch", "peers"))
            for kind in ("float32", "bfloat16")
        },
        "t5-small": training("t5-small")
        | {
            "ours, gradient checkpointing": ["ours", "train", "t5-small", "train.gradient_checkpointing=true"]
        },
        "adapters": {
            "all weights": ["ours", "train", "t5-small"],
            "adapters of width 64": ["ours", "train", "t5-small", "model.adapter_size=64"],
        },
        "bart-base": training("bart-base"),
        "lora": {"ours": ["ours", "train", "lora"]}
        | {
            f"PEFT {types[-1]}, {rows} rows at once": ["lora_peer", "train", types[-1], rows] for rows in "28"
        },
        "lora-decode": {f"ours {kind}": ["ours", "decode_lora", kind] for kind in types}
        | {f"generate {kind}": ["lora_peer", "decode", kind] for kind in types},
        "xla": {
            "ours": ["ours", "train", "t5-small"],
            "ours, XLA": ["ours", "train", "t5-small", "train.xla=true"],
        },
        "beam": {"ours": ["ours", "decode"]}
        | {f"generate {kind}": ["peers", "decode", kind] for kind in types}
        | {
            f"CTranslate2 {kind}, {count} at once": ["peers", "ctranslate", kind, count]
            for kind in ("float32", "int8")
            for count in ("1", "2")
        },
        "bertscore": {
            "ours": ["ours", "bertscore", "false"],
            "ours, references seen before": ["ours", "bertscore", "true"],
            **{f"bert-score, batch {size}": ["peers", "bertscore", size] for size in ("16", "64")},
        },
        "refine": {
            f"{stages}, encoder {'cached' if cached else 'not cached'}": [
                *(
                    "ours",
                    "train",
                    "draft",
                    f"model.refine={stages != 'draft only'}",
                    f"model.cache_encoder={cached}",
                )
            ]
            for cached in (True, False)
            for stages in ("draft only", "draft and refine")
        },
        "job": {"ours": ["ours", "job"], f"Seq2SeqTrainer {types[-1]}": ["peers", "job", types[-1]]},
    }


class Contender:
    """A process of its own, so that its memory is its own."""

    def __init__(self, command: list[str], folder: str) -> None:
        module, job, *arguments = command
        self.started = time.time()
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-m", f"benchmarks.{module}", job, folder, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
        )
        self.first = self._read()

    def _read(self) -> Result:
        for line in self._process.stdout:
            if line.startswith("RESULT "):
                return json.loads(line.removeprefix("RESULT "))
        self._errors.seek(0)
        raise RuntimeError(f"{self._process.args} failed:\n{self._errors.read()[-3000:]}")

    def turn(self) -> Result:
        print(file=self._process.stdin, flush=True)
        return self._read()

    def close(self) -> None:
        self._process.communicate()
        self._errors.close()


def take_turns(commands: dict[str, list[str]], folder: str, repeats: int) -> dict[str, list[Result]]:
    running = {name: Contender(command, folder) for name, command in commands.items()}
    results: dict[str, list[Result]] = {name: [] for name in running}
    for _ in range(repeats):
        for name, contender in running.items():
            results[name].append(contender.first | contender.turn())
    for contender in running.values():
        contender.close()
    return results


def whole_jobs(commands: dict[str, list[str]], folder: str, repeats: int) -> dict[str, list[Result]]:
    results: dict[str, list[Result]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            contender = Contender(command, folder)
            contender.close()
            result = contender.first
            times = {
                "seconds": result.pop("finished_at"),
                "first_update_seconds": result.pop("first_update_at"),
            }
            results[name].append(result | {key: moment - contender.started for key, moment in times.items()})
    return results


def table(results: dict[str, list[Result]]) -> Iterator[str]:
    rows, our_texts = [], next(iter(results.values()))[0].get("texts")
    for name, turns in results.items():
        seconds, last = [turn["seconds"] for turn in turns], turns[-1]
        row = {"": name, "seconds (range)": f"{median(seconds):.2f} ({min(seconds):.2f}-{max(seconds):.2f})"}
        for key, label, unit in (("tokens", "tokens/s", 1), ("flops", "GFLOP/s", 1e9)):
            if last.get(key):
                row[label] = f"{last[key] / unit / median(seconds):.0f}"
        if our_texts:
            same = sum(ours == theirs.strip() for ours, theirs in zip(our_texts, last["texts"], strict=True))
            row["same text as ours"] = f"{same}/{len(our_texts)}"
        for key in ("f1", "rouge1", "rouge2", "first_update_seconds", "warm_up_seconds"):
            if key in last:
                row[key.replace("_", " ")] = (
                    f"{median(turn[key] for turn in turns):.{3 if key == 'f1' else 1}f}"
                )
        rows.append(row | {"peak MiB": str(last["peak_mib"])})
    columns = list(dict.fromkeys(key for row in rows for key in row))
    for cells in (columns, ["---"] * len(columns), *([row.get(key, "") for key in columns] for row in rows)):
        yield "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(contenders(False))}")
    parser.add_argument("--repeats", type=int, default=3, help="turns for each contender")
    parser.add_argument("--job-repeats", type=int, default=1, help="runs of each whole job")
    parser.add_argument("--without", nargs="+", default=(), help="leave out contenders with such a word")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for split in ("train", "val", "test"):
            write_split(split, workload.data_file(folder, split))
        # Where bfloat16 is emulated, one PyTorch update in it takes minutes, so it is not the peers' best.
        peaks = take_turns(contenders(False)["peak"], folder, options.repeats)
        speeds = {name: turns[-1]["flops"] / turns[-1]["seconds"] for name, turns in peaks.items()}
        chosen = contenders(bfloat16=speeds["PyTorch bfloat16"] > speeds["PyTorch float32"] / 2)
        for name in options.names or chosen:
            commands = {
                label: command
                for label, command in chosen[name].items()
                if not any(word in label for word in options.without)
            }
            if name == "job":
                results = whole_jobs(commands, folder, options.job_repeats)
            else:
                results = peaks if name == "peak" else take_turns(commands, folder, options.repeats)
            print(f"### {name}\n", *table(results), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
