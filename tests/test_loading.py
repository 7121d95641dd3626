"""Models that do not fit are refused before any training, with the cause.

The folders here take their tensors' names from our own tables, so they cannot check those tables. Whatever
depends on a tensor's name or shape is in test_parity.py, on folders that transformers wrote.
"""

import json
import shutil
from pathlib import Path

import pytest

import tf_summarizer as tfs
from tests import support


@pytest.fixture
def folder(folders, tmp_path):
    return Path(shutil.copytree(folders["bart"], tmp_path / "model"))


def edit_config(folder, **changes):
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | changes)
    )


DAMAGE = {
    r"'marian' model.*t5, mt5": lambda folder: edit_config(folder, model_type="marian"),
    r"has 85 entries but its embedding table has 84": lambda folder: edit_config(folder, vocab_size=84),
    r"activation 'mish'": lambda folder: edit_config(folder, activation_function="mish"),
    r"pickles are never loaded": lambda folder: (folder / "model.safetensors").rename(
        folder / "pytorch_model.bin"
    ),
    r"cannot be read": lambda folder: (folder / "model.safetensors").write_bytes(b"cut"),
    r"has no tokenizer": lambda folder: (folder / "tokenizer.json").unlink(),
    r"does not exist": shutil.rmtree,
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_model_that_does_not_fit_is_refused(folder, message):
    DAMAGE[message](folder)
    with pytest.raises(tfs.InputError, match=message):
        tfs.load_pretrained(folder)


@pytest.mark.parametrize("key", ["data.max_source_length", "data.max_target_length", "decode.max_length"])
def test_more_positions_than_the_model_has_are_refused(folders, files, tmp_path, key):
    with pytest.raises(tfs.InputError, match=f"{key} is 81 .* only 80 positions"):
        tfs.fit(support.config("draft_refine", folders, files, f"{key}=81"), tmp_path / "run")
    assert not (tmp_path / "run/checkpoints").exists()


def test_a_blank_prefix_is_no_prefix(folder):
    edit_config(folder, prefix=" ")
    assert tfs.load_pretrained(folder).task.prompter.template == "{document}"


def test_unset_decode_keys_come_from_the_model_in_new_tokens(folder):
    (folder / "generation_config.json").write_text(
        json.dumps({"num_beams": 3, "min_length": 6, "max_length": 20, "early_stopping": True})
    )
    run = tfs.load_pretrained(folder, overrides=["decode.beam_size=2"])
    decode = run.config.decode
    assert (decode.beam_size, decode.min_length, decode.max_length, decode.beam_stop) == (2, 5, 19, "full")
    (capped,) = run.summarize(" ".join(support.WORDS), max_length=4, no_repeat_ngram_size=1)
    assert capped.stop_reason == "max_length"
    assert capped.summary and "CLS" not in capped.summary and "unused" not in capped.summary
