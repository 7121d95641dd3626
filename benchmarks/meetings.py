"""Ways to read a long meeting, each trained with several seeds and compared with the first.

Finished runs are kept in `--out`, so the same command goes on after a stop.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import tf_summarizer as tfs
from benchmarks.defaults import rouge1
from tf_summarizer.config import load_config
from tf_summarizer.display.tables import text_table
from tf_summarizer.evaluation.statistics import paired_test
from tf_summarizer.runtime.storage import write_whole

# The same for every mode. Only the last checkpoint is kept, so two validation rows are enough.
FIXED = (
    *("train.epochs=3", "train.batch_size=4", "train.learning_rate=1e-3", "train.eval_every=1000"),
    *("data.extend_vocabulary=false", "data.max_target_length=160", "monitor.bertscore_model=none"),
    *("monitor.max_examples=2", "decode.min_length=100", "decode.no_repeat_ngram_size=3"),
)


def summaries(corpus: Path, folder: Path, mode: str, seed: int, split: str) -> list[str]:
    if not (file := folder / f"{mode}-{seed}-{split}.json").exists():
        files = [f"data.{name}={corpus / name}.jsonl" for name in ("train", "validation")]
        config = load_config("seq2seq", [*files, *FIXED, f"data.long_documents={mode}", f"train.seed={seed}"])
        results = tfs.fit(config, folder / f"{mode}-{seed}").summarize(
            tfs.read_records(corpus / f"{split}.jsonl")
        )
        write_whole(file, json.dumps([result.summary for result in results]))
    return json.loads(file.read_text("utf-8"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.meetings", description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with train, validation and test files")
    parser.add_argument("--out", type=Path, default=Path("runs/meetings"))
    parser.add_argument("--modes", nargs="+", default=["truncate", "select"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--split", default="test")
    options, rows, means = parser.parse_args(), [], []
    records = tfs.read_records(options.corpus / f"{options.split}.jsonl")
    for mode in options.modes:
        written = [
            summaries(options.corpus, options.out, mode, seed, options.split) for seed in range(options.seeds)
        ]
        scores = np.array([rouge1(own, records) for own in written])
        means.append(scores.mean(0).tolist())
        test: dict = paired_test(means[-1], means[0])
        rows.append(
            {"mode": mode, "rouge1": scores.mean()}
            | {"by seed": ", ".join(f"{each:.1f}" for each in scores.mean(1))}
            | {"lead": "{:+.2f} ({:+.1f} to {:+.1f})".format(test["difference"], *test["interval"])}
        )
    print(text_table(rows))


if __name__ == "__main__":
    main()
