"""What training would read, cut and skip, and what looks wrong with it."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from tf_summarizer.checking.checker import Checker
from tf_summarizer.checking.faults import LACKS_FIGURE
from tf_summarizer.checking.lexicon import learn_lexicon
from tf_summarizer.config import Config
from tf_summarizer.data.batching import chunks
from tf_summarizer.data.corpus import Scan
from tf_summarizer.data.prompts import UNLIMITED
from tf_summarizer.data.reading import Record
from tf_summarizer.data.requests import without_request
from tf_summarizer.data.sentences import sentences_of
from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.data.vocabulary import shown
from tf_summarizer.evaluation.baselines import baseline_texts, usual_sentence_count
from tf_summarizer.evaluation.oracle import oracle_indices
from tf_summarizer.evaluation.rouge import ROUGE_NAMES, rouge, words
from tf_summarizer.families.registry import spec_of
from tf_summarizer.families.spec import Spec
from tf_summarizer.pretrained.description import Pretrained

_ABOUT_ADDING = " A model that writes gets tokens for those in its training data."
_CUT_SAMPLE = 50  # cut documents whose oracle sentences are looked for
_PERCENTILES = {"p5": 5, "p50": 50, "p95": 95, "max": 100}
# By the share of the summaries' word pairs that the documents have. News highlights reach about 0.5,
# one-line summaries of papers 0.4, and summaries of dialogues 0.2.
_VERDICTS = (
    (
        0.45,
        "extractive",
        "summaries mostly reuse the documents' wording, so choosing or copying sentences suits it",
    ),
    (
        0.3,
        "either",
        "summaries mix copied and new wording, so extractive and abstractive models can both do well",
    ),
    (
        0.0,
        "abstractive",
        "summaries are mostly in new words, so it needs a model that writes, such as Seq2Seq",
    ),
)


class _Lengths:
    def __init__(self, tokenizer: Tokenizer, limit: int | None) -> None:
        self._tokenizer, self._limit = tokenizer, limit or 0
        self._lengths: list[int] = []
        self._unknown, self._unknown_characters = 0, Counter[str]()

    def add(self, texts: Sequence[str], rows: Sequence[np.ndarray]) -> list[bool]:
        """`rows` are the texts' uncut ids. Returns which of them are cut."""
        for text, ids in zip(texts, rows, strict=True):
            self._lengths.append(len(ids))
            self._unknown += int(np.sum(ids == self._tokenizer.unknown))
            self._unknown_characters.update(self._tokenizer.unreadable(text))
        return [length > self._limit for length in self._lengths[-len(texts) :]]

    def summary(self) -> dict[str, Any]:
        lengths = np.array(self._lengths)
        return {
            "tokens": {name: int(np.percentile(lengths, share)) for name, share in _PERCENTILES.items()},
            "limit": self._limit,
            "rows_cut": float(np.mean(lengths > self._limit)),
            "tokens_cut": float(np.maximum(lengths - self._limit, 0).sum() / lengths.sum()),
            "unknown_rate": self._unknown / int(lengths.sum()),
            "unknown_characters": [character for character, _ in self._unknown_characters.most_common()],
        }


