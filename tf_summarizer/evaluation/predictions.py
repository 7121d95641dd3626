"""Scoring summaries that were made elsewhere."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

from tf_summarizer.config import Config
from tf_summarizer.data.reading import Prediction, Record, read_predictions
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.bertscore import BertScorer
from tf_summarizer.evaluation.scoring import Evaluation, evaluate
from tf_summarizer.results import Result

log = logging.getLogger("tf_summarizer")


def _in_order_of(ids: list[str], rows: Sequence[Prediction], file: str) -> list[str]:
    """Predictions are matched by id when they all have one, and otherwise by position."""
    by_id: dict[str | None, list[str]] = defaultdict(list)
    for row in reversed(rows):
        by_id[row.identifier].append(row.text)
    are_unique = len(by_id) == len(rows) and None not in by_id and len(set(ids)) == len(ids)
    missing = [identity for identity in ids if identity not in by_id]
    if (are_unique and not missing) or Counter(row.identifier for row in rows) == Counter(ids):
        return [
            by_id[identity].pop() for identity in ids
        ]  # An id that repeats on both sides keeps its order.
    are_positions = ids == [str(number) for number in range(1, len(rows) + 1)]
    if are_unique and not are_positions:
        raise InputError(
            f"{file} has no prediction for {len(missing)} of the ids, such as '{missing[0]}'. Add them, set "
            "data.id_column to a column that both files have, or remove the id column to match by position."
        )
    if len(rows) != len(ids):
        raise InputError(
            f"{file} has {len(rows)} predictions for {len(ids)} usable rows. Give one for each, or give ids."
        )
    if any(by_id):
        log.warning(
            "%s was matched by position, because its ids are not those of the data. "
            "To match by id, set data.id_column to a column that both files have.",
            file,
        )
    return [row.text for row in rows]


def read_results(file: str, records: Sequence[Record], config: Config) -> list[Result]:
    ids = [record["id"] for record in records]
    texts = _in_order_of(ids, read_predictions(file, config.data), file)
    return [
        Result(id=identity, summary=text, stop_reason="end")
        for identity, text in zip(ids, texts, strict=True)
    ]


def evaluate_predictions(file: str, records: Sequence[Record], config: Config) -> Evaluation:
    results = read_results(file, records, config)
    scorer = BertScorer(config.monitor) if config.monitor.bertscore_model else None
    return evaluate(records, results, scorer, config, settings={"predictions": file})
