import gc
import os
import re
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests import support
from tf_summarizer.cli.running import run_command
from tf_summarizer.runtime.startup import start_tensorflow

# Slow cases that CI leaves out, to end within half an hour. Each repeats one that it runs, for another model.
EXHAUSTIVE = re.compile(
    r"gives_the_same_update\[(?!seq2seq|causal_lm|draft_refine)"
    r"|(half_precision_is_close|passes_at_a_sound_rate|a_killed_run_ends_bit_identical)\[(?!seq2seq)"
    r"|the_host_seldom_waits\[(?!causal_lm)|pinning_changes_no_result"
    r"|resumes_with_its_stored_config\[(?!format-1-(lora|select|contrastive)\])"
    r"|recovers_or_names_the_file|presumm_run_is_meta_trained|killed_in_stage_one_ends_bit_identical\[auto"
    r"|published_encoders\[(?!sentence|distil)|equals_the_package\[roberta|published_summarizers\[google/flan"
    r"|our_ids_and_our_text\[distil|rises_under_this_loss_alone\[draft_refine-options2"
    r"|back_in\[(dialog|vae|review|example)-trained_further_|other_families_serve_their_own"
)


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    os.environ["TF_SUMMARIZER_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share traced fixtures go to one worker: a file's, or in the contract test a family's."""
    for item in items:
        family = item.callspec.params["family"] if item.path.name == "test_contract.py" else ""
        item.add_marker(pytest.mark.xdist_group(item.path.stem + family))
        if item.get_closest_marker("slow") and EXHAUSTIVE.search(item.name):
            item.add_marker(pytest.mark.exhaustive)


def pytest_addoption(parser):
    parser.addoption(
        "--gpu", action="store_true", help="run on the machine's GPUs, which are otherwise hidden"
    )


def pytest_configure(config):
    if not config.getoption("--gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # for the processes that tests start, too
        # On such tiny graphs, TensorFlow's optimizer and its threads cost more than they save.
        # The slow tests run with both, as a user's work does.
        if config.getoption("markexpr") == "not slow":
            threads = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS")
            os.environ.update(dict.fromkeys((support.UNOPTIMIZED, *threads), "1"))
    start_tensorflow()
    import tensorflow as tf

    cpu, gpus = tf.config.list_physical_devices("CPU")[0], tf.config.list_physical_devices("GPU")
    if config.getoption("--gpu") and not gpus:
        raise pytest.UsageError("--gpu was given, but TensorFlow sees none. Run: tf-summarizer doctor")
    support.apply_optimizer_setting()
    # Many tests need two replicas.
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    if len(gpus) == 1:
        tf.config.experimental.set_memory_growth(gpus[0], False)
        tf.config.set_logical_device_configuration(gpus[0], [tf.config.LogicalDeviceConfiguration(1500)] * 2)


def pytest_collection_finish():
    """Tracing makes so many objects that the collector would keep scanning all that was imported."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def call(capsys):
    """Runs a command in this process, and gives its exit code, output and messages."""

    def run(command, *arguments):
        capsys.readouterr()
        return run_command(command.main, [str(argument) for argument in arguments]), *capsys.readouterr()

    return run


@pytest.fixture
def untraced(monkeypatch):
    """For a test of what goes on around a model: see stand_ins.py."""
    from tests import stand_ins

    stand_ins.install(monkeypatch)


@pytest.fixture
def asked(untraced, monkeypatch):
    """Every prompt that the stand-in for the search is given, in order."""
    from tf_summarizer.inference.tensorflow_engine import TensorFlowEngine

    seen, draft = [], TensorFlowEngine.draft
    monkeypatch.setattr(
        TensorFlowEngine,
        "draft",
        lambda self, prompts, *rest: seen.extend(prompts) or draft(self, prompts, *rest),
    )
    return seen


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """Tiny Hugging Face model folders, by model type."""
    root = tmp_path_factory.mktemp("models")
    return {kind: support.write_model(root / kind, kind) for kind in ("bert", "t5", "bart", "gpt2", "llama")}


@pytest.fixture(scope="session")
def judge(folders, tmp_path_factory):
    """A BART with a random head for the three labels of entailment."""
    folder = shutil.copytree(folders["bart"], tmp_path_factory.mktemp("nli") / "model")
    support.edit_json(folder / "config.json", id2label=support.LABELS)
    tensors, random = load_file(folder / "model.safetensors"), np.random.default_rng(0)
    for layer, size in (("dense", 32), ("out_proj", 3)):
        tensors[f"classification_head.{layer}.weight"] = random.normal(0, 0.3, (size, 32)).astype(np.float32)
        tensors[f"classification_head.{layer}.bias"] = np.zeros(size, np.float32)
    save_file(tensors, folder / "model.safetensors")
    return str(folder)


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    return {
        "train": support.write_rows(root / "train.jsonl", support.rows(10)),
        "validation": support.write_rows(root / "validation.jsonl", support.rows(5, seed=1)),
    }


@pytest.fixture(scope="session")
def trained(tmp_path_factory, folders, files):
    """A finished Seq2Seq run that monitors BERTScore. Tests copy it before they change it."""
    import tf_summarizer as tfs

    config = support.config(
        "seq2seq",
        folders,
        files,
        "train.max_steps=6",
        "monitor.keep_best=2",
        f"monitor.bertscore_model={folders['bert']}",
    )
    return config, tfs.fit(config, tmp_path_factory.mktemp("runs") / "trained")
