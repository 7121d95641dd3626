"""`decode.words`."""

import random

import pytest

import tf_summarizer as tfs
from tests import support
from tf_summarizer.checking.checker import Checker
from tf_summarizer.data.sentences import count_words
from tf_summarizer.inference.lengths import of_length
from tf_summarizer.results import Result

DRAWS = random.Random(0)
SENTENCES = [
    "The " + " ".join("".join(DRAWS.choices("bdgklmnprt", k=5)) for _ in range(DRAWS.randint(4, 8))) + "."
    for _ in range(20)
]
RECORD = {"id": "1", "document": " ".join(SENTENCES)}


def lead_three(records, filler=""):
    """A model that reads and copies three sentences."""
    texts = [". ".join(record["document"].split(". ")[:3]).rstrip(". ") + "." for record in records]
    return [
        Result(id="1", summary=text + filler, stop_reason="end", passages=[[0, len(text)]]) for text in texts
    ]


@pytest.mark.parametrize("wish", [1, 8, 14, 21, 45, 90, 10_000])
def test_it_gives_the_whole_sentences_that_come_nearest(wish):
    def with_filler(records):
        return lead_three(records, f" {SENTENCES[0]} Profits rose by 95 percent.")

    (result,) = of_length(wish, [RECORD], lead_three([RECORD]), Checker(), with_filler)
    starts = [" ".join(SENTENCES[:count]) for count in range(1, 21)]
    best = min(abs(len(text.split()) - wish) for text in starts)
    assert result.summary in starts and abs(count_words(result.summary) - wish) <= max(best, 0.15 * wish)
    read = " ".join(RECORD["document"][start:end] for start, end in result.passages)
    assert read.startswith(result.summary)


def test_a_cut_sentence_is_dropped():
    cut = Result(id="1", summary=f"{SENTENCES[0]} {SENTENCES[1][:12]}", stop_reason="max_length")
    (result,) = of_length(8, [RECORD], [cut], Checker(), lead_three)
    assert (result.summary, result.stop_reason) == (SENTENCES[0], "end")


def test_nothing_is_joined_to_a_cut_sentence():
    cut = Result(id="1", summary=SENTENCES[0][:15], stop_reason="max_length")
    (result,) = of_length(20, [RECORD], [cut], Checker(), lead_three)
    assert result.summary in RECORD["document"] and result.stop_reason == "end"


def test_words_are_counted_as_a_word_processor_does():
    assert [count_words(text) for text in ("- It's $1.5 million - or so.", "今天下雨 ok")] == [5, 5]


def test_an_extract_takes_the_number_of_sentences_that_comes_nearest(folders, files):
    run = support.run_of(support.new_task(support.config("extractive", folders, files)))
    document = "\n".join(" ".join(row["summary"].split()) + " ." for row in support.rows(9))
    lengths = [count_words(run.summarize(document, num_sentences=count)[0].summary) for count in range(1, 10)]
    for wish in (1, 9, 17, 500):
        found = count_words(run.summarize(document, words=wish)[0].summary)
        assert abs(found - wish) == min(abs(length - wish) for length in lengths)


def test_a_run_follows_it_and_what_cannot_says_so(untraced, trained, folders, files, tmp_path):
    document = " ".join(f"{' '.join(support.WORDS[first:]).capitalize()}." for first in range(5))
    assert [count_words(trained[1].summarize(document, words=wish)[0].summary) for wish in (6, 12)] == [6, 12]
    with pytest.raises(tfs.InputError, match="cannot count words"):
        tfs.load_run(trained[1].path, overrides=["decode.words=9"]).export(tmp_path / "out")
    with pytest.raises(tfs.InputError, match="is for summaries"):
        support.config("vae", folders, files, "decode.words=9")
