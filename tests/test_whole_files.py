"""`summarize --out`, and `compare`."""

import csv
import datetime
import decimal
import json
import os
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import tf_summarizer as tfs
from tests import support
from tests.test_report import MARKUP, Page
from tf_summarizer.cli import compare, summarize
from tf_summarizer.cli.model_argument import ModelSource
from tf_summarizer.data import writing
from tf_summarizer.evaluation.rouge import rouge
from tf_summarizer.evaluation.statistics import paired_test
from tf_summarizer.runs import whole_files

TABLE = (
    ",code,text,note,note\n0,007,red river,=1+1,a\n1,008,blue,stone,x,y,z\n"
    '2,009,,-5,<r>b</r>\n3,010,"tiger,\nnight",@x,雨\n'
)


@pytest.fixture
def run(trained, monkeypatch):
    """The commands get the run that is already traced."""
    monkeypatch.setattr(ModelSource, "open", lambda *_: trained[1])
    return trained[1]


def read_back(path):
    if path.suffix == ".csv":
        return list(csv.DictReader(path.open(encoding="utf-8-sig", newline="")))
    if path.suffix == ".jsonl":
        return list(map(json.loads, path.read_bytes().splitlines()))
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    names, *lines = openpyxl.load_workbook(path).active.iter_rows()
    assert all(cell.data_type != "f" for line in lines for cell in line)
    return [{name.value: cell.value for name, cell in zip(names, line, strict=True)} for line in lines]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "xlsx", "parquet"])
def test_every_row_and_column_is_kept_as_text_and_the_output_trains(ending, run, call, tmp_path):
    (source := tmp_path / "in.csv").write_text(TABLE, "utf-8")
    out = tmp_path / f"out.{ending}"
    code, output, messages = call(summarize, run.path, source, "--out", out)
    assert (code, output) == (0, f"{out}\n") and "could not be read or summarized: 1" in messages
    rows, guard = read_back(out), "'" * (ending == "csv")
    assert list(rows[0])[:5] == ["column (1)", "code", "text", "note", "note (5)"]
    assert [row.get("code") or "" for row in rows] == ["007", "", "009", "010"]
    assert [rows[index]["note"] for index in (0, 2, 3)] == [f"{guard}=1+1", "-5", f"{guard}@x"]
    assert [rows[index]["note (5)"] for index in (2, 3)] == ["<r>b</r>", "雨"]
    assert rows[1]["error"].startswith("in.csv:3: 7 cells") and rows[2]["stop_reason"] == "empty_document"
    expected = [result.summary for result in run.summarize(["red river", "tiger,\nnight"])]
    assert [rows[index]["summary"].removeprefix(guard) for index in (0, 3)] == expected
    assert [record["summary"] for record in tfs.read_records(out) if record["document"]] == [*expected]
    assert rows[1]["unreadable_row"] == "1,008,blue,stone,x,y,z"
    assert sorted(os.listdir(tmp_path)) == ["in.csv", out.name]


def test_typed_columns_keep_their_types_and_references_their_name(run, call, tmp_path):
    columns = {
        "text": ["red", "blue"],
        "summary": ["a", "b"],
        "stop_reason": [1, None],
        "vector": [[0.5], []],
    }
    columns["day"] = [datetime.date(2020, 1, 2), None]
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "in.parquet")
    assert call(summarize, run.path, tmp_path / "in.parquet", "--out", tmp_path / "out.parquet")[0] == 0
    found = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pydict()
    assert {name: found[name] for name in columns} == columns
    assert list(found)[5:7] == ["prediction", "stop_reason_2"]


def test_a_column_whose_type_changes_late_becomes_text(tmp_path):
    rows = [{"a": 1, "b": 1, "c": {}}] * 1500 + [{"a": "x", "b": 0.5, "c": None}]
    writing.write_rows(tmp_path / "out.parquet", lambda: iter(rows))
    found = read_back(tmp_path / "out.parquet")
    assert (found[0], found[-1]) == ({"a": "1", "b": 1.0, "c": "{}"}, {"a": "x", "b": 0.5, "c": None})


