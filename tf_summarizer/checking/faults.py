"""What can be plainly wrong with a sentence. Each function yields its reasons in words."""

import re
from collections.abc import Iterator, Sequence

from tf_summarizer.checking.evidence import Passage, Source
from tf_summarizer.checking.figures import NOT_A_YEAR, NUMBER, Figure, is_known, stated_figures
from tf_summarizer.checking.words import Word, has_negation, literal_words
from tf_summarizer.data.numbers import in_digits

LACKS_FIGURE = "The document lacks the figure"
_MALE = "sir male man gentleman boy mr mister he his him"
_FEMALE = "ma'am madam female woman lady girl miss ms mrs she her"
_OPPOSITES = [
    [side.split() for side in pair.split("/")]
    for pair in (
        f"{_MALE}/{_FEMALE}",
        *("left/right", "mother mom maternal/father dad paternal", "brother brothers/sister sisters"),
        *("son sons/daughter daughters", "husband/wife", "alive living/died dead deceased passed"),
    )
]
_IMPLY_FEMALE = "pregnant pregnancy menopause menstrual hysterectomy ovaries uterus vaginal"
SIGNS_OF = {
    "male": frozenset(f"{_MALE} men males prostate testicle testicles".split()),
    "female": frozenset(f"{_FEMALE} women females {_IMPLY_FEMALE}".split()),
}
_SELF_PORTRAIT = re.compile(r"(?i)\b(?:my periods?|I gave birth|I(?:.m| am) a (?:mother|mom|father|dad))\b")
_AGE = re.compile(r"(?i)(\d+)[ -]\w+[ -]old|\bage(?:d| of)? (\d+)")
_AGE_CUES = re.compile(
    r"(?i)\b(?:old|aged?|young|turn\w*|birthday|born)\b|, \d+,"
    r"|\b(?:am|i?'?m|is|'s|was|are|'re|at|be|my|around) (?:\w+ )?\d+(?! ?\d* (?:year|month|week|day))"
)
_AGE_NOW = re.compile(r"(?i)(\d+)-year-old")
AGE_THEN = re.compile(r"(?i)\b(?:when|since|until) \w+ (?:was|were) (?:\w+ )?\d+(?: years)?(?: old)?")
# One figure on both sides of a comparison. Two quarters of one year are rightly compared so.
_SELF_COMPARISON = re.compile(
    rf"(?i)(?<![\w.,]){NOT_A_YEAR}({NUMBER}(?: [mb]illion)?)(?![.,]?\d| [mb]illion)"
    r"(?:[^\d;]{0,30}\b(?:versus|vs|compared|against|than)\b[^\d;]{0,40}|%? to \W?)\1(?![.,]?\d| [mb]illion)"
)
_QUANTITY = re.compile(rf"(?<![\w.]){NOT_A_YEAR}{NUMBER}(?:%? to \W?{NUMBER})?")


def _gives_age(passage: Passage, is_now: bool, language: str) -> bool:
    text = in_digits(passage.text, language).replace("’", "'")
    return bool(_AGE_CUES.search(AGE_THEN.sub("", text) if is_now else text))


def _repeats(figure: Figure, passage: Passage, language: str) -> bool:
    return [each.value for each in stated_figures(in_digits(passage.text, language))].count(figure.value) > 1


def figure_faults(sentence: str, source: Source, language: str) -> Iterator[str]:
    """`sentence` has its figures in digits."""
    ages = {each for match in _AGE.findall(sentence) for each in match}
    for figure in stated_figures(sentence):
        if not is_known(figure, source.figures):
            yield f"{LACKS_FIGURE} {figure.text} {figure.scale or ''}".rstrip()
        elif figure.text in ages:
            is_now = figure.text in _AGE_NOW.findall(sentence)
            if not any(_gives_age(each, is_now, language) for each in source.having(figure.value)):
                yield f"The document has {figure.text}, but not as {'the present' if is_now else 'an'} age"
    for match in _SELF_COMPARISON.finditer(sentence):
        for figure in stated_figures(match[1]):
            if not any(_repeats(figure, each, language) for each in source.having(figure.value)):
                yield f"The summary compares {match[1]} with itself"


def rival_faults(sentence: str, earlier: Sequence[str]) -> Iterator[str]:
    """The summary has already said the same words with another figure, so one of the two is wrong."""
    frame, count = _QUANTITY.subn("#", sentence)
    if count == 1 and any(each != sentence and _QUANTITY.sub("#", each) == frame for each in earlier):
        yield "The summary gives two figures for one thing"


def negation_faults(words: Sequence[Word], source: Source) -> Iterator[str]:
    """What the sentence denies, and then what it affirms, is at fault if the document mostly differs."""
    for is_negated in (True, False):
        against, agreeing = [], 0
        for word in (word for word in words if word.is_negated == is_negated and not word.is_asked):
            passages = source.having(word.stem)
            polarities = {polarity for passage in passages for polarity in passage.polarities[word.stem]}
            agreeing += (not is_negated) in polarities
            # A negation's reach is only guessed, so one anywhere near the word will do.
            if polarities == {is_negated} and not (
                is_negated and any(has_negation(each.text) for each in passages)
            ):
                against.append(word.text)
        if 2 * len(against) > agreeing:
            ours, theirs = ("denies", "affirms") if is_negated else ("affirms", "denies")
            quoted = ", ".join(f'"{word}"' for word in against[:3])
            yield f"The summary {ours} {quoted}, which the document {theirs}"


def gives_a_sex(source: Source) -> bool:
    has_sign = any(signs & source.literal_words for signs in SIGNS_OF.values())
    return has_sign or bool(_SELF_PORTRAIT.search(source.document))


def opposite_faults(sentence: str, source: Source) -> Iterator[str]:
    own = literal_words(sentence)
    for pair in _OPPOSITES:
        for ours, theirs in (pair, pair[::-1]):
            written, said = (
                [word for word in ours if word in own],
                [word for word in theirs if word in source.literal_words],
            )
            if written and said and source.literal_words.isdisjoint(ours):
                yield f'The summary says "{written[0]}" where the document says "{said[0]}"'
    if not gives_a_sex(source):
        for word in sorted(own & {"male", "female"}):
            yield f'The summary says "{word}", and the document gives no sex'
    if source.literal_words.isdisjoint(_MALE.split()) and "male" in own:
        for word in sorted(source.literal_words & set(_IMPLY_FEMALE.split()))[:1]:
            yield f'The summary says "male" where the document says "{word}"'
