"""BLEU from sacrebleu, from 0 to 100, and the measures of a dialog's several responses."""

import functools
import itertools
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import regex

from tf_summarizer.data.sentences import UNSPACED
from tf_summarizer.evaluation.rouge import words

_UNSPACED = regex.compile(f"[{UNSPACED}]")


@functools.cache
def _metric(is_unspaced: bool, **options: Any) -> Any:
    from sacrebleu.metrics import BLEU

    return BLEU(tokenize="zh" if is_unspaced else "13a", force=True, **options)


def _is_unspaced(references: Sequence[Sequence[str]]) -> bool:
    text = "".join(texts[0] for texts in references)
    return len(_UNSPACED.findall(text)) > len(text) / 4


def _spaced(text: str) -> str:
    """sacrebleu parts Chinese characters, and no others."""
    return _UNSPACED.sub(r" \g<0> ", text)


def bleu(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """Corpus BLEU-4 with sacrebleu's defaults. Scripts without spaces are scored by the character."""
    return (
        _metric(_is_unspaced(references))
        .corpus_score(
            list(map(_spaced, candidates)),
            list(itertools.zip_longest(*(map(_spaced, texts) for texts in references))),
        )
        .score
    )


def response_scores(
    responses: Sequence[Sequence[str]], references: Sequence[Sequence[str]]
) -> dict[str, float]:
    """BLEU precision and recall, and distinct-1 and -2, for several responses to each context.

    Each response gets a smoothed BLEU-3 against a reference. Their mean is precision, and their best is
    recall.
    """
    metric = _metric(_is_unspaced(references), max_ngram_order=3, effective_order=True, lowercase=True)
    by_reference = [
        [metric.sentence_score(_spaced(response), [_spaced(reference)]).score for response in own]
        for own, texts in zip(responses, references, strict=True)
        for reference in texts
    ]
    scores = {"bleu_precision": fmean(map(fmean, by_reference)), "bleu_recall": fmean(map(max, by_reference))}
    split = [words(response, stem=False) for own in responses for response in own]
    for size in (1, 2):
        grams = [tuple(row[start : start + size]) for row in split for start in range(len(row) - size + 1)]
        scores[f"distinct{size}"] = 100 * len(set(grams)) / max(len(grams), 1)
    return scores
