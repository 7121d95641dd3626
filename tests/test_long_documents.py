import math
import random
from collections import Counter

import pytest

import tf_summarizer as tfs
from tests import support
from tf_summarizer.data.sentences import split_sentences, without_unfinished_sentence
from tf_summarizer.fitting.examples import as_trained, encoding_key
from tf_summarizer.inference.chunks import condensed
from tf_summarizer.passages.extracts import Extractor
from tf_summarizer.results import Result

ROOM = 512


def count_words(texts):
    return [len(text.split()) for text in texts]


def in_chunks(document, summary_of):
    """With words for tokens, and a model that reads ROOM of them. Also returns what it was shown."""
    shown = []

    def write(records):
        shown.extend(record["document"] for record in records)
        read = [record["document"].split() for record in records]
        return [
            Result(
                id="",
                summary=summary_of(" ".join(words[:ROOM])),
                stop_reason="end",
                unread_tokens=len(words[ROOM:]),
            )
            for words in read
        ]

    excerpt = condensed({"id": "1", "document": document}, Extractor(count_words, ROOM), write)
    (result,) = write([excerpt.record])
    return result.summary, excerpt.unread + result.unread_tokens, shown


def the_important_sentence(text):
    return next((sentence for sentence in split_sentences(text) if "flood" in sentence), "Nothing happened.")


def filler(count):
    generator = random.Random(count)
    return " ".join(
        " ".join(generator.choices(support.WORDS, k=generator.randint(4, 9))).capitalize() + "."
        for _ in range(count)
    )


def test_chunks_reach_the_only_important_sentence_and_cover_the_document_once():
    document = f"{filler(400)} The flood came. {filler(50)}"
    summary, unread, shown = in_chunks(document, the_important_sentence)
    assert (summary, unread) == ("The flood came.", 0)
    assert " ".join(shown[:-1]) == document
    assert all(text.endswith(".") and len(text.split()) <= ROOM for text in shown)


def test_extraction_keeps_central_sentences_in_order_and_counts_the_rest():
    key = "The flood took the bridge and the mill."
    asides = " ".join(f"Aside{index} about{index} nothing{index}." for index in range(300))
    document = f"{asides} Its bridge fell. Its mill fell. {key}"
    extractor = Extractor(count_words, ROOM)
    _, shown, unread = extractor.extract(list(extractor.pieces(split_sentences(document))))
    assert shown.endswith(f"Its bridge fell. Its mill fell. {key}")
    assert unread == len(document.split()) - len(shown.split()) > 0


@pytest.mark.parametrize(
    "summary_of", [lambda text: text, lambda text: "", lambda text: " ".join(text.split()[:200])]
)
def test_the_work_is_linear_even_for_a_model_that_does_not_shorten(summary_of):
    for document in (filler(3000), " ".join(f"w{index}" for index in range(20_000))):
        *_, shown = in_chunks(document, summary_of)
        assert sum(len(text.split()) for text in shown) < 5 * len(document.split())
        assert max(len(text.split()) for text in shown) <= ROOM


@pytest.mark.parametrize("family", ["seq2seq", "presumm"])
def test_a_model_reads_all_of_a_long_document_and_a_short_one_as_it_is(family, asked, folders, files):
    run, documents = (
        support.run_of(support.new_task(support.config(family, folders, files))),
        [filler(60).lower().replace(".", " ."), "red river ."],
    )
    cut, chunked, extracted = (
        run.summarize(documents, long_documents=mode) for mode in ("truncate", "chunk", "extract")
    )
    assert cut[0].unread_tokens > 300 and extracted[0].unread_tokens > 300 and chunked[0].unread_tokens == 0
    short = [prompt.ids.tolist() for prompt in asked if prompt.record["document"] == documents[1]]
    assert short == [short[0]] * 3
    assert cut[1].unread_tokens == chunked[1].unread_tokens == extracted[1].unread_tokens == 0


def test_training_reports_the_oracle_sentences_that_are_cut(folders, tmp_path, capsys):
    from tf_summarizer.cli import check_data

    rows = [
        {"document": f"Far off. {filler(30)} The flood came.", "summary": summary}
        for summary in ("far off", "flood came", "flood")
    ]
    file = support.write_rows(tmp_path / "rows.jsonl", rows)
    settings = (
        f"model.pretrained={folders['t5']}",
        "data.max_source_length=64",
        "data.long_documents=truncate",
    )
    check_data.main([file, *(f"--set={each}" for each in settings)])
    assert "in cut documents, 67% of the oracle's sentences lie past the limit" in capsys.readouterr().out


def test_only_an_unfinished_last_sentence_is_trimmed():
    assert without_unfinished_sentence("Dr. Li won. She said that the") == "Dr. Li won."
    assert without_unfinished_sentence("One. “Two three") == "One."
    assert without_unfinished_sentence("下雨了。我们") == "下雨了。"
    for whole in ("She said that the", 'Li won. She said "yes."', ""):
        assert without_unfinished_sentence(whole) == whole


@pytest.mark.parametrize("seed", range(5))
def test_an_earlier_releases_selection_equals_scoring_every_sentence_in_every_round(seed):
    generator, vocabulary = random.Random(seed), [f"w{index}" for index in range(40)]
    chances = {word: generator.random() for word in ["", *vocabulary[:30]]}
    rows = [generator.sample(vocabulary, generator.randint(2, 9)) for _ in range(60)]
    worth = {
        word: chances.get(word, chances[""]) * math.sqrt(count) * math.log(60 / count)
        for word, count in Counter(word for row in rows for word in row).items()
    }
    kept, left = [], 50
    while fitting := [row for row in rows if len(row) <= left and row not in kept]:
        kept.append(max(fitting, key=lambda row: sum(map(worth.get, row)) / (len(row) + 5)))
        worth |= {word: worth[word] / 5 for word in kept[-1]}
        left -= len(kept[-1])
    _, text, unread = Extractor(count_words, 50, "en", chances).extract(
        [(" ".join(row), len(row)) for row in rows], "select"
    )
    assert text.split() == [word for row in rows if row in kept for word in row]
    assert unread == sum(map(len, rows)) - len(text.split())


@pytest.mark.parametrize(
    ("family", "mode"), [("seq2seq", "extract"), ("causal_lm", "select"), ("presumm", "select")]
)
def test_training_reads_the_extract_that_decoding_will(family, mode, folders, files, asked):
    rows = [{"document": filler(count), "summary": "red"} for count in (2, 60, 90)]
    plain, task = (
        support.new_task(support.config(family, folders, files, f"data.long_documents={each}"))
        for each in ("truncate", mode)
    )
    records = tfs.read_records(rows)
    support.predict(task, records)
    trained, starts = (
        [each["source"].tolist() for each in own.encode(as_trained(own, records))] for own in (task, plain)
    )
    assert trained == [prompt.ids.tolist() for prompt in asked]
    assert [own == start for own, start in zip(trained, starts, strict=True)] == [True, False, False]
    assert encoding_key(task) != encoding_key(plain)


@pytest.mark.parametrize("family", ["extractive", "vae"])
def test_only_a_model_that_writes_summaries_trains_on_extracts(family, folders, files):
    with pytest.raises(tfs.InputError, match="long_documents=truncate"):
        support.new_task(support.config(family, folders, files, "data.long_documents=extract"))
