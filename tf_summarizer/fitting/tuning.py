"""A short search for decoding settings, which takes a change only when its gain is more than noise."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from tf_summarizer.config import Decode
from tf_summarizer.evaluation.statistics import paired_test

log = logging.getLogger("tf_summarizer")
SEARCHED = ("beam_size", "length_penalty", "min_length", "num_sentences")
FEWEST_ROWS = 20  # below this, only a huge gain could be told from noise
_ONE_SIDED_LEVEL = 0.05

# (settings, a count) to the score of each of the first rows, and the tokens written for it.
Trial = Callable[[Decode, int], tuple[Sequence[float], Sequence[int]]]


def candidates(
    decode: Decode, written: Sequence[int], references: Sequence[int]
) -> Iterator[tuple[str, Any]]:
    """Changes to try, the most promising first. Lengths are the tokens of the outputs and the references."""
    if decode.beam_size is None:  # it chooses sentences
        count = decode.num_sentences or 1
        yield from (("num_sentences", each) for each in (count + 1, count + 2, count - 1) if each > 0)
        return
    penalty, minimum = decode.length_penalty or 0.0, decode.min_length or 0
    shortest, low, middle = (int(np.quantile(references, share)) for share in (0, 0.25, 0.5))
    longer: list[tuple[str, Any]] = [
        ("min_length", low),
        ("length_penalty", round(penalty + 1, 6)),
        ("min_length", middle),
    ]
    shorter: list[tuple[str, Any]] = [("length_penalty", round(penalty - 1, 6))]
    if minimum > shortest:
        shorter.insert(0, ("min_length", shortest * 3 // 4))
    first, second = (longer, shorter) if fmean(written) < fmean(references) else (shorter, longer)
    yield from first
    yield "beam_size", 1 if decode.beam_size > 1 else 4
    yield from second
    yield "beam_size", 8


def search_decoding(
    decode: Decode,
    trial: Trial,
    references: Sequence[int],
    keys: Collection[str],
    budget: float = math.inf,
    deadline: float = math.inf,
) -> tuple[Decode, list[dict[str, Any]]]:
    """The best settings, and a row for each change tried. `budget` counts documents decoded with four beams.

    Each change is set against the best settings so far. One that is not ahead after half the rows is dropped.
    No trial starts that would pass `deadline`, on the monotonic clock, at the pace of the earlier ones.
    """
    count, tried, slowest = len(references), [], 0.0
    scores, written = trial(decode, count)
    for key, value in candidates(decode, written, references):
        changed = dataclasses.replace(decode, **{key: value})
        cost = (4 + (changed.beam_size or 4)) / 8
        is_idle = key == "length_penalty" and decode.beam_size == 1
        if key not in keys or changed == decode or is_idle or cost * count > budget:
            continue
        if (started := time.monotonic()) + slowest > deadline:
            break
        for rows in (count // 2, count) if count >= FEWEST_ROWS else (count,):
            own = trial(changed, rows)[0]
            test: dict[str, Any] = paired_test(own, scores[:rows])
            if test["difference"] <= 0:
                break
        budget -= cost * rows
        slowest = max(slowest, (time.monotonic() - started) * count / rows)
        is_better = test["difference"] > 0 and test["p_value"] / 2 < _ONE_SIDED_LEVEL
        verdict = "taken" if is_better else "within noise" if test["difference"] > 0 else "no better"
        log.info("  decode.%s=%s: %+.2f on %d rows, %s", key, value, test["difference"], rows, verdict)
        tried.append(
            {"key": f"decode.{key}", "value": value, "rows": rows, "gain": test["difference"]}
            | {"p_value": test["p_value"], "taken": is_better}
        )
        if is_better:
            decode, scores = changed, own
    return decode, tried


def reasons_for(tried: Sequence[dict[str, Any]]) -> dict[str, str]:
    return {
        row["key"]: f"gained {row['gain']:.2f} on {row['rows']} validation rows"
        for row in tried
        if row["taken"]
    }


def training_budget(
    sources: Sequence[int], references: Sequence[int], trained: int, validated: int, is_half_precision: bool
) -> float:
    """How many documents the search may decode, to stay within a fifth of the run.

    `trained` and `validated` count the examples that the run went through. Work is estimated from token
    counts, so that a resumed run makes the same choices.
    """
    source, target = fmean(sources), fmean(references)
    # In forward passes of one source token. A target token also pays for the output layer, and when it is
    # written, for four beams of small, inefficient steps.
    training = 3 * (source + 2 * target) / (2 if is_half_precision else 1)
    decoding = source + 24 * target
    return 0.2 * (trained * training / decoding + validated)
