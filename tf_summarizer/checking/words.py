"""A text's content words, and whether it affirms or denies each."""

import functools
import re
from typing import NamedTuple

import regex
import Stemmer

from tf_summarizer.data.sentences import UNSPACED

_WORD = regex.compile(rf"[{UNSPACED}]|ma'am|n't|(?:(?![{UNSPACED}]|n't)[\pL\pM])+|[;:?!]|\.(?!\d)")
_SPELLED_OUT = re.compile(r"\b[A-Z](?: [A-Z]\b)+")  # as speech is transcribed: "an M R I"


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_NEGATIONS = _set(
    "no not n't never none nothing neither nor without deny denies denied denying negative nope unable"
)
_NEW_CLAUSE = _set(
    "but except however although though despite while whereas just only because due so which who when than "
    ". ; : ? !"
)
# "No, I do" and "No 1" deny nothing that follows, and "the test was negative" denies what came before.
_REWORDED = (
    (re.compile(r"(?i)\bwhile (?=\w+ing\b)"), "in "),
    (re.compile(r"(?i)\b(no|nope)(?:(?: sir| ma'am| doctor)?,|(?=\.? ?\d))"), r"\1;"),
    (re.compile(r"(?i)\band (?=(?:I|he|she|they|that|is|has|was|does|\w+s \w+)\b)"), "; "),
    (re.compile(r"(?i)(^|[.;:,] )((?:\w+ ){1,6})negative(?=[.;,]|$)"), r"\1; negative \2;"),
)
_FUNCTION_WORDS = _set(
    """a about after again all also am an and any are as at be been before being both by ca can could d did
    do does doing during each for from had has have having he her here hers herself him himself his how i if
    in into is it its ll m me mine more most much my now of off on or other our ours out over own re s same
    shall she should some such that the their them then there these they this those through to too under
    until up us ve very was we were what where whether why will with wo would you your yes yeah okay oh um uh
    well like"""
)
_IDIOMS = re.compile(
    r"(?i)(?:\ball|\b(?:is|are|that)|['’](?:s|re)|[.,:?!]) right(?= ?[.,?!]| (?:then|so)\b)"
    r"|\bright (?:now|away|here|there|after|before)\b"
    r"|\bleft (?:the|an?|my|his|her|for|home|work|school|in|at|it)\b"
    r"|\bpassed (?!away)|\b(?:of|a|assisted|daily) living|\bliving (?:room|will)"
)
_HESITATION = r"(?i)\W*(?:(?:um+|uh+|oh|well|hm+|ah|actually)\W+)*"
_YES = re.compile(_HESITATION + r"(?:yes|yeah|yep|yup|sure|i do\b(?! not))")
_NO = re.compile(
    _HESITATION + r"(?:no|nope|nah|not|never|none|nothing|i(?: do| have| am|'m|'ve)(?:n't| not| never))\b"
    r"(?! (?:\w+ )?(?:sure|know|remember)\b)"
)


@functools.lru_cache(2**16)
def _stem(word: str) -> str:
    """Six letters, so that "allergic" matches "allergies". A stemmer cannot be shared between threads."""
    return Stemmer.Stemmer("english", 0).stemWord(word)[:6]


class Word(NamedTuple):
    text: str
    stem: str
    is_negated: bool
    is_asked: bool  # it is part of a question, or follows "if"


def tokens_of(text: str) -> list[str]:
    joined = _SPELLED_OUT.sub(lambda letters: letters[0].replace(" ", ""), text)
    return _WORD.findall(joined.lower().replace("’", "'").replace("cannot", "can not"))


def literal_words(text: str) -> set[str]:
    """Its words, without those that only look like a side or like life and death, as in "all right"."""
    return set(tokens_of(_IDIOMS.sub(" ", text)))


def content_words(text: str) -> list[Word]:
    """A negation reaches to the end of its clause, and so does an "if"."""
    words, sentence = list[Word](), list[Word]()
    is_negated = is_supposed = False
    for pattern, rewrite in _REWORDED:
        text = pattern.sub(rewrite, text)
    for token in [*tokens_of(text), "."]:
        is_negated = token in _NEGATIONS or (is_negated and token not in _NEW_CLAUSE)
        is_supposed = token in ("if", "whether") or (is_supposed and token not in _NEW_CLAUSE)
        if token in ".?!":
            words += [word._replace(is_asked=True) for word in sentence] if token == "?" else sentence
            sentence = []
        elif not (token in _NEGATIONS or token in _NEW_CLAUSE or token in _FUNCTION_WORDS):
            sentence.append(Word(token, _stem(token), is_negated, is_supposed))
    return words


def stems_in(text: str) -> set[str]:
    return {word.stem for word in content_words(text)}


def has_negation(text: str) -> bool:
    return not _NEGATIONS.isdisjoint(tokens_of(text))


def answer_in(reply: str) -> bool | None:
    """Whether it opens with a yes or a no."""
    return False if _NO.match(reply) else True if _YES.match(reply) else None