@pytest.fixture
def convert(run, call, tmp_path):
    def summarized(source, name):
        code, _, messages = call(summarize, run.path, source, "--out", tmp_path / name)
        assert code == 0, messages
        return tmp_path / name

    return summarized


def test_reading_undoes_the_guard_against_formulas_and_only_ours(convert, tmp_path):
    texts = ["- red", "=1+1", "'=quoted", "''@twice", "'tis red", "-5"]
    source = support.write_rows(tmp_path / "in.jsonl", [{"text": text, "summary": text} for text in texts])
    out = convert(source, "out.csv")
    assert [row["text"] for row in read_back(out)] == [
        "'- red",
        "'=1+1",
        "''=quoted",
        "'''@twice",
        *texts[4:],
    ]
    assert tfs.read_records(out) == tfs.read_records(convert(out, "again.csv")) == tfs.read_records(source)
    (tmp_path / "theirs.csv").write_text("text\n'=quoted\n")
    assert tfs.read_records(tmp_path / "theirs.csv")[0]["document"] == "'=quoted"


TYPED = pa.table(
    {
        "text": ["red", "blue"],
        "count": pa.array([1, None], pa.int32()),
        "at": pa.array([1_700_000_000_123_456_789, 0], pa.timestamp("ns", "Asia/Tokyo")),
        "never": pa.array([None, None], pa.timestamp("ms")),
        "price": pa.array([decimal.Decimal("2.50"), None], pa.decimal128(12, 2)),
        "ratio": pa.array([0.1, float("inf")], pa.float32()),
        "vector": [[float("nan"), float("-inf")], []],
        "kind": pa.array(["a", "b"]).dictionary_encode(),
        "tags": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())),
        "image": [b"\xff\x00", b"words"],
    }
)


def test_parquet_keeps_every_type_and_other_formats_every_value(convert, tmp_path):
    pyarrow.parquet.write_table(TYPED, source := tmp_path / "in.parquet")
    before, after = map(pyarrow.parquet.read_table, (source, convert(source, "out.parquet")))
    for name in TYPED.column_names:
        assert after[name].type == before[name].type and str(after[name]) == str(before[name])
    lines = convert(source, "out.jsonl").read_text().splitlines()
    first, second = (json.loads(line, parse_constant=pytest.fail) for line in lines)
    assert (first["ratio"], second["ratio"], first["vector"]) == (0.1, "Infinity", [None, "-Infinity"])
    assert (first["price"], first["image"], second["image"]) == ("2.50", "/wA=", "words")
    cells = read_back(convert(source, "out.xlsx"))[0]
    assert first["at"] == cells["at"] == "2023-11-15 07:13:20.123456789+0900" and cells["price"] == 2.5


@pytest.mark.parametrize(("ending", "last"), [("parquet", 2**53 + 1), ("xlsx", 3)])
def test_whole_numbers_with_a_gap_stay_whole(ending, last, convert, tmp_path):
    times = [datetime.datetime(2020, 1, 2), None, datetime.datetime(2020, 1, 2, 3, 4)]
    frame = pd.DataFrame({"n": pd.array([1, None, last], "Int64"), "at": times, "text": "red"})
    source = tmp_path / f"in.{ending}"
    (frame.to_parquet if ending == "parquet" else frame.to_excel)(source, index=False)
    found = pd.read_parquet(convert(source, "out.parquet"))
    assert found["n"].equals(frame["n"]) and found["at"][2] == times[2]
    assert [repr(row["n"]) for row in read_back(convert(source, "out.jsonl"))] == ["1", "None", str(last)]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_cell_under_no_name_gets_a_numbered_column(ending, convert, tmp_path):
    frame = pd.DataFrame([["id", "document", None], ["a", "red", None], ["b", "blue", "aside"]])
    source = tmp_path / f"in.{ending}"
    (frame.to_csv if ending == "csv" else frame.to_excel)(source, index=False, header=False)
    rows = read_back(convert(source, "out.csv"))
    assert [(row["document"], row["column (3)"]) for row in rows] == [("red", ""), ("blue", "aside")]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "xlsx", "parquet"])
