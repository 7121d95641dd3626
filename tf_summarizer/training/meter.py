"""The loss of a set of examples, without dropout or gradients."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_summarizer.data.batching import MicroBatcher, by_length
from tf_summarizer.data.cache import Example
from tf_summarizer.runtime.context import Context
from tf_summarizer.runtime.memory import FOR_TRAINING, needing_memory
from tf_summarizer.runtime.placement import integers_on_host
from tf_summarizer.training.loss import Batch, Loss
from tf_summarizer.training.spreading import on_replicas
from tf_summarizer.training.step import signature_of

_TOKENS_PER_ROW = 256  # longer examples get smaller batches, which bounds memory


def with_perplexity(means: Mapping[str, float]) -> dict[str, float]:
    return {**means, "perplexity": math.exp(min(means["nll"], 50))} if "nll" in means else dict(means)


class LossMeter:
    def __init__(
        self, loss: Loss, batch_size: int, dtype: tf.DType = tf.float32, replicas: int | None = None
    ) -> None:
        self._dtype, self._replicas = dtype, replicas
        self._loss, self._batcher = loss, MicroBatcher(loss.rows_at_once or batch_size)
        self._function: Any = None
        self._denominators: dict[str, str] = {}

    def _sums(self, batch: Batch, step: tf.Tensor) -> tuple[dict, dict, dict]:
        ctx = Context(step=step, dtype=self._dtype)
        with integers_on_host():
            terms = self._loss.losses(self._loss.prepare(batch, ctx), ctx)
        self._denominators = {name: term.per for name, term in terms.items()}
        weighted = {name: term.weight * term.total for name, term in terms.items() if term.weight is not None}
        return {name: term.total for name, term in terms.items()}, weighted, self._loss.counts(batch)

    @needing_memory("measuring the validation loss", FOR_TRAINING)
    def measure(
        self, examples: Sequence[Example], step: int, on_progress: Callable[[int], Any]
    ) -> dict[str, float]:
        """`loss` and each term's mean. Every example counts once, whatever the batch size."""
        totals: tuple[Counter, ...] = (Counter(), Counter(), Counter())
        lengths = [sum(map(len, example.values())) for example in examples]

        def batch_of(indices: list[int]) -> Batch:
            return self._batcher.collate([examples[index] for index in indices], indices, examples[0])[
                "fields"
            ]

        if self._function is None:
            signature = [signature_of(batch_of([0])), tf.TensorSpec([], tf.int64)]
            self._function = tf.function(self._sums, input_signature=signature, autograph=False)
            self._function.get_concrete_function()  # or each device's thread would trace it
        rows = self._batcher.batch_size
        batches = map(batch_of, by_length(lengths, rows, rows * _TOKENS_PER_ROW))
        for _, found in on_replicas(lambda batch: self._function(batch, step), batches, self._replicas, 1):
            for total, sums in zip(totals, found, strict=True):
                total.update({name: float(value) for name, value in sums.items()})
            on_progress(0)
        plain, weighted, counts = totals
        divisors = {name: max(counts[per], 1) for name, per in self._denominators.items()}
        loss = sum(total / divisors[name] for name, total in weighted.items())
        return with_perplexity(
            {"loss": loss} | {name: total / divisors[name] for name, total in plain.items()}
        )
