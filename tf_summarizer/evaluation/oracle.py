"""The sentences that together overlap a reference most."""

import itertools
from collections.abc import Callable, Sequence

from tf_summarizer.evaluation.rouge import words

_Grams = tuple[set, set]


def _grams(text: str, stem: bool, language: str) -> _Grams:
    tokens = words(text, stem, language)
    return set(tokens), set(itertools.pairwise(tokens))


def _overlap(chosen: _Grams, reference: _Grams) -> Callable[[_Grams], float]:
    """ROUGE-1 F plus ROUGE-2 F on sets of n-grams, with one more sentence, in the time of that sentence."""
    hits = [len(ours & theirs) for ours, theirs in zip(chosen, reference, strict=True)]

    def with_sentence(sentence: _Grams) -> float:
        total = 0.0
        for ours, theirs, before, added in zip(chosen, reference, hits, sentence, strict=True):
            new = added - ours
            total += 2 * (before + len(new & theirs)) / max(len(ours) + len(new) + len(theirs), 1)
        return total

    return with_sentence


def oracle_steps(
    sentences: Sequence[str], reference: str, most: int, stem: bool = False, language: str = "en"
) -> list[list[float]]:
    """Add the best sentence while the overlap rises. For each addition, what each sentence would gain."""
    target, *grams = (_grams(text, stem, language) for text in (reference, *sentences))
    steps: list[list[float]] = []
    chosen: _Grams = (set(), set())
    for _ in range(min(most, len(sentences))):
        overlap = _overlap(chosen, target)
        before = overlap((set(), set()))
        gains = [overlap(sentence) - before for sentence in grams]
        if max(gains) <= 0:
            break
        steps.append(gains)
        unigrams, bigrams = grams[gains.index(max(gains))]
        chosen = chosen[0] | unigrams, chosen[1] | bigrams
    return steps


def oracle_indices(
    sentences: Sequence[str], reference: str, most: int, stem: bool = False, language: str = "en"
) -> list[int]:
    """The sentences in the order of adding. The earliest wins ties."""
    return [gains.index(max(gains)) for gains in oracle_steps(sentences, reference, most, stem, language)]
