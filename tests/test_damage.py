"""Whatever happens to one file of a run, each command recovers or names that file."""

import contextlib
import io
import json
import random
import shutil
from pathlib import Path

import pytest

import tf_summarizer as tfs
from tests import stand_ins, support
from tf_summarizer.cli import report, summarize
from tf_summarizer.cli.running import run_command
from tf_summarizer.config.overrides import override
from tf_summarizer.fitting import fit
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.training.checkpoints import saved_steps
from tf_summarizer.training.journal import read_metrics

FIXTURES = Path(__file__).parent / "fixtures"
HARMS = ("missing", "empty", "cut", "changed")
KINDS = (
    *("config.json", "metrics.jsonl", "assets/validation.jsonl", "predictions/before.jsonl"),
    *("assets/model/model.json", "assets/model/tokenizer.json", "assets/bertscore/*.safetensors"),
    *("checkpoints/*.index", "checkpoints/*.data-*", "best/*.index", "best/*.data-*"),
)
# Nothing reads the last four, so they are damaged together.
OTHER_KINDS = (
    "predictions/step-3.*",
    "report.html",
    "checkpoints/checkpoint tensorboard/* train.log .train.lock",
)


def damage(file, harm, generator):
    content = bytearray(file.read_bytes())
    if harm == "missing":
        return file.unlink()
    if harm == "changed" and content:
        # In text, another digit is the change that no parser would notice.
        digits = [place for place, byte in enumerate(content) if 49 <= byte <= 56]
        if digits and "json" in file.suffix and generator.random() < 0.7:
            content[generator.choice(digits)] += 1
        else:
            content[generator.randrange(len(content))] ^= generator.randrange(1, 256)
    else:
        del content[generator.randrange(len(content) or 1) if harm == "cut" else 0 :]
    file.write_bytes(content)


