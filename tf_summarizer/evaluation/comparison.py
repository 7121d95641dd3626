"""Several systems' summaries of the same rows, scored alike."""

import dataclasses
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from tf_summarizer.checking.checker import Checker
from tf_summarizer.config import Config
from tf_summarizer.data.reading import Record
from tf_summarizer.evaluation import statistics
from tf_summarizer.evaluation.bertscore import scorer_for
from tf_summarizer.evaluation.rouge import words
from tf_summarizer.evaluation.scoring import evaluate
from tf_summarizer.results import Result

_SHOWN = ("rouge1", "rouge2", "rougeLsum", "bertscore", "faithfulness")


@dataclasses.dataclass(frozen=True)
class System:
    name: str
    results: Sequence[Result]
    seconds_each: float | None = None  # unknown for a file of predictions
    caveat: str | None = None  # why these rows flatter it, if they do


class Comparison:
    def __init__(self, records: Sequence[Record], systems: Sequence[System], config: Config) -> None:
        scorer = scorer_for(config.monitor, [record["summary"] for record in records])
        self._records, self._systems = records, systems
        self._rows, self._entries = [], []
        # One checker for all, which learned nothing from any of them.
        checker = Checker.of(config)
        for system in systems:
            results = [
                dataclasses.replace(each, draft=None, support=None, doubts=None) for each in system.results
            ]
            evaluation = evaluate(records, results, scorer, config, checker=checker, brief=True)
            self._rows.append(evaluation.rows)
            self._entries.append(self._entry(system, [name for name in _SHOWN if name in evaluation.scores]))
            self._entries[-1]["doubted"] = evaluation.outputs.get("doubted")
        self._settings, self._doubted_references = (
            evaluation.settings,
            evaluation.doubted("doubted_references"),
        )

    def _entry(self, system: System, names: Sequence[str]) -> dict[str, Any]:
        first, own = (
            {name: [row[name] for row in rows] for name in names} for rows in (self._rows[0], self._rows[-1])
        )
        return {
            "name": system.name,
            "scores": {name: fmean(own[name]) for name in names},
            "intervals": {name: statistics.interval(own[name]) for name in names},
            "paired": {
                name: statistics.paired_test(own[name], first[name]) for name in names if self._entries
            },
            "words": fmean(len(words(result.summary)) for result in system.results),
            "seconds_each": system.seconds_each,
            "caveat": system.caveat,
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "systems": self._entries,
            "reference_words": self._reference_words(),
            "settings": self._settings,
        }

    def _reference_words(self) -> float:
        return fmean(len(words(record["summary"])) for record in self._records)

    def table(self) -> list[dict[str, Any]]:
        """Each system's scores with their 95% intervals, and under them its lead over the first."""
        rows = []
        for entry in self._entries:
            scores = {
                name: "{:.2f} ({:.1f}-{:.1f})".format(value, *entry["intervals"][name])
                for name, value in entry["scores"].items()
            }
            speed = "" if entry["seconds_each"] is None else f"{entry['seconds_each']:.3f}"
            rows.append(
                {
                    "": entry["name"] + " *" * bool(entry["caveat"]),
                    **scores,
                    **({} if entry["doubted"] is None else {"doubted": f"{entry['doubted']:.0%}"}),
                    "words": f"{entry['words']:.1f}",
                    "seconds each": speed,
                }
            )
            if tests := entry["paired"]:
                leads = {
                    name: f"{test['difference']:+.2f} (p {test['p_value']:.3f})"
                    for name, test in tests.items()
                }
                rows.append({"": "  less the first", **leads})
        return [
            *rows,
            {"": "the references", **self._doubted_references, "words": f"{self._reference_words():.1f}"},
        ]

    def caveats(self) -> list[str]:
        """For the systems that `table` stars."""
        return [f"* {system.name}: {system.caveat}" for system in self._systems if system.caveat]

    def examples(self, most: int = 100) -> list[dict[str, Any]]:
        """Each record with its `outputs`, those whose ROUGE-1 differs most first."""
        examples = [
            record
            | {
                "outputs": [
                    row | {"name": system.name} for system, row in zip(self._systems, rows, strict=True)
                ]
            }
            for record, *rows in zip(self._records, *self._rows, strict=True)
        ]

        def spread(example: dict[str, Any]) -> float:
            scores = [row["rouge1"] for row in example["outputs"]]
            return max(scores) - min(scores)

        return sorted(examples, key=spread, reverse=True)[:most]
