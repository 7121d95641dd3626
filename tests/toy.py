"""A linear model with two denominators and two groups, whose step traces in a moment."""

import dataclasses

import keras
import numpy as np
import tensorflow as tf

from tf_summarizer.config import Config, Monitor, Train
from tf_summarizer.models.layers import Dense
from tf_summarizer.models.roles import declare, named_weights, randomize, trainable_groups
from tf_summarizer.training.checkpoints import Checkpoints, saved_steps
from tf_summarizer.training.devices import Devices
from tf_summarizer.training.feed import Feed
from tf_summarizer.training.loop import Loop
from tf_summarizer.training.loss import Term
from tf_summarizer.training.monitor import Progress
from tf_summarizer.training.stages import Stage, Stages
from tf_summarizer.training.step import TrainStep

POISON = 999  # an example that holds this has an infinite gradient


def examples(count, seed=0):
    random = np.random.default_rng(seed)
    return [{"ids": random.integers(0, 20, random.integers(2, 9)).astype(np.int32)} for _ in range(count)]


class Toy:
    rows_at_once = None

    def host_inputs(self, fields):
        return {}

    def __init__(self, name="decoder.out"):
        self.model = keras.Model()
        self.model.first, self.model.second = Dense("encoder.in", 1, 4), Dense(name, 4, 1)
        declare(self.model.second, group="decoder")
        randomize(self.model.weights, 0)
        self.dropout = 0.0

    def prepare(self, batch, ctx):
        return batch

    def counts(self, batch):
        real = tf.cast(batch["ids"] >= 0, tf.float32)
        return {"values": tf.reduce_sum(real), "rows": tf.reduce_sum(real[:, 0])}

    def losses(self, batch, ctx):
        ids = batch["ids"]
        values = tf.where(tf.equal(ids, POISON), np.inf, tf.cast(ids, tf.float32) / 10)
        hidden = self.model.first(tf.cast(tf.reshape(values, [-1, 1]), ctx.dtype), ctx=ctx)
        outputs = self.model.second(ctx.dropout(hidden, self.dropout, "toy"), ctx=ctx)
        errors = (tf.reshape(tf.cast(outputs, tf.float32), tf.shape(ids)) - 1 + values) * tf.cast(
            ids >= 0, tf.float32
        )
        return {
            "square": Term(tf.reduce_sum(errors**2), "values", 1.0),
            "first": Term(tf.reduce_sum(errors[:, 0] ** 2), "rows", 0.5),
        }

    def stages(self, examples, lengths, update_size):
        return [Stage(self, trainable_groups(self.model), Train(), examples, lengths)]

    def weights(self):
        return named_weights(self.model)


@dataclasses.dataclass
class Trainer:
    objective: object
    stage: Stage
    feed: Feed
    update: TrainStep
    devices: Devices

    def steps(self, count):
        return [
            {name: float(value) for name, value in self.update(self.feed.replica_batches(step), step).items()}
            for step in range(count)
        ]

    def weights(self):
        return {name: variable.numpy() for name, variable in named_weights(self.objective.model).items()}


def trainer(data, total_steps=10, make=Toy, **settings):
    """`make` builds the objective. `data` is its examples, or a function from it to them."""
    train = Train(**{"learning_rate": 0.05, "precision": "float32", **settings})
    devices = Devices(train.replicas)
    with devices.strategy.scope():
        objective = make()
    data = data(objective) if callable(data) else data
    lengths = np.array([sum(map(len, example.values())) for example in data])
    stage = dataclasses.replace(objective.stages(data, lengths, 8)[-1], train=train)
    update = TrainStep(objective, stage.groups, train, devices, total_steps)
    return Trainer(objective, stage, stage.feed(devices), update, devices)


def run_loop(
    run,
    total_steps,
    score=lambda step, on_progress: 1.0,
    monitor=None,
    data=None,
    make=Toy,
    callbacks=(),
    **settings,
):
    """Train or resume the toy in `run`, with `score` in place of generation. Returns its progress."""
    run.mkdir(exist_ok=True)
    settings = {"batch_size": 2, "log_every": 1, "eval_every": 2, **settings}
    parts = trainer(data or examples(10), total_steps, make, max_steps=total_steps, **settings)
    stages = Stages([parts.stage], parts.devices)
    store = Checkpoints(run, parts.objective.weights(), stages.variables())
    progress = Progress(**store.restore()) if saved_steps(run / "checkpoints") else Progress()
    config = Config(train=Train(**settings), monitor=Monitor(weights={"rouge1": 1}, **(monitor or {})))

    def validate(step, on_progress):
        return {"loss": 1.0, "rouge1": score(step, on_progress), "rouge2": 0.0, "rougeL": 0.0}, []

    Loop(run, config, parts.devices, stages, store, validate, progress, callbacks).train()
    return progress
