"""Learning to choose among drafts, from drafts of rows that the model did not train on."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.data.reading import Record
from tf_summarizer.decoding.drafts import Drafts
from tf_summarizer.decoding.ranker_fitting import Judged, fit_ranker, held_out_choices
from tf_summarizer.decoding.ranking import Ranker
from tf_summarizer.evaluation.rouge import rouge
from tf_summarizer.evaluation.statistics import paired_test
from tf_summarizer.fitting.examples import evaluation_setup
from tf_summarizer.fitting.open_run import OpenRun
from tf_summarizer.fitting.tuning import FEWEST_ROWS
from tf_summarizer.inference.summarizer import Summarizer, for_ranker
from tf_summarizer.runtime.console import counted, progress_bar
from tf_summarizer.runtime.memory import FOR_DECODING, needing_memory

log = logging.getLogger("tf_summarizer")
MOST_ROWS = 500


@needing_memory("drafting", FOR_DECODING)
def _judged(summarizer: Summarizer, records: Sequence[Record]) -> tuple[list[Judged], np.ndarray]:
    """Each record's drafts, judged by the mean of ROUGE-1, 2 and L, and their ROUGE-1 [B, N]."""
    config, rows, rouge1 = summarizer.config, [], []
    prompts = summarizer.prompter.prompts([excerpt.record for excerpt in summarizer.choose_passages(records)])
    with progress_bar("Drafting for the ranker", len(records)) as bar:
        drafted = summarizer.engine.draft(prompts, config.decode, bar.update)
    for record, prompt, drafts in zip(records, prompts, drafted, strict=True):
        scores = [rouge(draft.text, record["references"], config.data.language) for draft in drafts]
        quality = [(row["rouge1"] + row["rouge2"] + row["rougeL"]) / 3 for row in scores]
        own = Drafts(*(tf.constant(values).numpy() for values in for_ranker(prompt, drafts)))
        rows.append(Judged.of(own, record["references"], np.array(quality)))
        rouge1.append([row["rouge1"] for row in scores])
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


def learn_ranker(run: OpenRun, records: Sequence[Record]) -> Ranker:
    """A ranker for the run's present weights and settings, which is also stored in its directory."""
    if len(records) < FEWEST_ROWS:
        log.warning(
            "A ranker needs %d rows that training did not see, and has %s, so each first draft is kept. "
            "Give more with: tf-summarizer tune RUN --data FILE",
            FEWEST_ROWS,
            counted(len(records), "row"),
        )
        ranker = Ranker()
    else:
        setup = evaluation_setup(run.task, records)
        with setup.adapted():
            ranker = _worthwhile(*_judged(run.summarizer, setup.records))
    notes = {"ranker": dataclasses.asdict(ranker), "tuned_on": run.directory.tuned_on(records)}
    run.directory.store_decode(run.directory.config().decode, {}, **notes)
    return ranker
