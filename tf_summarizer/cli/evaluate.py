"""Score a model, or a file of predictions, beside the lead and oracle baselines."""

import json
import logging
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from tf_summarizer.cli.arguments import Parser, checkpoint_choice
from tf_summarizer.config import load_config
from tf_summarizer.display.tables import text_table

if TYPE_CHECKING:
    from tf_summarizer.cli.model_argument import ModelSource
    from tf_summarizer.evaluation.scoring import Evaluation

log = logging.getLogger("tf_summarizer")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("evaluate", __doc__)
    parser.add_argument(
        "model", metavar="MODEL", nargs="?", help="a run directory, a Hugging Face name or a model folder"
    )
    parser.add_argument(
        "--data", metavar="FILE", required=True, help="documents and their reference summaries"
    )
    parser.add_argument(
        "--checkpoint", type=checkpoint_choice, default="best", help="best (default), latest, a step or all"
    )
    parser.add_argument("--predictions", metavar="FILE", help="score these summaries instead of a model's")
    parser.add_argument("--compare", metavar="MODEL", help="a second model, for a paired test")
    parser.add_argument("--adapt-on", metavar="FILE", help="a few examples that a Meta run adapts to first")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)
    if bool(options.model) == bool(options.predictions):
        parser.error("give either MODEL or --predictions")
    if options.predictions and options.checkpoint != "best":
        parser.error("--checkpoint needs a MODEL")
    if options.predictions and options.adapt_on:
        parser.error("--adapt-on needs a MODEL")

    from tf_summarizer.cli.model_argument import ModelSource

    source = ModelSource(options.model, options.set) if options.model else None
    rival = ModelSource(options.compare, options.set) if options.compare else None
    config = source.config if source else load_config(None, options.set)

    from tf_summarizer.data.corpus import stream
    from tf_summarizer.evaluation.predictions import evaluate_predictions

    records = list(source.read(options.data) if source else stream(options.data, config))
    extras: dict[str, Any] = {}
    if source is None:
        evaluation = evaluate_predictions(options.predictions, records, config)
    elif options.checkpoint == "all":
        evaluation, extras = _rank_checkpoints(source, records, options.adapt_on)
    else:
        evaluation = source.open(options.checkpoint).evaluate(records, adapt_on=options.adapt_on)
    if rival is not None:
        other = rival.open("best").evaluate(rival.read_like(options.data, records, config))
        extras["comparison"] = {
            "model": options.compare,
            "scores": other.scores,
            "caveat": other.caveat,
            "paired": evaluation.compare(other),
        }
    print(
        json.dumps(evaluation.to_dict() | extras, ensure_ascii=False)
        if options.json
        else _as_text(evaluation, extras)
    )
    return 0


def _rank_checkpoints(
    source: "ModelSource", records: list, adapt_on: str | None
) -> tuple["Evaluation", dict[str, Any]]:
    evaluations = [run.evaluate(records, adapt_on=adapt_on) for run in source.open_all()]
    monitor = source.config.monitor.limited_to(evaluations[0].scores)
    if absent := source.config.monitor.used_weights().keys() - monitor.used_weights().keys():
        log.warning("Checkpoints are ranked without %s, whose code is not here.", ", ".join(sorted(absent)))
    ranked = sorted(evaluations, key=lambda evaluation: -monitor.mix(evaluation.scores))
    return ranked[0], {
        "checkpoints": [
            {"step": each.settings["step"], "score": monitor.mix(each.scores), **each.scores}
            for each in ranked
        ],
        "mean_of_best_three": {
            name: fmean(each.scores[name] for each in ranked[:3]) for name in ranked[0].scores
        },
    }


def _as_text(evaluation: "Evaluation", extras: dict[str, Any]) -> str:
    parts = [str(evaluation)]
    if "checkpoints" in extras:
        mean = {"step": f"mean of best {len(extras['checkpoints'][:3])}", **extras["mean_of_best_three"]}
        parts.append(text_table([*extras["checkpoints"], mean]))
    if "comparison" in extras:
        comparison = extras["comparison"]
        rows = [
            {
                "": name,
                comparison["model"]: comparison["scores"][name],
                "our lead": test["difference"],
                "95% interval": "{:+.2f} to {:+.2f}".format(*test["interval"]),
                "p": f"{test['p_value']:.4f}",
            }
            for name, test in comparison["paired"].items()
        ]
        parts.append(text_table(rows))
        if comparison["caveat"]:
            parts.append(f"{comparison['model']}: {comparison['caveat']}")
    return "\n\n".join(parts)
