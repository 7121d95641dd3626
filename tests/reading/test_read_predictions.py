"""Predictions made elsewhere are scored from the right column and rows, or refused."""

import pandas as pd
import pytest

from tests.reading.support import write
from tests.reading.test_read_guesses import ALTERNATIVES, SENTENCES
from tf_summarizer.config import Config
from tf_summarizer.data.reading import iter_records
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.predictions import read_results

DATA = [{"text": f"Story {number}.", "summary": f"Gist {number}."} for number in range(6)]
GUESSES = [f"Guess {number}." for number in range(6)]
OURS = {"stop_reason": "end", "unread_tokens": 0}


@pytest.fixture
def matched(tmp_path):
    def texts(predictions, span="", data=DATA):
        records = list(iter_records(f"{write(tmp_path / 'data.jsonl', data)}{span}"))
        pd.DataFrame(predictions).to_csv(tmp_path / "out.csv", index=False)
        return [result.summary for result in read_results(str(tmp_path / "out.csv"), records, Config())]

    return texts


def with_ids(ids, **more):
    return [{"id": identity, "prediction": text, **more} for identity, text in zip(ids, GUESSES, strict=True)]


def test_ids_that_count_the_rows_are_matched_to_data_without_ids(matched):
    assert matched(with_ids(range(6))) == matched(with_ids(range(1, 7), **OURS)[::-1]) == GUESSES
    assert matched(with_ids(range(1, 7)), "[2:4]") == GUESSES[2:4]


@pytest.mark.parametrize("more", [{}, OURS])
@pytest.mark.parametrize(("ids", "span"), [(range(6), "[:5]"), ([1, 3, 4, 5, 6, 7], "[2:5]"), ("abcdef", "")])
def test_other_ids_are_never_taken_for_row_numbers(matched, ids, span, more):
    with pytest.raises(InputError, match=r"give both files ids|data\.id_column"):
        matched(with_ids(ids, **more), span)


def test_real_ids_that_are_numbers_are_matched_in_any_order(matched):
    data = [row | {"id": number} for number, row in enumerate(DATA)]
    assert matched(with_ids(range(6))[::-1], "[1:5]", data) == GUESSES[1:5]


def test_rows_are_found_by_their_documents_and_a_wrong_order_is_noticed(matched):
    rows = [row | {"prediction": text} for row, text in zip(DATA, GUESSES, strict=True)][::-1]
    assert matched(rows, "[1:4]") == GUESSES[1:4]
    with pytest.raises(InputError, match="not in the data's order"):
        matched(pd.DataFrame(rows).drop(columns="text"))


@pytest.mark.parametrize(
    "columns",
    [
        {"generated_summary": GUESSES},
        {"model": "a name", "Model Output": GUESSES, "prediction_score": 0.5},
        {"prediction": "An older guess.", **OURS, "prediction_2": GUESSES, "stop_reason_2": "end"},
    ],
)
def test_the_prediction_is_told_from_the_reference_and_from_older_ones(matched, columns):
    assert matched(pd.DataFrame(DATA).assign(**columns)) == GUESSES


@pytest.mark.parametrize("names", [["prediction", "hypothesis"], ["bart"]])
def test_rival_columns_are_named(matched, names):
    with pytest.raises(InputError, match=", ".join(map(repr, names))):
        matched(pd.DataFrame(DATA).assign(**dict.fromkeys(names, GUESSES)))


def test_a_list_is_one_predictions_sentences_and_never_several_predictions(matched):
    assert matched({"prediction": SENTENCES}, "[:3]") == ["\n".join(texts) for texts in SENTENCES]
    with pytest.raises(InputError, match="several predictions"):
        matched({"prediction": ALTERNATIVES}, "[:3]")
