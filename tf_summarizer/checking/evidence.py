"""A document as passages that can be cited, and the few that a sentence rests on."""

import dataclasses
import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from tf_summarizer.checking.figures import known_figures
from tf_summarizer.checking.words import answer_in, content_words, literal_words, tokens_of
from tf_summarizer.data.pieces import pieces_of

_SPEAKER = re.compile(r"[^\s:.?!][^\n:.?!]{0,30}:\s")
_OPENING = 2000  # characters
_MOST_PASSAGES = 3  # for one sentence


@dataclasses.dataclass(frozen=True)
class Passage:
    """About a sentence. In a dialogue, a question and its answer are one."""

    start: int
    end: int
    text: str
    space: str  # what follows it
    polarities: dict[str, set[bool]]  # for each stem: True if it is affirmed here, False if it is denied
    figures: set[str]
    turns: list[tuple[str, str]]  # who says each piece, and its words


def _turns(pieces: Sequence[str], speaker: str) -> list[tuple[str, str]]:
    """Who says each piece, and its words without that name. `speaker` goes on until another is named."""
    turns = []
    for piece in pieces:
        name = _SPEAKER.match(piece)
        speaker = name[0].rstrip()[:-1] if name else speaker
        turns.append((speaker, piece[name.end() :] if name else piece))
    return turns


def _with_answers(document: str) -> Iterator[tuple[int, list[str]]]:
    """Where each passage starts, and its pieces: one, or questions and the start of their answer."""
    start, held = 0, list[str]()
    for piece in pieces_of(document):
        if held and not _goes_on(held, piece):
            yield start, held
            start, held = start + sum(map(len, held)), []
        held.append(piece)
    yield start, held


def _goes_on(held: list[str], piece: str) -> bool:
    last = held[-1]
    is_question = last.rstrip().endswith("?") and len(held) < 4
    is_same_turn = not (last.endswith("\n") or _SPEAKER.match(piece) or piece.rstrip().endswith("?"))
    is_bare_answer = 1 < len(held) < 5 and len(last.split()) <= 3 and is_same_turn  # such as "Yes."
    is_cut_figure = len(held) < 8 and last[-3:-2].isdigit() and last.endswith(". ") and piece[:1].isdigit()
    return is_question or is_bare_answer or is_cut_figure


def _polarities(pieces: list[str], said: list[str]) -> dict[str, set[bool]]:
    """`said` is each piece without its speaker's name."""
    answer = next((answer_in(text) for text in said[1:] if not text.rstrip().endswith("?")), None)
    polarities: dict[str, set[bool]] = {
        word.stem: set() for piece in pieces for word in content_words(piece[:32])
    }
    for word in content_words(" . ".join(said)):
        polarity = False if word.is_negated else answer if word.is_asked else True
        polarities.setdefault(word.stem, set()).update(() if polarity is None else [polarity])
    return polarities


class Source:
    def __init__(self, document: str, language: str) -> None:
        self.document, self.passages = document, list[Passage]()
        self.inverted_index: dict[str, list[int]] = {}  # the passages that have each stem or figure
        self.turns = list[tuple[str, str]]()
        for start, pieces in _with_answers(document):
            whole = "".join(pieces)
            text = whole.rstrip()
            turns = _turns(pieces, self.turns[-1][0] if self.turns else "")
            passage = Passage(
                start,
                start + len(text),
                text,
                whole[len(text) :],
                _polarities(pieces, [said for _, said in turns]),
                known_figures(text, language),
                turns,
            )
            self.turns += turns
            for term in (*passage.polarities, *passage.figures):
                self.inverted_index.setdefault(term, []).append(len(self.passages))
            self.passages.append(passage)
        self.speakers = sorted({speaker for speaker, _ in self.turns} - {""})

    @functools.cached_property
    def figures(self) -> set[str]:
        return {figure for passage in self.passages for figure in passage.figures}

    @functools.cached_property
    def pairs(self) -> set[tuple[str, str]]:
        return set(itertools.pairwise(tokens_of(self.document)))

    @functools.cached_property
    def literal_words(self) -> set[str]:
        return literal_words(self.document)

    @functools.cached_property
    def interviewee(self) -> str | None:
        """Of two speakers, one who is asked questions and asks hardly any."""
        if len(self.speakers) != 2:
            return None
        asked = Counter(who for who, said in self.turns if said.rstrip().endswith("?"))
        quiet, asking = sorted(self.speakers, key=asked.__getitem__)
        return quiet if asked[asking] > 3 * asked[quiet] else None

    def has_sentence(self, sentence: str) -> bool:
        """Whole, since "chest pain." is also the end of "She denies chest pain."."""
        opening = r"(?:^|[.!?:][\"')”’]*\s)[\s\"'(“‘•*-]*"
        return sentence in self.document and bool(
            re.search(rf"(?m){opening}{re.escape(sentence)}(?:(?<!\w)|\s*(?:[.!?]|$))", self.document)
        )

    def having(self, term: str) -> list[Passage]:
        return [self.passages[index] for index in self.inverted_index.get(term, ())]

    def evidence(self, terms: set[str]) -> list[Passage]:
        """The best first. Each adds the most of the terms that are still wanted, weighed by rarity."""
        chosen, wanted = list[Passage](), terms & self.inverted_index.keys()
        while wanted and len(chosen) < _MOST_PASSAGES:
            gains: dict[int, float] = {}
            for term in sorted(wanted):
                rarity = math.log((1 + len(self.passages)) / len(self.inverted_index[term]))
                for index in self.inverted_index[term]:
                    gains[index] = gains.get(index, 0) + rarity
            chosen.append(self.passages[max(sorted(gains), key=gains.__getitem__)])
            wanted -= {*chosen[-1].polarities, *chosen[-1].figures}
        return chosen


def is_dialogue(text: str) -> bool:
    """Whether its start has turns of two speakers or more, and one of them speaks again."""
    names = [name[0] for name in map(_SPEAKER.match, pieces_of(text[:_OPENING])) if name]
    return 1 < len(set(names)) < len(names)
