"""What must hold for any text, any row and any bytes."""

import csv
import io
import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tf_summarizer.data.reading import ReadReport, iter_records, json_files, read_records
from tf_summarizer.errors import InputError

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)

letters = st.sampled_from(",;|\"'\\\n []{}#/aé中") | st.characters(categories=["L", "M", "N", "P", "S"])
texts = st.text(letters, min_size=1, max_size=30).map(lambda text: unicodedata.normalize("NFC", text).strip())
pairs = st.lists(st.tuples(texts.filter(bool), texts.filter(bool)), min_size=1, max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=5,
)
NAMES = ["id", "summary", "summary2", "references", "sentences", "labels"]
rows = st.fixed_dictionaries({"text": texts | values}, optional=dict.fromkeys(NAMES, values))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def as_pairs(records):
    return [(record["document"], record["summary"]) for record in records]


@quick
@given(pairs, st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-16"]))
def test_any_text_survives_a_table(folder, pairs, separator, line_end, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows([("text", "summary"), *pairs])
    (folder / "a.csv").write_bytes(text.getvalue().encode(encoding))
    assert as_pairs(read_records(folder / "a.csv")) == pairs


@quick
@given(pairs, st.sampled_from([None, 0, 2]), st.booleans(), st.integers(1, 40))
def test_any_text_survives_a_json_array_wherever_the_chunks_end(folder, pairs, indent, escape, chunk):
    rows = [{"text": text, "summary": summary, "x": [None, -1.5e-7]} for text, summary in pairs]
    content = "// a comment\n" + json.dumps(rows, indent=indent, ensure_ascii=escape)
    (folder / "a.json").write_bytes(content.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_files, "_CHUNK", chunk)
        assert as_pairs(read_records(folder / "a.json")) == pairs


@quick
@given(st.lists(rows, max_size=4))
def test_every_row_is_counted_and_kept_records_read_back_the_same(folder, rows):
    report = ReadReport()
    records = list(
        iter_records([{"text": "a", "summary": "b"}, *rows], report=report, summary_list="references")
    )
    assert (report.read, report.kept) == (len(rows) + 1, len(records))
    (folder / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    assert read_records(records) == read_records(folder / "a.jsonl") == records


@quick
@given(st.integers(2, 30), st.integers(1, 99))
def test_neighbouring_slices_share_no_row_and_lose_none(folder, total, percent):
    path = folder / "slices.jsonl"
    path.write_text("".join(json.dumps({"text": n}) + "\n" for n in range(total)))
    for rest in [f"[{percent}%:]", f"[-{100 - percent}%:]"]:
        records = read_records([f"{path}[:{percent}%]", f"{path}{rest}"])
        assert [int(record["document"]) for record in records] == list(range(total))


@settings(quick, max_examples=200)
@given(
    st.sampled_from(["csv", "tsv", "json", "jsonl", "txt", "story", "source", "parquet", "xlsx"]),
    st.sampled_from(
        [b"", b"text,summary\n", b'[{"text":', b'{"text":"', b"\xff\xfe", b"\x1f\x8b\x08", b"sep="]
    ),
    st.binary(max_size=40) | texts.map(str.encode),
)
def test_any_bytes_give_records_or_a_one_line_error(folder, suffix, start, rest):
    path = folder / f"any.{suffix}"
    path.write_bytes(start + rest)
    try:
        records = read_records(path)
    except InputError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert json.dumps(records, ensure_ascii=False).encode()
        assert read_records(records) == records
