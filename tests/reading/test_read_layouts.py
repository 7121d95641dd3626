"""Pairs across files and folders, chats and meetings, Word and PDF, and what is never data."""

import io
import json
import os
import shutil
import sys
from pathlib import Path

import docx
import matplotlib
import pandas as pd
import pytest
from docx.oxml import OxmlElement
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from xopen import xopen

from tests.reading.support import pairs, read, write
from tf_summarizer.data.reading import read_records
from tf_summarizer.errors import InputError

ROW = {"text": "T", "summary": "S"}


@pytest.mark.parametrize(
    ("documents", "summaries"), [("Full Texts", "Summaries"), ("judgement", "summary"), ("src", "tgt")]
)
@pytest.mark.parametrize("pattern", ["", "/*", "/**/*.txt"])
def test_two_folders_are_paired_by_path(tmp_path, documents, summaries, pattern):
    for topic in ("art", "law"):
        write(tmp_path / documents / topic / "1.txt", f"On {topic}.")
        write(tmp_path / summaries / topic / "1.txt", topic)
    records = read_records(f"{tmp_path}{pattern}")
    assert [(record["id"], record["document"], record["summary"]) for record in records] == [
        ("art/1", "On art.", "art"),
        ("law/1", "On law.", "law"),
    ]


def test_files_without_a_partner_are_named(tmp_path):
    for name in ["docs/a", "docs/b", "gold/a", "gold/c"]:
        write(tmp_path / f"{name}.txt", name)
    records, report = read(tmp_path)
    assert [record["summary"] for record in records] == ["gold/a"]
    assert "b.txt" in report.problems[0] and "'c'" in report.warnings[0]


def test_folders_that_name_no_summaries_are_documents_with_ids_of_their_own(tmp_path):
    for name in ["may/1", "june/1", "june/2"]:
        write(tmp_path / f"{name}.txt", name)
    records, report = read(tmp_path, need_target=False)
    assert [record["id"] for record in records] == ["june/1", "2", "may/1"]
    assert "name one folder 'summaries'" in report.notes[0]


@pytest.mark.parametrize("name", ["{}-train.txt", "news.{}.txt", "{}_dev.en", "train.txt.{}"])
@pytest.mark.parametrize("words", [("src", "tgt"), ("source", "target")])
def test_text_files_named_as_a_pair_are_aligned_by_line(tmp_path, name, words):
    source = write(tmp_path / name.format(words[0]), "One.\nTwo.\n")
    target = write(tmp_path / name.format(words[1]), "1\n2\n")
    for given in (source, tmp_path, [source, target]):
        assert pairs(given) == [("One.", "1"), ("Two.", "2")]
    write(target, "1\n")
    with pytest.raises(InputError, match="has 2 lines but"):
        read(source)


def test_files_are_not_paired_without_a_partner_or_for_a_model_of_sentences(tmp_path):
    source = write(tmp_path / "src-a.txt", "One.\nTwo.\n")
    records, report = read(source, need_target=False)
    assert len(records) == 1 and ".source" in report.notes[0]
    write(tmp_path / "tgt-a.txt", "Three.\n")
    assert [text for text, _ in pairs(tmp_path, kind="sentences")] == ["One.", "Two.", "Three."]


def messages(*turns, keys=("role", "content")):
    return [dict(zip(keys, turn, strict=True)) for turn in turns]


CHATS = [
    {"messages": messages(("system", "Be brief."), ("user", "Long\ntext."), ("assistant", "Gist."))},
    {"conversations": messages(("human", "Long\ntext."), ("gpt", "Gist."), keys=("from", "value"))},
    {"messages": messages(("user", [{"type": "text", "text": "Long\ntext."}]), ("assistant", "Gist."))},
    {"prompt": "Long\ntext.", "completion": "Gist."},
    {"prompt": messages(("user", "Long\ntext.")), "completion": messages(("assistant", "Gist."))},
]


@pytest.mark.parametrize("row", CHATS)
def test_a_chat_gives_the_request_and_the_answer(tmp_path, row):
    files = [write(tmp_path / "a.jsonl", [row]), write(tmp_path / "a.json", [row]), pd.DataFrame([row])]
    assert pairs(files) == [("Long\ntext.", "Gist.")] * 3


def test_a_longer_chat_keeps_its_history_and_an_open_one_has_no_summary():
    turns = messages(("user", "A"), ("assistant", "B"), ("user", "C"), ("assistant", "D"))
    assert pairs([{"messages": turns}]) == [("user: A\nassistant: B\nuser: C", "D")]
    assert pairs([{"messages": turns[:1]}], need_target=False) == [("A", "")]
    whole = "user: A\nassistant: B\nuser: C\nassistant: D"
    assert pairs([{"messages": turns, "summary": "S"}]) == [(whole, "S")]
    assert pairs([{"messages": turns}], source_column="messages", need_target=False) == [(whole, "")]


