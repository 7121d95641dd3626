"""AdamW with settings and a schedule for each group of variables."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import keras
import tensorflow as tf

from tf_summarizer.config import Train
from tf_summarizer.errors import InputError

Groups = Mapping[str, Mapping[str, keras.Variable]]  # each group's weights, by their keys in checkpoints


def assign(variable: tf.Variable, value: tf.Tensor) -> tf.Operation:
    """Set this replica's own copy. The variable's own method would first wait for all the others."""
    return tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)


@dataclass(frozen=True)
class GroupSettings:
    learning_rate: float
    schedule: str
    warmup_steps: int
    weight_decay: float
    beta1: float
    beta2: float
    epsilon: float

    def rate(self, update: int, total: int) -> float:
        """The rate of update number `update`, counted from 1. It peaks at the end of warm-up."""
        if update <= self.warmup_steps:
            return self.learning_rate * update / self.warmup_steps
        if self.schedule == "noam":
            return self.learning_rate * (max(self.warmup_steps, 1) / update) ** 0.5
        if self.schedule == "linear":
            return self.learning_rate * (total - update + 1) / (total - self.warmup_steps)
        return self.learning_rate


def _settings(train: Train, group: str, total_steps: int) -> GroupSettings:
    values = {field.name: getattr(train, field.name) for field in dataclasses.fields(GroupSettings)}
    if group in train.groups:
        values |= {
            name: value
            for name, value in dataclasses.asdict(train.groups[group]).items()
            if value is not None
        }
    if values["warmup_steps"] is None:
        values["warmup_steps"] = total_steps // 20
    return GroupSettings(**values)


class AdamW:
    """The same update as PyTorch's AdamW, in one fused kernel for each variable.

    A Keras optimizer would clip before summing replicas, and sum them again when it applies.
    """

    def __init__(self, groups: Groups, train: Train, total_steps: int) -> None:
        for name in train.groups:
            if name not in groups:
                raise InputError(
                    f"train.groups names '{name}', but this model trains only: {', '.join(groups)}."
                )
        self.total_steps = total_steps
        self.settings = {name: _settings(train, name, total_steps) for name in groups}
        self.weights = {name: variable.value for group in groups.values() for name, variable in group.items()}
        self._group_of = {name: group for group, weights in groups.items() for name in weights}
        self.updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.slots = {
            f"{name}.{moment}": tf.Variable(tf.zeros(weight.shape), trainable=False)
            for name, weight in self.weights.items()
            for moment in ("mean", "square")
        }
        # Kept with the optimizer's state, so that a resumed run pulls toward the same point.
        self._pull = train.pull_to_start
        for name, weight in self.weights.items() if self._pull else ():
            self.slots[f"{name}.start"] = tf.Variable(tf.zeros(weight.shape), trainable=False)

    def rates(self, update: int) -> dict[str, float]:
        return {name: settings.rate(update, self.total_steps) for name, settings in self.settings.items()}

    def apply(
        self, gradients: Sequence[tf.Tensor], rates: Mapping[str, tf.Tensor], is_wanted: tf.Tensor
    ) -> None:
        """Update this replica's own copy. All replicas hold the same gradients, so the copies stay equal.

        Unless it `is_wanted`, the gradients must be zero, and nothing changes: the rates are then 0 and the
        betas 1. A branch would make the host wait for a GPU.
        """
        count, shared = tf.cast(self.updates + 1, tf.float64), {}
        rates = {group: tf.where(is_wanted, rate, 0.0) for group, rate in rates.items()}
        for group, settings in self.settings.items():
            first, second = (
                tf.constant(beta, tf.float64) ** count for beta in (settings.beta1, settings.beta2)
            )
            shared[group] = {
                "beta1_power": tf.cast(first, tf.float32),
                "beta2_power": tf.cast(second, tf.float32),
                "lr": rates[group],
                "beta1": tf.where(is_wanted, float(settings.beta1), 1.0),
                "beta2": tf.where(is_wanted, float(settings.beta2), 1.0),
                # The kernel adds epsilon before its bias correction, and the paper adds it after.
                "epsilon": tf.cast(settings.epsilon * tf.sqrt(1 - second), tf.float32),
            }
        for (name, weight), gradient in zip(self.weights.items(), gradients, strict=True):
            group = self._group_of[name]
            decay = self.settings[group].weight_decay
            if self._pull:
                self._pull_back(weight, self.slots[f"{name}.start"], rates[group])
            if decay and weight.shape.rank > 1:
                tf.raw_ops.AssignSubVariableOp(resource=weight.handle, value=weight * (rates[group] * decay))
            mean, square = self.slots[f"{name}.mean"], self.slots[f"{name}.square"]
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle, m=mean.handle, v=square.handle, grad=gradient, **shared[group]
            )
        assign(self.updates, self.updates + tf.cast(is_wanted, tf.int64))

    def _pull_back(self, weight: tf.Variable, start: tf.Variable, rate: tf.Tensor) -> None:
        """The start is noted at the first update, since weights are loaded after the optimizer is made."""
        noted = tf.where(tf.equal(self.updates, 0), weight, start)
        assign(start, noted)
        share = tf.minimum(rate * self._pull, 1.0)
        tf.raw_ops.AssignSubVariableOp(resource=weight.handle, value=(weight - noted) * share)
