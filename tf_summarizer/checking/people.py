"""Whom a sentence is about."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tf_summarizer.checking.evidence import Source
from tf_summarizer.checking.words import tokens_of

RELATIVES = [
    set(names.split())
    for names in (
        *("mother mom mum parents", "father dad parents", "son sons", "daughter daughters", "aunt", "uncle"),
        *("sister sisters siblings", "brother brothers siblings"),
        *("grandmother grandma grandparents", "grandfather grandpa grandparents"),
    )
]
PRONOUN = re.compile(r"(?:He|She) ")
_REACH = 30  # sentences
_KIN = set[str]().union(*RELATIVES)
_OF_THE_FAMILY = re.compile(r"(?i)\b(?:in|of) \w+ family\b|\bfamily(?:.s)? (?:medical )?history")
_CLOSE = re.compile(
    r"(?i)\b(?:husband|wife|spouse|partner|\w*friend|fianc\w+|cousin|nephew|niece|step(?!s?\b)\w+|grand\w+"
    r"|baby|child|children|kid|little one|guy|neighbou?r|boss|dog|cat)s?\b"
)
# As in "She is a 26-year-old white female who", and not in "It is a male pattern".
DESCRIPTION = re.compile(
    r"^(?P<opening>(?:The )?\S+ is an? (?:\d[\w-]*-old,? )?"
    r"(?:(?:[A-Z][\w-]+|white|black|young|pleasant) ){0,3})"
    r"(?P<noun>(?:fe)?male|(?:wo|gentle)?man|lady|boy|girl)(?= ?[.,]| (?:who|with|that|and|from|\w+ing)\b|$)"
)
# A word with a capital may be a person's name, unless it stands where a drug's or a place's does.
_OTHERS = re.compile(
    r"(?i:\b(?:someone|him|(?:wo|gentle)?man|(?:fe)?male|lady|boy|girl|doctor|nurse|surgeon|dentist"
    r"|\w+(?:logist|iatrist|apist|ician|er(?= who)))\b)"
    r"|\b(?!(?:tak\w+|took|us(?:es|ed|ing)|tried|on|in|since|has|had) )\w+,? [A-Z][a-z]"
)


class Subject(NamedTuple):
    speaker: str  # as the document names them
    name: str  # as the summary does, such as "The patient"; empty if it has only a pronoun
    rest: str  # of the sentence


def with_earlier(sentences: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """Each sentence, and those before it to which a pronoun may go back."""
    return ((each, sentences[max(index - _REACH, 0) : index]) for index, each in enumerate(sentences))


def kin_in(text: str) -> set[str]:
    return (_KIN & set(tokens_of(text))) | ({"family"} if _OF_THE_FAMILY.search(text) else set())


def _has_company(text: str) -> bool:
    return bool(kin_in(text) - {"family"} or _CLOSE.search(text))


def subject_of(sentence: str, earlier: Sequence[str], source: Source) -> Subject | None:
    """If it is one of a dialogue's speakers.

    A pronoun goes back to the last sentence that began without one, or else to whoever is being interviewed.
    """
    pronoun = PRONOUN.match(sentence)
    named = next((each for each in reversed(earlier) if not PRONOUN.match(each)), "") if pronoun else sentence
    if pronoun and not named and source.interviewee and not _has_company(source.document):
        return Subject(source.interviewee, "", sentence[pronoun.end() :])
    for speaker in source.speakers:
        for name in (speaker, f"The {speaker}"):
            if named.lower().startswith(f"{name.lower()} "):
                return Subject(
                    speaker, named[: len(name)], sentence[pronoun.end() if pronoun else len(name) + 1 :]
                )
    return None


def has_others(text: str, subject: Subject, source: Source) -> bool:
    """Whether it plainly speaks of someone else. No list of words for people is complete."""
    text = re.sub(f"(?i){re.escape(subject.speaker)}", "", text)
    has_speaker = any(name.lower() in text.lower() for name in source.speakers)
    return has_speaker or _has_company(text) or bool(_OTHERS.search(text))


def sole_subject(sentence: str, earlier: Sequence[str], source: Source) -> Subject | None:
    """The subject, if the summary has so far spoken of no one else whom a pronoun could mean."""
    told = [*earlier, sentence]
    subjects = [subject_of(each, told[:index], source) for index, each in enumerate(told)]
    if (subject := subjects[-1]) is None or any(
        not each or each.speaker != subject.speaker for each in subjects
    ):
        return None
    text = " . ".join(DESCRIPTION.sub("", each) for each in told)
    return None if has_others(text, subject, source) else subject
