"""Makes stock Keras layers reproducible, by seeding their initializers and their dropout."""

import contextlib
import random
from collections.abc import Iterator

import keras
import tensorflow as tf

from tf_summarizer.runtime.context import Context


@contextlib.contextmanager
def seeded_initializers(seed: int) -> Iterator[None]:
    """Seed Python's global generator, which Keras initializers draw on, and restore it on exit."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


@contextlib.contextmanager
def seeded_dropout(model: keras.Model, ctx: Context) -> Iterator[None]:
    """Derive the model's dropout seeds from `ctx.seed`, so that a resumed run draws the same masks."""
    weights = set(map(id, model.weights))
    generators = [variable for variable in model.variables if id(variable) not in weights]
    if not generators or ctx.seed is None:
        yield
        return
    seeds = tf.random.stateless_uniform([len(generators), 2], ctx.seed, 0, 2**30, tf.int32, alg="philox")
    with keras.StatelessScope(list(zip(generators, tf.unstack(seeds), strict=True))) as scope:
        yield
    # The stateless scope also deferred real updates, such as a batch norm's running mean. Apply them.
    for variable in model.non_trainable_weights:
        if (value := scope.get_current_value(variable)) is not None:
            variable.assign(value)
