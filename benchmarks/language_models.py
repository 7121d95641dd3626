"""Models with LoRA beside t5-small, before and after training, and beside transformers' Trainer with PEFT.

`python -m benchmarks.language_models CORPORA` trains each on a corpus's first rows, and scores the first
100 test rows. Times are processor time, summed over cores. Finished work is kept in `--out`, so the same
command goes on after a stop.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import tf_summarizer as tfs
from benchmarks import workload
from benchmarks.defaults import rouge1
from tf_summarizer.config import load_config
from tf_summarizer.display.tables import text_table
from tf_summarizer.evaluation.statistics import paired_test
from tf_summarizer.fitting import fit
from tf_summarizer.runtime.storage import json_lines, write_whole

VALIDATION_ROWS, TEST_ROWS = 4, 100
MODELS = {
    "t5-small": ["seq2seq", "train.epochs=3", "decode.beam_size=4"],
    "flan-t5-base": ["seq2seq_lora"],
    "SmolLM2-135M": ["causal_lm"],
    "SmolLM2-360M": ["causal_lm", "model.pretrained=HuggingFaceTB/SmolLM2-360M-Instruct"],
}
PEER = "PEFT"
# The same for all, so that no time goes into validation or into a search for settings.
FIXED = (
    *("train.epochs=1", "monitor.bertscore_model=none", "data.extend_vocabulary=false"),
    *(f"data.max_source_length={workload.MAX_SOURCE}", f"decode.max_length={workload.NEW_TOKENS}"),
    *("decode.min_length=0", "decode.no_repeat_ngram_size=0", "decode.beam_size=1"),
    *("data.long_documents=truncate", "decode.no_repeat_sentences=false"),  # as the peer reads and writes
)


def write_splits(corpus: Path, out: Path, training_rows: int) -> None:
    validation = tfs.read_records(corpus / "validation.jsonl")
    # DialogSum comes without a training file.
    train = tfs.read_records(corpus / "train.jsonl") if (corpus / "train.jsonl").exists() else validation
    splits = {
        "train": train[:training_rows],
        "validation": validation[-VALIDATION_ROWS:],
        "test": tfs.read_records(corpus / "test.jsonl")[:TEST_ROWS],
    }
    out.mkdir(parents=True, exist_ok=True)
    for split, records in splits.items():
        write_whole(workload.data_file(str(out), split), json_lines(records))


def train_and_summarize(folder: str, name: str) -> None:
    shipped, *own = MODELS[name]
    files = [f"data.{split}={workload.data_file(folder, split)}" for split in ("train", "validation")]
    started, path = time.process_time(), Path(folder, name)
    fit.train(load_config(shipped, [*files, *FIXED, *own]), path)
    found: dict[str, Any] = {"minutes": (time.process_time() - started) / 60, "peak_mib": workload.peak_mib()}
    run, documents = tfs.load_run(path), [row["document"] for row in workload.rows(folder, "test")]
    started = time.process_time()
    found["after"] = [result.summary for result in run.summarize(documents)]
    found["seconds_each"] = (time.process_time() - started) / len(documents)
    config = run.config
    del run
    start = tfs.load_pretrained(
        config.model.pretrained, overrides=[f"data.max_source_length={workload.MAX_SOURCE}"]
    )
    found["before"] = [result.summary for result in start.summarize(documents, **vars(config.decode))]
    write_whole(Path(folder, f"{name}.json"), json.dumps(found))


def row(folder: Path, name: str) -> dict[str, Any]:
    file = folder / f"{name}.json"
    if not file.exists():
        job = (
            ["lora_peer", "job", folder, file] if name == PEER else ["language_models", "--one", folder, name]
        )
        command = [sys.executable, "-m", f"benchmarks.{job[0]}", *map(str, job[1:])]
        subprocess.run(command, check=True, stdout=sys.stderr)
    found, records = json.loads(file.read_text("utf-8")), tfs.read_records(folder / "test.jsonl")
    scores = {when: rouge1(found.pop(when), records) for when in ("before", "after") if when in found}
    for rival in ("t5-small", "SmolLM2-135M") if name == PEER else ("t5-small",):
        if name != rival and (other := folder / f"{rival}.json").exists():
            theirs = rouge1(json.loads(other.read_text("utf-8"))["after"], records)
            test: dict[str, Any] = paired_test(scores["after"], theirs)
            found[f"less {rival}"] = "{:+.1f} ({:+.1f} to {:+.1f})".format(
                test["difference"], *test["interval"]
            )
    return {"corpus": folder.name, "model": name} | {when: fmean(own) for when, own in scores.items()} | found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the corpora's folder")
    parser.add_argument("--out", type=Path, default=Path("runs/language_models"))
    parser.add_argument("--corpora", nargs="+", default=("dialogsum", "scitldr"))
    parser.add_argument("--models", nargs="+", choices=(*MODELS, PEER), default=(*MODELS, PEER))
    parser.add_argument("--training-rows", type=int, default=400)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)  # in a process, and so a peak, of its own
    options, rows = parser.parse_args(), []
    if options.one:
        train_and_summarize(*options.one)
        return
    if options.data is None:
        parser.error("give the corpora's folder")
    for corpus in options.corpora:
        write_splits(options.data / corpus, options.out / corpus, options.training_rows)
        rows += [row(options.out / corpus, name) for name in options.models]
    print(text_table(rows))


if __name__ == "__main__":
    main()
