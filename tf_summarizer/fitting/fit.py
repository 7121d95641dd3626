"""The way into training, which checks the data before TensorFlow is imported."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tf_summarizer.callbacks import Callback
from tf_summarizer.config import Config
from tf_summarizer.config.changes import check_same_shape
from tf_summarizer.data.corpus import COLUMN_KEYS, Corpus
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.user_metrics import Metrics, check_metrics
from tf_summarizer.families.registry import spec_of
from tf_summarizer.fitting.job import Job
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.fitting.settings import as_stored, keys_set_in
from tf_summarizer.fitting.warm_start import WarmStart, as_asked_before, earlier_run
from tf_summarizer.runtime.console import on_screen
from tf_summarizer.runtime.privacy import umask_for, with_umask
from tf_summarizer.runtime.startup import start_tensorflow


def _as_begun(given: Config, directory: RunDirectory) -> tuple[Config, dict[str, str]]:
    """A key that the user now sets is theirs from here on. The others keep the run's values and reasons."""
    stored, chosen, theirs = directory.config(), directory.notes().chosen, keys_set_in(given)
    check_same_shape(stored.model, given.model, str(directory.path))
    return as_stored(given, stored, chosen), {name: chosen[name] for name in chosen if name not in theirs}


def train(
    config: Config,
    run_dir: str | os.PathLike,
    train: Any = None,
    validation: Any = None,
    start: WarmStart | None = None,
    metrics: Metrics | None = None,
    callbacks: Sequence[Callback] = (),
    umask: int | None = None,
) -> bool:
    """`fit`, without loading the result. It is false on a worker that is not the chief.

    `start` replaces what the config says to start from, and `umask` the one that suits the data's files.
    """
    if not isinstance(config, Config):
        raise InputError("fit needs a Config. For a config file, use tf_summarizer.config.load_config(path).")
    spec_of(config.model)  # refuses a family that is not registered
    check_metrics(config, metrics or {})
    if not isinstance(callbacks, Sequence) or not all(isinstance(each, Callback) for each in callbacks):
        raise InputError("callbacks must be a list of instances of tf_summarizer.Callback, not Keras's own.")
    directory = RunDirectory(Path(run_dir))
    resuming = directory.has_checkpoints()
    # What a run has learned, such as its selector's words, stays as private as the text that it came from.
    earlier = directory if resuming else earlier_run(config)
    sources = (
        config.data.train if train is None else train,
        config.data.validation if validation is None else validation,
        earlier.private_file() if earlier else None,
    )
    umask = umask_for(directory.path, sources) if umask is None else umask
    with on_screen(), with_umask(umask):
        config, chosen = (
            _as_begun(config, directory) if resuming else (config, {}) if start else as_asked_before(config)
        )
        inherited = [key for key in COLUMN_KEYS if f"data.{key}" in chosen]
        corpus = Corpus(config, train, validation, inherited, not resuming or directory.notes().drops_repeats)
        if directory.exists():
            directory.restrict(umask)
        start_tensorflow()
        from tf_summarizer.fitting import training_run

        return training_run.train(Job(config, chosen, corpus, metrics or {}, callbacks, start), directory)