def test_results_that_are_lists_are_written_whole_however_long(ending, tmp_path):
    evidence = [{"sentence": "Été 😀.", "score": 0.5, "evidence": "😀 " * 12_000}]
    rows = [{"passages": [[0, 5]], "support": evidence, "doubts": []}, {"support": [], "doubts": []}]
    writing.write_rows(out := tmp_path / f"out.{ending}", lambda: iter(rows))
    found = read_back(out)[0]
    if ending == "xlsx":
        found["support"] += found.pop("support (part 2)")
    if ending in ("csv", "xlsx"):
        found = {name: json.loads(cell) for name, cell in found.items()}
    assert found == rows[0]


def test_excel_counts_an_emoji_as_two_characters():
    writing.check_row(Path("out.xlsx"), 1, {"text": "😀" * 16_383 + "a"})
    with pytest.raises(tfs.InputError, match="does not fit Excel"):
        writing.check_row(Path("out.xlsx"), 1, {"text": "😀" * 16_384})


def test_an_extract_in_the_output_is_not_taken_for_the_documents_sentences():
    row = {"text": "A. B. C.", "summary": "A. C.", "stop_reason": "end", "unread_tokens": 0}
    assert "sentences" not in tfs.read_records([row | {"sentences": ["A.", "C."]}])[0]


@pytest.mark.parametrize("pattern", ["", "/*", "/**/*"])
def test_an_output_among_its_documents_is_never_input(pattern, convert, tmp_path):
    for name in ("a", "notice"):
        (tmp_path / f"{name}.txt").write_text("red river")
    source = f"{tmp_path}{pattern}"
    assert len(read_back(convert(source, "out.csv"))) == len(read_back(convert(source, "out.xlsx"))) == 2
    assert [(row["id"], row["summary"]) for row in tfs.read_records(source)] == [("a", ""), ("notice", "")]
    assert len(tfs.read_records(f"{tmp_path}/out.*")) == 4


@pytest.mark.parametrize("name", ["tmp-notes.txt", "job.json", "out.csv"])
def test_a_users_folder_of_the_same_name_is_left_alone(name, run, call, files, tmp_path):
    (tmp_path / "out.csv.partial").mkdir()
    (mine := tmp_path / "out.csv.partial" / name).write_text("mine")
    code, _, message = call(summarize, run.path, files["train"], "--out", tmp_path / "out.csv")
    assert code == 2 and "not ours" in message
    assert list(mine.parent.iterdir()) == [mine] and mine.read_text() == "mine"


def test_after_a_kill_at_the_very_end_only_the_same_job_succeeds(run, call, files, tmp_path, monkeypatch):
    def kill(*_):
        raise KeyboardInterrupt

    out = tmp_path / "out.csv"
    with monkeypatch.context() as patch:
        patch.setattr(whole_files, "remove_abandoned", kill)
        assert call(summarize, run.path, files["train"], "--out", out)[0] == 130
    written = out.read_bytes()
    code, _, message = call(summarize, run.path, files["validation"], "--out", out)
    assert code == 2 and "already exists" in message
    out.write_text("mine")
    assert call(summarize, run.path, files["train"], "--out", out)[0] == 2
    out.write_bytes(written)
    (tmp_path / "out.csv.partial/tmp.txt").write_text("mine")
    assert call(summarize, run.path, files["train"], "--out", out)[0] == 0
    assert out.read_bytes() == written and os.listdir(tmp_path / "out.csv.partial") == ["tmp.txt"]


@pytest.fixture
def stopped(run, call, tmp_path, monkeypatch):
    """The arguments of a job that was stopped after 4 of its 7 rows."""
    monkeypatch.setattr(whole_files, "_ROWS_AT_ONCE", 2)
    arguments = [
        run.path,
        support.write_rows(tmp_path / "in.jsonl", support.rows(7)),
        "--out",
        tmp_path / "out.xlsx",
    ]
    kind = type(run.summarizer)
    results = kind.summarize

    def stop(summarizer, records, *more):
        if records[0]["id"] == "r4":
            raise KeyboardInterrupt
        return results(summarizer, records, *more)

    with monkeypatch.context() as patch:
        patch.setattr(kind, "summarize", stop)
        assert call(summarize, *arguments)[0] == 130 and not arguments[-1].exists()
    return arguments


