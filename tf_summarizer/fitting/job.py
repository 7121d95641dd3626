"""All that one call of `fit` was given, checked and read."""

import dataclasses
from collections.abc import Sequence

from tf_summarizer.callbacks import Callback
from tf_summarizer.config import Config
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.evaluation.user_metrics import Metrics
from tf_summarizer.fitting.warm_start import WarmStart


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    chosen: dict[str, str]  # its keys that come from this run's earlier start, or from another run, and why
    corpus: Corpus
    metrics: Metrics
    callbacks: Sequence[Callback]
    start: WarmStart | None  # in place of what the config says to start from
