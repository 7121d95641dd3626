import shutil
from html.parser import HTMLParser

import pytest

import tf_summarizer as tfs
from tests import support
from tf_summarizer.cli import report
from tf_summarizer.cli.running import run_command
from tf_summarizer.display.markup import changes
from tf_summarizer.inference.summarizer import Summarizer

MARKUP = '<script>alert(1)</script> $\\frac{$ <img src="x" onerror="y"> & 雨'


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(file.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("family", "headings", "images"),
    [
        ("draft_refine", ["Draft and refined text", "Attention", "lead-", "oracle-"], 5),
        ("extractive", ["Sentence scores"], 5),
        pytest.param("vae", ["Latent space", "mutual_information"], 3, marks=pytest.mark.slow),
    ],
)
def test_the_page_is_whole_and_shows_text_as_text(family, headings, images, folders, files, tmp_path):
    rows = [
        {"id": MARKUP, "document": f"{MARKUP} {row['document']}", "summary": MARKUP + row["summary"]}
        for row in support.rows(5)
    ]
    run = tfs.fit(
        support.config(family, folders, files, "train.max_steps=1"), tmp_path / "run", validation=rows
    )
    page = Page(run.report())
    assert all(
        part in page.text for part in [MARKUP, "Best examples", "Worst examples", "Training", *headings]
    )
    links = [
        value for _, attributes in page.tags for name, value in attributes.items() if name in ("src", "href")
    ]
    assert all(link.startswith("data:") for link in links)
    assert [tag for tag, _ in page.tags if tag in ("img", "script")] == ["img"] * images


def test_changes_are_marked_word_by_word():
    assert changes("a <b> c d", "a x c d e") == (
        "a <del>&lt;b&gt;</del> c d",
        "a <ins>x</ins> c d <ins>e</ins>",
    )


def test_the_command_does_not_write_over_other_files(trained, tmp_path, capsys):
    copy = shutil.copytree(trained[1].path, tmp_path / "run")
    assert run_command(report.main, [str(copy), "--out", str(copy / "config.json")]) == 2
    assert "ends in .html" in capsys.readouterr().err
    assert tfs.load_run(copy).step == trained[1].step


def test_the_report_reuses_stored_predictions_only_while_they_hold(trained, tmp_path, monkeypatch):
    run, counts = tfs.load_run(trained[1].path), []
    predict = Summarizer.summarize
    monkeypatch.setattr(
        Summarizer,
        "summarize",
        lambda self, rows, **more: counts.append(len(rows)) or predict(self, rows, **more),
    )
    stored = Page(run.report(tmp_path / "stored.html")).text
    assert counts == [2]  # for the two pictures of attention
    with monkeypatch.context() as patch:
        patch.setattr("tf_summarizer.runs.report.stored_results", lambda *_: None)
        assert Page(run.report(tmp_path / "fresh.html")).text == stored
    counts.clear()
    tfs.load_run(run.path, overrides=["decode.beam_size=1"]).report(tmp_path / "greedy.html")
    assert counts == [5, 2]


def test_the_report_takes_data_and_shows_the_runs_warnings(trained, tmp_path, call):
    copy = shutil.copytree(trained[1].path, tmp_path / "run")
    with open(copy / "train.log", "a", encoding="utf-8") as file:
        print(f"2020-01-01 10:00:00,000 WARNING {MARKUP}", file=file)
    rows = support.write_rows(tmp_path / "rows.jsonl", support.rows(7, seed=5))
    assert call(report, copy, "--data", rows)[0] == 0
    page = Page(copy / "report.html")
    assert all(
        part in page.text for part in ("on 7 given rows", "Warnings during training", MARKUP, "Lengths")
    )


def test_an_evaluations_rows_hold_their_documents(trained):
    rows = support.rows(3)
    assert [row["document"] for row in trained[1].evaluate(rows).rows] == [row["document"] for row in rows]
