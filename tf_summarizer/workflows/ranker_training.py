"""Learning to choose among drafts, from drafts of rows that the model did not train on."""

import dataclasses
import functools
import logging
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple, cast

import numpy as np

from tf_summarizer.data.corpus import Scan
from tf_summarizer.data.reading import Record
from tf_summarizer.decoding.ranking import FEATURES, Drafts, Ranker
from tf_summarizer.evaluation.rouge import rouge
from tf_summarizer.evaluation.statistics import paired_test
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.families.task import Task
from tf_summarizer.system.console import counted, progress_bar
from tf_summarizer.system.memory import FOR_DECODING, needing_memory
from tf_summarizer.workflows.run_directory import RunDirectory

log = logging.getLogger("tf_summarizer")
MOST_ROWS = 500
_FEWEST_ROWS = 20
_FOLDS = 5
_MOST_TOKENS = 500  # the commonest get a weight of their own
_FEATURE_PENALTY, _WORDING_PENALTY = 100.0, 1.0


class Judged(NamedTuple):
    """Drafts as arrays, with how good each is."""

    drafts: Drafts
    quality: np.ndarray  # [B, N]: the mean of ROUGE-1, 2 and L, which the ranker learns to predict
    rouge1: np.ndarray  # [B, N]

    def rows(self, wanted: np.ndarray) -> "Judged":
        return Judged(
            Drafts(*(each[wanted] for each in self.drafts)), self.quality[wanted], self.rouge1[wanted]
        )


def rows_to_learn_from(data: Any, task: Task, directory: RunDirectory) -> list[Record]:
    return directory.validation_records() if data is None else Scan(data, task.config, MOST_ROWS).sample()


@needing_memory("drafting", FOR_DECODING)
def _judged(task: GeneratingTask, records: Sequence[Record]) -> Judged:
    decode, language = task.config.decode, task.config.data.language
    batches, scores = [], []
    work = functools.partial(task.drafts, decode=decode)
    with progress_bar("Drafting for the ranker", len(records)) as bar:
        for indices, drafts in task.in_batches(task._sources(records), decode, work):
            batches.append([np.asarray(each)[: len(indices)] for each in drafts])
            for index, rows in zip(indices, batches[-1][0], strict=True):
                texts = [task.target_tokenizer.decode(ids, records[index]["document"]) for ids in rows]
                found = [rouge(text, records[index]["references"], language) for text in texts]
                scores.append([[row["rouge1"], row["rouge2"], row["rougeL"]] for row in found])
            bar.update(len(indices))
    drafts = Drafts(*map(np.concatenate, zip(*batches, strict=True)))
    return Judged(drafts, np.mean(scores, 2), np.array(scores)[..., 0])


def fit_ranker(judged: Judged) -> Ranker:
    """Ridge regression on how a document's drafts differ from their mean, since only their order matters."""
    texts = judged.drafts.tokens[..., 1:]
    spread = Counter(token for rows in texts for token in np.unique(rows[rows >= 0]).tolist())
    tokens = [token for token, count in spread.most_common(_MOST_TOKENS) if count > 2]
    shares = [(texts == token).sum(2) / (texts >= 0).sum(2) for token in tokens]
    inputs = np.dstack([judged.drafts.features.astype(np.float64), *shares])
    inputs = (inputs - inputs.mean(1, keepdims=True)).reshape(-1, inputs.shape[2])
    targets = (judged.quality - judged.quality.mean(1, keepdims=True)).ravel()
    # Scaling a feature's penalty by its variance is the same as standardizing the feature.
    variances = np.maximum(inputs[:, : len(FEATURES)].var(0), 1e-6)
    penalties = np.concatenate([_FEATURE_PENALTY * variances, np.full(len(tokens), _WORDING_PENALTY)])
    solved = np.linalg.solve(inputs.T @ inputs + np.diag(penalties), inputs.T @ targets).round(6).tolist()
    return Ranker(
        dict(zip(FEATURES, solved, strict=False)),
        dict(zip(map(str, tokens), solved[len(FEATURES) :], strict=True)),
    )


def held_out_choices(judged: Judged) -> np.ndarray:
    """Each document's best draft [B], by a ranker that learned from the other folds."""
    folds = np.arange(len(judged.quality)) % _FOLDS
    choices = np.zeros(len(folds), int)
    for inside in (folds == fold for fold in range(_FOLDS)):
        choices[inside] = fit_ranker(judged.rows(~inside)).choose(judged.rows(inside).drafts)[0]
    return choices


def _worthwhile(judged: Judged) -> Ranker:
    """The ranker, or one that keeps the first draft if choosing gains nothing on unseen rows."""
    chosen = np.arange(len(judged.quality)), held_out_choices(judged)
    test: dict[str, Any] = paired_test(judged.rouge1[chosen].tolist(), judged.rouge1[:, 0].tolist())
    log.info(
        "Choosing among %d drafts: rouge1 %.2f, against %.2f for the first (%+.1f to %+.1f, p = %.3f), "
        "cross-validated on %d rows.",
        *(judged.quality.shape[1], fmean(judged.rouge1[chosen]), fmean(judged.rouge1[:, 0])),
        *(*test["interval"], test["p_value"], len(judged.quality)),
    )
    if fmean(judged.quality[chosen]) > fmean(judged.quality[:, 0]):
        return fit_ranker(judged)
    log.warning("Choosing did not raise the mean of ROUGE-1, 2 and L, so each first draft is kept.")
    return Ranker()


def learn_ranker(task: Task, records: Sequence[Record], directory: RunDirectory) -> None:
    """Give the task a ranker for its present weights and settings, and store it in the run."""
    if len(records) < _FEWEST_ROWS:
        log.warning(
            "A ranker needs %d rows that training did not see, and has %s, so each first draft is kept. "
            "Give more with: tf-summarizer tune RUN --data FILE",
            _FEWEST_ROWS,
            counted(len(records), "row"),
        )
        ranker = Ranker()
    else:
        setup = task.for_evaluation(records)
        with setup.adapted():
            ranker = _worthwhile(_judged(cast(GeneratingTask, setup.task), setup.records))
    task.use_ranker(ranker)
    directory.store_decode(directory.config().decode, {}, ranker=dataclasses.asdict(ranker))
