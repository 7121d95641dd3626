"""ROUGE as `rouge-score` computes it, with a tokenizer for every script."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

import regex
import Stemmer

from tf_summarizer.data.sentences import UNSPACED, primary_language, split_sentences
from tf_summarizer.evaluation.subsequences import common_length, summary_level_hits

ROUGE_NAMES = ("rouge1", "rouge2", "rougeL", "rougeLsum")
# Scripts without spaces are scored by the character. Marks stay with their letters.
_WORD = regex.compile(
    rf"[{UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{N}}]--[{UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]*",
    regex.V1,
)
_INVISIBLE = regex.compile(r"(?!\u200b)\p{Cf}")  # such as a soft hyphen; a zero-width space does part words
_WITH_DOTLESS_I = ("tr", "az")


@functools.cache
def stemmer(language: str) -> Callable[[str], str] | None:
    """`rouge-score`'s Porter stemmer for English, and Snowball's for the other languages that it knows."""
    if primary_language(language) == "en":
        from rouge_score import tokenizers  # takes a second, for NLTK

        porter = tokenizers.DefaultTokenizer(use_stemmer=True)
        return functools.lru_cache(2**17)(
            lambda word: "".join(porter.tokenize(word)) if word.isascii() else word
        )
    try:
        return Stemmer.Stemmer(primary_language(language)).stemWord
    except KeyError:
        return None


def words(text: str, stem: bool = True, language: str = "en") -> list[str]:
    """On English ASCII text, exactly `rouge-score`'s tokens."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    if primary_language(language) in _WITH_DOTLESS_I:
        text = text.replace("İ", "i").replace("I", "ı")
    found = _WORD.findall(text.casefold())
    return list(map(reduce, found)) if stem and (reduce := stemmer(language)) else found


def _f1(hits: int, ours: int, theirs: int) -> float:
    if not hits:
        return 0.0
    precision, recall = hits / ours, hits / theirs
    return 100 * (2 * precision * recall / (precision + recall))


def _overlap(ours: Counter, theirs: Counter) -> float:
    return _f1((ours & theirs).total(), ours.total(), theirs.total())


def _words_by_sentence(text: str, language: str) -> list[list[str]]:
    """Text that has lines keeps them as its sentences, as `rouge-score` has it."""
    sentences = text.split("\n") if "\n" in text.strip() else split_sentences(text, language)
    return [words(sentence, language=language) for sentence in sentences]


def rouge1(candidate: str, reference: str, language: str = "en") -> float:
    return _overlap(*(Counter(words(text, language=language)) for text in (candidate, reference)))


def rouge(candidate: str, references: Sequence[str], language: str = "en") -> dict[str, float]:
    """Stemmed F1 from 0 to 100. All four come from the one reference with the best ROUGE-1."""
    reference = references[0]
    if len(references) > 1:
        reference = max(references, key=lambda reference: rouge1(candidate, reference, language))
    our_sentences, their_sentences = (_words_by_sentence(text, language) for text in (candidate, reference))
    ours, theirs = ([word for each in text for word in each] for text in (our_sentences, their_sentences))
    return {
        "rouge1": _overlap(Counter(ours), Counter(theirs)),
        "rouge2": _overlap(Counter(pairwise(ours)), Counter(pairwise(theirs))),
        "rougeL": _f1(common_length(theirs, ours), len(ours), len(theirs)),
        "rougeLsum": _f1(summary_level_hits(their_sentences, our_sentences), len(ours), len(theirs)),
    }
