"""The one evaluate function, which the monitor, the commands and notebooks all use."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from tf_summarizer.checking.checker import Checker
from tf_summarizer.config import Config, Data, Monitor
from tf_summarizer.data.reading import Record
from tf_summarizer.data.requests import kinds_of
from tf_summarizer.data.sentences import without_markers
from tf_summarizer.display import markup
from tf_summarizer.display.tables import html_table, text_table
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation import statistics
from tf_summarizer.evaluation.baselines import baseline_texts, usual_sentence_count
from tf_summarizer.evaluation.bertscore import BertScorer, scorer_for
from tf_summarizer.evaluation.bleu import bleu
from tf_summarizer.evaluation.faithfulness import checked, mean_score
from tf_summarizer.evaluation.rouge import ROUGE_NAMES, rouge, stemmer
from tf_summarizer.evaluation.user_metrics import Metrics, user_scores
from tf_summarizer.results import OnProgress, Result, Table
from tf_summarizer.runtime.console import on_screen

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger("tf_summarizer")
_SCORES = (*ROUGE_NAMES, "bertscore")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Scores of text run from 0 to 100. A family's own measures, such as a VAE's KL, have their own units.

    `scores` also has the draft's, as `draft_rouge1` and so on, where there is a draft. `intervals` are 95%.
    `outputs` describes the text: the shares that are distinct, empty, capped in length, from a cut source or
    doubted, and the share of the references that are doubted.
    """

    scores: dict[str, float]
    intervals: dict[str, list[float]]
    baselines: dict[str, dict[str, float]]
    outputs: dict[str, float]
    settings: dict[str, Any]
    rows: Table = dataclasses.field(repr=False)
    by_request: dict[str, dict[str, float]] = dataclasses.field(
        default_factory=dict
    )  # if there are few kinds
    caveat: str | None = None  # why these rows flatter the model, if they do

    def to_dict(self) -> dict[str, Any]:
        """Everything but the rows."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.repr}

    def compare(self, other: "Evaluation") -> dict[str, dict[str, Any]]:
        """For each score: this less `other`, a 95% interval, and a paired test's p-value."""
        if [row["references"] for row in self.rows] != [row["references"] for row in other.rows]:
            raise InputError(
                "A paired test needs the same examples in the same order. Evaluate both on one file."
            )
        shared = [name for name in _SCORES if name in self.scores and name in other.scores]
        if self.settings["bertscore"] != other.settings["bertscore"] and "bertscore" in shared:
            log.warning(
                "BERTScore is not compared, because the two evaluations used different settings for it."
            )
            shared.remove("bertscore")
        if self.settings.get("faithfulness") and self.settings["faithfulness"] == other.settings.get(
            "faithfulness"
        ):
            shared.append("faithfulness")
        return {
            name: statistics.paired_test([row[name] for row in self.rows], [row[name] for row in other.rows])
            for name in shared
        }

    def doubted(self, share: str = "doubted") -> dict[str, str]:
        """A table's cell for this share of `outputs`, if the text was checked."""
        return {"doubted": f"{self.outputs[share]:.0%}"} if share in self.outputs else {}

    def shares(self) -> str:
        """Those of `outputs` that the table lacks."""
        shares = {name: share for name, share in self.outputs.items() if not name.startswith("doubted")}
        return ", ".join(f"{share:.0%} {name.replace('_', ' ')}" for name, share in shares.items())

    def plot(self) -> "Figure":
        """The scores beside the draft's and the baselines'."""
        from tf_summarizer.display.plots import plot_scores

        rows = {row[""]: row for row in self._table() if isinstance(row.get("rouge1"), float)}
        return plot_scores(rows, [name for name in _SCORES if name in self.scores])

    def _table(self) -> list[dict[str, Any]]:
        names = [name for name in _SCORES if name in self.scores]
        rows: dict[str, dict[str, Any]] = {
            "model": {name: self.scores[name] for name in names} | self.doubted()
        }
        intervals = {
            name: "{:.1f}-{:.1f}".format(*self.intervals[name]) for name in names if name in self.intervals
        }
        rows |= {"95% interval": intervals} if intervals else {}
        if "draft_rouge1" in self.scores:
            rows["draft"] = {name: self.scores[f"draft_{name}"] for name in names}
        rows |= {
            f"{name}-{self.settings['baseline_sentences']}": scores for name, scores in self.baselines.items()
        }
        rows |= {"the references": shown} if (shown := self.doubted("doubted_references")) else {}
        return [{"": label, **values} for label, values in rows.items()]

    def _measures(self) -> list[dict[str, float]]:
        """A table of the scores that the main one lacks, if there are any."""
        measures = {
            name: value for name, value in self.scores.items() if name.removeprefix("draft_") not in _SCORES
        }
        return [measures] if measures else []

    def _tables(self) -> list[list[dict[str, Any]]]:
        requests = [{"request": request, **scores} for request, scores in self.by_request.items()]
        return [table for table in (self._table(), self._measures(), requests) if table]

    def __str__(self) -> str:
        def show(value: Any) -> str:
            return (
                ", ".join(f"{name}={item}" for name, item in value.items())
                if isinstance(value, dict)
                else str(value)
            )

        settings = [f"{name}: {show(value)}" for name, value in self.settings.items() if value is not None]
        tables = [text_table(table) + "\n" for table in self._tables()]
        return "\n".join(
            [*tables, *([self.caveat, ""] if self.caveat else []), f"outputs: {self.shares()}", *settings]
        )

    def html(self) -> str:
        tables = "".join(html_table(table, len(table)) for table in self._tables())
        return tables + (markup.tag("p", self.caveat) if self.caveat else "")

    _repr_html_ = html


