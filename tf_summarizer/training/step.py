"""The train step: one optimizer update from all micro-batches of all replicas."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Train
from tf_summarizer.runtime.context import Context
from tf_summarizer.runtime.hardware import compute_dtype, uses_xla
from tf_summarizer.runtime.memory import is_out_of_memory
from tf_summarizer.runtime.placement import has_gpu, integers_on_host
from tf_summarizer.runtime.startup import without_collection
from tf_summarizer.training.devices import Devices
from tf_summarizer.training.loss import Batch, Loss
from tf_summarizer.training.optimizer import AdamW, Groups, assign
from tf_summarizer.training.splitting import halved, largest_micro_batch
from tf_summarizer.training.spreading import on_replicas

log = logging.getLogger("tf_summarizer")
ReplicaBatch = dict[str, Any]  # one replica's part of an update; see `MicroBatcher.collate`
Sums = dict[str, tf.Tensor]

_FIRST_SCALE = 2.0**15
_SCALE_GROWTH_INTERVAL = 2000


def signature_of(arrays: Any) -> Any:
    """Tensor specs with unknown batch and length axes, so that a new shape causes no retracing."""
    return tf.nest.map_structure(
        lambda array: tf.TensorSpec([None, None, *array.shape[2:]][: len(array.shape)], array.dtype), arrays
    )


@contextlib.contextmanager
def _without_graph_rewrites() -> Iterator[None]:
    """On a CPU, TensorFlow's graph optimizer delays the first update by seconds and speeds up none."""
    was_off = tf.config.optimizer.get_experimental_options().get("disable_meta_optimizer", False)
    on_cpu = not has_gpu()
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": was_off or on_cpu})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": was_off})


def _micro_batch(replica_batch: ReplicaBatch, index: tf.Tensor) -> Batch:
    first, last = replica_batch["starts"][index], replica_batch["starts"][index + 1]
    widths = replica_batch["widths"]
    return {
        name: field[first:last, : widths[name][index]] if name in widths else field[first:last]
        for name, field in replica_batch["fields"].items()
    }


