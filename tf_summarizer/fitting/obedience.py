"""Does the model write what was asked? One text gets two requests, and each answer is scored on both."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from statistics import fmean

from tf_summarizer.data.reading import Record
from tf_summarizer.data.requests import joined
from tf_summarizer.evaluation.rouge import rouge
from tf_summarizer.inference.summarizer import Summarizer
from tf_summarizer.runtime.console import progress_bar

log = logging.getLogger("tf_summarizer")
_MOST_PAIRS = 25


def rival_requests(records: Sequence[Record]) -> Iterator[tuple[Record, Record]]:
    """Pairs of rows that ask different things of one text: their own document, or else both joined."""
    waiting = sorted(
        (record for record in records if "request" in record), key=lambda record: record["document"]
    )
    for same_text in (True, False):
        for first in list(waiting):
            rivals = (
                other
                for other in waiting
                if other["request"] != first["request"]
                and other["summary"] != first["summary"]
                and (other["document"] == first["document"]) == same_text
            )
            if first in waiting and (second := next(rivals, None)):
                waiting.remove(first)
                waiting.remove(second)
                yield (
                    (first, second)
                    if same_text
                    else (joined(first, second, True), joined(second, first, False))
                )
        waiting = [record for record in records if record in waiting]


def obedience(summarizer: Summarizer, pairs: Sequence[tuple[Record, Record]]) -> float:
    """The share of summaries that are nearer to their own request's reference than to the other's."""
    rows, rivals = ([pair[side] for pair in pairs for side in order] for order in ((0, 1), (1, 0)))
    with progress_bar("Swapping requests", len(rows)) as bar:
        results = summarizer.summarize(rows, bar.update)
    language, wins = summarizer.config.data.language, []
    for result, *both in zip(results, rows, rivals, strict=True):
        own, other = (rouge(result.summary, each["references"], language)["rouge1"] for each in both)
        wins.append(0.5 if own == other else own > other)
    return fmean(wins)


def report_obedience(summarizer: Summarizer, records: Sequence[Record]) -> None:
    if pairs := list(itertools.islice(rival_requests(records), _MOST_PAIRS)):
        share = obedience(summarizer, pairs)
        log.info(
            "With requests swapped on %d texts, %.0f%% of the summaries follow their request. Chance is "
            "50%%.",
            *(len(pairs), 100 * share),
        )
        if share < 0.65:
            log.warning("The model hardly follows its requests. More rows or a larger model would help.")
