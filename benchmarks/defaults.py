"""The bare `train` command beside Seq2SeqTrainer, and beside our best settings from a wide search.

`python -m benchmarks.defaults DATA` needs a folder for each corpus, with train, validation and test files in
JSON Lines. Finished work is kept in `--out`, so the same command goes on after a stop.
"""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import tf_summarizer as tfs
from tf_summarizer.display.tables import text_table
from tf_summarizer.evaluation.rouge import rouge
from tf_summarizer.evaluation.statistics import paired_test
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.runtime.storage import json_lines, write_whole

CORPORA = ("scitldr", "mts_dialog", "contracts", "review_titles", "dialogsum")
PARTS = ("ours", "wide", "peer")
DIALOGSUM_TRAINING_ROWS = 400  # it comes without a training file, so its validation file is divided


def rouge1(summaries: list[str], records: list[dict[str, Any]]) -> list[float]:
    pairs = zip(summaries, records, strict=True)
    return [rouge(summary, record["references"])["rouge1"] for summary, record in pairs]


@dataclasses.dataclass
class Corpus:
    data: Path
    out: Path
    test_rows: int | None
    search_rows: int

    def file(self, split: str) -> Path:
        if split == "test" or self.data.name != "dialogsum":
            return self.data / f"{split}.jsonl"
        lines, cut = (self.data / "validation.jsonl").read_bytes().splitlines(True), DIALOGSUM_TRAINING_ROWS
        write_whole(
            self.out / f"{split}.jsonl", b"".join(lines[:cut] if split == "train" else lines[cut:]).decode()
        )
        return self.out / f"{split}.jsonl"

    def test_records(self) -> list[dict[str, Any]]:
        return tfs.read_records(self.file("test"))[: self.test_rows]

    def saved(self, name: str) -> list[str] | None:
        file = self.out / f"{name}.jsonl"
        rows = [json.loads(line) for line in file.read_bytes().splitlines()] if file.exists() else None
        return rows and [row["summary"] for row in rows][: self.test_rows]

    def predict(self, name: str, run: tfs.Run, **decode: Any) -> None:
        results = run.summarize(self.test_records(), **decode)
        write_whole(self.out / f"{name}.jsonl", json_lines(result.to_dict() for result in results))

    def updates(self) -> int:
        return RunDirectory(self.out / "run").notes().concluded_at or 0

    def ours(self) -> None:
        if self.saved("ours") is None:
            files = [f"--set=data.{split}={self.file(split)}" for split in ("train", "validation")]
            command = [sys.executable, "-m", "tf_summarizer.train", *files, f"--run-dir={self.out / 'run'}"]
            subprocess.run(command, check=True, stdout=sys.stderr)
            self.predict("ours", tfs.load_run(self.out / "run"))

    def wide(self) -> None:
        """Each decoding key in turn takes its best value by validation ROUGE-1, however small the gain."""
        if self.saved("wide") is not None:
            return
        run = tfs.load_run(self.out / "run")
        records = RunDirectory(self.out / "run").validation_records()[: self.search_rows]
        lengths = [len(ids) for ids in run.task.tokenizer.split([record["summary"] for record in records])]
        grid = {
            "min_length": [int(np.quantile(lengths, share)) for share in (0.25, 0.5)],
            "length_penalty": [0.0, 1.0, 2.0],
            "no_repeat_ngram_size": [3],
            "beam_size": [1, 8],
        }

        def score(settings: dict[str, Any]) -> float:
            value = fmean(rouge1([result.summary for result in run.summarize(records, **settings)], records))
            print(f"{self.data.name} {settings}: {value:.2f}", file=sys.stderr, flush=True)
            return value

        best: dict[str, Any] = {}
        best_score = score(best)
        for key, values in grid.items():
            for value in values:
                if (
                    value != getattr(run.config.decode, key)
                    and (own := score(best | {key: value})) > best_score
                ):
                    best, best_score = best | {key: value}, own
        write_whole(self.out / "wide.json", json.dumps(best))
        if best:
            self.predict("wide", run, **best)
        else:
            write_whole(self.out / "wide.jsonl", (self.out / "ours.jsonl").read_text("utf-8"))

    def peer(self) -> None:
        if self.saved(name := f"peer-{self.updates()}") is None:
            write_whole(self.out / "test.jsonl", json_lines(self.test_records()))
            arguments = [
                self.file("train"),
                self.out / "test.jsonl",
                self.updates(),
                self.out / f"{name}.jsonl",
            ]
            command = [sys.executable, "-m", "benchmarks.defaults_peer", *map(str, arguments)]
            subprocess.run(command, check=True, stdout=sys.stderr)

    def row(self) -> dict[str, Any]:
        records = self.test_records()
        ours = rouge1(self.saved("ours") or [], records)
        row = {
            "corpus": self.data.name,
            "test rows": len(records),
            "updates": self.updates(),
            "ours": fmean(ours),
        }
        for label, name in (("peer", f"peer-{self.updates()}"), ("wide", "wide")):
            if (summaries := self.saved(name)) is not None:
                theirs = rouge1(summaries, records)
                test: dict[str, Any] = paired_test(ours, theirs)
                lead = "{:+.2f} ({:+.1f} to {:+.1f})".format(test["difference"], *test["interval"])
                row |= {label: fmean(theirs), f"ours less {label}": lead}
        return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data",
        type=Path,
        nargs="?",
        default=os.environ.get("TF_SUMMARIZER_CORPORA", "../shared/data"),
        help="the corpora's folder",
    )
    parser.add_argument("--out", type=Path, default=Path("runs/defaults"))
    parser.add_argument("--corpora", nargs="+", default=CORPORA)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--test-rows", type=int, help="score only the first so many")
    parser.add_argument("--search-rows", type=int, default=200, help="validation rows for the wide search")
    options, rows = parser.parse_args(), []
    for name in options.corpora:
        corpus = Corpus(options.data / name, options.out / name, options.test_rows, options.search_rows)
        for part in dict.fromkeys(["ours", *options.parts]):
            getattr(corpus, part)()
        rows.append(corpus.row())
    complete = [name for name in PARTS if all(name in row for row in rows)]
    print(
        text_table(
            [*rows, {"corpus": "mean"} | {name: fmean(row[name] for row in rows) for name in complete}]
        )
    )


if __name__ == "__main__":
    main()
