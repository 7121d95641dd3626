"""The way into training, which checks the data before TensorFlow is imported."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_summarizer.callbacks import Callback
from tf_summarizer.config import Config
from tf_summarizer.config.plain import with_values
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.user_metrics import Metrics, check_metrics
from tf_summarizer.families.registry import spec_of
from tf_summarizer.system.console import on_screen
from tf_summarizer.system.startup import start_tensorflow
from tf_summarizer.workflows.job import Job
from tf_summarizer.workflows.run_directory import RunDirectory
from tf_summarizer.workflows.warm_start import WarmStart

if TYPE_CHECKING:
    from tf_summarizer.families.task import Task

log = logging.getLogger("tf_summarizer")


def _as_first_read(corpus: Corpus, config: Config, directory: RunDirectory) -> Corpus:
    """Release 0.1.0 read every list of summaries as references, and its runs must go on with those rows."""

    def fits(corpus: Corpus) -> bool:
        return corpus.identity().items() <= directory.identity().items()

    if "summary_list" not in corpus.guessed or not directory.has_checkpoints() or fits(corpus):
        return corpus
    earlier = corpus.read_again(with_values(config, {"data.summary_list": "references"}))
    if not fits(earlier):
        return corpus
    log.warning(
        "This run began by reading each list of summaries as alternative references, and goes on that way. "
        "They look like one summary's sentences; to learn them whole, use a new --run-dir."
    )
    return earlier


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
        corpus = _as_first_read(Corpus(config, train, validation), config, directory)
        job = Job(config, corpus, metrics or {}, callbacks, start)
        start_tensorflow()
        from tf_summarizer.workflows import training_run

        return training_run.train(job, directory)
