"""A run whose model is in memory: what validation, tuning and the closing verdict work on."""

import dataclasses
from typing import TYPE_CHECKING

from tf_summarizer.config import Config, Decode
from tf_summarizer.evaluation.bertscore import BertScorer
from tf_summarizer.evaluation.user_metrics import Metrics
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.inference.summarizer import Summarizer

if TYPE_CHECKING:
    from tf_summarizer.families.task import Task


@dataclasses.dataclass(frozen=True)
class OpenRun:
    task: "Task"
    summarizer: Summarizer  # it writes with the task's weights
    directory: RunDirectory
    scorer: BertScorer | None  # if the monitor uses BERTScore
    metrics: Metrics  # the user's own

    @property
    def config(self) -> Config:
        return self.summarizer.config

    def with_decode(self, decode: Decode) -> "OpenRun":
        return dataclasses.replace(self, summarizer=self.summarizer.with_decode(decode))

    def unranked(self) -> Summarizer:
        """For comparing checkpoints and settings."""
        return self.summarizer.with_decode(self.config.decode.unranked())
