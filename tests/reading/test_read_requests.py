"""The column that says what to write for each row."""

import pandas as pd
import pytest

from tests.reading.support import read
from tf_summarizer.config import Config
from tf_summarizer.config.overrides import override
from tf_summarizer.data.corpus import COLUMN_KEYS, stream
from tf_summarizer.data.reading import read_records
from tf_summarizer.errors import InputError

ROW = {"text": "A talk.", "summary": "A note."}


def requests(records):
    return [record.get("request") for record in records]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("name", ["request", "Query", "question", "instruction"])
def test_a_request_is_found_by_name_and_a_blank_one_leaves_no_key(tmp_path, name, suffix):
    frame, path = pd.DataFrame([ROW | {name: "Why?"}, ROW | {name: " "}]), tmp_path / f"a.{suffix}"
    getattr(frame, f"to_{suffix}")(path, index=False)
    records, report = read(path)
    plain = read_records([ROW, ROW])
    assert records == [plain[0] | {"request": "Why?"}, plain[1]]
    assert report.columns == [f"document from 'text', request from '{name}', summary from 'summary'"]
    assert read_records(path, request_column=[]) == plain


def test_named_columns_are_joined_and_must_be_there():
    rows = [ROW | {"section": "Allergy", "style": "Short", "query": "Unused"}]
    assert requests(read_records(rows, request_column=["style", "Section"])) == ["Short\nAllergy"]
    with pytest.raises(InputError, match=r"no column 'topic'.*data\.request_column"):
        read_records(rows, request_column=["style", "topic"])


@pytest.mark.parametrize("option", ["source_column", "target_column", "id_column"])
def test_a_column_with_another_role_is_no_request(option):
    assert requests(read_records([ROW | {"question": "Why?"}], **{option: "question"})) == [None]


def test_rival_requests_are_refused_and_other_kinds_of_row_have_none():
    row = ROW | {"query": "Who?", "question": "Why?"}
    with pytest.raises(InputError, match=r"'query', 'question' could be the request.*data\.request_column"):
        read_records([row])
    assert requests(read([row], kind="sentences", request_column="query")[0]) == [None]


def test_a_request_that_is_not_read_is_no_rival_for_the_document():
    row = {"instruction": "Say in a few plain words what this is about.", "input": "A talk."}
    assert read_records([row], request_column=[])[0]["document"] == "A talk."


def test_a_runs_column_gives_way_and_records_keep_their_request():
    config = override(Config(), ["data.request_column=section"])
    records = list(stream([ROW | {"section": "Allergy"}], config))
    assert requests(records) == ["Allergy"] and list(stream(records, config)) == records
    assert requests(stream([ROW | {"query": "Why?"}], config, inherited=COLUMN_KEYS)) == ["Why?"]
    assert requests(stream([{"document": "A talk.", "request": "Why?"}], config, need_target=False)) == [
        "Why?"
    ]
    none = override(Config(), ["data.request_column=[]"])
    assert requests(stream([ROW | {"query": "Why?"}], none, inherited=COLUMN_KEYS)) == [None]
