"""Paths, slices and Python objects."""

import json
import subprocess
import sys
from itertools import count, islice

import pandas as pd
import pyarrow as pa
import pytest

from tf_summarizer.data.reading import ReadReport, iter_records, read_records
from tf_summarizer.errors import InputError


def write_shard(path, numbers):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps({"text": str(n), "summary": "s"}) + "\n" for n in numbers))
    return path


def numbers(source):
    return [int(record["document"]) for record in read_records(source)]


@pytest.fixture
def shards(tmp_path):
    write_shard(tmp_path / "shards" / "part-10.jsonl", range(6, 11))
    write_shard(tmp_path / "shards" / "part-2.jsonl", range(1, 6))
    return tmp_path / "shards"


def test_shards_are_read_in_natural_order_with_running_ids(shards):
    for source in [shards, f"{shards}/*.jsonl", f"{shards.parent}/**/part-*", f"{shards.parent}/*"]:
        assert [(row["id"], row["document"]) for row in read_records(source)] == [
            (str(n), str(n)) for n in range(1, 11)
        ]


def test_a_folder_is_read_without_its_clutter(shards):
    for name in ["README.md", "_SUCCESS", ".part-2.jsonl.crc", "~$lock.xlsx", "notes.txt"]:
        (shards / name).write_text("not data")
    report = ReadReport()
    assert len(list(iter_records(shards, report=report))) == 10
    assert report.notes == [f"{shards}: left out 'README.md', 'notes.txt'"]


def test_documents_with_names_like_a_licences_are_read(tmp_path):
    for name in ["notice.txt", "licence.txt", "readme.first.txt", "LICENSE.txt", "Readme.md"]:
        (tmp_path / name).write_text("Words.")
    assert [record["id"] for record in read_records(tmp_path)] == ["licence", "notice", "readme.first"]


def test_a_folder_of_several_splits_is_refused(tmp_path):
    write_shard(tmp_path / "train.jsonl", [1])
    write_shard(tmp_path / "test.jsonl", [2])
    with pytest.raises(InputError, match="several splits"):
        read_records(tmp_path)


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        ("[:2]", [1, 2]),
        ("[4:7]", [5, 6, 7]),
        ("[8:99]", [9, 10]),
        ("[-2:]", [9, 10]),
        ("[10%:30%]", [2, 3]),
        ("[-15%:]", [9, 10]),
    ],
)
def test_a_slice_spans_shards_and_keeps_ids(shards, span, expected):
    assert [int(record["id"]) for record in read_records(f"{shards}/*{span}")] == expected


def test_each_entry_of_a_list_has_its_own_slice(shards):
    assert numbers([f"{shards}/part-10.jsonl[:1]", f"{shards}/part-2.jsonl[3:]"]) == [6, 4, 5]


def test_brackets_in_a_real_name_are_not_a_pattern(tmp_path):
    assert numbers(f"{write_shard(tmp_path / 'data [old].jsonl', [1, 2])}[:1]") == [1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{}/none.jsonl", "does not exist"),
        ("{}/*.csv", "matches no files"),
        ("{}/part-2.jsonl[5]", r"\[START:STOP\]"),
        ("{}[20:]", "no usable rows"),
        ("A long document,\nnot a path. " * 500, "does not exist"),
        ("hf:name", r"hf:NAME\[:CONFIG\]:SPLIT"),
        ("", "path is empty"),
        ([], "no usable rows"),
        (None, "give a path"),
        ({("a", "b")}, "no fixed order"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_source_is_refused_in_one_line(shards, source, message):
    with pytest.raises(InputError, match=message) as caught:
        read_records(source.format(shards) if isinstance(source, str) else source)
    assert "\n" not in str(caught.value)


def test_an_endless_iterable_is_streamed():
    records = iter_records((f"text {n}", "s") for n in count())
    assert [record["id"] for record in islice(records, 2)] == ["1", "2"]


def test_tables_in_memory_read_like_lists():
    columns = {"id": [1, None], "text": ["a", None], "summaries": [["x", "y"], None]}
    expected = read_records([{"text": "a", "summaries": ["x", "y"]}, {}])
    frame = pd.DataFrame(columns)
    for table in [columns, frame, frame.convert_dtypes(), frame.set_index("id"), pa.table(columns)]:
        assert read_records(table) == expected


def test_importing_the_reader_loads_no_large_library():
    code = "import sys, tf_summarizer.data.reading; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"tensorflow", "pandas", "pyarrow", "datasets", "numpy"} & set(loaded.split())
