"""Judging a summary against its document, a sentence at a time, with no model."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from tf_summarizer.checking.corrections import corrected
from tf_summarizer.checking.evidence import Passage, Source
from tf_summarizer.checking.faults import figure_faults, negation_faults, opposite_faults, rival_faults
from tf_summarizer.checking.figures import stated_figures
from tf_summarizer.checking.languages import is_english
from tf_summarizer.checking.lexicon import Lexicon, chance_of, request_term
from tf_summarizer.checking.mixups import (
    pronoun_faults,
    question_faults,
    relative_faults,
    role_faults,
    speaker_faults,
    splice_faults,
    tense_faults,
)
from tf_summarizer.checking.people import kin_in, with_earlier
from tf_summarizer.checking.words import content_words, stems_in, tokens_of
from tf_summarizer.config import Config
from tf_summarizer.data.numbers import in_digits
from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import split_sentences, without_markers
from tf_summarizer.pretrained.description import DataStats
from tf_summarizer.results import Result

_ONLY_ENGLISH = "Only English can be judged."
_SUPPORTED, _ENTAILED = 50, 60  # a sentence is doubted below this score of ours, or of an entailment model
_MOST_NOVEL = 0.5  # of its words. A long paraphrase has a low score too, but keeps many of the document's.
# A sentence's risk: for each novel word, for its share of new word pairs, and for each fault.
_WORD_RISK, _PAIR_RISK, _FAULT_RISK = 0.2, 0.3, 0.8
_EXPECTED, _LEAST_CHANCE = 0.3, 0.005  # chances of an added word, between which its surprise runs from 0 to 1
_USUAL = 0.04  # the share of the summaries that add a word, for it to be theirs and not the document's
_COPIED, _PASTED = 0.3, 0.5  # the most of a sentence's word pairs that are new, for it to count as that
_UNEXPECTED = 0.9  # a word's surprise
_COVERED = 0.05  # the least chance of a usual request, for a document that covers it
_LOOP = re.compile(r"(?s)(?=\S*[^\W\d])(\b.{4,120}?)\1\1")
_STOPS = {
    "max_length": "It was cut at the length limit.",
    "refused": "The model refused to write it.",
    "too_long": "The document is too long for the model.",
    "error": "The model gave an error.",
}
# These say how to write, so a document need not have them.
_INSTRUCTING = stems_in(
    "summarize summarise summary describe explain list give write tell say said think thought discuss "
    "discussion happen tl dr tldr "
    "talk whole overall general main key point topic brief briefly short one two three sentence word bullet "
    "paragraph line title headline plain simple language please document text meeting conversation article "
    "paper"
)
# These tell that something was said, and not what, so they need no support either.
_REPORTING = stems_in(
    "ask answer respond reply say said tell told state mention note explain describe express discuss suggest "
    "advise propose offer request inquire agree acknowledge confirm clarify emphasize highlight cite reveal "
    "inform assure reassure remind conclude conversation dialogue speaker including regarding"
)


def _quoted(sentence: str) -> str:
    return f'"{sentence}"' if len(sentence) <= 70 else f'"{sentence[:60].rstrip()} [...]"'


@dataclasses.dataclass(frozen=True)
class Judgement:
    sentence: str
    score: float | None  # from 0 to 100; None in a language that cannot be judged
    evidence: Sequence[Passage]
    faults: Sequence[str] = ()  # what is plainly wrong with it
    is_weak: bool = False

    def doubts(self) -> list[str]:
        return list(self.faults) or ["Little in the document supports this"] * self.is_weak

    def support(self) -> dict[str, Any]:
        passages = sorted(self.evidence, key=lambda passage: passage.start)
        notes = {"doubts": self.doubts(), "reason": self.score is None and _ONLY_ENGLISH}
        return {
            "sentence": self.sentence,
            "score": self.score,
            "evidence": "\n".join(passage.text for passage in passages),
            "passages": [[passage.start, passage.end] for passage in passages],
        } | {name: note for name, note in notes.items() if note}


@dataclasses.dataclass(frozen=True)
class Checker:
    language: str = "en"
    lexicon: Lexicon = dataclasses.field(default_factory=dict)
    requests: Sequence[str] | None = None  # those that the model learned, if there are few kinds

    @classmethod
    def of(cls, config: Config, stats: DataStats | None = None) -> "Checker | None":
        """None if the text is not meant to say what its input does, as a reply or a translation is not."""
        stats = stats or DataStats()
        return (
            cls(config.data.language, stats.lexicon or {}, stats.requests)
            if config.model.summarizes
            else None
        )

    def _surprise(self, stem: str, source: Source) -> float:
        """From 0 for a word that the document has or leads one to expect, to 1 for a novel one."""
        if stem in source.inverted_index or stem in _REPORTING:
            return 0.0
        chance = min(max(chance_of(stem, self.lexicon, source.inverted_index), _LEAST_CHANCE), _EXPECTED)
        return math.log(_EXPECTED / chance) / math.log(_EXPECTED / _LEAST_CHANCE)

    def _is_usual(self, stem: str) -> bool:
        """Whether summaries use it whatever their document says."""
        return stem in _REPORTING or self.lexicon.get(stem, {}).get("", 0) >= _USUAL

    def _copying_faults(self, sentence: str, new_pairs: float, source: Source) -> Iterator[str]:
        """Only for text that follows the document's wording. A paraphrase rightly adds and gathers words."""
        words = [word for word in content_words(sentence) if len(word.text) > 2]  # not the end of "4th"
        others = [word for word in words if not kin_in(word.text)]  # "mother" may stand for "mom"
        novel = [word.text for word in others if self._surprise(word.stem, source) > _UNEXPECTED]
        if novel and new_pairs <= _COPIED:
            yield f'The summary puts "{novel[0]}" among words that it copies'
        if new_pairs <= _PASTED and all(
            self._is_usual(word.stem) or source.having(word.stem) for word in words
        ):
            yield from splice_faults(sentence, source, self._is_usual)

    def _judged(self, sentence: str, earlier: Sequence[str], source: Source, can_judge: bool) -> Judgement:
        text, words = in_digits(sentence, self.language, least=4), content_words(sentence)
        stems = {word.stem for word in words}
        evidence = source.evidence(stems | {figure.value for figure in stated_figures(text)})
        faults = list(figure_faults(text, source, self.language))
        if not can_judge:
            return Judgement(sentence, None, evidence, faults)
        if source.has_sentence(sentence):
            return Judgement(sentence, 100.0, evidence)
        pairs = list(itertools.pairwise(tokens_of(sentence)))
        new_pairs = sum(pair not in source.pairs for pair in pairs) / max(len(pairs), 1)
        faults += [
            *negation_faults(words, source),
            *opposite_faults(sentence, source),
            *rival_faults(sentence, earlier),
            *pronoun_faults(sentence, earlier, source),
            *speaker_faults(sentence, earlier, source),
            *role_faults(sentence, earlier, source),
            *relative_faults(sentence, earlier, source, self._is_usual),
            *(question_faults(sentence, words, source) if stems.isdisjoint(_REPORTING) else ()),
            *tense_faults(sentence, source),
            *self._copying_faults(text, new_pairs, source),
        ]
        surprise = math.fsum(self._surprise(stem, source) for stem in stems)
        risk = _WORD_RISK * surprise + _PAIR_RISK * new_pairs + _FAULT_RISK * len(faults)
        score = round(100 * math.exp(-risk), 2)
        is_weak = score < _SUPPORTED and surprise > _MOST_NOVEL * len(stems)
        return Judgement(sentence, score, evidence, faults, is_weak)

    def judge(self, summary: str, source: Source) -> list[Judgement]:
        can_judge = is_english(source.document, self.language)
        sentences = split_sentences(without_markers(summary), self.language)
        return [self._judged(*each, source, can_judge) for each in with_earlier(sentences)]

    def _request_doubts(self, request: str, source: Source) -> Iterator[str]:
        subjects = stems_in(request) - _INSTRUCTING
        if self.requests and request not in self.requests:
            yield f"The model was not trained for the request {_quoted(request)}."
        elif self.requests:
            term = request_term(request)
            has_cues = max(self.lexicon.get(term, {}).values(), default=0) > 2 * _COVERED
            if has_cues and chance_of(term, self.lexicon, source.inverted_index) < _COVERED:
                yield f"The document does not seem to cover the request {_quoted(request)}."
        elif (
            subjects
            and subjects.isdisjoint(source.inverted_index)
            and is_english(source.document, self.language)
        ):
            yield f"The document does not seem to cover the request {_quoted(request)}."

    def corrected(self, record: Record, result: Result) -> Result:
        """Each correction is a doubt too, so that none is silent."""
        if not is_english(record["document"], self.language):
            return result
        summary, changes = corrected(result.summary, Source(record["document"], self.language))
        return dataclasses.replace(result, summary=summary, doubts=changes or None)

    def checked(self, record: Record, result: Result, entailed: Sequence[float] | None = None) -> Result:
        """With its `support` and its `doubts`. `entailed` is a model's score for each sentence."""
        source = Source(record["document"], self.language)
        judgements = self.judge(result.summary, source)
        if entailed is not None:
            pairs = zip(judgements, entailed, strict=True)
            judgements = [
                dataclasses.replace(each, score=score, is_weak=score < _ENTAILED) for each, score in pairs
            ]
        firsts: dict[str, str] = {}  # a wrong "she" in every sentence is one doubt
        for each in judgements:
            for doubt in each.doubts():
                firsts.setdefault(
                    doubt if each.faults else each.sentence, f"{doubt}: {_quoted(each.sentence)}"
                )
        doubts = [*(result.doubts or ()), *firsts.values()]
        if result.stop_reason in _STOPS or not judgements:
            doubts.append(_STOPS.get(result.stop_reason, "It is empty."))
        if (loop := _LOOP.search(result.summary)) and loop[0] not in source.document:
            doubts.append(f"It loops on {_quoted(loop[1].strip())}.")
        if request := record.get("request"):
            doubts += self._request_doubts(request, source)
        support = [each.support() for each in judgements]
        return dataclasses.replace(result, support=support, doubts=list(dict.fromkeys(doubts)))

    def doubts(self, record: Record, summary: str) -> list[str]:
        """About a text that no search wrote, such as a reference."""
        return self.checked(record, Result(id="", summary=summary, stop_reason="end")).doubts or []
