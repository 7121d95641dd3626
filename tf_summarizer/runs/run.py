"""A model that is ready to use."""

import contextlib
import dataclasses
import logging
import os
import shlex
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_summarizer.config import Config
from tf_summarizer.config.plain import to_plain
from tf_summarizer.data.corpus import COLUMN_KEYS, Scan, stream
from tf_summarizer.data.reading import Record
from tf_summarizer.display.tables import html_table
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.bertscore import BertScorer, scorer_for
from tf_summarizer.evaluation.scoring import Evaluation, evaluate
from tf_summarizer.evaluation.user_metrics import Metrics
from tf_summarizer.fitting import adapt, fit
from tf_summarizer.fitting.examples import evaluation_setup
from tf_summarizer.fitting.open_run import OpenRun
from tf_summarizer.fitting.run_directory import SET_AFTERWARDS, RunDirectory
from tf_summarizer.fitting.settings import settle
from tf_summarizer.inference.offsets import in_original
from tf_summarizer.inference.summarizer import Summarizer
from tf_summarizer.results import Result, Table, no_progress
from tf_summarizer.runs.loading import Loaded, inherited_columns, open_checkpoint
from tf_summarizer.runs.versions import compare_versions
from tf_summarizer.runtime.console import on_screen, progress_bar
from tf_summarizer.runtime.memory import FOR_DECODING, needing_memory
from tf_summarizer.runtime.privacy import as_private_as, umask_for

if TYPE_CHECKING:
    import keras
    from matplotlib.figure import Figure

    from tf_summarizer.families.task import Task

log = logging.getLogger("tf_summarizer")
Adapted = Callable[[], contextlib.AbstractContextManager]


def _set_by_user(keys: Iterable[str]) -> dict[str, str]:
    return {f"decode.{key}": SET_AFTERWARDS for key in keys}


def _as_source(texts: Any) -> Any:
    """To the reader, a string is a path. To `summarize`, it is a text."""
    if isinstance(texts, str | Mapping):
        texts = [texts]
    if not isinstance(texts, Iterable) or hasattr(texts, "columns") or hasattr(texts, "element_spec"):
        return texts
    return [(text or "", "") if text is None or isinstance(text, str) else text for text in texts]