class TrainStep:
    """One optimizer update. Call it with a batch for each local replica, and the count of finished steps.

    It returns the update's `loss`, each term's mean, `tokens`, `gradient_norm` and `finite`. They are
    tensors, so that a GPU need not wait for the host.

    With XLA, an update is two programs: one adds a micro-batch's gradient to the replica's totals, and one
    clips and applies them. Between the two is the sum over replicas, which XLA cannot compile.
    """

    def __init__(self, loss: Loss, groups: Groups, train: Train, devices: Devices, total_steps: int) -> None:
        self._loss, self._train, self._devices = loss, train, devices
        self._dtype, self._is_compiled = compute_dtype(train.precision), uses_xla(train.xla)
        with devices.strategy.scope():
            self.optimizer = AdamW(groups, train, total_steps)
            self._scale = tf.Variable(_FIRST_SCALE, trainable=False)
            self._steps_at_scale = tf.Variable(0, dtype=tf.int64, trainable=False)
            self._last_applied = tf.Variable(-1, dtype=tf.int64, trainable=False)
            # XLA adds to a variable in place, but would make a new copy of a tensor.
            weights = self.optimizer.weights.values() if self._is_compiled else ()
            self._totals = [tf.Variable(tf.zeros(weight.shape), trainable=False) for weight in weights]
        self.function: Any = None
        self._halvings = 0  # of each micro-batch, since memory ran out
        self._has_host_inputs = True  # until the first update shows otherwise
        self.micro_step: Callable[..., tuple[list[tf.Tensor], Sums]] = self._maybe_compiled(self._micro_step)
        self.apply_step: Callable[..., Sums] = self._maybe_compiled(self._apply_step)

    def _maybe_compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return tf.function(function, jit_compile=True, autograph=False) if self._is_compiled else function

    def variables(self) -> dict[str, tf.Variable]:
        """The optimizer's and the loss scaler's state, by checkpoint key."""
        counters = {
            "updates": self.optimizer.updates,
            "loss_scale": self._scale,
            "steps_at_scale": self._steps_at_scale,
        }
        return self.optimizer.slots | counters

    def __call__(self, batches: Sequence[ReplicaBatch], step: int) -> Sums:
        rates = {name: np.float32(rate) for name, rate in self.optimizer.rates(step + 1).items()}
        batches = self._with_host_inputs(batches)
        for _ in range(self._halvings):
            batches = list(map(halved, batches))
        while True:
            try:
                return self._run(batches, step, rates)
            except tf.errors.OpError as error:
                if not (is_out_of_memory(error) and self._may_split(batches, step)):
                    raise
            batches = list(map(halved, batches))
            self.function = self.function if self._is_split() else None
            self._halvings += 1
            log.warning(
                "Memory ran out, so the same update goes on with at most %d rows at a time. To start so, "
                "lower train.batch_size and set train.effective_batch_size.",
                largest_micro_batch(batches),
            )

    def _with_host_inputs(self, batches: Sequence[ReplicaBatch]) -> list[ReplicaBatch]:
        if not self._has_host_inputs:
            return [batch | {"extra": {}} for batch in batches]
        found = on_replicas(
            lambda batch: self._loss.host_inputs(batch["fields"]), batches, self._train.replicas, 1
        )
        batches = [batch | {"extra": extra} for batch, extra in found]
        self._has_host_inputs = bool(batches[0]["extra"])
        return batches

    def _may_split(self, batches: Sequence[ReplicaBatch], step: int) -> bool:
        """Other workers would be left waiting, and smaller micro-batches draw other dropout masks."""
        if self._devices.workers > 1 or self._train.deterministic or largest_micro_batch(batches) == 1:
            return False
        copies = self._devices.strategy.experimental_local_results(self._last_applied)
        return all(int(copy) != step for copy in copies)

    def _is_split(self) -> bool:
        """Whether a replica can have more than one micro-batch."""
        train, replicas = self._train, self._devices.replicas
        accumulates = train.update_size(replicas) > train.batch_size * replicas
        return bool(
            accumulates
            or train.max_batch_tokens
            or self._loss.rows_at_once
            or self._halvings
            or self._is_compiled
        )

    def _run(self, batches: Sequence[ReplicaBatch], step: int, rates: Mapping[str, np.float32]) -> Sums:
        arguments = (tuple(batches), np.int64(step), rates)
        if self.function is None:
            self.function = tf.function(
                self._update, input_signature=signature_of(arguments), autograph=False
            )
        with without_collection(), _without_graph_rewrites():
            return self.function(*arguments)

    def _update(
        self, batches: Sequence[ReplicaBatch], step: tf.Tensor, rates: Mapping[str, tf.Tensor]
    ) -> Sums:
        strategy, replicas = self._devices.strategy, self._devices.local_replicas
        own = strategy.experimental_distribute_values_from_function(
            lambda place: (
                batches[replicas.index(place.replica_id_in_sync_group)],
                tf.constant(place.replica_id_in_sync_group, tf.int64),
            )
        )
        replica_update = tf.autograph.experimental.do_not_convert(self._replica_update)
        return strategy.experimental_local_results(strategy.run(replica_update, (*own, step, rates)))[0]

    def _replica_update(
        self, replica_batch: ReplicaBatch, replica: tf.Tensor, step: tf.Tensor, rates: Mapping[str, tf.Tensor]
    ) -> Sums:
        ids = [
            field
            for name, field in replica_batch["fields"].items()
            if field.dtype == tf.int32 and name != "seed"
        ]
        replica_batch = replica_batch | {"fields": replica_batch["fields"] | replica_batch["extra"]}
        counts = self._devices.summed(self._loss.counts(replica_batch["fields"]))

        def micro(index: tf.Tensor) -> tuple[list[tf.Tensor], Sums]:
            with integers_on_host():
                batch = _micro_batch(replica_batch, index)
                capacities = {name: own[index] for name, own in replica_batch["capacities"].items()}
            return self.micro_step(batch, capacities, counts, step, replica, index)

        if not self._is_split():
            gradients, sums = micro(tf.constant(0))
        else:
            gradients, sums = self._accumulate(micro, tf.size(replica_batch["starts"]) - 1)
        sums["tokens"] = tf.add_n([tf.reduce_sum(tf.cast(field >= 0, tf.float32)) for field in ids])
        gradients, sums = self._devices.summed((gradients, sums))
        # If memory runs out after this mark, weights may have moved, so the update is not tried again.
        with tf.control_dependencies(gradients):
            mark = assign(self._last_applied, step)
        with tf.control_dependencies([mark]):
            loss = tf.identity(sums["loss"])
        return sums | self.apply_step(gradients, loss, rates)

    def _accumulate(self, micro: Any, count: tf.Tensor) -> tuple[list[tf.Tensor], Sums]:
        """Sum gradients over micro-batches: in `_totals` under XLA, and otherwise in the loop's tensors."""
        names: list[str] = []

        def add(index: tf.Tensor, buffers: list[tf.Tensor], rows: tf.TensorArray) -> tuple:
            gradients, sums = micro(index)
            names[:] = sums
            buffers = [
                tf.ensure_shape(buffer + new, buffer.shape)
                for buffer, new in zip(buffers, gradients, strict=True)
            ]
            # One micro-batch's backward pass ends before the next one starts, or both would hold memory.
            with tf.control_dependencies(buffers):
                return index + 1, buffers, rows.write(index, tf.stack(list(sums.values())))

        weights = () if self._is_compiled else self.optimizer.weights.values()
        start = (
            tf.constant(0),
            [tf.zeros(each.shape) for each in weights],
            tf.TensorArray(tf.float32, count),
        )
        _, buffers, rows = tf.while_loop(lambda index, *_: index < count, add, start, parallel_iterations=1)
        sums = dict(zip(names, tf.unstack(tf.reduce_sum(rows.stack(), 0), len(names)), strict=True))
        return buffers or [tf.convert_to_tensor(total) for total in self._totals], sums

    def _loss_scale(self) -> tf.Tensor:
        return tf.convert_to_tensor(self._scale) if self._dtype == tf.float16 else tf.constant(1.0)

    def _micro_step(
        self,
        batch: Batch,
        capacities: Mapping[str, tf.Tensor],
        counts: Sums,
        step: tf.Tensor,
        replica: tf.Tensor,
        index: tf.Tensor,
    ) -> tuple[list[tf.Tensor], Sums]:
        """A micro-batch's gradients, and its share of each term. Under XLA, the gradients go to `_totals`."""
        seed = tf.stack(
            [(self._train.seed << 32) + step, (replica * 2**16 + tf.cast(index, tf.int64)) * 2**32]
        )
        ctx = Context(
            training=True,
            step=step,
            seed=seed,
            dtype=self._dtype,
            fixed_shapes=self._is_compiled,
            capacities={batch[name].ref(): capacity for name, capacity in capacities.items()},
            total_steps=self.optimizer.total_steps,
        )
        with integers_on_host(self._is_compiled):
            batch = self._loss.prepare(batch, ctx)
            ctx = dataclasses.replace(ctx, recompute=self._train.gradient_checkpointing)
            gradients, sums = self._gradients(batch, counts, ctx)
        if not self._is_compiled:
            return gradients, sums
        for total, gradient in zip(self._totals, gradients, strict=True):
            assign(total, tf.where(index > 0, total, 0.0) + gradient)
        return [], sums

    def _gradients(self, batch: Batch, counts: Sums, ctx: Context) -> tuple[list[tf.Tensor], Sums]:
        weights = self.optimizer.weights
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(list(weights.values()))
            terms = self._loss.losses(batch, ctx)
            means = {
                name: tf.math.divide_no_nan(term.total, counts[term.per]) for name, term in terms.items()
            }
            loss = tf.add_n(
                [term.weight * means[name] for name, term in terms.items() if term.weight is not None]
            )
            scaled = loss * self._loss_scale()
        gradients = tape.gradient(scaled, list(weights.values()))
        unused = [name for name, gradient in zip(weights, gradients, strict=True) if gradient is None]
        if unused:
            raise RuntimeError(f"These weights are meant to train but get no gradient: {', '.join(unused)}")
        return [tf.convert_to_tensor(gradient) for gradient in gradients], means | {"loss": loss}

    def _apply_step(
        self, gradients: list[tf.Tensor], loss: tf.Tensor, rates: Mapping[str, tf.Tensor]
    ) -> Sums:
        """Clip the whole update's gradients and apply them, unless they or its `loss` are not finite."""
        scale, limit = self._loss_scale(), self._train.clip_norm
        norm = tf.linalg.global_norm(gradients) / scale
        finite = tf.math.is_finite(norm) & tf.math.is_finite(loss)
        clip_factor = 1.0 if limit is None else limit / tf.maximum(norm, limit)
        factor = tf.where(finite, clip_factor * (1 / scale), 0.0)  # exact, as the scale is a power of two
        self.optimizer.apply([tf.math.multiply_no_nan(each, factor) for each in gradients], rates, finite)
        if self._dtype == tf.float16:
            streak = (self._steps_at_scale + 1) * tf.cast(finite, tf.int64)
            growth = tf.where(streak >= _SCALE_GROWTH_INTERVAL, 2.0, 1.0)
            assign(self._scale, tf.maximum(scale * tf.where(finite, growth, 0.5), 1.0))
            assign(self._steps_at_scale, streak % _SCALE_GROWTH_INTERVAL)
        return {"gradient_norm": norm, "finite": finite}
