"""Learning to choose among drafts, from drafts of rows that the model did not train on."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from tf_summarizer.data.corpus import Scan
from tf_summarizer.data.reading import Record
from tf_summarizer.decoding.ranker_fitting import Judged, fit_ranker, held_out_choices
from tf_summarizer.decoding.ranking import Drafts, Ranker
from tf_summarizer.evaluation.rouge import rouge
from tf_summarizer.evaluation.statistics import paired_test
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.families.task import Task
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.fitting.tuning import FEWEST_ROWS
from tf_summarizer.runtime.console import counted, progress_bar
from tf_summarizer.runtime.memory import FOR_DECODING, needing_memory

log = logging.getLogger("tf_summarizer")
MOST_ROWS = 500


def rows_to_learn_from(data: Any, task: Task, directory: RunDirectory) -> list[Record]:
    return directory.validation_records() if data is None else Scan(data, task.config, MOST_ROWS).sample()


@needing_memory("drafting", FOR_DECODING)
def _judged(task: GeneratingTask, records: Sequence[Record]) -> tuple[list[Judged], np.ndarray]:
    """Each record's drafts, judged by the mean of ROUGE-1, 2 and L, and their ROUGE-1 [B, N]."""
    decode, language = task.config.decode, task.config.data.language
    records, rows, rouge1 = task._extracts(records, decode.long_documents), [], []
    with progress_bar("Drafting for the ranker", len(records)) as bar:
        for indices, (_, drafts) in task.in_batches(records, task._sources(records), decode, task.drafts):
            for number, index in enumerate(indices):
                own, references = (
                    Drafts(*(each[number].numpy() for each in drafts)),
                    records[index]["references"],
                )
                scores = [rouge(text.decode(), references, language) for text in own.texts]
                quality = [(row["rouge1"] + row["rouge2"] + row["rougeL"]) / 3 for row in scores]
                rows.append(Judged.of(own, references, np.array(quality)))
                rouge1.append([row["rouge1"] for row in scores])
            bar.update(len(indices))
    return rows, np.array(rouge1)


def _worthwhile(rows: Sequence[Judged], rouge1: np.ndarray) -> Ranker:
    """The ranker, or one that keeps the first draft if choosing gains nothing on unseen rows."""
    chosen, quality = (np.arange(len(rows)), held_out_choices(rows)), np.array([row.quality for row in rows])
    test: dict[str, Any] = paired_test(rouge1[chosen].tolist(), rouge1[:, 0].tolist())
    log.info(
        "Choosing among %d drafts: rouge1 %.2f, against %.2f for the first (%+.1f to %+.1f, p = %.3f), "
        "cross-validated on %d rows.",
        *(rouge1.shape[1], rouge1[chosen].mean(), rouge1[:, 0].mean()),
        *(*test["interval"], test["p_value"], len(rows)),
    )
    if quality[chosen].mean() > quality[:, 0].mean():
        return fit_ranker(rows)
    log.warning("Choosing did not raise the mean of ROUGE-1, 2 and L, so each first draft is kept.")
    return Ranker()


def learn_ranker(task: Task, records: Sequence[Record], directory: RunDirectory) -> None:
    """Give the task a ranker for its present weights and settings, and store it in the run."""
    if len(records) < FEWEST_ROWS:
        log.warning(
            "A ranker needs %d rows that training did not see, and has %s, so each first draft is kept. "
            "Give more with: tf-summarizer tune RUN --data FILE",
            FEWEST_ROWS,
            counted(len(records), "row"),
        )
        ranker = Ranker()
    else:
        setup = task.for_evaluation(records)
        with setup.adapted():
            ranker = _worthwhile(*_judged(cast(GeneratingTask, setup.task), setup.records))
    task.use_ranker(ranker)
    directory.store_decode(directory.config().decode, {}, ranker=dataclasses.asdict(ranker))