class Run:
    """A model that is ready to use. `fit`, `load_run` and `load_pretrained` make one."""

    def __init__(self, loaded: Loaded, inherited: Collection[str] = COLUMN_KEYS) -> None:
        """The columns that are `inherited` from its training need not be in the files that it reads."""
        self._loaded, self._inherited = loaded, inherited
        self.summarizer, self.step = loaded.summarizer, loaded.step
        self.metrics: Metrics = {}  # the user's, on the run that `fit` returns
        self._scorer: BertScorer | None = None
        self.scratch: tempfile.TemporaryDirectory | None = None  # a temporary run's, which lives as long

    @property
    def config(self) -> Config:
        """The config, with every unset key filled in."""
        return self.summarizer.config

    @property
    def task(self) -> "Task":
        if self._loaded.task is None:
            raise InputError(f"{self._loaded.label} only summarizes. Use the run that it came from.")
        return self._loaded.task

    @property
    def model(self) -> "keras.Model":
        return self.task.model

    @property
    def path(self) -> Path | None:
        return self._loaded.directory.path if self._loaded.directory else None

    def _directory(self, lack: str) -> RunDirectory:
        if self._loaded.directory is None:
            raise InputError(f"A pretrained model has no {lack}.")
        return self._loaded.directory

    def private_file(self) -> Path | None:
        """One that is as private as the data that it was trained on."""
        return self._loaded.directory.private_file() if self._loaded.directory else None

    def read(self, source: Any, need_target: bool = True, request: str | None = None) -> list[Record]:
        records = stream(source, self.config, need_target=need_target, inherited=self._inherited)
        return list(self.summarizer.with_requests(records, request))

    def validation_records(self) -> list[Record]:
        return self._directory("validation data. Give a file to evaluate on").validation_records()

    def _with(self, decode: Mapping[str, Any]) -> Summarizer:
        """Its summarizer, with these `decode` keys."""
        if not decode:
            return self.summarizer
        directory, config = self._loaded.directory, self.config
        ours = (
            directory.notes().ours()
            if directory and "min_length" in decode and "max_length" not in decode
            else ()
        )
        config = dataclasses.replace(config, decode=dataclasses.replace(config.decode, **decode))
        if self._loaded.pretrained:
            config, _ = settle(config, self._loaded.pretrained, ours=ours)
        return self.summarizer.with_decode(config.decode)

    def ready(self, **decode: Any) -> Summarizer:
        """Its summarizer with these `decode` keys, after any refusal or warning about them."""
        summarizer = self._with(decode)
        if (count := summarizer.config.decode.candidates) > 1 and summarizer.ranker is None:
            self._directory("ranker, which decode.candidates needs. Train or adapt it first")
            with on_screen():
                log.warning(
                    "This run has learned no ranker yet, so each first draft is kept. To learn one, "
                    "finish the training, or run: tf-summarizer tune %s --set decode.candidates=%d",
                    *(shlex.quote(str(self.path)), count),
                )
        return summarizer

    def summarize(
        self, texts: Any, *, request: str | None = None, attention: bool = False, **decode: Any
    ) -> Table:
        """One result for each input, in order. Keywords override the config's `decode` keys.

        A string is one text. Also takes a list of texts, or anything that `read_records` reads, with
        files given as a `Path`. `request` says what to write for all of them.
        """
        source = _as_source(texts)
        records = [] if isinstance(source, list) and not source else self.read(source, False, request)
        with progress_bar("Summarizing", len(records)) as bar:
            results = self.ready(**decode).summarize(records, bar.update, attention)
        if isinstance(source, list) and all(
            isinstance(row, tuple) and isinstance(row[0], str) for row in source
        ):
            results = [in_original(result, row[0]) for result, row in zip(results, source, strict=False)]
        return Table(results)

    def evaluate(self, data: Any = None, *, adapt_on: Any = None, **decode: Any) -> Evaluation:
        """Scores beside the baselines. Without `data`, it does what the monitor did, on the same rows.

        A `Meta` run first adapts to the examples in `adapt_on`, and then gets its weights back.
        """
        records, adapted = self.rows_to_score(data, adapt_on)
        summarizer = self.ready(**decode)
        with adapted(), progress_bar("Summarizing", len(records)) as bar:
            results = summarizer.summarize(records, bar.update)
        return self.evaluation_of(records, results, summarizer.config)

    def rows_to_score(self, data: Any = None, adapt_on: Any = None) -> tuple[Sequence[Record], Adapted]:
        """With a context inside which a `Meta` run is adapted."""
        records, task = self.validation_records() if data is None else self.read(data), self._loaded.task
        if adapt_on is not None and (task is None or task.for_evaluation().task is task):
            family = type(self.config.model).__name__
            raise InputError(f"Only Meta adapts while it is scored. Run adapt on this {family} first.")
        if task is None or (data is not None and adapt_on is None):
            return records, contextlib.nullcontext
        setup = evaluation_setup(task, records, None if adapt_on is None else self.read(adapt_on))
        return setup.records, setup.adapted

    @needing_memory("evaluating", FOR_DECODING)
    def evaluation_of(
        self, records: Sequence[Record], results: Sequence[Result], config: Config
    ) -> Evaluation:
        task, label = self._loaded.task, self.path or self._loaded.label
        with on_screen():
            evaluation = evaluate(
                records,
                results,
                self._scorer_for(records),
                config,
                checker=self.summarizer.checker,
                measures=task.measure(records, results, no_progress) if task else None,
                metrics=self.metrics,
                settings={"model": str(label), "step": self.step, "decode": to_plain(config.decode)},
            )
        return dataclasses.replace(evaluation, caveat=self.caveat(records))

    def caveat(self, records: Sequence[Record]) -> str | None:
        """Why a score on these records flatters it, if it does."""
        return self._loaded.directory.caveat(records) if self._loaded.directory else None

    def _scorer_for(self, records: Sequence[Record]) -> BertScorer | None:
        references, monitor = [record["summary"] for record in records], self.config.monitor
        if not (self._scorer and self._scorer.can_read(references)):
            own = self._loaded.directory.scorer(monitor.bertscore_model) if self._loaded.directory else None
            self._scorer = scorer_for(monitor, references, own)
        return self._scorer

    def _open(self, directory: RunDirectory, summarizer: Summarizer) -> OpenRun:
        is_monitored = "bertscore" in self.config.monitor.used_weights()
        scorer = self._scorer_for(self.validation_records()) if is_monitored else None
        return OpenRun(self.task, summarizer, directory, scorer, self.metrics)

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
        label = f"{self.path} at step {self.step}" if self.path else self._loaded.label
        config = adapt.adaptation_config(self.task, self.config, label, overrides, self._loaded.directory)
        validation, inherited = (
            config.data.validation if validation is None else validation,
            inherited_columns(overrides),
        )
        with on_screen():
            records = list(stream(data, config, inherited=inherited))
            if self.summarizer.stats.needs_request:
                records = list(self.summarizer.with_requests(records))
            # A few examples leave none to hold out.
            held_out = (
                records if validation is None else list(stream(validation, config, inherited=inherited))
            )
        scratch = tempfile.TemporaryDirectory(prefix="tf_summarizer-") if run_dir is None else None
        directory = RunDirectory(scratch.name if scratch else run_dir)  # type: ignore[arg-type]
        if directory.has_checkpoints() and directory.config().train.init_from != label:
            raise InputError(f"{directory.path} already holds another run. Adapt into a new directory.")
        umask = umask_for(directory.path, [data, validation, self.private_file()])
        start = adapt.as_warm_start(self.task, self._loaded.directory)
        fit.train(config, directory.path, records, held_out, start, umask=umask)
        adapted = type(self)(open_checkpoint(directory))
        adapted.scratch = scratch
        if self._loaded.directory:
            compare_versions(
                self._loaded.directory, lambda: self.summarizer, directory, lambda: adapted.summarizer
            )
        return adapted

    def save(self, run_dir: str | os.PathLike) -> Path:
        """Copy the run's directory to a new place, with the decoding settings that it was loaded with."""
        directory = self._directory("run directory to save. Use export, or adapt it first")
        from tf_summarizer.fitting.decoding_trials import store_decode

        stored = to_plain(settle(directory.config(), self.task.pretrained)[0].decode)
        with (
            as_private_as(run_dir, self.private_file()),
            directory.copied_to(Path(run_dir)) as copy,
            on_screen(),
        ):
            if changed := [key for key, value in stored.items() if value != getattr(self.config.decode, key)]:
                store_decode(self._open(copy, self.summarizer), _set_by_user(changed))
        return Path(run_dir)

    def tune(self, data: Any = None, **decode: Any) -> Table:
        """Search for better decoding settings, and store them in the run. Returns a row for each trial.

        It uses a seeded sample of `data`, or else the monitor's rows. With keywords, which are `decode`
        keys, it stores those and does not search. With `candidates` above 1, it learns their ranker too.
        """
        directory = self._directory("run to store settings in. Train or adapt it first")
        from tf_summarizer.fitting.decoding_trials import store_decode, tune
        from tf_summarizer.fitting.ranker_training import MOST_ROWS, learn_ranker

        with directory.claimed(), on_screen(), as_private_as(directory.path, self.private_file(), data):
            run, trials, most = (
                self._open(directory, self._with(decode)),
                Table(),
                self.config.monitor.max_examples,
            )
            scan = (
                None
                if data is None
                else Scan(data, self.config, most and max(most, MOST_ROWS), inherited=self._inherited)
            )
            if decode:
                store_decode(run, _set_by_user(decode))
            else:
                best, trials[:] = tune(
                    run, self.step or 0, scan.sample(most) if scan else self.validation_records()
                )
                run = run.with_decode(best)
            self.summarizer = run.summarizer
            if run.config.decode.candidates > 1 and (not decode or scan or run.summarizer.ranker is None):
                ranker = learn_ranker(run, scan.sample(MOST_ROWS) if scan else self.validation_records())
                self.summarizer = dataclasses.replace(run.summarizer, ranker=ranker)
        return trials

    def export(self, out: str | os.PathLike, format: str = "savedmodel", *, bits: int | None = None) -> Path:
        """Write a "savedmodel", "transformers", "peft", "ctranslate2" or "gguf" model, and check it.

        `bits` is 16 or 8, for "gguf".
        """
        from tf_summarizer.exporting.formats import export
        from tf_summarizer.runs.export_check import check_export

        directory, summarizer = self._loaded.directory, self.ready()
        with on_screen():
            with as_private_as(out, self.private_file()):
                path = export(
                    self.task,
                    summarizer,
                    format,
                    Path(out),
                    directory.notes().ours() if directory else (),
                    bits,
                )
            check_export(
                summarizer,
                self.validation_records() if directory and directory.has_validation_records() else [],
                format,
                path,
            )
        return path

    def report(self, out: str | os.PathLike | None = None, *, data: Any = None) -> Path:
        """Write one self-contained HTML page about the run, by default `report.html` in its directory.

        It scores `data`, or else the monitor's rows, whose stored predictions serve if they still hold.
        """
        from tf_summarizer.runs import report

        directory = self._directory("run to report on. Give a run directory")
        path = report.checked_page(directory.path / "report.html" if out is None else out)
        records, adapted = self.rows_to_score(data)
        stored = report.stored_results(directory, self.config, self.step, records) if data is None else None
        with adapted():
            evaluation = self.evaluation_of(records, stored or self.ready().summarize(records), self.config)
            rows = report.ranked_rows(records, evaluation)
            pictures = self._pictures(rows[0]["record"], rows[-1]["record"], len(rows))
        about = f"{self.task.spec.name} from {self._loaded.label}"
        page = report.page(
            directory, self.config, about, self.history(), evaluation, rows, pictures, self._topics(10)
        )
        return report.write_page(page, path, self.private_file(), data)

    def _pictures(self, best: Record, worst: Record, count: int) -> dict[str, dict[str, "Figure"]]:
        """For the report of `count` rows: figures by heading, then by caption."""
        has_attention = hasattr(self.model, "source_attention")
        if self.config.model.writes_text and not has_attention:
            return {}
        results = zip(
            ("best", "worst"), self.summarizer.summarize([best, worst], attention=has_attention), strict=True
        )
        figures = {f"The {label} example, {result.id}.": result.plot() for label, result in results}
        return {"Attention" if has_attention else "Sentence scores": figures}

    def topics(self, words: int = 10) -> Table:
        """Each topic's likeliest words, for a `PreSumm` run with a topic model."""
        if not (topics := self._topics(words)):
            raise InputError("This run has no topic model. Train PreSumm with model.topics above 0.")
        return topics

    def _topics(self, words: int) -> Table:
        top_words = getattr(self.task.for_evaluation().task, "top_words", None)
        topics = [] if top_words is None else top_words(words)
        return Table({"topic": number, "words": top} for number, top in enumerate(topics))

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
        from tf_summarizer.display.plots import plot_history

        return plot_history(self.history(), list(self.config.monitor.used_weights()))

    def _summary(self) -> dict[str, Any]:
        return {
            "family": type(self.config.model).__name__,
            "model": self._loaded.label,
            "path": self.path,
            "step": self.step,
        }

    def __repr__(self) -> str:
        fields = (f"{name}={value}" for name, value in self._summary().items() if value is not None)
        return f"Run({', '.join(fields)})"

    def _repr_html_(self) -> str:
        return html_table([self._summary()])
