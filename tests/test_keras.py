"""Keras's habits: saving, `training=`, `summary()`, stock layers, and families of a user's own."""

import dataclasses
import json
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_summarizer as tfs
from tests import support
from tf_summarizer.config import Config, Family
from tf_summarizer.data.corpus import stream
from tf_summarizer.models.network import Network
from tf_summarizer.models.roles import named_weights
from tf_summarizer.models.stock_layers import seeded_dropout
from tf_summarizer.runtime.context import Context

CASES = {name: (name,) for name in support.FAMILIES} | {
    "bart with adapters": ("seq2seq", "model.pretrained={bart}", "model.adapter_size=4"),
    "lstm head": ("extractive", "model.head=lstm"),
    "translation": ("draft_refine", "model.translate=true", "model.copy=false", "model.tie_words=true"),
    "reviews by gpt2": ("review", "model.pretrained={gpt2}", "model.size=none"),
}


def model_and_batch(case, folders, files):
    family, *overrides = CASES[case]
    config = support.config(family, folders, files, *(each.format(**folders) for each in overrides))
    records = list(stream(support.rows_for(family, 6), config))
    task = support.new_task(config, records)
    batch = support.batch_of(task.encode(records[:3]))
    return task.model, {name: batch[name].numpy() for name in ("source", "target") if name in batch}


@pytest.mark.parametrize("case", CASES)
def test_a_model_saves_loads_and_honours_training(case, folders, files, tmp_path):
    model, batch = model_and_batch(case, folders, files)
    expected = model(batch).numpy()
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded(batch, training=False), expected)
    assert len(loaded.trainable_weights) == len(model.trainable_weights)

    first, second = (model(batch, training=True).numpy() for _ in range(2))
    assert np.abs(first - expected).max() > 1e-4 and np.abs(first - second).max() > 1e-4

    lines = []
    model.summary(print_fn=lambda text: lines.append(text), line_length=140)
    shown = "".join(lines)
    assert f"Total params: {sum(each.numpy().size for each in model.weights):,}" in shown
    assert "?" not in shown and "unbuilt" not in shown and all(each.name in shown for each in model.layers)


def test_a_new_process_loads_a_saved_model_after_one_import(folders, files, tmp_path):
    model, batch = model_and_batch("presumm", folders, files)
    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "batch.npz", **batch)
    script = (
        "import sys, tf_summarizer; assert 'keras' not in sys.modules; import keras, numpy as np; "
        f"model = keras.saving.load_model({str(tmp_path / 'model.keras')!r}); "
        f"np.save({str(tmp_path / 'out.npy')!r}, model(dict(np.load({str(tmp_path / 'batch.npz')!r}))))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), model(batch), atol=1e-4)


@pytest.mark.parametrize("name", ["os:system", "tf_summarizer.runs.api:fit"])
def test_a_saved_file_can_name_only_our_networks(name):
    with pytest.raises(tfs.InputError, match="none of our models"):
        Network.from_config({"network": name, "arguments": {}, "frozen": []})


def two_layers(*names):
    model = keras.Model()
    model.first, model.second = (keras.layers.Dense(2, name=name) for name in names)
    for layer in model.layers:
        layer.build((None, 2))
    return model


def test_stock_weights_get_the_same_distinct_names_in_every_model():
    names = ["dense_0.kernel", "dense_0.bias", "dense_1.kernel", "dense_1.bias"]
    assert [list(named_weights(two_layers(None, None))) for _ in range(2)] == [names, names]
    with pytest.raises(tfs.InputError, match="Two weights are both twin/kernel"):
        named_weights(two_layers("twin", "twin"))


def test_stock_dropout_follows_the_seed_and_batch_norm_still_learns():
    model = keras.Sequential(
        [keras.Input([50]), keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)]
    )
    values = np.random.default_rng(0).normal(3, 1, (4, 50)).astype(np.float32)

    def mask(seed):
        with seeded_dropout(model, Context(training=True, seed=tf.constant([seed, 0], tf.int64))):
            return model(values, training=True).numpy() == 0

    assert (mask(1) == mask(1)).all() and (mask(1) != mask(2)).any()
    np.testing.assert_allclose(model.layers[0].moving_mean, values.mean(0) * (1 - 0.99**4), rtol=1e-4)


def test_the_manuals_family_is_short_and_refuses_weights_that_it_cannot_load(folders, files):
    assert len(support.example_source().splitlines()) < 80
    config = support.config(
        "example", folders, files, f"model.pretrained={folders['bert']}", "model.size=none"
    )
    with pytest.raises(tfs.InputError, match="would start at random"):
        support.new_task(config)


def test_a_family_must_be_a_registered_dataclass_with_a_name_of_its_own():
    class Plain(Family):
        units: int = 3

    Seq2Seq = dataclasses.make_dataclass("Seq2Seq", [], bases=(Family,), frozen=True)
    with pytest.raises(tfs.InputError, match="@dataclass"):
        tfs.register_family(Plain, tfs.GeneratingTask)
    with pytest.raises(tfs.InputError, match="built-in family"):
        tfs.register_family(Seq2Seq, tfs.GeneratingTask)
    with pytest.raises(tfs.InputError, match=r"register_family\(Plain"):
        tfs.fit(Config(model=Plain()))


def test_a_run_of_a_family_that_is_not_imported_says_so(tmp_path):
    run = Path(shutil.copytree(Path(__file__).parent / "fixtures/format-1-t5", tmp_path / "run"))
    stored = json.loads((run / "config.json").read_text())
    stored["model"]["family"] = "Mine"
    (run / "config.json").write_text(json.dumps(stored))
    with pytest.raises(tfs.InputError, match=r"family Mine.*import the code that calls register_family"):
        tfs.load_run(run)
