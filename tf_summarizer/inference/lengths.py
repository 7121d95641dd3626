"""Length control: about `decode.words` words, in whole sentences.

A model that is forced to go on invents. So a short summary grows by summarizing what it has not used yet.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

from tf_summarizer.checking.checker import Checker
from tf_summarizer.checking.evidence import Source
from tf_summarizer.checking.words import stems_in
from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import count_words, is_finished, without_unfinished_sentence
from tf_summarizer.inference.repeats import sentences_in
from tf_summarizer.passages.excerpts import Excerpt
from tf_summarizer.results import Result

_ENOUGH = 0.85  # of the words asked for
_MOST_ROUNDS = 12
_MOST_IDLE_ROUNDS = 2  # in a row, that add nothing


def _nearest(sentences: Sequence[str], target_words: int) -> str:
    totals = list(itertools.accumulate(map(count_words, sentences)))
    count = 1 + min(range(len(totals)), key=lambda index: abs(totals[index] - target_words), default=0)
    return "".join(sentences[:count]).strip()


def _merged(ranges: Sequence[list[int]]) -> list[list[int]]:
    merged: list[list[int]] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return merged


class _SummaryExtender:
    """A summary, and the passages of its document that it has not used."""

    def __init__(self, record: Record, first: Result, checker: Checker) -> None:
        self._record, self._first, self._checker = record, first, checker
        self._source = Source(record["document"], checker.language)
        self._unused = {passage.start: passage for passage in self._source.passages}
        self._read, self._idle_rounds = first.passages, 0
        self._sentences = self._whole_sentences(first)
        self._use(first.summary)

    def _whole_sentences(self, result: Result) -> list[str]:
        if result.stop_reason != "max_length":
            return sentences_in(result.summary)
        text = without_unfinished_sentence(result.summary, self._checker.language)
        return sentences_in(text) if text != result.summary or is_finished(text) else []

    def _use(self, summary: str) -> None:
        for judgement in self._checker.judge(summary, self._source):
            for passage in judgement.evidence:
                self._unused.pop(passage.start, None)

    def wants_more(self, target_words: int) -> bool:
        is_short = sum(map(count_words, self._sentences)) < _ENOUGH * target_words
        return is_short and bool(self._unused) and self._idle_rounds < _MOST_IDLE_ROUNDS

    def rest(self) -> Record:
        texts = (passage.text + passage.space for passage in self._unused.values())
        return Excerpt.of(self._record, "".join(texts), 0).record

    def add(self, more: Result) -> None:
        """`more` is the summary of `rest`. A doubted sentence is left out, as is one with little new."""
        self._idle_rounds += 1
        self._note_what_was_read(more.passages)
        for sentence in self._whole_sentences(more):
            stems, judgements = stems_in(sentence), self._checker.judge(sentence, self._source)
            is_new = all(3 * len(stems - stems_in(each)) > len(stems) for each in self._sentences)
            if is_new and not any(each.doubts() for each in judgements):
                has_lines = "\n" in self._first.summary + more.summary
                if self._sentences:
                    self._sentences[-1] = self._sentences[-1].rstrip() + ("\n" if has_lines else " ")
                self._sentences.append(sentence)
                self._idle_rounds = 0
        self._use(more.summary)

    def _note_what_was_read(self, ranges: list[list[int]] | None) -> None:
        place = 0
        for passage in self._unused.values() if self._read else ():
            end = place + len(passage.text + passage.space)
            if ranges is None or any(
                start < place + len(passage.text) and place < stop for start, stop in ranges
            ):
                self._read = [*(self._read or ()), [passage.start, passage.end]]
            place = end

    def result(self, target_words: int) -> Result:
        summary = _nearest(self._sentences, target_words) or self._first.summary
        reason = self._first.stop_reason if self._first.summary.strip() in summary else "end"
        return dataclasses.replace(
            self._first, summary=summary, stop_reason=reason, passages=self._read and _merged(self._read)
        )


def of_length(
    target_words: int,
    records: Sequence[Record],
    results: Sequence[Result],
    checker: Checker,
    summarize: Callable[[list[Record]], list[Result]],
) -> list[Result]:
    """The `results`, with about `target_words` words each, or fewer if a document has no more to give."""
    summaries = [
        _SummaryExtender(record, result, checker) for record, result in zip(records, results, strict=True)
    ]
    for _ in range(_MOST_ROUNDS):
        if short := [each for each in summaries if each.wants_more(target_words)]:
            for each, more in zip(short, summarize([each.rest() for each in short]), strict=True):
                each.add(more)
    return [each.result(target_words) for each in summaries]
