"""All that can be checked about GPUs without one."""

import json
import logging
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

import tf_summarizer as tfs
from tests import support, toy
from tf_summarizer.cli import doctor, export, init, report, train
from tf_summarizer.config import load_config
from tf_summarizer.config.shipped import shipped_configs
from tf_summarizer.decoding.rules import Settings, sample
from tf_summarizer.errors import OutOfMemory
from tf_summarizer.fitting import device_checks
from tf_summarizer.models.layers import Norm
from tf_summarizer.runtime import hardware, placement
from tf_summarizer.runtime.context import Context
from tf_summarizer.runtime.memory import needing_memory
from tf_summarizer.training import devices
from tf_summarizer.training.meter import LossMeter
from tf_summarizer.training.spreading import on_replicas


@pytest.mark.parametrize(
    ("vendor", "kind", "visible", "warns"),
    [
        ("0x10de", "0x030200", None, True),
        ("0x10de", "0x030000", "0", True),
        ("0x10de", "0x030200", "-1", False),
        ("0x10de", "0x040300", None, False),  # its sound chip
        ("0x8086", "0x030000", None, False),
    ],
)
def test_a_card_that_tensorflow_cannot_use_gets_a_warning(
    vendor, kind, visible, warns, tmp_path, monkeypatch
):
    (card := tmp_path / "0000:00:04.0").mkdir()
    (card / "vendor").write_text(f"{vendor}\n")
    (card / "class").write_text(f"{kind}\n")
    monkeypatch.setattr(hardware, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(hardware, "_WSL_DRIVER", tmp_path / "absent")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert ("pip install '.[gpu]'" in (hardware.unused_gpu_warning() or "")) == warns


def test_a_run_names_its_devices_and_precision(trained):
    (line,) = (
        line for line in (trained[1].path / "train.log").read_text().splitlines() if "Devices: " in line
    )
    assert line.endswith("in float32") and ("the CPU (" in line or "x GPU (" in line)


@pytest.mark.parametrize(
    ("limit", "expected"),
    [("", "bfloat16"), ("avx512_core_bf16", "bfloat16"), ("AVX512_CORE", "float32"), ("AVX2", "float32")],
)
def test_auto_is_float32_when_the_kernels_may_not_use_bfloat16(limit, expected, monkeypatch):
    monkeypatch.setattr(hardware, "has_gpu", lambda: False)
    monkeypatch.setattr(hardware, "_processor_says", lambda _: "avx2 avx512_bf16")
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
    assert hardware.compute_dtype("auto").name == expected
    if limit == "AVX2":
        with pytest.raises(tfs.InputError, match="ONEDNN_MAX_CPU_ISA"):
            hardware.compute_dtype("bfloat16")


@pytest.mark.parametrize(
    ("cluster", "role", "message"),
    [
        ({"worker": ["a", "b"], "evaluator": ["c"]}, "evaluator", "only a chief and workers"),
        ({"worker": ["a"], "master": ["c"]}, "master", "only a chief and workers"),
        ({"worker": ["a"], "master": ["c"]}, "worker", "no `master`"),
        ({"chief": ["a", "b"]}, "chief", "one `chief`"),
    ],
)
def test_a_cluster_cannot_have_a_second_chief(cluster, role, message, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": role, "index": 0}}))
    with pytest.raises(tfs.InputError, match=message):
        devices._cluster_size()


def test_gpus_reduce_by_nccl_in_packs(monkeypatch):
    monkeypatch.setattr(devices, "has_gpu", lambda: True)
    options = devices._communication()
    assert options.implementation.name == "NCCL" and 0 < options.bytes_per_pack < 100e6


def test_batches_run_on_both_replicas_at_once_and_keep_their_order():
    both = threading.Barrier(2, timeout=30)

    def work(number):
        both.wait()
        return tf.constant(float(number)) + 1

    found = list(on_replicas(work, range(4), 2))
    assert [(batch, float(value)) for batch, value in found] == [(0, 1), (1, 2), (2, 3), (3, 4)]
    assert {value.device[-1] for _, value in found} == {"0", "1"}


def test_two_replicas_validate_and_decode_as_one(trained):
    objective, data, rows = toy.Toy(), toy.examples(9), support.rows(8)
    one, two = (LossMeter(objective, 2, replicas=count).measure(data, 0, lambda _: None) for count in (1, 2))
    assert one == pytest.approx(two)
    spread = tfs.load_run(trained[1].path, overrides=["train.replicas=2", "decode.batch_size=2"])
    assert spread.summarize(rows) == trained[1].summarize(rows)


def weights_after(make=toy.Toy, **settings):
    trainer = toy.trainer(toy.examples(25), make=make, epsilon=1e-2, **settings)
    trainer.steps(3)
    return np.concatenate([values.ravel() for values in trainer.weights().values()])


@pytest.mark.parametrize("split", [{"batch_size": 3}, {"batch_size": 4, "replicas": 2}, {"batch_size": 64}])
def test_the_effective_batch_gives_one_update_on_any_devices(split):
    np.testing.assert_allclose(
        weights_after(effective_batch_size=11, **split), weights_after(batch_size=11), atol=1e-5
    )


def test_no_paper_config_grows_with_the_devices():
    configs = [load_config(name) for name in shipped_configs() if name.startswith("paper/")]
    assert configs and all(each.train.update_size(1) == each.train.update_size(8) for each in configs)


def fitting(rows):
    class Small(toy.Toy):
        def prepare(self, batch, ctx):
            def allocate(ids):
                if len(ids) > rows:
                    raise MemoryError  # which TensorFlow reports as it does a full device
                return ids

            ids = tf.numpy_function(allocate, [batch["ids"]], tf.int32)
            return batch | {"ids": tf.ensure_shape(ids, [None, None])}

    return Small


@pytest.mark.parametrize("split", [{"batch_size": 12}, {"batch_size": 6, "replicas": 2}])
def test_when_memory_runs_out_the_same_update_goes_on_in_smaller_parts(split, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("tf_summarizer"), "propagate", True)
    np.testing.assert_allclose(weights_after(fitting(2), **split), weights_after(batch_size=12), atol=1e-5)
    assert "at most 2 rows at a time" in caplog.messages[-1] and len(caplog.messages) <= 3


@pytest.mark.parametrize(("rows", "deterministic"), [(0, False), (2, True)])
def test_what_cannot_be_split_is_left_to_the_user(rows, deterministic):
    with pytest.raises(tf.errors.ResourceExhaustedError):
        weights_after(fitting(rows), batch_size=4, deterministic=deterministic)


def test_an_update_that_may_be_half_applied_is_not_tried_again():
    trainer, tries = toy.trainer(toy.examples(8), batch_size=4), []

    def fail(_):
        tries.append(1)
        raise MemoryError

    trainer.update.optimizer.apply = lambda gradients, *_: tf.numpy_function(fail, [gradients[0]], [])
    with pytest.raises(tf.errors.ResourceExhaustedError):
        trainer.steps(1)
    assert tries == [1]


def test_a_failed_copy_to_a_full_gpu_is_out_of_memory():
    with pytest.raises(OutOfMemory), needing_memory("training", "Lower it."):
        raise tf.errors.InternalError(
            None, None, "Failed copying input tensor: Dst tensor is not initialized."
        )


def test_an_address_never_becomes_a_folder(trained, files, call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command, *arguments in (
        (train, "--set", f"data.train={files['train']}", "--run-dir", "gs://bucket/run"),
        (export, trained[1].path, "--format", "transformers", "--out", "s3://bucket/model"),
        (export, trained[1].path, "--format", "savedmodel", "--out", "gs://bucket/model"),
        (report, trained[1].path, "--out", "gs://bucket/page.html"),
        (init, "seq2seq", "--out", "gs://bucket/config.py"),
    ):
        code, _, message = call(command, *arguments)
        assert code == 2 and ":// addresses cannot be used" in message
    with pytest.raises(tfs.InputError, match="gs:// addresses"):
        trained[1].save("gs://bucket/copy")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("spread", [8.0, 2.5, 0.1])  # a nucleus of tens, hundreds and thousands
def test_top_p_draws_what_a_whole_sort_would(spread):
    random = np.random.default_rng(0)
    logits, draws = np.float32(random.normal(0, spread, (20, 5000))), random.random(20, np.float32)
    expected = []
    for row, draw in zip(logits, draws, strict=True):
        order = np.argsort(-row)
        chances = np.exp(row[order] - np.logaddexp.reduce(row.astype(float)))
        kept = np.cumsum(chances[np.cumsum(chances) - chances <= 0.9])
        expected.append(order[np.searchsorted(kept, draw * kept[-1], side="right")])
    assert (
        sample(tf.constant(logits), tf.constant(draws), Settings(1, top_p=0.9)).numpy().tolist() == expected
    )


@pytest.mark.parametrize("on_gpu", [False, True])
def test_values_are_added_at_their_columns(on_gpu, monkeypatch):
    monkeypatch.setattr(placement, "has_gpu", lambda: on_gpu)
    found = placement.added_at(
        tf.ones([2, 3]), tf.constant([[0, 0], [2, 1]]), tf.constant([[1.0, 2], [3, 4]])
    )
    assert found.numpy().tolist() == [[4, 1, 1], [1, 5, 4]]


@pytest.mark.parametrize("centred", [False, True])
def test_the_norms_own_gradient_is_autodiffs_to_the_second_order(centred):
    norm, values, found = Norm("norm", 6, 1e-5, centred), tf.random.stateless_normal([5, 6], [0, 0]), []
    norm.scale.assign(np.linspace(0.5, 2, 6))
    inputs = [values, *(weight.value for weight in norm.weights)]
    for training in (False, True):
        with tf.GradientTape() as outer:
            outer.watch(values)
            with tf.GradientTape() as inner:
                inner.watch(values)
                loss = tf.reduce_sum(tf.sin(norm(values, ctx=Context(training=training))))
            first = inner.gradient(loss, inputs)
            size = tf.linalg.global_norm(first)
        found.append(np.concatenate([np.ravel(each) for each in (*first, *outer.gradient(size, inputs))]))
    np.testing.assert_allclose(*found, atol=1e-5)


@pytest.mark.slow
def test_doctor_passes_here_and_says_what_it_could_not_try(call):
    code, output, _ = call(doctor, "--json")
    found = json.loads(output)
    statuses = {check["name"]: check["status"] for check in found["checks"]}
    assert code == 0 and found["passed"] and found["tensorflow"] == tf.__version__
    assert [statuses[name] for name in ("one replica against all", "XLA", "save and resume", "search")] == [
        "passed"
    ] * 4
    assert statuses["the GPU against the CPU"] == ("passed" if placement.has_gpu() else "not run")


def test_doctor_fails_on_a_wrong_sum_a_nan_or_an_error(call, monkeypatch):
    def wrong(change):
        return lambda: (device_checks._gap((1.0, np.ones(3)), (1.0, np.array([1, 1, change]))), 1e-3)

    def broken():
        raise RuntimeError("no\ndriver")

    checks = {"against_the_cpu": wrong(1.1), "one_replica_against_all": wrong(np.nan), "xla": broken}
    checks |= dict.fromkeys(("mixed_precision", "save_and_resume", "search"), wrong(1))
    monkeypatch.setattr(device_checks, "_Checks", lambda: SimpleNamespace(**checks))
    code, output, _ = call(doctor)
    assert code == 1 and "RuntimeError: no driver" in output
    assert "Verdict: FAILED: the GPU against the CPU, one replica against all, XLA." in output
