"""How alike two corpora's documents are, by the three criteria that MTL-ABS found useful."""

import heapq
import math
import os
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from tf_summarizer.config import Data
from tf_summarizer.data.corpus import document_key
from tf_summarizer.data.reading import iter_records
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.rouge import words
from tf_summarizer.results import Table

_SAMPLE = 100


def _sample(
    source: Any, language: str, column: str | Sequence[str] | None = None, encoding: str | None = None
) -> list[Counter]:
    """The words of a seeded sample of documents."""
    records = (
        record
        for record in iter_records(source, source_column=column, encoding=encoding, need_target=False)
        if record["document"]
    )
    bags = [
        bag
        for record in heapq.nsmallest(_SAMPLE, records, key=document_key)
        if (bag := Counter(words(record["document"], language=language)))
    ]
    if not bags:
        raise InputError(
            "One of the corpora has no words in its documents. Check its columns with check_data."
        )
    return bags


def _criteria(target: Sequence[Counter], corpus: Sequence[Counter]) -> dict[str, float]:
    """Means over all pairs of documents."""
    pairs = [(ours, theirs) for ours in target for theirs in corpus]
    return {
        "cosine": 100
        * fmean(
            len(ours.keys() & theirs.keys()) / math.sqrt(len(ours) * len(theirs)) for ours, theirs in pairs
        ),
        "precision": 100 * fmean((ours & theirs).total() / theirs.total() for ours, theirs in pairs),
        "length_gap": fmean(abs(ours.total() - theirs.total()) for ours, theirs in pairs),
    }


def rank_corpora(
    target: Any,
    corpora: Sequence[Any],
    *,
    source_column: str | Sequence[str] | None = None,
    encoding: str | None = None,
    language: str = "en",
) -> Table:
    """Rank `corpora` by similarity to `target`, most similar first.

    `source_column` and `encoding` apply to `target`. `language` is as `data.language`, and applies to all.
    Each row has the `cosine` of the word sets, the ROUGE-1 `precision` of the corpus against the target, the
    `length_gap` in words, and the `mean_rank` over those three.
    """
    if isinstance(corpora, str | os.PathLike):
        corpora = [corpora]
    language = Data(language=language).language
    ours = _sample(target, language, source_column, encoding)
    measured = [_criteria(ours, _sample(corpus, language)) for corpus in corpora]
    rows: list[dict[str, Any]] = []
    for number, (corpus, own) in enumerate(zip(corpora, measured, strict=True), 1):
        signs = {"cosine": 1, "precision": 1, "length_gap": -1}
        rank = fmean(
            1 + sum(sign * other[name] > sign * own[name] for other in measured)
            for name, sign in signs.items()
        )
        label = os.fspath(corpus) if isinstance(corpus, str | os.PathLike) else f"corpus {number}"
        rows.append({"corpus": label, "mean_rank": rank, **own})
    return Table(sorted(rows, key=lambda row: (row["mean_rank"], -row["cosine"])))