@pytest.mark.parametrize(
    ("column", "keys", "summary"),
    [
        ("dialogue", ("Speaker", "Text"), {"summary": "S"}),
        ("utterances", ("name", "utterance"), {"summary": "S"}),
        (
            "meeting_transcripts",
            ("speaker", "content"),
            {"general_query_list": [{"query": "?", "answer": "S"}]},
        ),
    ],
)
def test_turns_become_lines_with_their_speakers(tmp_path, column, keys, summary):
    turns = messages(("Ann", "Shall we\nstart?"), ("Bo", ""), ("Bo", "Yes."), keys=keys)
    path = write(tmp_path / "a.json", json.dumps({column: turns, **summary}, indent=1))
    assert pairs(path) == [("Ann: Shall we start?\nBo: Yes.", "S")]


def test_rows_that_have_a_speaker_are_still_rows(tmp_path):
    table = {"version": 1, "documents": [{"speaker": "Ann", **ROW}] * 2}
    assert pairs(write(tmp_path / "a.json", json.dumps(table))) == [("T", "S")] * 2


def word_file():
    document, content = docx.Document(), io.BytesIO()
    document.add_heading("Minutes")
    paragraph = document.add_paragraph("The café\nis ")
    insertion = OxmlElement("w:ins")
    insertion.append(paragraph.add_run("open.").element)
    paragraph._p.append(insertion)
    document.add_table(1, 1).cell(0, 0).text = "In a table."
    document.save(content)
    return content.getvalue()


def pdf_file(*pages):
    content = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}), PdfPages(content) as pdf:
        for text in pages:
            figure = Figure()
            figure.text(0.1, 0.5, text)
            pdf.savefig(figure)
    return content.getvalue()


@pytest.mark.parametrize("name", ["a.docx", "a"])
def test_a_word_file_is_one_document_with_its_tables_and_tracked_insertions(tmp_path, name):
    [record] = read_records(write(tmp_path / name, word_file()))
    assert record["document"] == "Minutes\n\nThe café\nis open.\n\nIn a table."


def test_a_pdf_is_one_document_and_pages_without_text_are_counted(tmp_path):
    write(tmp_path / "a.pdf", pdf_file("The mill is", "", "closed."))
    write(tmp_path / "b.txt", "Plain.")
    records, report = read(tmp_path, need_target=False)
    assert [record["document"] for record in records] == ["The mill is\nclosed.", "Plain."]
    assert "no text on 1 of its 3 pages" in report.warnings[0]


def test_the_extra_for_documents_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdf", None)
    with pytest.raises(InputError, match=r"\[documents\]"):
        read_records(write(tmp_path / "a.pdf", "%PDF-1.7"))


def test_zstandard_is_unpacked_and_not_read_twice_beside_its_contents(tmp_path):
    with xopen(tmp_path / "a.csv.zst", "w", threads=0) as file:
        file.write("text,summary\nT,S\n")
    assert pairs(tmp_path) == [("T", "S")]
    write(tmp_path / "a.csv", "text,summary\nT,S\n")
    assert pairs(tmp_path) == [("T", "S")]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "txt"])
def test_a_file_whose_name_is_not_utf8_is_read(tmp_path, suffix):
    table = pd.DataFrame([ROW])
    save = {"parquet": table.to_parquet, "xlsx": table.to_excel}.get(suffix, table.to_csv)
    save(tmp_path / f"a.{suffix}")
    path = (tmp_path / f"a.{suffix}").rename(tmp_path / os.fsdecode(b"caf\xe9." + suffix.encode()))
    for source in (path, tmp_path):
        records, report = read(source)
        assert records[0]["document"] == "T"
        assert json.dumps([records, report.notes], ensure_ascii=False).encode()


@pytest.mark.parametrize("run", ["run", "deep/run", "."])
@pytest.mark.parametrize("pattern", ["", "/**/*.json*", "/**/*.jsonl"])
def test_what_a_run_wrote_is_never_data(tmp_path, run, pattern):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1-t5", tmp_path / run, dirs_exist_ok=True)
    write(tmp_path / run / "mine.jsonl", [ROW])
    write(tmp_path / "other/predictions/mine.jsonl", [ROW])
    assert pairs(f"{tmp_path}{pattern}") == [("T", "S")] * 2
    assert read_records(f"{tmp_path / run}/assets/*.jsonl")  # Asked for by name.
