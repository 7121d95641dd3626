"""Columns, references, ids and skipped rows."""

import json

import pytest

from tf_summarizer.data.reading import ReadReport, iter_records, read_records
from tf_summarizer.errors import InputError


@pytest.mark.parametrize(
    ("source", "target", "other"),
    [
        ("article", "highlights", "url"),
        ("Text", "Summary", "source"),
        ("dialogue", "summary", "headline"),
        ("article", "abstract", "title"),
        ("abstract", "TL;DR", "labels"),
        ("source", "target", "sentences"),
        ("input_text", "Target Text", "input"),
    ],
)
def test_usual_columns_are_found_unaided(source, target, other):
    assert read_records([{other: "x", target: " S. ", source: "A.\r\nB.\n"}]) == [
        {"id": "1", "document": "A.\nB.", "summary": "S.", "references": ["S."]}
    ]


def test_named_columns_win_and_ignore_case():
    row = {"text": "a", "summary": "b", "Énoncé": "c", "titre": "d", "references": ["b"], "sentences": ["a"]}
    assert read_records([row], source_column="énoncé", target_column="Titre") == [
        {"id": "1", "document": "c", "summary": "d", "references": ["d"]}
    ]


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"text": "a", "article": "b", "summary": "c"}, {}, "'text', 'article', 'summary'.*source_column"),
        ({"text": "a", "summary": "b", "highlights": "c"}, {}, "'summary', 'highlights'.*target_column"),
        (
            {"text": "a", "summary": "b"},
            {"source_column": "body"},
            "no column 'body' among 'text', 'summary'",
        ),
        ({"text": "a", "summary": "b"}, {"target_column": "gist"}, "no column 'gist'.*data.target_column"),
        ({"text": {"en": "a"}, "summary": "b"}, {}, "'text' holds a dict"),
        ({"src": [101, 7, 102], "tgt": "b"}, {}, "token ids"),
    ],
)
@pytest.mark.parametrize("read", [read_records, iter_records])
def test_unclear_columns_are_refused_with_the_fix(read, row, options, message):
    with pytest.raises(InputError, match=message):
        list(read([row, row], **options))


def test_summarizing_needs_no_clear_summary_column():
    rows = [{"text": "a", "summary": "b", "highlights": "c"}]
    assert next(iter_records(rows, need_target=False))["references"] == []
    assert next(iter_records(rows, need_target=False, target_column="gist"))["document"] == "a"


@pytest.mark.parametrize(
    "fields",
    [
        {"references": ["a", " ", "b", "c"]},
        {"summary": "a", "references": ["a", "b", "c"]},
        {"summary": "a", "references": ["b", "c"]},
        {"targets": ["a", None, "b", "c"]},
        {"summary10": "c", "Summary 2": "b", "summary_1": "a", "summary3": ""},
        {"summary": "a", "summary2": "b", "summary3": "c"},
    ],
)
def test_several_references_are_collected_in_order(fields):
    [record] = read_records([{"text": "T.", **fields}])
    assert (record["summary"], record["references"]) == ("a", ["a", "b", "c"])


def test_labels_stay_with_their_sentences_when_a_blank_one_goes():
    [record] = read_records([{"source": ["A.", " ", "B."], "source_labels": [0, 0, 1]}])
    assert (record["document"], record["sentences"], record["labels"]) == ("A. B.", ["A.", "B."], [0, 1])


@pytest.mark.parametrize("labels", ["sport", 3, [1], [101, 102], [{"a": 1}, None], None])
def test_unrelated_labels_are_left_out(labels):
    [record] = read_records([{"text": ["A.", "B."], "labels": labels}])
    assert "labels" not in record


def test_a_row_without_a_summary_does_not_fall_back_on_another_column():
    rows = [{"text": "a", "summary": "s", "headline": "h"}, {"text": "b", "headline": "h"}]
    assert [record["summary"] for record in read_records(rows)] == ["s", ""]


def test_summarizing_gives_one_record_a_row_in_order():
    rows = [
        {"url": "x"},
        {"text": "b"},
        {"id": 0, "text": "c", "summary": "x\ny"},
        {"text": None},
        {"text": 5},
    ]
    records = iter_records(rows, need_target=False)
    assert [(record["id"], record["document"]) for record in records] == [
        *[("1", ""), ("2", "b"), ("0", "c"), ("4", ""), ("5", "5")]
    ]


def test_skipped_rows_keep_their_numbers_and_only_the_first_are_listed():
    report = ReadReport()
    [record] = iter_records([("a", "")] * 30 + [("", "s"), 7, ("a", "s")], report=report)
    assert record["id"] == "33"
    assert (report.read, report.kept, report.skipped, len(report.problems)) == (33, 1, 32, 20)


def test_skips_are_logged_when_no_report_takes_them(caplog):
    rows = [("a", ""), ("b", "s")]
    list(iter_records(rows, report=ReadReport()))
    assert not caplog.records
    list(iter_records(rows))
    assert [(entry.name, entry.levelname) for entry in caplog.records] == [("tf_summarizer", "WARNING")]
    assert "<list>:1: the summary is empty" in caplog.text


def test_blank_summaries_throughout_are_an_error():
    with pytest.raises(InputError, match=r"no usable rows \(2 skipped\).*summary is empty"):
        list(iter_records([("a", " "), ("b", None)]))


def test_half_an_emoji_becomes_encodable_text():
    assert read_records([json.loads(r'{"text": "cut \ud83d"}')])[0]["document"] == "cut \ufffd"
