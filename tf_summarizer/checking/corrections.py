"""Correcting the age and sex that a summary gives to a speaker. Small models guess both.

A claim with no ground is taken out. One is changed only if the other speaker's words plainly say otherwise.
A negation is left to the doubts, since no rule that we tried was sure to keep a true sentence true.
"""

import functools
import re
from collections.abc import Mapping, Sequence

from tf_summarizer.checking.evidence import Source
from tf_summarizer.checking.faults import figure_faults, gives_a_sex
from tf_summarizer.checking.people import DESCRIPTION, sole_subject, with_earlier
from tf_summarizer.data.sentences import split_sentences

_ADDRESS = re.compile(
    r"(?:, |^|\b(?i:hi|hello|hey|morning|afternoon|evening|are you|thank you) )"
    r"(?i:(?P<male>sir|mister|mr\.?|young man)|(?P<female>ma['’]?am|madam|miss|mrs\.?|ms\.?|young lady))"
    r"(?: [A-Z]\w*){0,3} ?(?:[,?!]|\.(?! ?\w)|$|how\b)"
)
_HER_OWN = r"her(?= (?!(?:to|a|an|the|that|in|on|at|for|with|and|or|but|up|out|from|about|as|when|if)\b)\w)"
_PRONOUNS = {
    "female": {"he": "she", "his": "her", "himself": "herself"},
    "male": {"she": "he", _HER_OWN: "his", "herself": "himself"},
}
_NOUNS = {
    "female": {"male": "female", "man": "woman", "gentleman": "woman", "boy": "girl"},
    "male": {"female": "male", "woman": "man", "lady": "man", "girl": "boy"},
}
_OTHER_PRONOUNS = {"female": {"he", "his", "him"}, "male": {"she", "her"}}
_NEUTRAL = {f"his|{_HER_OWN}": "their", "himself|herself": "themselves"}
_AGE = re.compile(
    r"\b(?P<article>[Aa])n? (?P<age>\d[\w-]*-old)(?= (?P<next>\w))"
    r"(?=(?: [A-Z][\w-]+| white| black| young){0,2} (?:(?:fe)?male|(?:wo|gentle)?man|lady|boy|girl|smoker)\b)"
)
_NO_AGE = "An age that the document does not give was taken out."
_NO_SEX = "A sex that the document does not give was taken out."


def _in_like_case(new: str, old: re.Match[str]) -> str:
    return new[0].upper() + new[1:] if old[0][0].isupper() else new


def _reworded(text: str, words: Mapping[str, str]) -> str:
    for old, new in words.items():
        text = re.sub(rf"\b(?:{old})\b", functools.partial(_in_like_case, new), text, flags=re.IGNORECASE)
    return text


def _addressed_as(speaker: str, source: Source) -> tuple[str, str] | None:
    """A sex, and the other speaker's word for it, such as "ma'am". No pronoun may point to someone else."""
    theirs = [said.strip() for who, said in source.turns if who not in (speaker, "")]
    found = {str(match.lastgroup): match for said in theirs for match in _ADDRESS.finditer(said)}
    if len(source.speakers) != 2 or len(found) != 1:
        return None
    ((sex, match),) = found.items()
    return (sex, match[sex]) if source.literal_words.isdisjoint(_OTHER_PRONOUNS[sex]) else None


def _with_known_age(sentence: str, source: Source) -> str:
    def cut(match: re.Match[str]) -> str:
        article = match["article"] + "n" * (match["next"] in "AEIO")
        return article if any(figure_faults(match["age"], source, "en")) else match[0]

    return _AGE.sub(cut, sentence)


def _with_known_sex(sentence: str, earlier: Sequence[str], source: Source) -> tuple[str, str]:
    subject = sole_subject(sentence, earlier, source)
    if subject and (address := _addressed_as(subject.speaker, source)):
        sex, word = address
        sentence = DESCRIPTION.sub(
            lambda own: own["opening"] + _NOUNS[sex].get(own["noun"], own["noun"]), sentence
        )
        change = f'The sex was changed, as {subject.speaker} is called "{word}".'
        return _reworded(sentence, _PRONOUNS[sex]), change
    if (
        subject
        and subject.name
        and not gives_a_sex(source)
        and any(map(DESCRIPTION.match, [*earlier, sentence]))
    ):
        sentence = DESCRIPTION.sub(r"\g<opening>person", sentence).replace("-old person", "-old")
        name = subject.name.replace("The ", "the ")
        sentence = _reworded(sentence.replace(" is a person who ", " "), _NEUTRAL | {"he|she": name})
    return sentence, _NO_SEX


def corrected(summary: str, source: Source) -> tuple[str, list[str]]:
    """The text, and what was done to it."""
    text, end, changes = "", 0, list[str]()
    for sentence, earlier in with_earlier(split_sentences(summary, "en")):
        start = summary.find(sentence, end)
        if start < 0 or source.has_sentence(sentence):
            continue
        ageless = _with_known_age(sentence, source)
        new, change = _with_known_sex(ageless, earlier, source)
        changes += [_NO_AGE] * (ageless != sentence) + [change] * (new != ageless)
        text, end = text + summary[end:start] + new, start + len(sentence)
    return text + summary[end:], list(dict.fromkeys(changes))