def inspect(
    scan: Scan,
    records: Iterable[Record],
    config: Config,
    pretrained: Pretrained,
    training: Scan | None = None,
) -> dict[str, Any]:
    """Counts come from `scan`, lengths from `records`, and overlap is with the `training` scan."""
    spec = spec_of(config.model).unwrapped(pretrained)
    documents = _Lengths(pretrained.tokenizer, config.data.max_source_length)
    summaries = _Lengths(pretrained.writer.tokenizer, config.data.max_target_length)
    prompter, measured, inverted = spec.prompter(pretrained, UNLIMITED), 0, 0
    cut: list[Record] = []
    for chunk in chunks(records, 256):
        is_cut = documents.add(
            [record["document"] for record in chunk], [each.ids for each in prompter.prompts(chunk)]
        )
        cut += list(itertools.compress(chunk, is_cut))[: _CUT_SAMPLE - len(cut)]
        texts = [record["summary"] for record in chunk]
        summaries.add(texts, [each.ids for each in pretrained.writer.tokenizer.encode(texts, UNLIMITED)])
        measured += len(chunk)
        inverted += sum(len(record["summary"]) > len(record["document"]) for record in chunk)
    report, keys = scan.report, np.array(scan.keys)
    findings = {
        "read": report.read,
        "kept": report.kept,
        "skipped": report.skipped,
        "problems": report.problems,
        "columns": report.columns,
        "notes": report.notes,
        "measured_rows": measured,
        "documents": documents.summary(),
        "summaries": summaries.summary(),
        "duplicates": len(keys) - len(np.unique(keys)),
        "also_in_training": None if training is None else int(np.isin(keys, np.array(training.keys)).sum()),
        "summary_longer_than_document": inverted / measured,
        "oracle_sentences_cut": _oracle_loss(cut, config, spec, pretrained.tokenizer)
        if config.model.summarizes and config.data.long_documents == "truncate"
        else None,
    }
    return findings | {"warnings": report.warnings + _warnings(findings, config, pretrained)}


def _oracle_loss(records: Sequence[Record], config: Config, spec: Spec, tokenizer: Tokenizer) -> float | None:
    """In documents that are cut, the share of the oracle's sentences that lie past the limit."""
    lost: list[bool] = []
    language = config.data.language
    for record in records:
        sentences = sentences_of(record, language)
        ends = np.cumsum([len(ids) + 2 * spec.marks_sentences for ids in tokenizer.split(sentences)])
        count = config.decode.num_sentences or usual_sentence_count([record], language)
        lost += [
            ends[index] > config.data.max_source_length
            for index in oracle_indices(sentences, record["summary"], count, stem=True, language=language)
        ]
    return fmean(lost) if lost else None


def _more_room(key: str, lengths: dict[str, Any], config: Config, pretrained: Pretrained) -> str:
    """A change that this model can take."""
    limit = (pretrained if key == "max_source_length" else pretrained.writer).max_length
    if (wanted := min(lengths["tokens"]["p95"], limit)) > lengths["limit"]:
        return f"A new run can take --set data.{key}={wanted}."
    if key == "max_source_length" and config.model.summarizes:
        return "That is the model's limit. With data.long_documents unset, it chooses what to read."
    return "That is the model's limit."


def _warnings(findings: dict[str, Any], config: Config, pretrained: Pretrained) -> list[str]:
    warnings = []
    if config.model.summarizes and findings["summary_longer_than_document"] > 0.7:
        warnings.append(
            f"{findings['summary_longer_than_document']:.0%} of summaries are longer than their documents, "
            "so the columns may be swapped. Set data.source_column and data.target_column."
        )
    for side, key in (("documents", "max_source_length"), ("summaries", "max_target_length")):
        if side == "summaries" and not config.model.writes_text:
            continue
        lengths = findings[side]
        if lengths["rows_cut"] > 0.1 and (side == "summaries" or config.data.long_documents == "truncate"):
            warnings.append(
                f"{lengths['rows_cut']:.0%} of {side} are cut at {lengths['limit']} tokens. "
                + _more_room(key, lengths, config, pretrained)
            )
        if characters := lengths["unknown_characters"]:
            remedy = _ABOUT_ADDING if config.data.extend_vocabulary else ""
            if lengths["unknown_rate"] > 0.02 and sum(map(str.isalpha, characters)) > len(characters) / 2:
                remedy = (
                    f" {lengths['unknown_rate']:.0%} of the tokens are unknown to the tokenizer, so choose a "
                    "model.pretrained that knows this language."
                )
            warnings.append(
                f"The tokenizer cannot read these characters in the {side}: {shown(characters)}.{remedy}"
            )
    if findings["duplicates"] > 0.05 * findings["kept"]:
        warnings.append(
            f"{findings['duplicates']} documents repeat an earlier one. Remove them unless that is meant."
        )
    if findings["also_in_training"]:
        warnings.append(
            f"{findings['also_in_training']} of these documents are also in the training data, "
            "which flatters scores."
        )
    return warnings


