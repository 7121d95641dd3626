"""The way into training, which checks the data before TensorFlow is imported."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_summarizer.callbacks import Callback
from tf_summarizer.config import Config
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.user_metrics import Metrics, check_metrics
from tf_summarizer.families.registry import spec_of
from tf_summarizer.fitting.job import Job
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.fitting.warm_start import WarmStart
from tf_summarizer.runtime.console import on_screen
from tf_summarizer.runtime.startup import start_tensorflow

if TYPE_CHECKING:
    from tf_summarizer.families.task import Task

log = logging.getLogger("tf_summarizer")


def train(
    config: Config,
    run_dir: str | os.PathLike,
    train: Any = None,
    validation: Any = None,
    start: WarmStart | None = None,
    metrics: Metrics | None = None,
    callbacks: Sequence[Callback] = (),
) -> "Task | None":
    """`fit`, without loading the result. `start` replaces what the config says to start from."""
    if not isinstance(config, Config):
        raise InputError("fit needs a Config. For a config file, use tf_summarizer.config.load_config(path).")
    spec_of(config.model)  # refuses a family that is not registered
    check_metrics(config, metrics or {})
    if not isinstance(callbacks, Sequence) or not all(isinstance(each, Callback) for each in callbacks):
        raise InputError("callbacks must be a list of instances of tf_summarizer.Callback, not Keras's own.")
    with on_screen():
        directory = RunDirectory(Path(run_dir))
        corpus = Corpus(config, train, validation)
        job = Job(config, corpus, metrics or {}, callbacks, start)
        start_tensorflow()
        from tf_summarizer.fitting import training_run

        return training_run.train(job, directory)
