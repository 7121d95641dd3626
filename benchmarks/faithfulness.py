"""How well our scores tell faithful summaries from others, by people's labels, beside plain baselines.

Each file is JSON Lines of `document`, `summary` and a 0 or 1 `label`.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import tf_summarizer as tfs
from tf_summarizer.checking.checker import Checker
from tf_summarizer.checking.evidence import Source
from tf_summarizer.display.tables import text_table
from tf_summarizer.evaluation.rouge import words
from tf_summarizer.evaluation.statistics import RESAMPLES, SEED


def auc(scores: np.ndarray, labels: np.ndarray) -> float:
    """The chance that a faithful summary scores above an unfaithful one, with a tie as half."""
    return 50 * float(1 + np.sign(scores[labels][:, None] - scores[~labels]).mean())


def overlap(summary: str, document: str, size: int) -> float:
    own, source = (
        list(zip(*(tokens[start:] for start in range(size)), strict=False))
        for tokens in (words(summary, stem=False), words(document, stem=False))
    )
    return float(np.mean(list(map(set(source).__contains__, own)) or [0]))


def weakest(checker: Checker, summary: str, document: str) -> float:
    return min((each.score or 0 for each in checker.judge(summary, Source(document, "en"))), default=0)


def auc_at_like_length(scores: np.ndarray, labels: np.ndarray, lengths: np.ndarray) -> float:
    """Over pairs of which neither is half as long again as the other."""
    ratios = lengths[labels][:, None] / lengths[~labels]
    signs = np.sign(scores[labels][:, None] - scores[~labels])
    return 50 * float(1 + signs[np.abs(np.log(ratios)) <= np.log(1.5)].mean())


def report(file: Path, checker: Checker, with_entailment: bool) -> list[dict[str, object]]:
    rows = list(map(json.loads, file.read_bytes().splitlines()))
    summaries, documents, labels = ([row[name] for row in rows] for name in ("summary", "document", "label"))
    truth, lengths = np.array(labels, bool), np.array([len(each.split()) for each in summaries])
    pairs = list(zip(summaries, documents, strict=True))
    systems = {
        "support": lambda: [weakest(checker, *pair) for pair in pairs],
        "words": lambda: [overlap(*pair, 1) for pair in pairs],
        "word pairs": lambda: [overlap(*pair, 2) for pair in pairs],
        "shortness": lambda: -lengths,
    }
    if with_entailment:
        systems["faithfulness"] = lambda: [
            row["faithfulness"] for row in tfs.faithfulness(summaries, documents)
        ]
    draws, table = np.random.default_rng(SEED).integers(len(rows), size=(RESAMPLES, len(rows))), []
    for name, score in systems.items():
        started, scores = time.process_time(), np.array(score())
        seconds = (time.process_time() - started) / len(rows)
        interval = np.percentile([auc(scores[each], truth[each]) for each in draws], [2.5, 97.5])
        table.append(
            {"file": file.parent.name, "score": name, "AUC": auc(scores, truth)}
            | {"95% interval": "{:.1f} to {:.1f}".format(*interval)}
            | {"at like length": auc_at_like_length(scores, truth, lengths), "ms each": 1000 * seconds}
        )
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faithfulness", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--run", help="use the words that this run learned")
    parser.add_argument("--entailment", action="store_true", help="score with the large model too")
    options = parser.parse_args()
    checker = tfs.load_run(options.run).summarizer.checker if options.run else Checker()
    print(text_table([row for file in options.files for row in report(file, checker, options.entailment)]))
