"""What a task's forward pass hands to its objectives."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

import tensorflow as tf

from tf_summarizer.models.layers import Projection
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch, Term

Outputs = Mapping[str, Any]  # by name; each objective is told which one to read
Objective = Callable[[Batch, Outputs, Context], dict[str, Term]]


@runtime_checkable
class HostObjective(Protocol):
    """An objective that needs work outside the graph before each update."""

    def host_inputs(self, fields: Batch) -> dict[str, Any]: ...


class TokenLogits(NamedTuple):
    """A decoder's predictions at N positions of a batch of texts."""

    logits: tf.Tensor | Projection  # [N, V], float32
    labels: tf.Tensor  # [N]: the tokens that the texts have there, or -1
    rows: tf.Tensor  # [N]: which text each is from
    weights: tf.Tensor | float = 1.0  # [N]: above 1 where a sampled position stands for several


# A function that runs the decoder on any texts [B, T], such as the references or samples.
TeacherForcing = Callable[[tf.Tensor, Context], TokenLogits]