def call(command, *arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        code = run_command(command, list(map(str, arguments)))
    return code, out.getvalue(), err.getvalue()


def outcomes(config, run):
    """Each command's exit code, result and messages. The resume comes last, since it repairs."""
    yield call(summarize.main, run, config.data.validation)
    code, _, err = call(report.main, run)
    yield code, code or (run / "report.html").read_text(), err
    code, _, err = call(lambda _: fit.train(override(config, ["train.max_steps=7"]), run) and 0)
    if code:
        yield code, None, err
    else:
        state = support.snapshot(run)
        verdict = err[err.index("Done at step") :]
        yield code, [verdict, {name: state[name] for name in state if name != "predictions"}], err


@pytest.fixture(scope="module")
def sound(folders, files, tmp_path_factory):
    """A finished run, and what the commands make of it."""
    settings = ["train.max_steps=6", "train.schedule=constant", "train.warmup_steps=0", "monitor.keep_best=2"]
    config = support.config(
        "seq2seq", folders, files, *settings, f"monitor.bertscore_model={folders['bert']}"
    )
    root = tmp_path_factory.mktemp("sound")
    with pytest.MonkeyPatch.context() as monkeypatch:
        stand_ins.install(monkeypatch)
        tfs.fit(config, root / "original").report()
        expected = list(outcomes(config, Path(shutil.copytree(root / "original", root / "run"))))
        assert [code for code, _, _ in expected] == [0, 0, 0]
        yield config, root / "original", [result for _, result, _ in expected]


@pytest.fixture
def run(sound, tmp_path):
    return Path(shutil.copytree(sound[1], tmp_path / "run"))


def cases():
    for number, kind in enumerate(KINDS + OTHER_KINDS):
        for harm in HARMS:
            is_quick = kind in KINDS and harm == ("changed" if number < 7 else HARMS[number % 4])
            yield pytest.param(kind, harm, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(("kind", "harm"), list(cases()))
def test_each_command_recovers_or_names_the_file(sound, run, kind, harm):
    for pattern in kind.split():
        damage(file := sorted(run.glob(pattern))[-1], harm, random.Random(kind + harm))
    name = f"{file.parent.name}/{file.stem}" if file.name.startswith("ckpt-") else file.name
    for (code, result, err), expected in zip(outcomes(sound[0], run), sound[2], strict=True):
        lines = err.splitlines()
        if code:
            assert code == 2 and lines[-1].startswith("Error:") and name in lines[-1], err
        elif result != expected:
            assert any(line.startswith("Warning:") and name in line for line in lines), err


@pytest.mark.parametrize("harm", ["cut", "missing"])
def test_a_resume_leaves_a_readable_best(sound, run, harm):
    best = tfs.load_run(run)
    for file in run.glob("best/*.data-*"):
        damage(file, harm, random.Random(0))
    code, _, err = call(lambda _: fit.train(sound[0], run) and 0)
    assert code == 0 and "best/ckpt-3 is gone or damaged" in err
    again = tfs.load_run(run)
    assert (again.step, stand_ins.digest(again.task)) == (best.step, stand_ins.digest(best.task))


def test_a_best_that_cannot_be_rebuilt_gives_way_to_weights_that_are_left(sound, run):
    for file in [*run.glob("best/*.data-*"), *run.glob("checkpoints/ckpt-3.*")]:
        file.write_bytes(b"cut")
    _, _, err = call(lambda _: fit.train(sound[0], run) and 0)
    assert "The best that is left is step 6" in err
    assert (saved_steps(run / "best"), saved_steps(run / "set-aside/best")) == ([6], [3])
    assert stand_ins.digest(tfs.load_run(run).task) == stand_ins.digest(tfs.load_run(sound[1], 6).task)


@pytest.mark.parametrize(
    ("second_line", "lost"),
    [
        (lambda line: b"\n" + line, 0),
        (lambda line: line[:30] + b"\n", 1),
        (lambda line: line[:30], 1),
        (lambda line: line.replace(b'"loss": 0.5', b'"loss": 0.6'), 1),
        (lambda line: b"\xff[1]\n", 1),
        (lambda line: b"", 1),
    ],
)
def test_a_damaged_log_line_costs_only_itself(sound, run, second_line, lost):
    rows, lines = read_metrics(run), (run / "metrics.jsonl").read_bytes().splitlines(keepends=True)
    (run / "metrics.jsonl").write_bytes(b"".join([lines[0], second_line(lines[1]), *lines[2:]]))
    code, _, err = call(lambda _: fit.train(sound[0], run) and 0)
    assert code == 0 and "metrics.jsonl has" in err
    assert read_metrics(run) == rows[:1] + rows[1 + lost :]


def test_a_resume_writes_the_validation_rows_again(sound, run):
    file = run / "assets/validation.jsonl"
    before = file.read_bytes()
    file.write_bytes(b"")
    with pytest.raises(tfs.InputError, match=r"validation\.jsonl is damaged.*Repeat the train command"):
        tfs.load_run(run).evaluate()
    assert len(tfs.fit(sound[0], run).evaluate().rows) == 5 and file.read_bytes() == before


def test_a_config_may_be_laid_out_anew_and_edited_on_purpose(run):
    file, directory = run / "config.json", RunDirectory(run)
    text = file.read_text()
    file.write_text(json.dumps(json.loads(text), indent=4, sort_keys=True), "utf-8-sig", newline="\r\n")
    assert directory.config().decode.beam_size == 2
    file.write_text(text := text.replace('"beam_size": 2', '"beam_size": 3', 1))
    with pytest.raises(tfs.InputError, match='delete its "checksum" line'):
        directory.config()
    file.write_text("\n".join(line for line in text.splitlines() if '"checksum"' not in line))
    assert directory.config().decode.beam_size == 3


def test_a_stored_trial_with_one_other_letter_is_not_used(run):
    directory, file = RunDirectory(run), run / "predictions/trial-0.jsonl"
    directory.write_predictions("trial-0", [{"id": "1", "summary": "red", "stop_reason": "end"}])
    assert directory.predictions("trial-0")[0].summary == "red"
    file.write_text(file.read_text().replace("red", "rod"))
    assert directory.predictions("trial-0") is None


def test_released_runs_pass_every_check():
    for path in FIXTURES.glob("format-*"):
        directory = RunDirectory(path)
        assert directory.backbone().label and directory.validation_records()
        logged = [{name: row[name] for name in row if name != "_checksum"} for row in support.metrics(path)]
        assert read_metrics(path) == logged


@pytest.mark.parametrize("name", ["config.json", "assets/model/model.json", "assets/model/markers.json"])
@pytest.mark.parametrize("harm", [*HARMS[:3], "renamed key"])
def test_a_released_run_names_a_file_that_no_longer_parses(tmp_path, name, harm):
    file = Path(shutil.copytree(FIXTURES / "format-1-t5", tmp_path / "run")) / name
    if harm in HARMS:
        damage(file, harm, random.Random(0))
    else:
        text = file.read_text()
        for key in ("model", "d_model", "closing"):
            text = text.replace(f'"{key}":', f'"{key}x":')
        file.write_text(text)
    with pytest.raises(tfs.InputError, match=file.name):
        tfs.load_run(tmp_path / "run")
