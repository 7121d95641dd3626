"""A model that is ready to use."""

import dataclasses
import functools
import hashlib
import logging
import os
import shlex
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_summarizer.config import Config, Decode
from tf_summarizer.config.plain import flatten, to_plain
from tf_summarizer.data.corpus import COLUMN_KEYS, stream
from tf_summarizer.data.reading import ReadReport, Record
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.bertscore import BertScorer
from tf_summarizer.evaluation.faithfulness import with_support
from tf_summarizer.evaluation.scoring import Evaluation, evaluate
from tf_summarizer.evaluation.user_metrics import Metrics
from tf_summarizer.fitting import adapt, fit
from tf_summarizer.fitting.run_directory import SET_AFTERWARDS, RunDirectory
from tf_summarizer.results import OnProgress, Result, Table, html_table
from tf_summarizer.runs.loading import open_checkpoint, with_room
from tf_summarizer.runtime.console import on_screen, progress_bar
from tf_summarizer.runtime.memory import FOR_DECODING, needing_memory

if TYPE_CHECKING:
    import keras
    from matplotlib.figure import Figure

    from tf_summarizer.families.task import Task

log = logging.getLogger("tf_summarizer")


def _set_by_user(keys: Iterable[str]) -> dict[str, str]:
    return {f"decode.{key}": SET_AFTERWARDS for key in keys}


