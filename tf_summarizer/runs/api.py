"""The Python API: train a run, or load one."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tf_summarizer.callbacks import Callback
from tf_summarizer.config import Config
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.evaluation.user_metrics import Metrics
from tf_summarizer.families.registry import spec_of
from tf_summarizer.fitting.fit import train as train_run
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.fitting.warm_start import as_asked_before, earlier_run
from tf_summarizer.runs.latent_run import LatentRun
from tf_summarizer.runs.loading import inherited_columns, open_checkpoint, open_published
from tf_summarizer.runs.run import Run
from tf_summarizer.runs.versions import compare_versions
from tf_summarizer.runtime.console import on_screen
from tf_summarizer.runtime.startup import start_tensorflow

if TYPE_CHECKING:
    from tf_summarizer.training.capacity import Capacity


def train_and_compare(config: Config, run_dir: str | os.PathLike, *data: Any, **options: Any) -> bool:
    """`fit`, without loading the result. It is false on a worker that is not the chief."""
    if not train_run(config, run_dir, *data, **options):
        return False
    old, new = earlier_run(config), RunDirectory(run_dir)
    if old is not None and old.exists() and config.train.init_part is None:
        compare_versions(
            old, lambda: open_checkpoint(old).summarizer, new, lambda: open_checkpoint(new).summarizer
        )
    return True


def fit(
    config: Config,
    run_dir: str | os.PathLike = "runs/default",
    *,
    train: Any = None,
    validation: Any = None,
    metrics: Metrics | None = None,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Train or resume, and return the best checkpoint.

    `train` and `validation` stand in for the config's files, as a list, a DataFrame or a dataset.
    `metrics` are scores of your own, by name, which `monitor.weights` may use. Each is a function of
    (summaries, records) that returns one number for each summary.
    """
    train_and_compare(config, run_dir, train, validation, metrics=metrics, callbacks=callbacks)
    run = load_run(run_dir)
    run.metrics = metrics or {}
    return run


def check_model_capacity(config: Config, *, train: Any = None) -> "Capacity":
    """Overfit a few examples. The outcome is true if the check passed, and prints as a report."""
    with on_screen():
        config, inherited = as_asked_before(config)
        corpus = Corpus(config, train, inherited=[key.removeprefix("data.") for key in inherited])
        start_tensorflow()
        from tf_summarizer.fitting.capacity_check import check_capacity

        return check_capacity(config, corpus)


def load_run(
    run_dir: str | os.PathLike, checkpoint: str | int = "best", *, overrides: Sequence[str] = ()
) -> Run:
    """Open "best", "latest" or a step, read-only. `overrides` are `KEY=VALUE` strings, as for `--set`."""
    loaded = open_checkpoint(RunDirectory(run_dir), checkpoint, overrides)
    kind = LatentRun if spec_of(loaded.summarizer.config.model).has_latent_space else Run
    return kind(loaded, inherited_columns(overrides))


def load_pretrained(name: str | os.PathLike, *, overrides: Sequence[str] = ()) -> Run:
    """A model that already writes, such as T5, BART or a Llama, from Hugging Face or a folder.

    The folder may also be one of our CTranslate2 exports.
    """
    return Run(open_published(os.fspath(name), overrides), inherited_columns(overrides))
