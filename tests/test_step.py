"""The train step and the optimizer, on a model small enough to check by hand."""

import dataclasses
import zlib

import numpy as np
import pytest
import tensorflow as tf

from tests import toy
from tf_summarizer import InputError
from tf_summarizer.config import Group
from tf_summarizer.models.layers import Dense
from tf_summarizer.runtime.context import Context, uniform_by_row
from tf_summarizer.training.meter import LossMeter
from tf_summarizer.training.optimizer import GroupSettings
from tf_summarizer.training.stages import Stages


def loss_by_hand(weights, examples):
    errors = []
    for example in examples:
        values = example["ids"][:, None] / 10
        hidden = values @ weights["encoder.in.kernel"] + weights["encoder.in.bias"]
        errors.append(
            (hidden @ weights["decoder.out.kernel"] + weights["decoder.out.bias"] - 1 + values).ravel()
        )
    return np.mean(np.concatenate(errors) ** 2) + 0.5 * np.mean([row[0] ** 2 for row in errors])


def gradient_by_hand(weights, examples):
    gradients = {name: np.zeros_like(values) for name, values in weights.items()}
    for name, values in weights.items():
        for index in np.ndindex(values.shape):
            nudge = np.zeros_like(values)
            nudge[index] = 1e-6
            up, down = (loss_by_hand(weights | {name: values + sign * nudge}, examples) for sign in (1, -1))
            gradients[name][index] = (up - down) / 2e-6
    return gradients


@pytest.mark.parametrize(
    "split",
    [
        {"batch_size": 12},
        {"batch_size": 6, "replicas": 2, "pull_to_start": 4.0},
        {"batch_size": 4, "gradient_accumulation_steps": 3},
        {"batch_size": 6, "replicas": 2},
        {"batch_size": 2, "gradient_accumulation_steps": 3, "replicas": 2},
    ],
)
def test_updates_equal_adamw_worked_by_hand(split):
    # 37 examples leave one over, so one replica and two micro-batches are empty in the fourth update.
    data = toy.examples(37)
    groups = {"decoder": Group(learning_rate=0.02, weight_decay=0.5, schedule="constant", warmup_steps=0)}
    trainer = toy.trainer(
        data, 6, clip_norm=0.2, warmup_steps=2, weight_decay=0.1, epsilon=1e-2, groups=groups, **split
    )
    weights = {name: values.astype(np.float64) for name, values in trainer.weights().items()}
    start, pull = dict(weights), split.get("pull_to_start", 0)
    means, squares = (dict.fromkeys(weights, 0.0) for _ in range(2))
    rates = {"encoder": [0.025, 0.05, 0.05, 0.0375, 0.025, 0.0125], "decoder": [0.02] * 6}
    for step, logged in enumerate(trainer.steps(6)):
        batch = [data[index] for index in trainer.feed.order.examples(step)]
        gradients = gradient_by_hand(weights, batch)
        norm = np.sqrt(sum((values**2).sum() for values in gradients.values()))
        assert norm > 0.2
        assert logged["tokens"] == sum(len(example["ids"]) for example in batch)
        assert (logged["loss"], logged["gradient_norm"]) == pytest.approx(
            (loss_by_hand(weights, batch), norm), rel=1e-4
        )
        for name, gradient in gradients.items():
            group, gradient = name.split(".")[0], gradient * 0.2 / norm
            means[name] = 0.9 * means[name] + 0.1 * gradient
            squares[name] = 0.999 * squares[name] + 0.001 * gradient**2
            move = (
                means[name]
                / (1 - 0.9 ** (step + 1))
                / (np.sqrt(squares[name] / (1 - 0.999 ** (step + 1))) + 1e-2)
            )
            decay = {"encoder": 0.1, "decoder": 0.5}[group] if name.endswith("kernel") else 0
            weights[name] = weights[name] - rates[group][step] * pull * (weights[name] - start[name])
            weights[name] = weights[name] - rates[group][step] * (move + decay * weights[name])
    for variable in trainer.objective.model.weights:
        for copy in trainer.devices.strategy.experimental_local_results(variable.value):
            np.testing.assert_allclose(copy.numpy(), weights[variable.name], atol=1e-5)


