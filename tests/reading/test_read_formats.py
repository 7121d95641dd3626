"""JSON, Parquet, stories, aligned files, plain text and standard input."""

import bz2
import gzip
import io
import json
import lzma

import pandas as pd
import pytest

from tf_summarizer.data.reading import ReadReport, iter_records, read_records
from tf_summarizer.errors import InputError

ROWS = [
    {"id": "a", "document": "Één.\u2028Twee.", "summary": "One."},
    {"id": "b", "document": "Three, [four] }.", "summary": "Two\nlines."},
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
SAVED = {
    "lines": LINES,
    "lines with noise": "// export\n\n" + LINES.replace("}\n", ",},\r\n  \n"),
    "array": json.dumps(ROWS),
    "indented array": "```json\n" + json.dumps(ROWS, indent=2) + "\n```",
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "joined arrays": "\n".join(json.dumps([row]) for row in ROWS),
    "wrapped": json.dumps({"description": "Some rows", "data": ROWS}, indent=1),
    "by id": json.dumps({row["id"]: {"text": row["document"], "summary": row["summary"]} for row in ROWS}),
    "columns": json.dumps(pd.DataFrame(ROWS).to_dict("list")),
    **{name: pd.DataFrame(ROWS).to_json(orient=name) for name in ["columns", "index", "split", "table"]},
}


def essentials(records):
    return [{key: record[key] for key in ROWS[0]} for record in records]


def write(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_json_reads_the_same_in_every_usual_shape(tmp_path, how, encoding):
    assert essentials(read_records(write(tmp_path, "a.json", SAVED[how].encode(encoding)))) == ROWS


@pytest.mark.parametrize("codec", [gzip, bz2, lzma])
@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.jsonl"])
def test_compression_is_told_by_content(tmp_path, codec, name):
    assert essentials(read_records(write(tmp_path, name, codec.compress(LINES.encode())))) == ROWS


def test_a_large_array_keeps_its_line_numbers(tmp_path):
    rows = [{"text": "é word " * 100, "summary": "s"}] * 1000 + [{"text": "last", "summary": ""}]
    path = write(tmp_path, "a.json", json.dumps(rows, indent=1))
    report = ReadReport()
    assert len(list(iter_records(path, report=report))) == 1000
    assert report.problems == [f"{path}:4002: the summary is empty"]


def test_a_broken_line_is_skipped_in_training_and_an_error_otherwise(tmp_path):
    path = write(tmp_path, "a.jsonl", '{"document": "cut\n' + LINES)
    report = ReadReport()
    assert essentials(iter_records(path, report=report)) == ROWS
    assert report.problems[0].startswith(f"{path}:1: not valid JSON")
    with pytest.raises(InputError, match=r"a\.jsonl:1: not valid JSON"):
        read_records(path)


@pytest.mark.parametrize("text", ['[\n{"text": "a"},\n{"text" "b"}]', '[\n{"text": "a"},\n'])
def test_a_broken_array_is_refused_with_its_line(tmp_path, text):
    with pytest.raises(InputError, match=r"a\.json:3: "):
        read_records(write(tmp_path, "a.json", text))


def test_presumm_token_lists_become_sentences(tmp_path):
    row = {"src": [["it", "rained", "."], ["we", "left", "."]], "tgt": [["rain"], ["they", "left"]]}
    [record] = read_records(write(tmp_path, "news.train.0.json", json.dumps([row])))
    assert record["sentences"] == ["it rained .", "we left ."]
    assert (record["document"], record["references"]) == ("it rained . we left .", ["rain\nthey left"])


def test_parquet_gives_lists_and_gaps(tmp_path):
    columns = {"article": ["A.", None], "summaries": [["x", "y"], None], "image": [b"\xff", b""]}
    pd.DataFrame(columns).to_parquet(tmp_path / "a.parquet", row_group_size=1)
    records = read_records(tmp_path / "a.parquet")
    assert [(record["document"], record["references"]) for record in records] == [
        ("A.", ["x", "y"]),
        ("", []),
    ]


def test_parquet_without_usual_columns_lists_its_own(tmp_path):
    pd.DataFrame({"left": ["a"], "right": ["b"]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="'left', 'right'"):
        read_records(tmp_path / "a.parquet")


def test_a_story_has_one_highlight_a_line(tmp_path):
    story = "-LRB- Desk -RRB- Rain.\r\n\r\nMore.\n\n@highlight\n\nIt rained\n\n@highlight \n\nA lot"
    assert essentials(read_records(write(tmp_path, "0f3a.story", story))) == [
        {"id": "0f3a", "document": "( Desk ) Rain.\n\nMore.", "summary": "It rained\nA lot"}
    ]


@pytest.mark.parametrize("names", [["a.source"], ["a"], ["a.*"], ["."], ["a.source", "a.target"]])
def test_aligned_files_are_paired_once(tmp_path, names):
    write(tmp_path, "a.source", "one\rmore\n\nthree\n\n")
    write(tmp_path, "a.target", "1\r\n2\r\n3")
    pairs = [(row["document"], row["summary"]) for row in read_records([tmp_path / name for name in names])]
    assert pairs == [("one\nmore", "1"), ("", "2"), ("three", "3")]


def test_misaligned_files_are_refused_even_for_a_slice(tmp_path):
    source = write(tmp_path, "a.source", "a\nb\nc\n")
    write(tmp_path, "a.target", "1\n2\n")
    with pytest.raises(InputError, match=r"3 lines but a\.target has 2"):
        read_records(f"{source}[:1]")


def test_a_text_file_is_one_document_whatever_the_column_options(tmp_path):
    path = write(tmp_path, "memo.txt", "[Draft] Hello, all. \r\n\r\nBye.\r\n")
    assert essentials(read_records(path, source_column="body", target_column="gist")) == [
        {"id": "memo", "document": "[Draft] Hello, all.\n\nBye.", "summary": ""}
    ]
    with pytest.raises(InputError, match="no summary"):
        list(iter_records(path))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("name", ["a.txt", "a.story", "a.source"])
def test_a_byte_order_mark_is_no_part_of_a_document(tmp_path, name, encoding):
    assert read_records(write(tmp_path, name, "Één.".encode(encoding)))[0]["document"] == "Één."


@pytest.mark.parametrize(
    ("piped", "documents"),
    [(LINES, [row["document"] for row in ROWS]), ("{Note} één.\nTwo.\n", ["{Note} één.\nTwo."])],
)
def test_standard_input_is_json_lines_or_one_document(monkeypatch, piped, documents):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped.encode()), encoding="ascii"))
    assert [record["document"] for record in read_records("-")] == documents


def test_empty_standard_input_is_an_error(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n"))
    with pytest.raises(InputError, match="standard input has no usable rows"):
        read_records("-")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("news.train.0.bert.pt", b"PK\x03\x04", "pickle, which can run code"),
        ("a.jsonl", b"\x80\x04\x95\x05", "pickle, which can run code"),
        ("a.txt", b"%PDF-1.7", "extract its text"),
        ("a.csv", bytes(range(256)), "not text"),
        ("a.jsonl.gz", gzip.compress(LINES.encode())[:-12], "cut short"),
        ("a.parquet", b"PAR1\x15 and no more", "not readable Parquet"),
        ("a.xlsx", b"PK\x03\x04 and no more", "not a readable workbook"),
        ("a.tfrecord", b"these are not records", "damaged"),
        ("a.target", b"summary", r"give the \.source file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_refused_with_the_reason(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_records(write(tmp_path, name, content))
