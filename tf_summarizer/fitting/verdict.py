"""Was training worth it? The first sentences, the model before and the model after, on the same rows."""

import logging
import shlex
from collections.abc import Sequence
from typing import Any

from tf_summarizer.checking.checker import Checker
from tf_summarizer.config import Config
from tf_summarizer.config.summarizers import Rewarded
from tf_summarizer.data.reading import Record
from tf_summarizer.display.tables import text_table
from tf_summarizer.evaluation.baselines import baseline_texts, usual_sentence_count
from tf_summarizer.evaluation.bertscore import BertScorer
from tf_summarizer.evaluation.scoring import Evaluation, evaluate
from tf_summarizer.results import Result
from tf_summarizer.runtime.console import counted

log = logging.getLogger("tf_summarizer")
MOST_ROWS = 100
_SHOWN = ("rouge1", "rouge2", "rougeLsum", "bertscore")
_LEAD, _BEFORE, _AFTER = "first sentences", "before training", "after training"


def report_verdict(
    records: Sequence[Record],
    before: Sequence[Result] | None,
    after: Sequence[Result],
    scorer: BertScorer | None,
    config: Config,
    checker: Checker | None = None,
    split: str = "validation",
) -> None:
    """Log the table and any warning. A run from an earlier release has no `before`."""
    systems: dict[str, Sequence[Result]] = {}
    if config.model.summarizes:
        count = config.decode.num_sentences or usual_sentence_count(records, config.data.language)
        pairs = zip(records, baseline_texts(records, count, config.data.language)["lead"], strict=True)
        systems[_LEAD] = [Result(id=record["id"], summary=text, stop_reason="end") for record, text in pairs]
    if before is not None:
        systems[_BEFORE] = before
    evaluations = {
        label: evaluate(records, results, scorer, config, checker=checker, brief=True)
        for label, results in (systems | {_AFTER: after}).items()
    }
    judged = _judged_score(config, evaluations[_AFTER])
    tests = {label: evaluations[_AFTER].compare(evaluations[label])[judged] for label in systems}
    title = counted(len(records), f"{split} row")
    table = [_row(title, label, each, judged, tests.get(label)) for label, each in evaluations.items()]
    if shown := evaluations[_AFTER].doubted("doubted_references"):
        table.append({title: "the references"} | shown)
    log.info("\n%s\n", text_table(table))
    for warning in _warnings(tests, title, config):
        log.warning(warning)


def _judged_score(config: Config, evaluation: Evaluation) -> str:
    """A policy gradient is judged by its reward, which it may raise while ROUGE-1 falls."""
    model = config.model
    if isinstance(model, Rewarded) and model.policy_weight and model.reward in evaluation.scores:
        return model.reward
    return "rouge1"


def _row(
    title: str, label: str, evaluation: Evaluation, judged: str, test: dict[str, Any] | None
) -> dict[str, Any]:
    row: dict[str, Any] = {title: label} | {
        name: evaluation.scores[name] for name in (*_SHOWN, judged) if name in evaluation.scores
    }
    row |= evaluation.doubted()
    if test is not None:
        row[f"trained model's lead in {judged}"] = "{:+.1f} ({:+.1f} to {:+.1f})".format(
            test["difference"], *test["interval"]
        )
        row["p"] = f"{test['p_value']:.3f}"
    return row


def _warnings(tests: dict[str, dict[str, Any]], rows: str, config: Config) -> list[str]:
    warnings = []
    if (test := tests.get(_BEFORE)) and test["difference"] <= 0:
        warnings.append(
            "Training did not help: the model was at least as good before. To see whether it can learn from "
            "this data at all, run train with the same settings and --check-model-capacity."
        )
    elif test and test["p_value"] >= 0.05:
        warnings.append(
            f"Training may not have helped: on {rows}, its gain could be noise. "
            "For a surer answer, train into a new --run-dir with more rows in --set data.validation=FILE."
        )
    if (test := tests.get(_LEAD)) and test["difference"] <= 0:
        file = shlex.quote(config.data.train) if isinstance(config.data.train, str) else "FILE"
        warnings.append(
            "The documents' first sentences score as well as the trained model. To see what kind of model "
            f"suits this data, run: tf-summarizer check_data {file}"
        )
    return warnings