class Run:
    """A model that is ready to use. `fit`, `load_run` and `load_pretrained` make one."""

    def __init__(self, task: "Task", directory: RunDirectory | None = None, step: int | None = None) -> None:
        self._task, self._directory = task, directory
        self.step = step
        self._metrics: Metrics = {}  # the user's, on the run that `fit` returns
        self._scratch: tempfile.TemporaryDirectory | None = None

    @property
    def config(self) -> Config:
        """The config, with every unset key filled in."""
        return self._task.config

    @property
    def model(self) -> "keras.Model":
        return self._task.model

    @property
    def path(self) -> Path | None:
        return None if self._directory is None else self._directory.path

    def summarize(self, texts: Any, *, attention: bool = False, **decode: Any) -> Table:
        """One result for each input, in order. Keywords override the config's `decode` keys.

        A string is one text. Also takes a list of texts, or anything that `read_records` reads, with
        files given as a `Path`.
        """
        if isinstance(texts, str):
            texts = [texts]
        elif (
            isinstance(texts, Iterable)
            and not hasattr(texts, "columns")
            and not hasattr(texts, "element_spec")
        ):
            texts = [texts] if isinstance(texts, Mapping) else list(texts)
        if isinstance(texts, list):
            if not texts:
                return Table()
            texts = [(text or "", "") if text is None or isinstance(text, str) else text for text in texts]
        records = self._read(texts, need_target=False)
        return Table(self._predict(records, self._decode(decode), attention))

    @needing_memory("evaluating", FOR_DECODING)
    def evaluate(self, data: Any = None, *, adapt_on: Any = None, **decode: Any) -> Evaluation:
        """Scores beside the baselines. Without `data`, it does what the monitor did, on the same rows.

        A `Meta` run first adapts to the examples in `adapt_on`, and then gets its weights back.
        """
        return self._evaluate(data, self._decode(decode), adapt_on=adapt_on)

    def _evaluate(
        self, data: Any, settings: Decode, stored: list[Result] | None = None, adapt_on: Any = None
    ) -> Evaluation:
        task = self._task
        if adapt_on is not None:
            if task.for_evaluation().task is task:
                raise InputError(
                    f"Only Meta adapts while it is scored. Run adapt on this {task.spec.name} first."
                )
            rows = self._validation_records() if data is None else self._read(data)
            setup = task.for_evaluation(rows, self._read(adapt_on))
        elif data is None:
            setup = task.for_evaluation(self._validation_records())
            if settings.candidates > 1 and task.ranker and task.ranker.weights:
                with on_screen():
                    log.warning(
                        "The ranker may have learned from these rows. For its true gain, score others."
                    )
        else:
            setup = dataclasses.replace(task.for_evaluation(), records=self._read(data))
        records, scorer = setup.records, self._scorer
        if stored is not None and [each.id for each in stored] == [record["id"] for record in records]:
            results = stored
        else:
            with setup.adapted():
                results = self._predict(records, settings)
        return evaluate(
            records,
            results,
            scorer,
            dataclasses.replace(self.config, decode=settings),
            measures=task.measure(records, results, lambda _: None),
            metrics=self._metrics,
            settings={
                "model": str(self.path or task.pretrained.label),
                "step": self.step,
                "decode": to_plain(settings),
            },
        )

    def _read(self, source: Any, need_target: bool = True) -> list[Record]:
        inherited = COLUMN_KEYS if self._directory else ()
        return list(stream(source, self.config, need_target=need_target, inherited=inherited))

    def _validation_records(self) -> list[Record]:
        if self._directory is None:
            raise InputError("A pretrained model has no validation data. Give a file to evaluate on.")
        return self._directory.validation_records()

    def _decode(self, keys: Mapping[str, Any]) -> Decode:
        decode = dataclasses.replace(self.config.decode, **keys)
        if "min_length" in keys and "max_length" not in keys:
            decode = with_room(decode, self._directory, self._task.pretrained)
        return self._task.resolve(decode)

    def _predict(self, records: Sequence[Record], decode: Decode, attention: bool = False) -> list[Result]:
        self._check_ranker(decode)
        with progress_bar("Summarizing", len(records)) as bar:
            return self._results(records, decode, bar.update, attention)

    def _results(
        self, records: Sequence[Record], decode: Decode, on_progress: OnProgress, attention: bool = False
    ) -> list[Result]:
        return with_support(self._task.predict(records, decode, on_progress, attention), records, self.config)

    def _quietly(self, texts: Sequence[str]) -> list[Result]:
        """`summarize` for a server, with no bar and no remarks on the input."""
        records = list(stream([(text, "") for text in texts], self.config, ReadReport(), need_target=False))
        return self._results(records, self.config.decode, lambda _: None)

    def _fingerprint(self) -> str:
        """Of all that is learned."""
        digest = hashlib.sha256(f"{self._task.tokenizer.fingerprint()} {self._task.ranker}".encode())
        for variable in self.model.weights:
            digest.update(variable.numpy().tobytes())
        return digest.hexdigest()

    def _check_ranker(self, decode: Decode) -> None:
        if decode.candidates == 1 or self._task.ranker is not None:
            return
        if self._directory is None:
            raise InputError("decode.candidates needs a ranker, which only a run has. Train or adapt first.")
        with on_screen():
            log.warning(
                "This run has learned no ranker yet, so each first draft is kept. To learn one, finish the "
                "training, or run: tf-summarizer tune %s --set decode.candidates=%d",
                shlex.quote(str(self.path)),
                decode.candidates,
            )

    def adapt(
        self,
        data: Any,
        run_dir: str | os.PathLike | None = None,
        *,
        validation: Any = None,
        overrides: Sequence[str] = (),
    ) -> "Run":
        """A new run, tuned to a few examples. This one stays as it is.

        Without `run_dir` it is temporary, until its `save`. `overrides` are `KEY=VALUE` strings.
        """
        label = f"{self.path} at step {self.step}" if self.path else self._task.pretrained.label
        config = adapt.adaptation_config(self._task, label, overrides, self._directory)
        with on_screen():
            records = list(stream(data, config))
        scratch = tempfile.TemporaryDirectory(prefix="tf_summarizer-") if run_dir is None else None
        path = Path(scratch.name if scratch else run_dir)  # type: ignore[arg-type]
        if RunDirectory(path).has_checkpoints() and RunDirectory(path).config().train.init_from != label:
            raise InputError(f"{path} already holds another run. Adapt into a new directory.")
        # A few examples leave none to hold out.
        validation = records if validation is None and config.data.validation is None else validation
        fit.train(config, path, records, validation, adapt.as_warm_start(self._task))
        task, step = open_checkpoint(RunDirectory(path))
        adapted = type(self)(task, RunDirectory(path), step)
        adapted._scratch = scratch
        return adapted

    def save(self, run_dir: str | os.PathLike) -> Path:
        """Copy the run's directory to a new place, with the decoding settings that it was loaded with."""
        if self._directory is None:
            raise InputError(
                "A pretrained model has no run directory to save. Use export, or adapt it first."
            )
        from tf_summarizer.fitting.decoding_trials import store_decode

        stored = self._directory.config().decode
        with self._directory.copied_to(Path(run_dir)) as copy, on_screen():
            if changed := [
                key for key, value in to_plain(stored).items() if value != getattr(self.config.decode, key)
            ]:
                self._load_scorer()
                store_decode(self._task, copy, _set_by_user(changed), self._metrics)
        return Path(run_dir)

    def tune(self, data: Any = None, **decode: Any) -> Table:
        """Search for better decoding settings, and store them in the run. Returns a row for each trial.

        It uses a seeded sample of `data`, or else the monitor's rows. With keywords, which are `decode`
        keys, it stores those and does not search. With `candidates` above 1, it learns their ranker too.
        """
        if self._directory is None or self.step is None:
            raise InputError("A pretrained model has no run to store settings in. Train or adapt it first.")
        from tf_summarizer.fitting.decoding_trials import store_decode, tune
        from tf_summarizer.fitting.ranker_training import learn_ranker, rows_to_learn_from

        task, directory, trials = self._task, self._directory, Table()
        with directory.claimed(), on_screen():
            self._load_scorer()
            settings = self._decode(decode)
            is_due = not decode or data is not None or task.ranker is None
            rows = rows_to_learn_from(data, task, directory) if is_due and settings.candidates > 1 else None
            if decode:
                task.use_decode(settings)
                store_decode(task, directory, _set_by_user(decode), self._metrics)
            else:
                trials = Table(tune(task, self.step, data, directory, self._metrics))
            if rows is not None:
                learn_ranker(task, rows, directory)
        return trials

    def _load_scorer(self) -> None:
        if "bertscore" in self.config.monitor.used_weights():
            self._task.bertscorer = self._scorer

    def export(self, out: str | os.PathLike, format: str = "savedmodel") -> Path:
        """Write a "savedmodel", "transformers", "peft" or "ctranslate2" folder."""
        from tf_summarizer.exporting import export

        with on_screen():
            self._check_ranker(self.config.decode)
            return export(self._task, format, Path(out))

    def report(self, out: str | os.PathLike | None = None, *, data: Any = None) -> Path:
        """Write one self-contained HTML page about the run, by default `report.html` in its directory.

        It scores `data`, or else the monitor's rows, whose stored predictions serve if they still hold.
        """
        from tf_summarizer.display.page import Report
        from tf_summarizer.display.plots import plot_lengths
        from tf_summarizer.runs import report

        path = report.page_path(self.path, out)
        assert self._directory is not None
        if data is None:
            setup = self._task.for_evaluation(self._validation_records())
            stored = report.stored_results(self._directory, self.config, self.step)
            evaluation = self._evaluate(None, self.config.decode, stored)
        else:
            setup = dataclasses.replace(self._task.for_evaluation(), records=self._read(data))
            evaluation = self.evaluate(setup.records)
        rows = report.ranked_rows(setup.records, evaluation)
        with setup.adapted():
            pictures = self._pictures(rows[0]["record"], rows[-1]["record"], len(rows))
        history = self.history()
        page = Report(
            title=f"Run {Path(str(self.path)).resolve().name}",
            model=f"{self._task.spec.name} from {self._task.pretrained.label}",
            step=self.step,
            history=self._plot(history) if history else None,
            scores_html=evaluation._repr_html_(),
            scores_figure=evaluation.plot() if evaluation.baselines else None,
            outputs=evaluation.outputs,
            rows=rows,
            is_validation=data is None,
            warnings=report.warnings_of(self._directory),
            lengths=plot_lengths(report.lengths(rows)),
            pictures=pictures,
            topics=self._topics(10),
            config=flatten(self.config),
        )
        return report.write_report(page, path)

    def _pictures(self, best: Record, worst: Record, count: int) -> dict[str, dict[str, "Figure"]]:
        """For the report of `count` rows: figures by heading, then by caption."""
        spec = self._task.spec
        if spec.writes_text and not spec.has_attention:
            return {}
        results = zip(
            ("best", "worst"), self.summarize([best, worst], attention=spec.has_attention), strict=True
        )
        figures = {f"The {label} example, {result.id}.": result.plot() for label, result in results}
        return {"Attention" if spec.has_attention else "Sentence scores": figures}

    def topics(self, words: int = 10) -> Table:
        """Each topic's likeliest words, for a `PreSumm` run with a topic model."""
        if not (topics := self._topics(words)):
            raise InputError("This run has no topic model. Train PreSumm with model.topics above 0.")
        return topics

    def _topics(self, words: int) -> Table:
        top_words = getattr(self._task.for_evaluation().task, "top_words", None)
        topics = [] if top_words is None else top_words(words)
        return Table({"topic": number, "words": top} for number, top in enumerate(topics))

    @functools.cached_property
    def _scorer(self) -> BertScorer | None:
        monitor = self.config.monitor
        if monitor.bertscore_model is None:
            return None
        return BertScorer(
            monitor, self._directory.scorer(monitor.bertscore_model) if self._directory else None
        )

    def checkpoints(self) -> list[int]:
        """The steps that `load_run` can open."""
        from tf_summarizer.training.checkpoints import all_steps

        return [] if self.path is None else all_steps(self.path)

    def history(self) -> Table:
        """The rows of `metrics.jsonl`."""
        from tf_summarizer.training.checkpoints import logged_rows
        from tf_summarizer.training.journal import read_metrics

        return Table([] if self.path is None else read_metrics(self.path, logged_rows(self.path)))

    def plot(self) -> "Figure":
        """Loss and validation scores by step, with the best checkpoint marked."""
        return self._plot(self.history())

    def _plot(self, history: Table) -> "Figure":
        from tf_summarizer.display.plots import plot_history

        return plot_history(history, list(self.config.monitor.used_weights()))

    def _summary(self) -> dict[str, Any]:
        return {
            "family": type(self.config.model).__name__,
            "model": self._task.pretrained.label,
            "path": self.path,
            "step": self.step,
        }

    def __repr__(self) -> str:
        fields = (f"{name}={value}" for name, value in self._summary().items() if value is not None)
        return f"Run({', '.join(fields)})"

    def _repr_html_(self) -> str:
        return html_table([self._summary()])
