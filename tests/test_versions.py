"""Day two: a run that goes on with new rows, and an export that checks itself."""

import shutil

import pytest

import tf_summarizer as tfs
from tests import support
from tf_summarizer.inference.engine import Draft
from tf_summarizer.inference.tensorflow_engine import TensorFlowEngine
from tf_summarizer.runs.versions import verdict

OLD, NEW = support.rows(30, seed=5), support.rows(10, seed=6)
ANSWERS = {row["document"]: row["summary"] for row in OLD}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text, "is safe to use"),
        (lambda text: text.split()[0], "NOT safe to use in place of the old: it scores worse"),
        (lambda text: "x" if text == OLD[0]["summary"] else text, "not shown to be safe"),
    ],
)
def test_a_continued_run_says_whether_it_is_safe(change, words, untraced, folders, monkeypatch, tmp_path):
    def draft(self, prompts, *_):
        texts = [ANSWERS.get(prompt.record["document"], "red") for prompt in prompts]
        return [[Draft(change(text) if self.task.pretrained.trained else text)] for text in texts]

    monkeypatch.setattr(TensorFlowEngine, "draft", draft)
    config = support.config("seq2seq", folders, {}, "train.max_steps=1")
    tfs.fit(config, tmp_path / "old", train=support.rows(10), validation=OLD)
    config = support.config(
        "seq2seq", folders, {}, "train.max_steps=1", f"train.init_from={tmp_path / 'old'}"
    )
    for _ in range(2):
        tfs.fit(config, tmp_path / "new", train=NEW, validation=NEW[:2])
    log = (tmp_path / "new/train.log").read_text()
    assert log.count(words) == 1 and "30 validation rows of the old run" in log


def test_an_export_says_what_it_changed(untraced, trained, monkeypatch, tmp_path, capsys):
    def draft(self, prompts, *_):
        is_export = self.task.pretrained.label.endswith("out")
        texts = [support.rows(5, seed=1)[int(prompt.record["id"][1:])]["summary"] for prompt in prompts]
        return [[Draft("77" if is_export and index < 2 else text)] for index, text in enumerate(texts)]

    monkeypatch.setattr(TensorFlowEngine, "draft", draft)
    trained[1].export(tmp_path / "out", "transformers")
    expected = "3 texts are the same. ROUGE-1 goes from 100.0 to 60.0, and doubted summaries from 0 to 2."
    assert expected in capsys.readouterr().err


def test_a_run_works_without_the_files_that_hold_its_text(untraced, trained, tmp_path):
    copy = shutil.copytree(trained[1].path, tmp_path / "run")
    shutil.rmtree(copy / "predictions")
    for name in ("assets/validation.jsonl", "train.log"):
        (copy / name).unlink()
    document = support.rows(5, seed=1)[0]["document"].encode()
    assert not [file for file in copy.rglob("*") if file.is_file() and document in file.read_bytes()]
    run = tfs.load_run(copy)
    assert run.summarize("red blue") == trained[1].summarize("red blue")
    assert run.export(tmp_path / "out", "transformers").is_dir()


def test_more_doubts_are_not_safe_even_at_the_same_rouge():
    same, more = {"difference": 0.0, "interval": [0, 0], "p_value": 1.0}, {"difference": 0.2, "p_value": 0.01}
    assert verdict(same, same, 50)[0] and "doubted more often" in verdict(same, more, 50)[1]
