import pytest

from tf_summarizer import InputError
from tf_summarizer.data.reading import ReadReport, iter_records


@pytest.mark.parametrize(
    ("kind", "name", "contents", "expected"),
    [
        (
            "sentences",
            "a.txt",
            "One two.\r\n\r\n1\tThree.\r\n",
            [("One two.", "One two."), ("Three.", "Three.")],
        ),
        ("sentences", "a.csv", "\ufeffStars;Text\n5;One, two.\n", [("One, two.", "One, two.")]),
        ("dialogs", "a.txt", "Hi [SEP] Hello\tBye\n", [("Hi\nHello", "Bye")]),
        ("dialogs", "a.jsonl", '{"context": ["Hi", "Hello"], "response": "Bye"}\n', [("Hi\nHello", "Bye")]),
        ("dialogs", "a.csv", "Context,Reply\n\"['Hi', 'Hello']\",Bye\n", [("Hi\nHello", "Bye")]),
        (
            "reviews",
            "a.jsonl",
            '{"reviewerID": 7, "asin": "007", "summary": "Title", "reviewText": "Good."}',
            [("7 on 007", "Good.")],
        ),
        ("reviews", "a.tsv", "Export\nUser ID\tItem\tText\n7\t007\tGood.\n", [("7 on 007", "Good.")]),
    ],
)
def test_other_kinds_of_row_come_through_the_one_reader(kind, name, contents, expected, tmp_path):
    (tmp_path / name).write_bytes(contents.encode())
    records = list(iter_records(tmp_path / name, kind=kind))
    assert [(record["document"], record["summary"]) for record in records] == expected
    assert list(iter_records(records, kind=kind)) == records


def test_a_dialogs_responses_are_alternatives_however_unlike():
    responses = ["Certainly, come along tomorrow.", "Sorry, the shop closes early."]
    [record] = iter_records([{"context": "May I visit?", "responses": responses}], kind="dialogs")
    assert record["references"] == responses


def test_a_bad_row_is_skipped_with_its_line_and_a_missing_column_is_named(tmp_path):
    file, report = tmp_path / "a.jsonl", ReadReport()
    file.write_text('{"context": "a", "response": "b"}\n{"context": "c"}\n{"context": {}, "response": "d"}\n')
    assert len(list(iter_records(file, kind="dialogs", report=report))) == 1
    assert [problem.split(": ")[0] for problem in report.problems] == [f"{file}:2", f"{file}:3"]
    with pytest.raises(InputError, match="no user column among 'context', 'response'"):
        list(iter_records(file, kind="reviews"))
    with pytest.raises(InputError, match=r"no document column .* set data.source_column"):
        list(iter_records(file, kind="sentences"))
