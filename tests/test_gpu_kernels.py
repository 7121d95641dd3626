"""Each family's step and search, traced as for a GPU and read against TensorFlow's kernel registry."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from tests import support, toy
from tests.placement import placement
from tf_summarizer.data.corpus import stream
from tf_summarizer.decoding.rules import Settings
from tf_summarizer.runtime import placement as pinning
from tf_summarizer.training.step import signature_of

# The waits in a step, with any loop's body counted once, where TensorFlow alone places the ops.
UNPINNED = {
    **{"seq2seq": 13, "causal_lm": 12, "draft_refine": 36, "extractive": 10, "presumm": 20},
    **{"meta": 31, "vae": 17, "dialog": 30, "review": 30},
}


def traced_step(trainer):
    """One replica's part, outside the strategy, which here would put every op on a CPU."""
    (batch,), update = trainer.feed.replica_batches(0), trainer.update
    rates = {name: np.float32(rate) for name, rate in update.optimizer.rates(1).items()}
    signature = signature_of((batch | {"extra": {}}, np.int64(0), np.int64(0), rates))
    return tf.function(
        update._replica_update, input_signature=signature, autograph=False
    ).get_concrete_function()


@pytest.mark.parametrize(
    "family", [pytest.param(name, marks=[pytest.mark.slow] * (name != "seq2seq")) for name in UNPINNED]
)
def test_every_op_has_a_gpu_kernel_and_the_host_seldom_waits(family, folders, monkeypatch):
    monkeypatch.setattr(pinning, "has_gpu", lambda: True)
    config = support.config(family, folders, {}, "decode.no_repeat_ngram_size=3")
    records = list(stream(support.rows_for(family, 18), config))
    trainer = toy.trainer(
        lambda task: task.encode(records),
        make=lambda: support.new_task(config, records),
        precision="bfloat16",
        replicas=1,
    )
    step = placement(traced_step(trainer))
    assert not step.without_kernel
    # The gradient of the reviews' GRU keeps each token's shapes on the GPU, which pinning cannot reach.
    most = 23 if family == "review" else UNPINNED[family] // 2
    assert sum(map(len, step.waits.values())) <= most, step.waits
    if family != "extractive":
        task = trainer.objective.for_evaluation().task
        search = placement(task.searcher.traced(Settings.of(task.config.decode)))
        assert not search.without_kernel
        assert len(search.waits[1]) == 2, search.waits  # the best tokens, and their scores


def test_the_reader_of_graphs_finds_a_missing_kernel_and_a_wait():
    @tf.function(input_signature=[tf.TensorSpec([None], tf.float32)])
    def careless(values):
        marks = tf.tensor_scatter_nd_update(values > 0, [[0]], [True])
        return marks, tf.zeros([tf.argmax(values, output_type=tf.int32)])

    found = placement(careless.get_concrete_function())
    assert found.without_kernel == {"TensorScatterUpdate(bool, int32, bool)"}
    assert any("ArgMax" in wait for wait in found.waits[0])


@pytest.mark.slow
def test_pinning_changes_no_result(folders, monkeypatch):
    """The second CPU device stands in for a GPU, so that the graphs really are divided."""
    found = []
    for on_gpu in (False, True):
        monkeypatch.setattr(pinning, "has_gpu", lambda on_gpu=on_gpu: on_gpu)
        config = support.config(
            "draft_refine", folders, {}, "decode.no_repeat_ngram_size=2", "train.replicas=2"
        )
        records = list(stream(support.rows(8), config))
        trainer = toy.trainer(
            lambda task, records=records: task.encode(records),
            make=lambda config=config: support.new_task(config),
            **{"replicas": 2, "batch_size": 2, "gradient_accumulation_steps": 2},
        )
        task, (step,) = trainer.objective, trainer.steps(1)
        source = support.batch_of(task.encode(records))["source"]
        with tf.device("/CPU:1"):
            tokens = task.searcher.traced(Settings.of(task.config.decode))(
                source, tf.zeros([8], tf.int32), tf.zeros([8], tf.int32)
            ).tokens
        found.append(SimpleNamespace(step=step, tokens=tokens.numpy().tolist()))
    assert found[0].step == pytest.approx(found[1].step, rel=1e-5) and found[0].tokens == found[1].tokens