@pytest.mark.parametrize(("lost_bytes", "done"), [(0, 4), (1, 2), (30, 2)])
def test_the_same_command_resumes_to_the_same_bytes(lost_bytes, done, stopped, call, tmp_path):
    journal = tmp_path / "out.xlsx.partial/results.jsonl"
    os.truncate(journal, journal.stat().st_size - lost_bytes)
    code, _, messages = call(summarize, *stopped)
    assert code == 0 and f"after {done} rows" in messages
    assert call(summarize, *stopped[:-1], tmp_path / "whole.xlsx")[0] == 0
    assert stopped[-1].read_bytes() == (tmp_path / "whole.xlsx").read_bytes()


@pytest.mark.parametrize("change", ["the input", "the model", "decode.beam_size"])
def test_a_changed_job_is_refused_and_loses_nothing(change, stopped, run, call, tmp_path, monkeypatch):
    journal = tmp_path / "out.xlsx.partial/results.jsonl"
    before = journal.read_bytes()
    if change == "the input":
        support.write_rows(tmp_path / "in.jsonl", support.rows(7, seed=1))
    else:
        other = tfs.load_run(run.path, overrides=["decode.beam_size=1"] * (change != "the model"))
        if change == "the model":
            other.model.weights[0].assign(other.model.weights[0] + 1)
        monkeypatch.setattr(ModelSource, "open", lambda *_: other)
    code, _, message = call(summarize, *stopped)
    assert code == 2 and f"these changed: {change}: " in message and journal.read_bytes() == before


def test_nothing_is_overwritten_and_bad_requests_are_refused_before_the_model_loads(
    trained, call, tmp_path, monkeypatch
):
    monkeypatch.setattr(ModelSource, "open", lambda *_: pytest.fail("the model was loaded"))
    source = support.write_rows(tmp_path / "in.jsonl", [{"document": "red " * 9000}])
    for file, out, message in (
        (source, source, "already exists"),
        (source, tmp_path / "out.txt", "End it in .csv"),
        (source, tmp_path / "out.xlsx", "Row 1 does not fit Excel"),
        ("-", tmp_path / "out.csv", "a pipe"),
    ):
        code, _, said = call(summarize, trained[1].path, file, "--out", out)
        assert code == 2 and message in said
    assert os.listdir(tmp_path) == ["in.jsonl"]


def test_compare_scores_all_alike_and_shows_the_largest_difference_first(run, call, tmp_path):
    rows = support.rows(6)
    rows[2] |= {"id": MARKUP, "summary": "Paris 42"}
    data = support.write_rows(tmp_path / "data.jsonl", rows)
    texts = [row["summary"] if index == 2 else "zzz" for index, row in enumerate(rows)]
    (file := tmp_path / "theirs.txt").write_text("\n".join(texts))
    arguments = [run.path, file, "--data", data, "--set", "monitor.bertscore_model=none"]
    code, output, _ = call(compare, *arguments, "--json", "--out", tmp_path / "page.html")
    ours, theirs = json.loads(output)["systems"]
    evaluation = run.evaluate(rows)
    assert code == 0 and ours["scores"]["rouge1"] == evaluation.scores["rouge1"] and ours["seconds_each"] > 0
    assert ours["intervals"]["rouge2"] == evaluation.intervals["rouge2"] and not ours["paired"]
    scores = [rouge(text, [row["summary"]])["rouge1"] for text, row in zip(texts, rows, strict=True)]
    assert theirs["paired"]["rouge1"] == paired_test(scores, [row["rouge1"] for row in evaluation.rows])
    assert theirs["words"] == pytest.approx(7 / 6) and theirs["seconds_each"] is None
    page = Page(tmp_path / "page.html")
    assert page.text.index(MARKUP) < page.text.index("idr0") and "the document supports this" in page.text
    assert not {"script", "img"} & {tag for tag, _ in page.tags}
    assert "less the first" in call(compare, *arguments)[1]
    assert "two or more" in call(compare, file, "--data", data)[2]
