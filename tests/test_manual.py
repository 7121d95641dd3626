"""The manual's own examples, found in README.md and docs/.

Every command is parsed, and its config keys are checked. Then each page's examples are run in order, in a
folder with the `FILES`, and with tiny models in place of the published ones. A page may use runs/mine, its
`EXPORTS`, and a `run` in Python without making them. A command that needs anything else is not run.
"""

import argparse
import importlib
import importlib.util
import json
import re
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

import tf_summarizer as tfs
from tests import stand_ins, support
from tf_summarizer.cli.arguments import Parser
from tf_summarizer.cli.running import run_command
from tf_summarizer.config import load_config
from tf_summarizer.config.families import BUILT_IN, FAMILIES
from tf_summarizer.families import registry
from tf_summarizer.pretrained import fetching

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FILES = (
    "mine.csv",
    "test.csv",
    "new.csv",
    "more.csv",
    "ten.csv",
    "unseen.csv",
    "documents.csv",
    "visits.csv",
    "tickets.xlsx",
)
MINE, EXPORTS = "runs/mine", {"served/mine": "savedmodel", "mine-hf": "transformers"}
STAND_INS = {
    "mnli": "judge",
    "t5": "t5",
    "smollm": "llama",
    "gpt2": "gpt2",
    "bart": "bart",
    "bert|minilm": "bert",
}
# These wait, download, reach an address or need another program. A SavedModel is made where a page loads one.
NEVER_RUN = re.compile(r"://|gguf|^tf-summarizer (serve|doctor|.*(--demo|savedmodel))")
_BLOCK = re.compile(r"(?ms)^```(python|sh)\n(.*?)^```")
# With no PATH, these two functions are all that a shell can run. Each only writes down its words.
_RECORDER = r"""
set -f; exec 9>&1 >&2; PATH=
tf-summarizer() { printf '%s\0' tf-summarizer "$@" >&9; printf '\1' >&9; }
python() { printf '%s\0' python "$@" >&9; printf '\1' >&9; }
"""
pytestmark = pytest.mark.skipif(shutil.which("bash") is None, reason="a shell expands the commands")


