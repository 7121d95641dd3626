"""What can be plainly wrong with a sentence. Each function yields its reasons in words."""

import re
from collections.abc import Iterator, Sequence

from tf_summarizer.checking.evidence import Source
from tf_summarizer.checking.figures import is_known, stated_figures
from tf_summarizer.checking.words import Word, has_denial, tokens_of
from tf_summarizer.data.numbers import in_digits

LACKS_FIGURE = "The document lacks the figure"
_OPPOSITES = [
    [frozenset(side.split()) for side in pair.split("/")]
    for pair in (
        "male man gentleman boy he his him sir mr/female woman lady girl she her ma miss ms mrs",
        *("left/right", "mother mom maternal/father dad paternal", "brother brothers/sister sisters"),
        *("son sons/daughter daughters", "husband/wife", "alive living/died dead deceased passed"),
    )
]
_AGE = re.compile(r"(?i)(\d+)[ -]\w+[ -]old|\bage(?:d| of)? (\d+)")
_AGE_CUES = re.compile(
    r"(?i)\b(?:old|aged?|young|turn\w*|birthday|born)\b|, \d+,"
    r"|\b(?:am|'m|is|'s|was|are|'re|at|be|my|around) (?:\w+ )?\d+(?! ?\d* (?:year|month|week|day))"
)


def figure_faults(sentence: str, source: Source, language: str) -> Iterator[str]:
    """`sentence` has its figures in digits."""
    ages = {each for match in _AGE.findall(sentence) for each in match}
    for figure in stated_figures(sentence):
        if not is_known(figure, source.figures):
            yield f"{LACKS_FIGURE} {figure.text}"
        elif figure.text in ages and not any(
            _AGE_CUES.search(in_digits(passage.text, language).replace("’", "'"))
            for passage in source.having(figure.value)
        ):
            yield f"The document has {figure.text}, but not as an age"


def denial_faults(words: Sequence[Word], source: Source) -> Iterator[str]:
    """What the sentence denies, and then what it affirms, is at fault if the document mostly differs."""
    for is_denied in (True, False):
        against, agreeing = [], 0
        for word in (word for word in words if word.is_denied == is_denied):
            passages = source.having(word.stem)
            stances = {stance for passage in passages for stance in passage.stances[word.stem]}
            agreeing += (not is_denied) in stances
            # A denial's reach is only guessed, so one anywhere near the word will do.
            if stances == {is_denied} and not (is_denied and any(has_denial(each.text) for each in passages)):
                against.append(word.text)
        if 2 * len(against) > agreeing:
            ours, theirs = ("denies", "affirms") if is_denied else ("affirms", "denies")
            yield f'The summary {ours} "{against[0]}", which the document {theirs}'


def opposite_faults(sentence: str, source: Source) -> Iterator[str]:
    own = set(tokens_of(sentence))
    for pair in _OPPOSITES:
        for ours, theirs in (pair, pair[::-1]):
            if own & ours and not source.tokens & ours and (said := source.tokens & theirs):
                yield f'The summary says "{min(own & ours)}" where the document says "{min(said)}"'
