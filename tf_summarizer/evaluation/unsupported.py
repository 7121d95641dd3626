"""A heuristic for invented facts: names and numbers in a summary that its source lacks."""

import regex

from tf_summarizer.data.sentences import split_sentences
from tf_summarizer.evaluation.rouge import words

_NUMBER = regex.compile(r"(?<![\p{Lu}\p{Ll}\d])\d+(?:[.,]\d+)*")
_NAME = regex.compile(r"(?<![\w'’])\p{Lu}[\w&]*(?:[ -]\p{Lu}[\w&]*)*")
_THOUSANDS = regex.compile(r",(?=\d{3}(?!\d))")


def unsupported(summary: str, source: str, language: str = "en") -> list[str]:
    """The names and numbers that `source` lacks, in the summary's order.

    A single capitalised word at the start of a sentence does not count as a name.
    """
    known = set(words(source, language=language))
    numbers = {_THOUSANDS.sub("", number) for number in regex.findall(r"\d+(?:[.,]\d+)*", source)}
    missing = []
    for sentence in split_sentences(summary, language):
        found = {
            match.start(): match[0]
            for match in _NUMBER.finditer(sentence)
            if _THOUSANDS.sub("", match[0]) not in numbers
        }
        for match in _NAME.finditer(sentence):
            first, _, rest = match[0].partition(" ")
            opens = not any(map(str.isalnum, sentence[: match.start()])) and (
                first.istitle() and "-" not in first
            )
            name = rest if opens else match[0]
            if len(name) > 1 and not known.issuperset(words(name, language=language)):
                found[match.start()] = match[0]
        missing += [found[start] for start in sorted(found)]
    return list(dict.fromkeys(missing))
