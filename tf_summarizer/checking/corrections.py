"""Correcting the age and sex that a summary gives to a patient or a customer. Small models guess both.

A claim with no ground is taken out. One is changed only if the other speaker's words plainly say otherwise.
Whatever is less sure is left to the doubts. So is a negation: no rule that we tried kept true ones true.
"""

import functools
import re
from collections.abc import Mapping

from tf_summarizer.checking.evidence import Source
from tf_summarizer.checking.faults import AGE_THEN, SIGNS_OF, figure_faults, gives_a_sex
from tf_summarizer.checking.people import DESCRIPTION, Subject, has_others, subject_of
from tf_summarizer.data.numbers import in_digits

_CLIENTS = {"patient", "customer", "caller", "client"}
_DEPENDANTS = {"son", "daughter", "baby", "child", "kid", "boy", "girl", "dog", "cat"}  # may be the patient
_ADDRESS = re.compile(
    r"(?:, |\b(?i:hi|hello|hey|morning|afternoon|evening|are you|thank you) |^(?=(?i:sir|ma.?am),))"
    r"(?:(?P<male>[Ss]ir|young man|(?:[Mm]ister|Mr\.?)(?= [A-Z]))"
    r"|(?P<female>[Mm]a['’]?am|[Mm]adam|[Mm]iss|young lady|Mr?s\.?(?= [A-Z])))"
    r"(?: [A-Z]\w*){0,3} ?(?:[,?!]|\.(?! ?\w)|$|how\b)"
)
_OPPOSITE = {"female": "male", "male": "female"}
_PRONOUNS = {"male": ("he", "his", "himself"), "female": ("she", "her", "herself")}
_NOUNS = {
    "female": {"male": "female", "man": "woman", "gentleman": "woman"},
    "male": {"female": "male", "woman": "man", "lady": "man"},
}
_GENDERED = re.compile(r"\b(?:[Hh](?:e|is|imself|er|erself)|[Ss]he|(?:fe)?male|(?:wo|gentle)?man|lady)\b")
_INTRODUCTION = re.compile(r"\b(?:the|an?|another|some\w*|\w+['’]s)\b")  # of what may be another person
# "Her" may be "him" or "his", and "they" would need other verbs.
_UNCLEAR = re.compile(
    r"(?i)\b(?:help|mak|made|let|wak|woke|keep|kept|bother|giv|gave|tell|told|caus)\w* her\b|\bs?he['’]"
    r"|\bher\b(?! (?!(?:to|an?|the|that|in|on|at|for|with|and|or|but|up|out|from|about|as|when|if)\b)\w)"
)
_AGE = re.compile(
    r"\b(?P<article>[Aa])n? (?P<age>\d+-year-old)(?= (?P<next>\w+))"
    r"(?=(?: [A-Z][\w-]+| white| black| young){0,2} (?:(?:fe)?male|(?:wo|gentle)?man|lady|boy|girl|smoker)\b)"
)
_TALK_OF_AGE = re.compile(
    r"(?i)\b(?:how old|your age|years? old|born|birth(?:day)?|decades|my \d+ years"
    r"|(?:I(?:.?m| am|.ll be)|turn\w*|(?:s?he|son|daughter)(?: is|.s)) (?:\w+ )?\d+)\b"
)


def _in_like_case(new: str, old: re.Match[str]) -> str:
    return new[0].upper() + new[1:] if old[0][0].isupper() else new


def _reworded(text: str, words: Mapping[str, str]) -> str:
    """A word in capitals, such as "HE", is an abbreviation."""
    for old, new in words.items():
        text = re.sub(rf"\b(?:{old}|{old.title()})\b", functools.partial(_in_like_case, new), text)
    return text


def _addressed_as(speaker: str, source: Source) -> tuple[str, str] | None:
    """A sex, and the other speaker's word for it, such as "ma'am". Nothing may point to the other sex."""
    theirs = [said.strip() for who, said in source.turns if who not in (speaker, "")]
    found = {str(match.lastgroup): match for said in theirs for match in _ADDRESS.finditer(said)}
    if len(source.speakers) != 2 or len(found) != 1:
        return None
    ((sex, match),) = found.items()
    against = SIGNS_OF[_OPPOSITE[sex]] - {"sir", "ma'am", "madam"}  # the doctor is called so too
    return (sex, match[sex]) if source.literal_words.isdisjoint(against | _DEPENDANTS) else None


def _without_guessed_age(summary: str, source: Source) -> str:
    """Where the document speaks of age at all, the summary may have worked it out."""

    def cut(match: re.Match[str]) -> str:
        article = match["article"] + "n" * bool(re.match("(?!Eu)[AEIO]", match["next"]))
        return article if any(figure_faults(match["age"], source, "en")) else match[0]

    is_told = _AGE.search(summary) and _TALK_OF_AGE.search(AGE_THEN.sub("", in_digits(source.document, "en")))
    return summary if is_told else _AGE.sub(cut, summary)


def _claimed_sex(summary: str, source: Source) -> tuple[Subject, str] | None:
    """Whom the summary is about, and as what. Its first word of a sex must come before anyone else does."""
    subject, word = subject_of(summary, (), source), _GENDERED.search(summary)
    if not (subject and word) or subject.speaker.lower() not in _CLIENTS:
        return None
    description = DESCRIPTION.match(summary)
    is_own = description or not _INTRODUCTION.search(summary, len(subject.name), word.start())
    if not is_own or has_others(DESCRIPTION.sub("", summary), subject, source) or _UNCLEAR.search(summary):
        return None
    return subject, "male" if word[0].lower() in {*SIGNS_OF["male"], "himself"} else "female"


def _with_known_sex(summary: str, source: Source) -> tuple[str, str]:
    """All of it is corrected or none, so that it never speaks of one person as both."""
    if not (claim := _claimed_sex(summary, source)):
        return summary, ""
    subject, claimed = claim
    if (address := _addressed_as(subject.speaker, source)) and address[0] != claimed:
        sex, word = address
        text = DESCRIPTION.sub(
            lambda own: own["opening"] + _NOUNS[sex].get(own["noun"], own["noun"]), summary
        )
        change = f'The sex was changed, as {subject.speaker} is called "{word}".'
        return _reworded(text, dict(zip(_PRONOUNS[claimed], _PRONOUNS[sex], strict=True))), change
    if subject.name and DESCRIPTION.match(summary) and not gives_a_sex(source):
        text = DESCRIPTION.sub(r"\g<opening>person", summary).replace("-old person", "-old", 1)
        neutral = (subject.name.replace("The ", "the "), "their", "themselves")
        summary = _reworded(
            text.replace(" is a person who ", " ", 1), dict(zip(_PRONOUNS[claimed], neutral, strict=True))
        )
    return summary, "A sex that the document does not give was taken out."


def corrected(summary: str, source: Source) -> tuple[str, list[str]]:
    """The text, and what was done to it."""
    ageless = _without_guessed_age(summary, source)
    text, change = _with_known_sex(ageless, source)
    changes = ["An age that the document does not give was taken out."] * (ageless != summary)
    return text, changes + [change] * (text != ageless)