def suitability(records: Sequence[Record], config: Config) -> dict[str, Any]:
    """Lead and oracle ROUGE, and which kind of model they speak for."""
    language = config.data.language
    count = config.decode.num_sentences or usual_sentence_count(records, language)
    baselines = {}
    for name, texts in baseline_texts(records, count, language).items():
        rows = [
            rouge(text, record["references"], language) for text, record in zip(texts, records, strict=True)
        ]
        baselines[name] = {score: fmean(row[score] for row in rows) for score in ROUGE_NAMES}
    copied = fmean(_copied_bigrams(record, language) for record in records)
    _, kind, reason = next(verdict for verdict in _VERDICTS if copied >= verdict[0])
    return {
        "baselines": baselines,
        "baseline_sentences": count,
        "baseline_rows": len(records),
        "copied_bigrams": copied,
        "suits": kind,
        "reason": reason,
    }


def invention(records: Sequence[Record], config: Config) -> dict[str, float]:
    """The shares of the summaries that have a figure which their document lacks, and that have any doubt."""
    checker = Checker(config.data.language, learn_lexicon(records))
    doubts = [checker.doubts(without_request(record), record["summary"]) for record in records]
    return {
        "summaries_with_new_figures": fmean(
            any(each.startswith(LACKS_FIGURE) for each in own) for own in doubts
        ),
        "summaries_doubted": fmean(map(bool, doubts)),
    }


def _copied_bigrams(record: Record, language: str) -> float:
    summary, document = (
        set(itertools.pairwise(words(record[side], language=language))) for side in ("summary", "document")
    )
    return len(summary & document) / max(len(summary), 1)


def describe(findings: dict[str, Any]) -> list[str]:
    """The findings as lines of text, without the warnings."""
    lines = [
        f"{findings['read']} rows read, {findings['kept']} kept, {findings['skipped']} skipped, "
        f"{findings['duplicates']} duplicate documents"
    ]
    lines += [f"  columns: {columns}" for columns in findings["columns"]]
    lines += [f"  skipped {problem}" for problem in findings["problems"]] + [
        f"  {note}" for note in findings["notes"]
    ]
    sampled = (
        f" (a sample of {findings['measured_rows']})" if findings["measured_rows"] < findings["kept"] else ""
    )
    for side in ("documents", "summaries"):
        lengths = findings[side]
        lines.append(
            "  {side}{sampled}: median {p50} tokens, 5% under {p5}, 5% over {p95}, longest {max}; ".format(
                side=side, sampled=sampled, **lengths["tokens"]
            )
            + f"{lengths['rows_cut']:.1%} over {lengths['limit']}; "
            f"{lengths['unknown_rate']:.2%} unknown tokens"
        )
    if findings["oracle_sentences_cut"] is not None:
        lines.append(
            f"  in cut documents, {findings['oracle_sentences_cut']:.0%} of the oracle's sentences lie past "
            "the limit"
        )
    if "summaries_doubted" in findings:
        lines.append(
            f"  {findings['summaries_with_new_figures']:.0%} of the summaries have a figure that their "
            "document "
            f"lacks, and {findings['summaries_doubted']:.0%} are doubted for any reason"
        )
    if "baselines" in findings:
        for name, scores in findings["baselines"].items():
            figures = " / ".join(f"{scores[score]:.1f}" for score in ("rouge1", "rouge2", "rougeLsum"))
            lines.append(
                f"  {name}-{findings['baseline_sentences']} ROUGE-1/2/Lsum on {findings['baseline_rows']} "
                f"rows: {figures}"
            )
        lines.append(f"  extractive or abstractive: {findings['suits']}; {findings['reason']}")
    return lines
