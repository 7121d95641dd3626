"""What stock Keras layers need to train exactly: seeded first weights, and dropout with no saved state."""

import contextlib
import random
from collections.abc import Iterator

import keras
import tensorflow as tf

from tf_summarizer.context import Context


@contextlib.contextmanager
def seeded_initializers(seed: int) -> Iterator[None]:
    """Keras seeds an initializer from Python's global generator, which is put back afterwards."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


@contextlib.contextmanager
def seeded_dropout(model: keras.Model, ctx: Context) -> Iterator[None]:
    """Inside, the model's seed generators follow `ctx.seed`, so a resumed run draws the same masks."""
    weights = set(map(id, model.weights))
    generators = [variable for variable in model.variables if id(variable) not in weights]
    if not generators or ctx.seed is None:
        yield
        return
    seeds = tf.random.stateless_uniform([len(generators), 2], ctx.seed, 0, 2**30, tf.int32, alg="philox")
    with keras.StatelessScope(list(zip(generators, tf.unstack(seeds), strict=True))) as scope:
        yield
    # The scope also held back real updates, such as a batch norm's running mean.
    for variable in model.non_trainable_weights:
        if (value := scope.get_current_value(variable)) is not None:
            variable.assign(value)
