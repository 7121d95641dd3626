"""Where data can be read in two ways, the reader says which it chose and names the key for the other."""

import logging

import pandas as pd
import pytest

from tests.reading.support import pairs, read, write
from tf_summarizer.config import Data
from tf_summarizer.data.reading import iter_records, read_records
from tf_summarizer.errors import InputError

SENTENCES = [
    ["The bakery opens a second shop in March.", "Twelve people will work there.", "Prices stay the same."],
    ["A storm closed the mountain road.", "Buses take the valley route until Monday."],
    ["The choir won first prize in Leeds.", "Its conductor retires next spring.", "Auditions begin soon."],
]
ALTERNATIVES = [
    ["The bakery opens a second shop in March.", "A second bakery shop is opening in March."],
    ["A storm closed the mountain road.", "The mountain road is closed after a storm."],
    ["The choir won first prize.", "First prize went to the choir.", "A prize for the local choir."],
]


def rows_with(lists, column="summary"):
    return [{"text": f"Story {number}.", column: texts} for number, texts in enumerate(lists)]


@pytest.mark.parametrize("column", ["summary", "target", "highlights"])
def test_a_list_of_sentences_is_one_summary(tmp_path, column):
    records, report = read(write(tmp_path / "a.jsonl", rows_with(SENTENCES, column)))
    assert [record["references"] for record in records] == [["\n".join(texts)] for texts in SENTENCES]
    assert "data.summary_list=references" in report.notes[0] and not report.warnings


@pytest.mark.parametrize("column", ["summary", "target", "highlights"])
def test_a_list_of_paraphrases_is_several_references(column):
    records, report = read(rows_with(ALTERNATIVES, column))
    assert [record["references"] for record in records] == ALTERNATIVES
    assert "data.summary_list=sentences" in report.notes[0] and not report.warnings


def test_lists_without_spaces_are_judged_too():
    sentences = ["市政府今天批准了新的预算。", "图书馆将在六月关闭维修。"]
    alternatives = ["市政府今天批准了新的预算。", "新的预算获得市政府批准。"]
    assert read(rows_with([sentences] * 3))[0][0]["references"] == ["\n".join(sentences)]
    assert read(rows_with([alternatives]))[0][0]["references"] == alternatives


LOOSE = ["Ferries stop until spring.", "No boats will sail this winter."]


@pytest.mark.parametrize(
    ("lists", "column"),
    [
        ([["Rain", "Wet"]], "summary"),
        (SENTENCES, "summaries"),
        ([LOOSE], "target"),
        ([LOOSE, LOOSE, ALTERNATIVES[2]], "summary"),
    ],
)
def test_lists_that_settle_nothing_are_refused_where_summaries_matter(lists, column):
    with pytest.raises(InputError, match=r"set data\.summary_list"):
        read(rows_with(lists, column))
    assert len(read(rows_with(lists, column), need_target=False)[0]) == len(lists)


def test_the_name_settles_what_a_few_rows_cannot():
    assert read(rows_with([LOOSE], "summaries"))[0][0]["references"] == LOOSE
    assert read(rows_with([LOOSE], "highlights"))[0][0]["references"] == ["\n".join(LOOSE)]


def test_the_key_overrules_the_judgement():
    records, report = read(rows_with(SENTENCES), summary_list="references")
    assert [record["references"] for record in records] == SENTENCES and not report.notes
    assert read_records(rows_with(ALTERNATIVES), summary_list="sentences")[1]["summary"].count("\n") == 1
    assert read(rows_with(SENTENCES, "references"))[0][0]["references"] == SENTENCES[0]


def test_one_judgement_serves_every_shard(tmp_path):
    for number, row in enumerate(rows_with([["One line."], *SENTENCES * 3, ALTERNATIVES[0]])):
        write(tmp_path / f"{number}.jsonl", [row])
    assert {len(record["references"]) for record in read(tmp_path)[0]} == {1}


@pytest.mark.parametrize("lists", [SENTENCES, ALTERNATIVES])
def test_lists_spelled_in_a_table_are_lists(tmp_path, lists):
    pd.DataFrame(rows_with(lists)).to_csv(tmp_path / "a.csv")
    assert read_records(tmp_path / "a.csv") == read_records(rows_with(lists))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_much_longer_unused_column_is_refused_unless_the_document_is_certain(tmp_path, suffix, caplog):
    row = {"link": "x" * 99, "text": "A gist.", "headline": "Title", "piece": "The whole long story."}
    path = tmp_path / f"a.{suffix}"
    getattr(pd.DataFrame([row] * 30), f"to_{suffix}")(path, index=False)
    with pytest.raises(InputError, match=r"'text' is named like .* but 'piece' has .*data\.source_column"):
        next(iter_records(path))
    with caplog.at_level(logging.INFO, "tf_summarizer"):
        read_records(path, source_column="text")
    assert "document from 'text', summary from 'headline'" in caplog.text
    assert pairs([{"article": "A gist.", "summary": "S", "html": row["piece"]}]) == [("A gist.", "S")]