def test_opposing_replicas_are_summed_before_clipping():
    data = [{"ids": np.int32([0, 0])}, {"ids": np.int32([19, 19])}]
    one, two = (
        toy.trainer(data, clip_norm=0.01, epsilon=1.0, **split)
        for split in ({"batch_size": 2}, {"batch_size": 1, "replicas": 2})
    )
    start = {name: values.astype(np.float64) for name, values in one.weights().items()}
    assert np.prod([gradient_by_hand(start, [example])["decoder.out.bias"] for example in data]) < 0
    one.steps(1), two.steps(1)
    for name, values in one.weights().items():
        np.testing.assert_allclose(two.weights()[name] - start[name], values - start[name], atol=1e-7)


@pytest.mark.parametrize("xla", [False, True])
def test_an_infinite_gradient_on_one_replica_skips_the_update_on_all(xla):
    good = [{"ids": np.int32([1, 2, 3])}] * 3
    settings = {"batch_size": 1, "gradient_accumulation_steps": 2, "replicas": 2}
    trainer = toy.trainer(
        [*good, {"ids": np.int32([toy.POISON, 1])}], precision="float16", xla=xla, **settings
    )
    first, second = trainer.feed.replica_batches(0)
    assert toy.POISON in second["fields"]["ids"] and toy.POISON not in first["fields"]["ids"]
    before = trainer.weights()
    assert not trainer.update((first, second), 0)["finite"]
    for variable in trainer.objective.model.weights:
        for copy in trainer.devices.strategy.experimental_local_results(variable.value):
            np.testing.assert_array_equal(copy.numpy(), before[variable.name])
    state = trainer.update.variables()
    assert (state["updates"].numpy(), state["loss_scale"].numpy()) == (0, 2**14)

    sound = trainer.update((first, first), 1)
    expected = gradient_by_hand({name: values.astype(np.float64) for name, values in before.items()}, good)
    assert sound["finite"] and state["updates"].numpy() == 1
    assert float(sound["gradient_norm"]) == pytest.approx(
        np.sqrt(sum((g**2).sum() for g in expected.values())), rel=0.01
    )


