"""Scoring decoding settings on validation rows, and keeping a run's ranking true when they change."""

import hashlib
import json
import logging
import math
from collections.abc import Collection, Sequence
from typing import Any

from tf_summarizer.config import Decode
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.scoring import evaluate
from tf_summarizer.fitting import tuning
from tf_summarizer.fitting.examples import encoding_key, evaluation_setup
from tf_summarizer.fitting.open_run import OpenRun
from tf_summarizer.fitting.validation import Validation
from tf_summarizer.models.roles import named_weights
from tf_summarizer.results import Result
from tf_summarizer.runtime.console import progress_bar
from tf_summarizer.training import checkpoints

log = logging.getLogger("tf_summarizer")


class Trials:
    """The predictions of one checkpoint under various settings. They are stored, so a kill loses little."""

    def __init__(self, run: OpenRun, step: int, records: Sequence[Record]) -> None:
        self._run, self._directory, self._setup = run, run.directory, evaluation_setup(run.task, records)
        self.records, self.decode = self._setup.records, run.config.decode
        self._identity = [
            step,
            [[record["document"], record.get("request")] for record in self.records],
            encoding_key(run.task),
        ]
        self._tokenizer = run.task.pretrained.writer.tokenizer
        self.reference_lengths = self._lengths([record["summary"] for record in self.records])

    def _lengths(self, texts: Sequence[str]) -> list[int]:
        return list(map(len, self._tokenizer.split(texts)))

    def _name(self, decode: Decode) -> str:
        return (
            "trial-"
            + hashlib.sha256(json.dumps([self._identity, decode.shaping_text()]).encode()).hexdigest()[:16]
        )

    def start_from(self, evaluated: Sequence[Result]) -> None:
        """Reuse the monitor's results, unless an earlier try has stored this trial already."""
        if self._directory.predictions(self._name(self.decode)) is None:
            self._remember(self.decode, evaluated)

    def _remember(self, decode: Decode, results: Sequence[Result]) -> None:
        self._directory.write_predictions(self._name(decode), (result.to_dict() for result in results))

    def results(self, decode: Decode, count: int) -> list[Result]:
        """For the first `count` records."""
        known = self._directory.predictions(self._name(decode)) or []
        if missing := self.records[len(known) : count]:
            with self._setup.adapted(), progress_bar("Trying a setting", len(missing)) as bar:
                known += self._run.with_decode(decode).unranked().summarize(missing, bar.update)
            self._remember(decode, known)
        return known[:count]

    def _score(self, decode: Decode, count: int) -> tuple[list[float], list[int]]:
        """The monitor's mix for each row, without any score that belongs to a whole set, such as BLEU."""
        config, results = self._run.config, self.results(decode, count)
        rows = evaluate(
            self.records[:count], results, self._run.scorer, config, metrics=self._run.metrics, brief=True
        ).rows
        scores = [
            config.monitor.mix({name: value for name, value in row.items() if isinstance(value, float)})
            for row in rows
        ]
        return scores, self._lengths([result.summary for result in results])

    def search(
        self, keys: Collection[str], budget: float = math.inf, deadline: float = math.inf
    ) -> tuple[Decode, list[dict[str, Any]]]:
        return tuning.search_decoding(
            self.decode, self._score, self.reference_lengths, keys, budget, deadline
        )

    def forget(self) -> None:
        for file in (self._directory.path / "predictions").glob("trial-" + "[0-9a-f]" * 16 + ".jsonl"):
            file.unlink()


def rank_again(run: OpenRun) -> dict[str, float]:
    """Each best checkpoint's score under the run's settings, by step. The model keeps its own weights."""
    weights, directory, scores = named_weights(run.task.model), run.directory, {}
    kept = {name: variable.numpy() for name, variable in weights.items()}
    validation = Validation(run, directory.validation_records())
    # If this is killed, the stored predictions are under two different settings, and the notes must say so.
    directory.store_decode(directory.config().decode, {}, ranked_with=None)
    log.info("The decoding settings changed, so the best checkpoints are scored again.")
    try:
        for step in checkpoints.saved_steps(directory.path / "best"):
            try:
                checkpoints.load_weights(directory.path, step, weights)
            except checkpoints.Unreadable as error:
                log.warning("%s It is passed over.", error.cause)
                continue
            values, rows = validation(step, lambda _: None)
            scores[str(step)] = run.config.monitor.mix(values)
            directory.write_predictions(f"step-{step}", rows)
    finally:
        for name, variable in weights.items():
            variable.assign(kept[name])
    return scores


def store_decode(run: OpenRun, reasons: dict[str, str], **notes: Any) -> None:
    """Store the run's decoding settings, and rank its best checkpoints again if it has several."""
    decode, directory = run.config.decode, run.directory
    has_changed = decode.shaping_text() != directory.config().decode.shaping_text()
    if has_changed and len(checkpoints.saved_steps(directory.path / "best")) > 1:
        # A user's metric may be missing here, so further training must not build on these scores.
        notes |= {"rescored": rank_again(run), "ranked_with": None}
    directory.store_decode(decode, reasons, **notes)


def tune(run: OpenRun, step: int, records: Sequence[Record]) -> tuple[Decode, list[dict[str, Any]]]:
    """Search every setting, with no budget, and store the best. Also gives a row for each change tried."""
    config = run.config
    if config.model.row_kind != "pairs" or config.decode.samples:
        raise InputError(
            "Only a run that searches for a summary has settings to tune; this one does not, or it samples. "
            "To store values of your own, add --set decode.KEY=VALUE."
        )
    trials = Trials(run, step, records)
    if len(trials.records) < tuning.FEWEST_ROWS:
        log.warning(
            "On %d rows, only a very large gain can be told from noise. Give more with --data.",
            len(trials.records),
        )
    log.info("Searching for better decoding settings, with the weights of step %d:", step)
    decode, tried = trials.search(tuning.SEARCHED)
    store_decode(run.with_decode(decode), tuning.reasons_for(tried), tuned_on=run.directory.tuned_on(records))
    trials.forget()
    return decode, tried