@pytest.mark.parametrize(("kind", "column"), [("pairs", "article"), ("sentences", "sentence")])
def test_a_preferred_column_gives_way_to_the_usual_ones_only_where_it_is_absent(kind, column):
    options = {"source_column": "Q", "id_column": "n", "kind": kind, "need_target": False}
    preferred = ["source_column", "id_column"]
    [record], _ = read([{"q": "Ours.", column: "Usual.", "n": 7}], preferred=preferred, **options)
    assert (record["id"], record["document"]) == ("7", "Ours.")
    [record], report = read([{column: "Usual."}], preferred=preferred, **options)
    assert record["document"] == "Usual." and "no column 'Q'" in report.notes[0]
    with pytest.raises(InputError, match="'Q'"):
        read([{column: "Usual."}], **options)


def test_several_columns_make_one_document_in_the_order_named():
    rows = [{"a": "One.", "b": "Two.", "summ1": "S", "summ2": "T"}, {"a": "Three.", "b": "", "summ1": "U"}]
    records, _ = read(rows, source_column=["B", "a"])
    assert [(record["document"], record["references"]) for record in records] == [
        ("Two.\nOne.", ["S", "T"]),
        ("Three.", ["U"]),
    ]
    assert pairs([{"a": "Hi", "b": "Yes", "reply": "Bye"}], source_column=["a", "b"], kind="dialogs") == [
        ("Hi\nYes", "Bye")
    ]


def test_rows_may_lack_one_of_several_columns_but_a_file_may_not():
    rows = [{"a": "One.", "summary": "S"}, {"a": "Two.", "b": "Three.", "summary": "T"}]
    assert pairs(rows, source_column=["a", "b"]) == [("One.", "S"), ("Two.\nThree.", "T")]
    with pytest.raises(InputError, match="no column 'c' among"):
        read(rows, source_column=["a", "c"])


def test_the_id_column_can_be_named():
    rows = [{"id": 1, "case": "K-9", "text": "T", "summary": "S"}]
    assert read_records(rows, id_column="Case")[0]["id"] == "K-9"
    with pytest.raises(InputError, match=r"no column 'key'.*data\.id_column"):
        read_records(rows, id_column="key")


CZECH = "Řidiči čekali před uzavřeným mostem téměř čtyři hodiny."


@pytest.mark.parametrize(("plain_rows", "rows"), [(0, 1), (0, 3000), (6000, 2)])
def test_central_european_text_is_read_wherever_it_starts(tmp_path, plain_rows, rows):
    text = "text,summary\n" + "plain words,s\n" * plain_rows + f"{CZECH},s\n" * rows
    records, report = read(write(tmp_path / "a.csv", text.encode("cp1250")))
    assert records[-1]["document"] == CZECH
    assert "Windows-1250" in report.notes[0] and "data.encoding" in report.notes[0]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("iso8859-2", CZECH), ("koi8-r", "Мост закрыт."), ("cp437", "Ça va"), ("iso2022_jp", "橋は閉鎖。")],
)
def test_a_named_encoding_replaces_the_guess(tmp_path, encoding, text):
    path = write(tmp_path / "a.csv", f"text,summary\n{text},s\n".encode(encoding))
    assert pairs(path, encoding=encoding) == [(text, "s")]


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-16"])
def test_a_named_encoding_does_not_garble_unicode_files(tmp_path, saved_as):
    path = write(tmp_path / "a.csv", f"text,summary\n{CZECH},s\n".encode(saved_as))
    assert pairs(path, encoding="cp1250") == [(CZECH, "s")]


def test_an_encoding_that_changes_far_into_a_file_is_refused(tmp_path):
    content = ("text,summary\n" + "Grüße aus Köln,s\n" * 20_000).encode() + "décidé,s\n".encode("cp1252")
    with pytest.raises(InputError, match=r"not utf-8 throughout.*data\.encoding"):
        read(write(tmp_path / "a.csv", content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le"])
def test_unicode_is_read_however_late_it_starts_and_wherever_blocks_end(tmp_path, encoding):
    text = "text,summary\r\n" + "<meta charset=koi8-r>,s\r\n" * 9000 + "橋は閉鎖😀,s\r\n" * 9000
    found = pairs(write(tmp_path / "a.csv", text.encode(encoding)))
    assert found[9000:] == [("橋は閉鎖😀", "s")] * 9000


def test_an_encoding_that_does_not_fit_is_refused(tmp_path):
    path = write(tmp_path / "a.csv", f"text,summary\n{CZECH},s\n".encode("cp1250"))
    with pytest.raises(InputError, match=r"not utf-8 throughout.*data\.encoding"):
        read(path, encoding="utf-8")


@pytest.mark.parametrize(
    ("key", "value"), [("encoding", "klingon"), ("encoding", "base64"), ("language", "German")]
)
def test_a_wrong_encoding_or_language_is_refused_at_once(key, value):
    with pytest.raises(InputError, match=f"data.{key} must be"):
        Data(**{key: value})
