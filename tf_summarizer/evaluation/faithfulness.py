"""Whether a document supports each sentence of its summary, after SummaC (Laban et al. 2022)."""

import functools
import itertools
import logging
import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from tf_summarizer.checking.checker import Checker
from tf_summarizer.checking.languages import is_english
from tf_summarizer.config import Config, Data
from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import split_sentences, without_markers
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.rouge import words
from tf_summarizer.results import OnProgress, Result, Table, no_progress
from tf_summarizer.runtime.console import progress_bar
from tf_summarizer.runtime.memory import needing_memory
from tf_summarizer.runtime.startup import start_tensorflow

if TYPE_CHECKING:
    from tf_summarizer.evaluation.entailment import Entailment

DEFAULT_MODEL = "facebook/bart-large-mnli"
_MOST_SENTENCES, _MOST_CHARACTERS = 4, 1400  # in a passage
_WINDOW_WORDS = 40
_ONLY_ENGLISH = "The faithfulness model reads only English."
log = logging.getLogger("tf_summarizer")
Support = list[dict[str, Any]]  # for each sentence: the `sentence`, its `score` from 0 to 100, its `evidence`


@functools.lru_cache(1)
def _model(name: str) -> "Entailment":
    start_tensorflow()
    from tf_summarizer.evaluation.entailment import Entailment

    return Entailment(name)


def _terms(text: str, language: str) -> set[Any]:
    own = words(text, language=language)
    return {*own, *itertools.pairwise(own)}


def _word_pairs(text: str) -> list[tuple[str, str]]:
    return list(itertools.pairwise(words(text, stem=False)))


def _in_windows(sentence: str) -> list[str]:
    """Speech with no stops is one long sentence, of which the model would read only the start."""
    own = sentence.split()
    if len(own) <= 2 * _WINDOW_WORDS:
        return [sentence]
    starts = range(len(own) - _WINDOW_WORDS, -_WINDOW_WORDS // 2, -_WINDOW_WORDS // 2)
    return [" ".join(own[max(start, 0) : start + _WINDOW_WORDS]) for start in reversed(starts)]


def passages(sentences: Sequence[str], document: str, language: str) -> list[list[str]]:
    """For each sentence: the document's sentence most like it, and that with the few that cover the rest.

    The model is slow, so it reads only these. A summary's sentence often draws on several far apart.
    """
    source = [part for sentence in split_sentences(document, language) for part in _in_windows(sentence)]
    bags = [_terms(sentence, language) for sentence in source]
    rarity = {
        term: math.log((1 + len(bags)) / count)
        for term, count in Counter(t for bag in bags for t in bag).items()
    }
    found = []
    for sentence in sentences:
        wanted, chosen = _terms(sentence, language), list[int]()
        while source and len(chosen) < _MOST_SENTENCES:
            gains = [math.fsum(rarity[term] for term in bag & wanted) for bag in bags]
            best = gains.index(max(gains))
            if chosen and (
                not gains[best] or sum(len(source[each]) for each in (*chosen, best)) > _MOST_CHARACTERS
            ):
                break
            chosen.append(best)
            wanted -= bags[chosen[-1]]
        joined = " ".join(source[index] for index in sorted(chosen))
        found.append(list(dict.fromkeys([source[chosen[0]], joined])) if chosen else [])
    return found


@needing_memory("checking faithfulness", "Free the device, or unset monitor.faithfulness_model.")
def support_of(
    summaries: Sequence[str], documents: Sequence[str], model: str, language: str, on_progress: OnProgress
) -> list[Support | None]:
    """None for a document that the model cannot read."""
    readable = [is_english(document, language) for document in documents]
    if not any(readable):
        return [None] * len(documents)
    sentences = [
        split_sentences(without_markers(summary), language) if is_readable else []
        for summary, is_readable in zip(summaries, readable, strict=True)
    ]
    shortlists = [passages(*pair, language) for pair in zip(sentences, documents, strict=True)]
    pairs = list(
        dict.fromkeys(
            (passage, sentence)
            for own, lists in zip(sentences, shortlists, strict=True)
            for sentence, shortlist in zip(own, lists, strict=True)
            for passage in shortlist
        )
    )
    with progress_bar("Checking faithfulness", len(pairs), unit="passage") as bar:
        found = _model(model).probabilities(pairs, lambda count: (bar.update(count), on_progress(0)))
    chances = dict(zip(pairs, found.tolist(), strict=True))

    def judged(sentence: str, shortlist: list[str], known: set[tuple[str, str]]) -> dict[str, Any]:
        if not shortlist:
            return {"sentence": sentence, "score": 0.0, "evidence": ""}
        entailments, contradictions = zip(*(chances[passage, sentence] for passage in shortlist), strict=True)
        # The model misses many sentences that are spliced from true pieces, and word pairs show those.
        copied = fmean([pair in known for pair in _word_pairs(sentence)] or [0])
        score = 100 * (1 + fmean(entailments) - fmean(contradictions) + copied) / 3
        return {
            "sentence": sentence,
            "score": round(score, 2),
            "evidence": shortlist[entailments.index(max(entailments))],
        }

    return [
        list(map(functools.partial(judged, known=set(_word_pairs(document))), own, lists))
        if is_readable
        else None
        for own, lists, document, is_readable in zip(sentences, shortlists, documents, readable, strict=True)
    ]


def mean_score(support: Support | None) -> float:
    """An empty summary gets 0, so that a monitor cannot come to prefer saying nothing."""
    return fmean(each["score"] for each in support) if support else 0.0


def checked(
    records: Sequence[Record],
    results: Sequence[Result],
    checker: Checker,
    config: Config,
    on_progress: OnProgress = no_progress,
) -> list[Result]:
    """The results with their `support` and `doubts`. An entailment model scores it, if the config has one."""
    found: list[Support | None] = [None] * len(results)
    if model := config.monitor.faithfulness_model:
        texts = [result.summary for result in results], [record["document"] for record in records]
        found = support_of(*texts, model, checker.language, on_progress)
        if None in found:
            log.warning("%s So %d of the summaries have no score.", _ONLY_ENGLISH, found.count(None))
    return [
        checker.checked(record, result, [each["score"] for each in own] if own else None)
        for record, result, own in zip(records, results, found, strict=True)
    ]


def faithfulness(
    summaries: str | Sequence[str],
    documents: str | Sequence[str],
    model: str = DEFAULT_MODEL,
    *,
    language: str = "en",
) -> Table:
    """A row for each summary, with its `faithfulness` from 0 to 100, and each sentence's `support`.

    Two thirds of it are entailment less contradiction, and one third is word pairs that the document has.
    """
    summaries, documents = (
        [each] if isinstance(each, str) else list(each) for each in (summaries, documents)
    )
    if len(summaries) != len(documents) or not all(
        isinstance(text, str) for text in (*summaries, *documents)
    ):
        raise InputError(
            f"There are {len(summaries)} summaries and {len(documents)} documents. Give a text for each."
        )
    found = support_of(summaries, documents, model, Data(language=language).language, lambda _: None)
    return Table(
        {"faithfulness": None, "support": None, "reason": _ONLY_ENGLISH}
        if own is None
        else {"faithfulness": mean_score(own), "support": own}
        for own in found
    )
