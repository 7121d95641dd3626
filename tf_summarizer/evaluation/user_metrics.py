"""Scores that a user defines, and the check that the monitor names only scores that exist."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from tf_summarizer.config import Config
from tf_summarizer.config.schema import unknown
from tf_summarizer.config.sections import TEXT_SCORES
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError

# (summaries, records) to one number for each. Higher is better.
Metric = Callable[[Sequence[str], Sequence[Record]], Iterable[float]]
Metrics = Mapping[str, Metric]
# What the rows of an evaluation and of metrics.jsonl hold already.
_TAKEN = (
    *("step", "split", "time", "score", "loss", "nll", "accuracy", "perplexity", "distinct", "empty"),
    *("at_length_limit", "from_cut_sources", "id", "summary", "references", "stop_reason", "unread_tokens"),
)


def built_in_scores(config: Config) -> tuple[str, ...]:
    checked = ("faithfulness",) if config.monitor.faithfulness_model else ()
    return (*TEXT_SCORES, *checked, *config.model.measures)


def check_metrics(config: Config, metrics: Metrics) -> None:
    built_in = built_in_scores(config)
    if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
        raise InputError('metrics must map names to functions, as in {"has_dose": has_dose}.')
    if taken := [name for name in metrics if name in (*built_in, *_TAKEN)]:
        raise InputError(f"'{taken[0]}' is the name of a built-in value. Give your metric another.")
    for name in config.monitor.weights:
        if name == "faithfulness" and name not in (*built_in, *metrics):
            raise InputError(
                "monitor.weights names faithfulness, which is off. Set monitor.faithfulness_model."
            )
        if name not in (*built_in, *metrics):
            raise InputError(
                f"{unknown('score in monitor.weights', name, (*built_in, *metrics))} "
                f"{type(config.model).__name__} measures {', '.join(built_in)}; a metric of your own must be "
                "given to fit(..., metrics=) each time."
            )


def user_scores(
    metrics: Metrics, summaries: Sequence[str], records: Sequence[Record]
) -> list[dict[str, float]]:
    """A row for each summary."""
    rows: list[dict[str, float]] = [{} for _ in summaries]
    for name, metric in metrics.items():
        returned = metric(list(summaries), [dict(record) for record in records])
        values = list(returned) if isinstance(returned, Iterable) else []
        are_numbers = all(
            isinstance(each, numbers.Real | np.bool_) and math.isfinite(each) for each in values
        )
        if len(values) != len(rows) or not are_numbers:
            raise InputError(
                f"The metric {name} must return one finite number for each of the {len(rows)} summaries."
            )
        for row, value in zip(rows, values, strict=True):
            row[name] = float(value)
    return rows
