"""Summarize many texts in one sentence, by searching over averages of their latents (Iso et al. 2021)."""

import itertools
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np

from tf_summarizer.evaluation.rouge import rouge1

_EXHAUSTIVE = 6  # up to this many inputs, every subset is tried
_CANDIDATES = 16
_BEAMS = 3
_MOST_MEMBERS = 6


def consensus(
    texts: Sequence[str], latents: np.ndarray, write: Callable[[np.ndarray], list[str]], language: str = "en"
) -> tuple[str, list[int]]:
    """The decoded text with the best mean ROUGE-1 against `texts`, and the indices of the latents used.

    `latents` is [N, Z], a row for each text.
    """
    tried: dict[tuple[int, ...], tuple[float, str]] = {}

    def best_of(subsets: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
        written = write(np.stack([latents[list(subset)].mean(0) for subset in subsets]))
        scores = {text: fmean(rouge1(text, other, language) for other in texts) for text in set(written)}
        tried.update((subset, (scores[text], text)) for subset, text in zip(subsets, written, strict=True))
        return sorted(subsets, key=lambda subset: -tried[subset][0])[:_BEAMS]

    everyone = tuple(range(len(texts)))
    if len(texts) <= _EXHAUSTIVE:
        best_of([subset for size in everyone for subset in itertools.combinations(everyone, size + 1)])
    else:
        central = np.argsort(np.linalg.norm(latents - latents.mean(0), axis=1))[:_CANDIDATES].tolist()
        best_of([everyone])
        beams: list[tuple[int, ...]] = [()]
        for _ in range(_MOST_MEMBERS):
            beams = best_of(
                sorted({tuple(sorted((*beam, new))) for beam in beams for new in central if new not in beam})
            )
    winner = max(tried, key=lambda subset: tried[subset][0])
    return tried[winner][1], list(winner)
