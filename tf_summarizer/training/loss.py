"""What the trainer needs from a task."""

from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from tf_summarizer.runtime.context import Context

# Each field of the examples as [B, length, ...], padded with -1, and a random `seed` [B] for each row
# that depends only on the run's seed, the step and the example. A row may be all padding.
# Fields of token ids are int32, and no others are.
Batch = dict[str, tf.Tensor]


class Term(NamedTuple):
    """A sum over a micro-batch. The trainer divides it by the whole update's count named `per`."""

    total: tf.Tensor
    per: str
    weight: tf.Tensor | float | None  # its share of the loss, or None if it is only logged


class Loss(Protocol):
    rows_at_once: int | None  # a limit on a micro-batch's rows, for examples that cannot share one

    def host_inputs(self, fields: Batch) -> dict[str, Any]:
        """Further fields for the rows of an update, from work outside the graph, such as rewarding text."""

    def prepare(self, batch: Batch, ctx: Context) -> Batch:
        """Work inside the graph but without gradients, such as drawing noise."""

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        """The denominators, from the data alone."""

    def losses(self, batch: Batch, ctx: Context) -> dict[str, Term]: ...
