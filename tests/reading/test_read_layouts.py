"""Pairs across files and folders, chats and meetings, corpora's own layouts, and what is never data."""

import json
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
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
    {
        "messages": messages(
            ("user", [{"type": "image_url", "value": "a.png"}, {"type": "text", "value": "Long\ntext."}]),
            ("assistant", "Gist."),
        )
    },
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


@pytest.mark.parametrize("names", [("valid.article.txt", "valid.title.txt"), ("dev.document", "dev.summary")])
def test_gigawords_and_xsums_lines_are_paired_and_their_splits_kept_apart(tmp_path, names):
    source, _ = (
        write(tmp_path / name, text) for name, text in zip(names, ["One.\nTwo.\n", "1\n2\n"], strict=True)
    )
    assert pairs(source) == pairs(tmp_path) == [("One.", "1"), ("Two.", "2")]
    for name in names:
        write(tmp_path / f"test.{name.partition('.')[2]}", "Three.\n")
    with pytest.raises(InputError, match="several splits"):
        read(tmp_path)


def test_an_article_beside_its_summary_is_not_split_into_lines(tmp_path):
    write(tmp_path / "summary.txt", "Short.")
    assert pairs(write(tmp_path / "article.txt", "One.\nTwo."), need_target=False) == [("One.\nTwo.", "")]


@pytest.mark.parametrize(("mark", "name"), [("[SN]", "FIRST-SENTENCE"), ("[XSUM]", "INTRODUCTION")])
def test_an_xsum_files_reference_stays_out_of_its_document(tmp_path, mark, name):
    sections = {"URL": "a link", name: "Rain.", "RESTBODY": "It poured.\nAll day."}
    write(tmp_path / "1.summary", "".join(f"{mark}{key}{mark}\n{text}\n\n" for key, text in sections.items()))
    assert pairs(tmp_path) == [("It poured.\nAll day.", "Rain.")]


def test_a_corpus_marks_become_line_breaks():
    text = "A. NEWLINE_CHAR NEWLINE_CHAR B. ||||| C. story_separator_special_tag D |a|||||b|. |||||"
    assert pairs([(text, "<t> x . </t> <t> y . </t>")]) == [("A.\n\nB.\nC.\nD |a|||||b|.", "x .\ny .")]
    paper = {
        "article_text": ["a .", "b ."],
        "abstract_text": ["<S> rain fell . </S>", "<S> rain fell hard . </S>"],
    }
    assert pairs([paper]) == [("a . b .", "rain fell .\nrain fell hard .")]


@pytest.mark.parametrize("blank", [{"input": ""}, {}])
def test_an_instruction_without_an_input_is_the_document(blank):
    rows = [
        {"instruction": "Cut: rain.", **blank, "output": "S"},
        {"instruction": "Cut.", "input": "T", "output": "S"},
    ]
    assert [(row["document"], row.get("request")) for row in read_records(rows)] == [
        ("Cut: rain.", None),
        ("T", "Cut."),
    ]
    assert pairs(rows[:1]) == [("Cut: rain.", "S")]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_dotted_name_reaches_a_nested_field(tmp_path, suffix):
    rows = [{"text": {"en": {"body": "T"}}, "gold": {"short": "S"}}]
    path = write(tmp_path / "a.jsonl", rows)
    if suffix == "parquet":
        pd.DataFrame(rows).to_parquet(path := path.with_suffix(".parquet"))
    assert pairs(path, source_column="text.en.body", target_column="gold.short") == [("T", "S")]
    with pytest.raises(InputError, match=r"data\.source_column to a field of it, as in text\.en"):
        read_records(path)


def test_a_column_that_starts_late_is_read():
    rows = (
        [{"text": "T"}] * 100
        + [{"text": "T", "summary": "S"}] * 100
        + [{"text": "T", "summary": "S", "id": "z"}]
    )
    records, report = read(rows * 2)
    assert (report.skipped, records[-1]["id"]) == (200, "z")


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
