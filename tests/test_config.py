import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tf_summarizer import InputError
from tf_summarizer.config import Config, Data, DraftRefine, Monitor, Seq2Seq, Size, Train, load_config
from tf_summarizer.config.plain import from_plain, to_plain

ROOT = Path(__file__).parent.parent


def test_values_are_parsed_by_their_declared_type():
    config = load_config(
        None,
        [
            *(
                "data.source_column=2024",
                "train.learning_rate=1e-3",
                "train.deterministic=True",
                "train.clip_norm=none",
            ),
            *('data.train=["a.csv", "b.csv"]', "data.validation=c.csv[:5]", 'monitor.weights={"rouge": 1}'),
            *(
                "train.groups.encoder.warmup_steps=5",
                "model.size.width=64",
                "model.pretrained=none",
                "model=DraftRefine",
            ),
        ],
    )
    assert config.data == Data(train=("a.csv", "b.csv"), validation="c.csv[:5]", source_column="2024")
    assert (config.train.learning_rate, config.train.deterministic, config.train.clip_norm) == (
        1e-3,
        True,
        None,
    )
    assert config.train.groups["encoder"].warmup_steps == 5
    assert config.model == DraftRefine(pretrained=None, size=Size(width=64))
    assert from_plain(json.loads(json.dumps(to_plain(config)))) == config


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.bach_size=2", "'train.batch_size'"),
        ("learning_rate=1", "'train.learning_rate'"),
        ("train.beam_size=1", "'decode.beam_size'"),
        ("train.epochs=1.5", "a whole number"),
        ("train.epochs=0", "at least 1"),
        ("train.learning_rate=nan", "a number"),
        ("train.precision=half", "'bfloat16'"),
        ("train.epochs", "KEY=VALUE"),
        ("monitor.weights=rouge", "JSON"),
        ('monitor.weights={"rouge": 0}', "positive"),
        ("model=Seq2seq", "'Seq2Seq'"),
        ("model.size.width=64", "pretrained=None"),
    ],
)
def test_a_bad_override_names_its_fix(assignment, message):
    with pytest.raises(InputError, match=message):
        load_config(None, [assignment])


def test_a_bad_file_gives_its_line(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("from tf_summarizer.config import *\n\nconfig = Config(train=Train(epoch=1))\n")
    with pytest.raises(InputError, match=r"mine\.py:3: .*'train\.epochs'"):
        load_config(file)
    file.write_text("settings = 1\n")
    with pytest.raises(InputError, match="defines no config"):
        load_config(file)


def test_configs_are_frozen():
    config = Config(model=Seq2Seq(), data=Data(train=[Path("a.csv")]), monitor=Monitor(weights={"rouge": 1}))
    assert config.data.train == ("a.csv",)
    assert hash(config) == hash(from_plain(to_plain(config)))
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.train = Train()
    with pytest.raises(TypeError):
        config.monitor.weights["rouge"] = 2


def test_the_monitored_score_is_a_weighted_mean():
    scores = {"rouge1": 60, "rouge2": 15, "rougeL": 45, "bertscore": 90}
    assert Monitor().mix(scores) == pytest.approx(0.8 * 90 + 0.2 * 40)
    assert Monitor(bertscore_model=None).mix(scores) == pytest.approx(40)


@pytest.mark.parametrize(
    "file", sorted((ROOT / "configs").rglob("*.py")), ids=lambda file: str(file.relative_to(ROOT))
)
def test_each_shipped_config_takes_a_data_file(file):
    assert load_config(file, ["data.train=mine.csv"]).data.train == "mine.csv"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["train", "--help"], 0),
        (["train", "--set", "train.epoch=1"], 2),
        (["train", "--set", "data.train=absent.csv"], 2),
        (["evaluate", "model", "--data", "x", "--set", "decode.beams=1"], 2),
        (["summarize", "model", "--set", "decode.beams=1"], 2),
        (["train", "--set", 'monitor.weights={"rogue": 1}'], 2),
        (["check_data", "--help"], 0),
    ],
)
def test_help_and_config_errors_come_before_tensorflow(arguments, code):
    command = [sys.executable, "-X", "importtime", "-m", f"tf_summarizer.{arguments[0]}", *arguments[1:]]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    imported = {
        line.split("|")[-1].strip() for line in done.stderr.splitlines() if line.startswith("import time")
    }
    assert "tf_summarizer.errors" in imported
    assert not imported & {"tensorflow", "keras", "transformers"}
    assert done.returncode == code
    assert len([line for line in done.stderr.splitlines() if not line.startswith("import time")]) == (
        code == 2
    )