def test_two_hundred_lengths_and_a_short_batch_trace_once():
    trainer = toy.trainer(
        [{"ids": np.ones(2 + index // 2, np.int32)} for index in range(401)], 201, batch_size=2
    )
    updates = trainer.feed.from_step(0)
    for step in range(201):
        trainer.update(next(updates), step)
    assert trainer.update.function.experimental_get_tracing_count() == 1


def test_a_weight_without_a_gradient_is_an_error():
    def make():
        objective = toy.Toy()
        objective.model.spare = Dense("decoder.spare", 1, 1, bias=False)
        return objective

    with pytest.raises(RuntimeError, match=r"decoder\.spare\.kernel"):
        toy.trainer(toy.examples(2), make=make).steps(1)


def test_a_group_that_the_model_lacks_is_refused():
    with pytest.raises(InputError, match="encoder, decoder"):
        toy.trainer(toy.examples(2), groups={"head": Group(learning_rate=1.0)})


def test_noam_follows_its_formula():
    noam = GroupSettings(0.2 / 100**0.5, "noam", 100, 0, 0.9, 0.999, 1e-8)
    for update in (1, 50, 100, 101, 4000):
        assert noam.rate(update, 10) == pytest.approx(0.2 * min(update**-0.5, update * 100**-1.5))


@pytest.mark.parametrize("batch_size", [1, 4, 8])
def test_validation_loss_counts_each_example_once(batch_size):
    objective, data = toy.Toy(), toy.examples(9)
    weights = {variable.name: variable.numpy() for variable in objective.model.weights}
    assert LossMeter(objective, batch_size).measure(data, 0, lambda _: None)["loss"] == pytest.approx(
        loss_by_hand(weights, data), rel=1e-5
    )


def test_dropout_keeps_the_mean_and_differs_by_site_and_seed():
    ones = tf.ones([301, 333])
    ctx = Context(training=True, seed=tf.constant([1, 0], tf.int64))
    with tf.GradientTape() as tape:
        tape.watch(ones)
        dropped = ctx.dropout(ones, 0.1, "a")
    assert np.mean(dropped == 0) == pytest.approx(0.1, abs=0.004)
    assert np.mean(dropped) == pytest.approx(1, abs=0.005)
    np.testing.assert_array_equal(tape.gradient(dropped, ones), dropped)
    np.testing.assert_array_equal(ctx.dropout(ones, 0.1, "a"), dropped)
    other_seed = Context(training=True, seed=tf.constant([2, 0], tf.int64))
    for other in (
        ctx.dropout(ones, 0.1, "b"),
        ctx.fork("x").dropout(ones, 0.1, "a"),
        other_seed.dropout(ones, 0.1, "a"),
    ):
        assert np.mean((other == 0) & (dropped == 0)) == pytest.approx(0.01, abs=0.002)


def test_compiled_or_not_the_draws_are_tensorflows_own():
    """Stored runs drew them with its functions, and must resume with the same."""
    seeds, seed = tf.constant([3, 2**31 - 1]), tf.constant([2**40 + 1, 2**50], tf.int64)
    site = seed + tf.constant([0, zlib.crc32(b"/a")], tf.int64)
    words = tf.random.stateless_uniform([5], site, None, None, tf.int32, alg="philox").numpy()
    floats = [tf.random.stateless_uniform([5], [each, 2], alg="philox") for each in seeds]

    def draws(seeds, seed):
        return uniform_by_row(seeds, 5, 2), Context(training=True, seed=seed).dropout(tf.ones(20), 0.5, "a")

    for uniform, dropped in (draws(seeds, seed), tf.function(draws, jit_compile=True)(seeds, seed)):
        np.testing.assert_array_equal(uniform, floats)
        np.testing.assert_array_equal(dropped > 0, words.view(np.int8) >= 0)


def test_each_step_micro_batch_and_replica_has_its_own_seed():
    seeds = []

    class Spy(toy.Toy):
        def prepare(self, batch, ctx):
            tf.numpy_function(lambda seed: seeds.append(tuple(seed)), [ctx.seed], [])
            return batch

    toy.trainer(toy.examples(8), make=Spy, batch_size=1, gradient_accumulation_steps=2, replicas=2).steps(2)
    assert len(seeds) == len(set(seeds)) == 8


def test_the_lean_gelu_has_the_usual_value_and_first_two_derivatives():
    from tf_summarizer.models.layers import ACTIVATIONS, lean_gelu

    values, found = tf.linspace(-6.0, 6.0, 50), []
    for function in (lean_gelu, tf.nn.gelu):
        with tf.GradientTape() as outer:
            outer.watch(values)
            with tf.GradientTape() as inner:
                inner.watch(values)
                outputs = function(values)
            slopes = inner.gradient(outputs, values)
        found.append([outputs, slopes, outer.gradient(slopes, values)])
    np.testing.assert_allclose(*found, atol=1e-6)
    np.testing.assert_allclose(
        ACTIVATIONS["gelu_new"](values), tf.nn.gelu(values, approximate=True), atol=1e-6
    )


@pytest.mark.parametrize("earlier_steps", [3, 5, 7])
def test_a_later_stage_sees_each_example_once_in_its_epoch(earlier_steps):
    parts = toy.trainer([{"ids": np.array([index], np.int32)} for index in range(10)], batch_size=2, epochs=1)
    stages = Stages([dataclasses.replace(parts.stage, steps=earlier_steps), parts.stage], parts.devices)
    whole, resumed = (
        [batch["fields"]["ids"][:, 0].numpy().tolist() for (batch,) in stages.batches_from(step)]
        for step in (0, earlier_steps + 2)
    )
    assert sorted(index for rows in whole[earlier_steps:] for index in rows) == list(range(10))
    assert resumed == whole[earlier_steps + 2 :]
