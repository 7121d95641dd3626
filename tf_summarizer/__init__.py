"""Train, score and run text summarizers on TensorFlow and Keras 3."""

import importlib
from typing import TYPE_CHECKING, Any

from tf_summarizer._version import __version__ as __version__
from tf_summarizer.callbacks import Callback
from tf_summarizer.errors import InputError, Interrupted, TrainingFailed
from tf_summarizer.models.keras_files import register_with_keras

if TYPE_CHECKING:
    from tf_summarizer.data.reading import read_records
    from tf_summarizer.evaluation.faithfulness import faithfulness
    from tf_summarizer.evaluation.scoring import Evaluation, score
    from tf_summarizer.evaluation.similarity import rank_corpora
    from tf_summarizer.families.generation import GeneratingTask
    from tf_summarizer.families.registry import register_family
    from tf_summarizer.results import Result
    from tf_summarizer.runs.api import check_model_capacity, fit, load_pretrained, load_run
    from tf_summarizer.runs.run import Run
    from tf_summarizer.training.capacity import Capacity

__all__ = [
    "Callback",
    "Capacity",
    "Evaluation",
    "GeneratingTask",
    "InputError",
    "Interrupted",
    "Result",
    "Run",
    "TrainingFailed",
    "check_model_capacity",
    "faithfulness",
    "fit",
    "load_pretrained",
    "load_run",
    "rank_corpora",
    "read_records",
    "register_family",
    "score",
]
_HOMES = {
    "Capacity": "training.capacity",
    "Evaluation": "evaluation.scoring",
    "GeneratingTask": "families.generation",
    "Result": "results",
    "faithfulness": "evaluation.faithfulness",
    "rank_corpora": "evaluation.similarity",
    "read_records": "data.reading",
    "register_family": "families.registry",
    "score": "evaluation.scoring",
}
register_with_keras()


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` and config errors answer at once.
    if name not in __all__:
        raise AttributeError(f"module 'tf_summarizer' has no attribute '{name}'")
    if name == "GeneratingTask":
        importlib.import_module("tf_summarizer.runtime.startup").start_tensorflow()
    return getattr(importlib.import_module(f"tf_summarizer.{_HOMES.get(name, 'runs.api')}"), name)


def __dir__() -> list[str]:
    return __all__
