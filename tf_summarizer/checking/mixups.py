"""False claims that are made of the document's own words. Each function yields its reasons in words."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from tf_summarizer.checking.evidence import Source
from tf_summarizer.checking.figures import stated_figures
from tf_summarizer.checking.people import PRONOUN, RELATIVES, kin_in, sole_subject, subject_of
from tf_summarizer.checking.words import Word, content_words, has_negation, stems_in, tokens_of

_CLAUSE_END = re.compile(r"[,;] | (?:and|but|or|who|with) ")
_AGE_OR_ENDING = re.compile(r"\d+[ -]\w+[ -]old|(?<=\d)(?:st|nd|rd|th|s)\b")
_FOLLOW_UP = re.compile(r"(?:\S+ ){1,4}\S+\?")  # "Doctor: How long?" asks about the passage before
_MOST_PLACES = 3  # a word that is in more passages does not show where a claim came from
_PASSIVE = re.compile(r"(?:is|was|ha[sd] (?:\w+ )?been|will be) (?:\w+ )?(?:\w+e[dn]|told)\b")
_SHARED = stems_in("think want need know hope like tell")  # each speaker may do these
_SUBJECTS = ("i", "we", "you", "your", "he", "she", "it", "they")
_ROLE = re.compile(r"is an? (?:\S+-old )?(?!patient)([a-z]+)(?: member)?(?:[.,]| (?:who|for|with|at|in)\b)")
_DEFINITE = ("the", "my", "your", "his", "her")
_BEING = re.compile(r"(?i)(?:\b(?:am|are|as|you)|['’](?:m|re))$")
_EITHER = re.compile(r"\b(\w+),? or (\w+)")
_UNAFFIRMED = r"(\?(?!\s*\S+: (?:yes|yeah)\b))"
_OWN_CLAUSE = re.compile(r"\bI\b.*?(?=\b(?:my|his|her|s?he|they)\b \w+ (?:is|was|ha[sd])\b|[.?!]|$)")
_USED_TO = re.compile(r"(?i)\b(?:I|you|he|she|we|they) used to (\w+)")


def splice_faults(sentence: str, source: Source, is_usual: Callable[[str], bool]) -> Iterator[str]:
    """For a sentence that is pasted together. `is_usual` stems are the summaries' own, and have no place."""

    def are_apart(first: str, second: str, gap: int) -> bool:
        here, there = (source.inverted_index.get(term, ()) for term in (first, second))
        is_placed = 0 < len(here) <= _MOST_PLACES and 0 < len(there) <= _MOST_PLACES
        return is_placed and all(abs(one - other) > gap for one in here for other in there)

    for clause in _CLAUSE_END.split(_AGE_OR_ENDING.sub("", sentence)):
        words = [word for word in content_words(clause) if not is_usual(word.stem)]
        for figure in stated_figures(clause):
            gap = int(any(_FOLLOW_UP.match(each.text) for each in source.having(figure.value)))
            apart = [word.text for word in words if are_apart(figure.value, word.stem, gap)]
            if len(apart) >= max(2, len(words) / 2):
                yield f'The document has {figure.text}, but not beside "{" ".join(apart[:3])}"'
                return
        for first, second in itertools.pairwise(words):
            if are_apart(first.stem, second.stem, 1):
                yield f'The summary joins "{first.text}" and "{second.text}", which the document has apart'
                return


def speaker_faults(sentence: str, earlier: Sequence[str], source: Source) -> Iterator[str]:
    """As in "The patient reviewed the scan", from the doctor's "I reviewed the scan"."""
    speaker, _, rest = subject_of(sentence, earlier, source) or ("", "", "")
    for verb in content_words("" if _PASSIVE.match(rest) else rest)[:1]:
        doers = set()
        for passage in source.having(verb.stem):
            for who, said in passage.turns:
                stems, before = {word.text: word.stem for word in content_words(said)}, ""
                for token in tokens_of(said):
                    if stems.get(token) == verb.stem:
                        doers.add(who if before == "i" else speaker)
                    before = token if token in stems or token in _SUBJECTS else before
        if doers and speaker not in doers and verb.stem not in _SHARED:
            yield f'The summary gives "{verb.text}" to {speaker}, and the document to {min(doers)}'


def role_faults(sentence: str, earlier: Sequence[str], source: Source) -> Iterator[str]:
    """As in "The patient is a psychiatrist", from "your psychiatrist"."""
    if (subject := subject_of(sentence, earlier, source)) and (role := _ROLE.match(subject.rest)):
        mentions = re.findall(rf"(?i)(\S+) (\S+) {role[1]}\b", f". . {source.document}")
        if mentions and all(
            word.lower() in _DEFINITE and not _BEING.search(before) for before, word in mentions
        ):
            yield f'The summary calls {subject.speaker} "{role[1]}", who is someone else in the document'


def pronoun_faults(sentence: str, earlier: Sequence[str], source: Source) -> Iterator[str]:
    words = set(tokens_of(" ".join([*earlier, sentence])))
    has_both = words & {"he", "his", "him", "male"} and words & {"she", "her", "female"}
    if has_both and (subject := sole_subject(sentence, earlier, source)):
        yield f"The summary speaks of {subject.speaker} as male and as female"


def relative_faults(
    sentence: str, earlier: Sequence[str], source: Source, is_usual: Callable[[str], bool]
) -> Iterator[str]:
    """What the document says of a relative is given to another, or to someone who is no relative."""
    named = kin_in(sentence)
    stems = {word.stem for word in content_words(sentence) if not (word.text in named or is_usual(word.stem))}
    for passage in source.evidence(stems)[:1]:
        theirs = kin_in(passage.text)
        if named:
            is_other = not any(names & named and names & theirs for names in RELATIVES)
            is_other &= "family" not in named and bool(theirs := theirs - {"family"})
        else:
            has_subject = PRONOUN.match(sentence) or subject_of(sentence, earlier, source)
            is_own = len(stems & stems_in(" ".join(_OWN_CLAUSE.findall(passage.text)))) >= len(stems) / 2
            is_other = bool(theirs and has_subject and not (is_own or kin_in(" ".join(earlier))))
        if is_other and len(stems & passage.polarities.keys()) >= min(2, len(stems)):
            yield f'The document says this where it speaks of "{min(theirs)}"'


def question_faults(sentence: str, words: Sequence[Word], source: Source) -> Iterator[str]:
    """A question is copied as if it were its answer."""
    affirmed = {word.text for word in words if not (word.is_negated or word.is_asked)}
    for choice in _EITHER.finditer(sentence.lower()):
        endings = re.findall(rf"(?i)\b{choice[1]},? or {choice[2]}\b[^.?!\n]*{_UNAFFIRMED}?", source.document)
        if choice[1] in affirmed and endings and all(endings):
            yield f'The document only asks about "{choice[0]}"'
            return


def tense_faults(sentence: str, source: Source) -> Iterator[str]:
    if has_negation(sentence):
        return
    tokens = tokens_of(sentence)
    for verb in sorted(set(_USED_TO.findall(source.document))):
        goes_on = rf"(?i)\b(?:I|s?he|we|they|still|now|only) {verb}s?\b"
        if f"{verb}s" in tokens and not re.search(goes_on, source.document):
            yield f'The summary says "{verb}s" where the document says "used to {verb}"'
