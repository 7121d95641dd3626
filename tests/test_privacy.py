"""What holds a user's text is no more readable than the file that it came from, and no password is kept."""

import os
import stat
import sys
from pathlib import Path

import pytest

import tf_summarizer as tfs
from tests import support
from tf_summarizer.cli import compare, report, summarize, train
from tf_summarizer.config.overrides import override
from tf_summarizer.runtime.privacy import umask_for, without_passwords

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has no permission bits")
OTHERS = stat.S_IRWXG | stat.S_IRWXO
SECRET = "hunter2"


@pytest.fixture(autouse=True)
def _open_umask(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_SUMMARIZER_CACHE", str(tmp_path / "cache"))
    own = os.umask(0o022)
    yield
    assert os.umask(own) == 0o022


def data(path, mode, seed=0):
    support.write_rows(path, support.rows(6, seed))
    path.chmod(mode)
    return str(path)


def exposed(path):
    """The files at or under `path` that others can reach and read."""
    if not (path.stat().st_mode & OTHERS and path.stat().st_size):
        return []
    return [each for child in path.iterdir() for each in exposed(child)] if path.is_dir() else [path.name]


@pytest.fixture
def configure(untraced, folders, tmp_path):
    def make(train, validation, *overrides):
        files = {
            "train": data(tmp_path / f"train-{train:o}.jsonl", train, train),
            "validation": data(tmp_path / f"validation-{validation:o}.jsonl", validation, validation + 1),
        }
        return support.config("seq2seq", folders, files, "train.max_steps=1", *overrides)

    return make


@pytest.mark.parametrize("modes", [(0o600, 0o644), (0o644, 0o600)])
def test_all_that_comes_from_a_private_run_is_private(modes, configure, tmp_path):
    config, outputs = configure(*modes), tmp_path / "outputs"
    for name in ("run", "further", "adapted"):  # folders that the user made, and that anyone may enter
        (outputs / name).mkdir(parents=True)
    run, public = tfs.fit(config, outputs / "run"), data(tmp_path / "public.jsonl", 0o644, 7)
    run.report(outputs / "page.html")
    run.save(outputs / "saved")
    run.tune(min_length=2)
    run.adapt(public, outputs / "adapted")
    tfs.fit(configure(0o664, 0o664, f"train.init_from={run.path}"), outputs / "further")
    for kind in ("transformers", "ctranslate2"):
        run.export(outputs / kind, kind)
    assert exposed(outputs) == [] == exposed(tmp_path / "cache")


def test_public_data_gives_files_that_others_can_read_but_never_a_cache(configure, tmp_path):
    run = tfs.fit(configure(0o644, 0o644), tmp_path / "run")
    assert {"validation.jsonl", "train.log", "report.html"} <= {*exposed(run.report().parent)}
    assert any((tmp_path / "cache").iterdir()) and exposed(tmp_path / "cache") == []


def test_a_run_closes_when_its_data_does(configure, tmp_path):
    config = configure(0o644, 0o644)
    tfs.fit(config, tmp_path / "run").report()
    Path(config.data.validation).chmod(0o600)
    tfs.fit(override(config, ["train.max_steps=2"]), tmp_path / "run")
    assert exposed(tmp_path / "run") == []


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_an_output_is_as_private_as_its_input(mode, configure, call, tmp_path):
    run, file = tfs.fit(configure(0o644, 0o644), tmp_path / "run").path, data(tmp_path / "in.jsonl", mode, 5)
    for arguments, name in (
        ((summarize, run, file), "out.csv"),
        ((report, run, "--data", file), "report.html"),
        (
            (compare, run, tmp_path / "out.csv", "--data", file, "--set=monitor.bertscore_model=none"),
            "both.html",
        ),
    ):
        assert call(*arguments, "--out", tmp_path / name)[0] == 0
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == mode


@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "source", "umask"),
    [
        (0o755, 0o644, "a.source", 0),
        (0o755, 0o640, "a.source", 0o007),
        (0o755, 0o600, "a.source[:5]", 0o077),
        (0o755, 0o600, "*.source", 0o077),
        (0o755, 0o600, "", 0o077),
        (0o700, 0o644, "a.source", 0o077),
        (0o750, 0o644, "a.source", 0o007),
    ],
)
def test_the_file_and_the_folders_above_it_decide(folder_mode, file_mode, source, umask, tmp_path):
    (tmp_path / "data").mkdir(folder_mode)
    data(tmp_path / "data/a.source", file_mode)
    assert umask_for(tmp_path / "run", [f"{tmp_path}/data/{source}"]) == umask


def test_rows_in_memory_and_summaries_beside_their_documents_count(tmp_path):
    documents = data(tmp_path / "a.source", 0o644)
    data(tmp_path / "a.target", 0o600)
    assert umask_for(tmp_path / "run", [documents]) == umask_for(tmp_path / "run", [support.rows(1)]) == 0o077


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("postgresql://me:{}@db/x", "postgresql://me:***@db/x"),
        ("https://:p@ss/{}@host:5000", "https://:***@host:5000"),
        ("mysql://db/x?user=me&password={}&ssl=1", "mysql://db/x?user=me&password=***&ssl=1"),
        ("http://host:5000/a", "http://host:5000/a"),
    ],
)
def test_only_the_password_of_an_address_is_hidden(address, shown):
    assert without_passwords(address.format(SECRET)) == shown


def test_no_password_is_stored_or_shown(configure, call, tmp_path, monkeypatch, capsys):
    mlflow, given = pytest.importorskip("mlflow"), []

    def refuse(address):
        given.append(address)
        raise OSError(f"cannot reach {address}")

    monkeypatch.setattr(mlflow, "MlflowClient", refuse)
    address, outputs = f"postgresql://me:{SECRET}@stand-in/x", tmp_path / "outputs"
    config = configure(0o644, 0o644, f"train.mlflow_uri={address}")
    tfs.fit(config, outputs / "run")
    run = tfs.fit(override(config, ["train.max_steps=2", f"train.mlflow_uri={address}y"]), outputs / "run")
    assert given == [address, f"{address}y"]
    run.export(outputs / "export", "transformers")
    printed = [
        *capsys.readouterr(),
        *call(report, run.path, f"--set=train.mlflow_uri={address}")[1:],
        *call(train, f"--set=train.seed={address}")[1:],
    ]
    assert "me:***@" in (run.path / "report.html").read_text() and "me:***@" in printed[1]
    stored = [file.read_bytes() for file in outputs.rglob("*") if file.is_file()]
    assert SECRET not in "".join(printed) and SECRET.encode() not in b"".join(stored)
