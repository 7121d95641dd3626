"""How well `faithfulness` and plain word overlap tell faithful summaries from others, by QAGS's human votes.

`python -m benchmarks.faithfulness FILE...` reads JSON Lines of `document`, `summary` and a 0 or 1 `label`.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

import tf_summarizer as tfs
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


def report(file: Path) -> list[dict[str, object]]:
    rows = list(map(json.loads, file.read_bytes().splitlines()))
    summaries, documents, labels = ([row[name] for row in rows] for name in ("summary", "document", "label"))
    started, truth = time.process_time(), np.array(labels, bool)
    systems = {
        "faithfulness": np.array([row["faithfulness"] for row in tfs.faithfulness(summaries, documents)])
    }
    seconds = (time.process_time() - started) / len(rows)
    for size, name in enumerate(("words", "word pairs"), 1):
        systems[name] = np.array([overlap(*pair, size) for pair in zip(summaries, documents, strict=True)])
    draws = np.random.default_rng(SEED).integers(len(rows), size=(RESAMPLES, len(rows)))
    drawn = {name: np.array([auc(own[each], truth[each]) for each in draws]) for name, own in systems.items()}

    def interval(values: np.ndarray) -> str:
        return "{:.1f} to {:.1f}".format(*np.percentile(values, [2.5, 97.5]))

    return [
        {"file": str(file), "score": name, "AUC": auc(own, truth), "95% interval": interval(drawn[name])}
        | (
            {"core-seconds each": seconds}
            if name == "faithfulness"
            else {"our lead": interval(drawn["faithfulness"] - drawn[name])}
        )
        for name, own in systems.items()
    ]


if __name__ == "__main__":
    tfs.faithfulness("The model is loaded first.", "Loading is no part of the time.")
    print(text_table([row for name in sys.argv[1:] for row in report(Path(name))]))