def _score_rows(
    candidates: Sequence[str],
    references: Sequence[Sequence[str]],
    scorer: BertScorer | None,
    on_progress: OnProgress,
    language: str,
) -> list[dict[str, float]]:
    rows = [
        rouge(candidate, texts, language) for candidate, texts in zip(candidates, references, strict=True)
    ]
    if scorer is not None:
        for row, value in zip(rows, scorer.score(candidates, references, on_progress), strict=True):
            row["bertscore"] = value
    return rows


def _means(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


def _by_request(
    records: Sequence[Record], rows: Sequence[Mapping[str, float]]
) -> dict[str, dict[str, float]]:
    groups = {
        kind: [row for row, record in zip(rows, records, strict=True) if record.get("request") == kind]
        for kind in kinds_of(records) or ()
    }
    return {
        kind: {"rows": len(own)} | {name: value for name, value in _means(own).items() if name in _SCORES}
        for kind, own in sorted(groups.items(), key=lambda pair: -len(pair[1]))
        if len(groups) > 1
    }


def _has_scores(result: Result) -> bool:
    is_judged = result.support is not None or result.stop_reason == "empty_document"
    return is_judged and all(each["score"] is not None for each in result.support or ())


def _unmarked(
    candidates: Sequence[str], references: Sequence[Sequence[str]], quiet: bool = False
) -> tuple[list[str], list[list[str]]]:
    """Other tools' sentence markers are sentence ends, not words."""
    plain = list(map(without_markers, candidates)), [list(map(without_markers, each)) for each in references]
    if not quiet and plain != (list(candidates), list(map(list, references))):
        log.warning("Sentence markers, such as <q>, <n> or <t>, were scored as line breaks.")
    return plain


def _scorer_settings(scorer: BertScorer | None, language: str) -> dict[str, Any]:
    return {
        "rouge": {
            "measure": "F1",
            "stemming": stemmer(language) is not None,
            "language": language,
            "references": "the one with the best ROUGE-1",
        },
        "bertscore": scorer and scorer.settings(),
    }


def evaluate(
    records: Sequence[Record],
    results: Sequence[Result],
    scorer: BertScorer | None,
    config: Config,
    *,
    checker: Checker | None = None,
    measures: Mapping[str, float] | None = None,
    metrics: Metrics | None = None,
    on_progress: OnProgress = lambda _: None,
    brief: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Score generated text against the original references.

    `checker` judges the references, and any results that have not been judged.
    `measures` are the family's own scores, and `metrics` the user's.
    `brief` leaves out baselines, intervals and the rows' documents.
    """
    language, originals = config.data.language, [record["references"] for record in records]
    summaries, references = _unmarked([result.summary for result in results], originals, quiet=brief)
    rows = _score_rows(summaries, references, scorer, on_progress, language)
    drafts: list[str] = []
    if any(result.draft is not None for result in results):
        drafts = [without_markers(result.draft or "") for result in results]
        draft_rows = _score_rows(drafts, references, scorer, on_progress, language)
        rows = [
            row | {f"draft_{name}": value for name, value in draft.items()}
            for row, draft in zip(rows, draft_rows, strict=True)
        ]
    checker = checker if any(record["document"] for record in records) else None
    if checker and all(result.doubts is None for result in results):
        results = checked(records, results, checker, config, on_progress)
    if config.monitor.faithfulness_model and all(map(_has_scores, results)):
        for row, result in zip(rows, results, strict=True):
            row["faithfulness"] = mean_score(result.support)
    for row, own in zip(
        rows, user_scores(metrics or {}, [result.summary for result in results], records), strict=True
    ):
        row |= own
    outputs = {
        "distinct": len(set(summaries)) / len(results),
        "empty": fmean(not summary.strip() for summary in summaries),
        "at_length_limit": fmean(result.stop_reason == "max_length" for result in results),
        "from_cut_sources": fmean(result.unread_tokens > 0 for result in results),
    }
    if any(result.doubts is not None for result in results):
        outputs["doubted"] = fmean(bool(result.doubts) for result in results)
    if checker:
        outputs["doubted_references"] = fmean(bool(checker.doubts(each, each["summary"])) for each in records)
    if positions := [tuple(result.indices) for result in results if result.indices is not None]:
        outputs["same_positions"] = max(Counter(positions).values()) / len(positions)
    scores = _means(rows) | dict(measures or {})
    if "bleu" in config.monitor.weights or config.model.translates:
        scores["bleu"] = bleu(summaries, references)
        if drafts:
            scores.setdefault("draft_bleu", bleu(drafts, references))  # a user's metric may have that name
    settings = {"examples": len(records), **(settings or {}), **_scorer_settings(scorer, language)}
    settings |= {"faithfulness": config.monitor.faithfulness_model} if "faithfulness" in scores else {}
    baselines, intervals = {}, {}
    if not brief:
        count = None
        if config.model.summarizes:
            count = config.decode.num_sentences or usual_sentence_count(records, language)
        for name, texts in baseline_texts(records, count, language).items() if count else ():
            baselines[name] = _means(_score_rows(texts, references, scorer, on_progress, language))
        intervals = {name: statistics.interval([row[name] for row in rows]) for name in rows[0]}
        settings |= {
            "baseline_sentences": count,
            "bootstrap": {"resamples": statistics.RESAMPLES, "seed": statistics.SEED},
        }
    table = Table(
        result.to_dict()
        | ({} if brief else {name: record[name] for name in ("document", "request") if name in record})
        | {"references": texts}
        | row
        for result, record, texts, row in zip(results, records, originals, rows, strict=True)
    )
    return Evaluation(
        scores=scores,
        intervals=intervals,
        baselines=baselines,
        outputs=outputs,
        settings=settings,
        rows=table,
        by_request={} if brief else _by_request(records, rows),
    )


def score(
    candidates: str | Sequence[str],
    references: str | Sequence[str | Sequence[str]],
    bertscore_model: str | None = Monitor().bertscore_model,
    *,
    language: str = "en",
    **options: Any,
) -> dict[str, Any]:
    """ROUGE, BERTScore and BLEU as the monitor computes them, from 0 to 100, with their `settings`.

    A string is one item, and each candidate may have a list of references. `bertscore_model=None` leaves
    BERTScore out. `language` is as `data.language`. `options` are the monitor's other `bertscore_*` keys.
    """
    if isinstance(candidates, str):
        one = isinstance(references, str) or all(isinstance(text, str) for text in references)
        candidates, references = [candidates], [references] if one else references  # type: ignore[list-item]
    candidates = list(candidates)
    lists = [
        [texts] if isinstance(texts, str) else texts
        for texts in ([references] if isinstance(references, str) else references)
    ]
    if len(candidates) != len(lists) or not candidates:
        raise InputError(
            f"There are {len(candidates)} candidates and {len(lists)} references. Give one for each."
        )
    for number, (candidate, texts) in enumerate(zip(candidates, lists, strict=True), 1):
        if (
            not isinstance(texts, Sequence)
            or not texts
            or not all(isinstance(text, str) for text in [candidate, *texts])
        ):
            raise InputError(f"Item {number} lacks a candidate or a reference. Give text for both.")
    language = Data(language=language).language
    candidates, unmarked = _unmarked(candidates, lists)
    monitor = Monitor(bertscore_model=bertscore_model, **options)
    with on_screen():
        scorer = scorer_for(monitor, [texts[0] for texts in unmarked])
    counts = {
        "empty_candidates": sum(not candidate.strip() for candidate in candidates),
    }
    return _means(_score_rows(candidates, unmarked, scorer, lambda _: None, language)) | {
        "bleu": bleu(candidates, unmarked),
        "settings": _scorer_settings(scorer, language) | counts,
    }