def examples_of(page, folder):
    """In order: each Python block as its text, and each command as its words."""
    blocks = _BLOCK.findall(page.read_text("utf-8"))
    script = _RECORDER + "".join(f"{text * (kind == 'sh')}\nprintf '\\2' >&9\n" for kind, text in blocks)
    done = subprocess.run(
        ["bash", "-c", script], cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    for (kind, text), recorded in zip(blocks, done.stdout.split("\2")[:-1], strict=True):
        commands = [line.split("\0")[:-1] for line in recorded.split("\1")[:-1]]
        assert kind == "python" or len(commands) >= len(re.findall(r"(?m)^tf-summarizer ", text)), done.stderr
        yield from [text] if kind == "python" else commands


def main_of(words):
    return importlib.import_module(f"tf_summarizer.cli.{words[1].replace('-', '_')}").main


class Parsed(Exception):
    pass


def options_of(words):
    def stopping(parse):
        def stop(parser, arguments):
            raise Parsed(parse(parser, arguments))

        return stop

    ways = {
        name: stopping(getattr(argparse.ArgumentParser, name))
        for name in ("parse_args", "parse_intermixed_args")
    }
    with mock.patch.multiple(Parser, **ways), pytest.raises(Parsed) as parsed:
        main_of(words)(words[2:])
    return vars(parsed.value.args[0])


def check_keys(words):
    options = options_of(words)
    name, settings = options.get("config"), options.get("set", [])
    if words[1] == "train" and not str(name).endswith(".py"):
        load_config(name, settings)
        return
    # The family is that of some run or file.
    load_config(None, [each for each in settings if not each.startswith("model.")])
    keys = {name for family in BUILT_IN for name in family.__dataclass_fields__}
    assert {re.split("[.=]", each)[1] for each in settings if each.startswith("model.")} <= keys


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_has_only_keys_that_exist(page, tmp_path):
    for example in examples_of(page, tmp_path):
        if isinstance(example, str):
            compile(example, page.name, "exec")
        elif example[0] == "tf-summarizer":
            check_keys(example)
        elif example[1] == "-m":
            assert importlib.util.find_spec(example[2]), example


@pytest.mark.parametrize(
    "line",
    [
        "train --set train.epoch=1",
        "train --config absent",
        "evaluate runs/mine",
        "tune runs/mine --set decode.x=1",
    ],
)
def test_a_wrong_example_would_be_noticed(line, tmp_path):
    (page := tmp_path / "page.md").write_text(
        f"```sh\nfor each in 1; do\n  tf-summarizer {line}\ndone\n```\n"
    )
    (words,) = examples_of(page, tmp_path)
    with pytest.raises(tfs.InputError):
        check_keys(words)


@pytest.fixture(scope="module")
def workplace(folders, judge, tmp_path_factory):
    """A folder with the files, and with the run that the README trains."""
    root, download = tmp_path_factory.mktemp("manual"), fetching.download
    # The examples have ids from a real vocabulary.
    tiny = folders | {"judge": judge, "t5": support.write_model(root / "t5", "t5", vocab_size=2048)}
    tiny["bert"] = support.write_model(root / "bert", "bert", num_hidden_layers=2)

    def stand_in(name, *rest):
        kinds = (kind for pattern, kind in STAND_INS.items() if re.search(pattern, name.lower()))
        return download(name if Path(name).exists() else tiny[next(kinds)], *rest)

    (root / "files").mkdir()
    for seed, name in enumerate(FILES):
        table = pd.DataFrame(support.rows(12, seed)).assign(section=["ALLERGY", "PLAN"] * 6)
        (table.to_csv if name.endswith(".csv") else table.to_excel)(root / "files" / name, index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fetching, "download", stand_in)
        patch.setattr("tf_summarizer.evaluation.bertscore._KNOWN", {})  # layers that the tiny BERT lacks
        patch.setattr("tf_summarizer.fitting.data_rules._MOST_EPOCHS", 2)
        with pytest.MonkeyPatch.context() as inner:
            stand_ins.install(inner)
            inner.chdir(root / "files")
            tfs.fit(load_config(None, ["data.train=mine.csv"]), root / "mine")
        yield root


def can_run(words):
    """Whether all that it reads is here."""
    options = options_of(words)
    keys = dict(each.split("=", 1) for each in options.get("set", []))
    named = [keys.get(key) for key in ("data.train", "data.validation", "train.init_from")]
    named += [value for name, value in options.items() if name not in ("set", "out", "run_dir", "request")]
    words_read = re.findall(r"[\w./:-]+", json.dumps(named))
    paths = [word for word in words_read if word.startswith("runs/") or re.search(r"\.[a-z]\w+$", word)]
    is_local = (
        "/" in options.get("model", "/") or Path(options["model"]).exists() if options.get("model") else True
    )
    return is_local and all(Path(path).exists() for path in paths)


def cases():
    for page in PAGES:
        text = page.read_text("utf-8")
        is_quick = page == PAGES[0] or ("```python" in text and "served/mine" not in text)
        if _BLOCK.search(text):
            yield pytest.param(page, id=page.name, marks=() if is_quick else pytest.mark.slow)


def provide(text, names, workplace):
    """What an example takes for granted."""
    trains_it = f"--run-dir {MINE} " in f"{text} " or re.search(rf'fit\(.*"{MINE}"', text)
    exports = [out for out in EXPORTS if f'"{out}' in text and not Path(out).exists()]
    needs_run = "run" not in names and re.search(r"\brun\.", text) and "run = " not in text
    if (MINE in text or exports or (needs_run and not Path("runs").exists())) and not (
        trains_it or Path(MINE).exists()
    ):
        shutil.copytree(workplace / "mine", MINE)
    for out in exports:
        tfs.load_run(MINE).export(out, EXPORTS[out])
    if needs_run:
        names["run"] = tfs.load_run(max(Path("runs").iterdir(), key=lambda run: run.stat().st_mtime))


@pytest.mark.parametrize("page", list(cases()))
def test_the_examples_run(page, workplace, untraced, tmp_path, monkeypatch, capsys):
    examples = list(examples_of(page, tmp_path))
    monkeypatch.chdir(shutil.copytree(workplace / "files", tmp_path / "here"))
    names = {"__name__": "__main__", "tfs": tfs}  # a block may build on those before it
    with mock.patch.dict(FAMILIES), mock.patch.dict(registry._REGISTERED):
        for example in examples:
            text = example if isinstance(example, str) else " ".join(example)
            if NEVER_RUN.search(text) or (
                re.search("import Auto", text) and not importlib.util.find_spec("torch")
            ):
                continue
            provide(text, names, workplace)
            if isinstance(example, str):
                exec(example, names)
            elif example[0] == "tf-summarizer" and can_run(example):
                # With a stand-in for the updates, a check of whether the model learns must fail.
                expected = "--check-model-capacity" in example
                assert run_command(main_of(example), example[2:]) == expected, (
                    text,
                    capsys.readouterr().err[-900:],
                )
    assert page != PAGES[0] or len(list(Path().iterdir())) > len(FILES), "the README must really be run"
