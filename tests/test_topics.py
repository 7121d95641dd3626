"""Reading the part of a document that a usual request is about."""

import itertools
import random

import pytest
import tensorflow as tf

import tf_summarizer as tfs
from tests import stand_ins, support
from tf_summarizer.exporting.passages import GraphTopics
from tf_summarizer.passages.topics import OWN_BONUS, SWITCH_COST, Topics, learn_topics

OWN_WORDS = {"north": support.WORDS[:6], "south": support.WORDS[10:]}


def talk(topic, generator, lines=3):
    return "\n".join(" ".join(generator.sample(OWN_WORDS[topic], 4)) for _ in range(lines))


def rows(count, seed=0):
    generator, topics = random.Random(seed), itertools.islice(itertools.cycle(OWN_WORDS), count)
    return [
        {"request": each, "document": talk(each, generator), "summary": f"{each} {seed}"} for each in topics
    ]


def random_cases(count):
    generator, requests = random.Random(0), ["a", "b", "c"]
    topics = Topics(requests, {word: [generator.gauss(0, 4) for _ in requests] for word in support.WORDS[:9]})
    cases = [
        (
            generator.choice(requests),
            [" ".join(generator.choices(support.WORDS[:9], k=3)) for _ in range(size)],
        )
        for size in generator.choices(range(1, 7), k=count)
    ]
    return topics, cases


def test_the_pieces_are_those_of_the_best_of_all_paths_through_the_request():
    topics, cases = random_cases(60)
    for request, pieces in cases:
        own = topics.requests.index(request)

        def total(path, pieces=pieces, own=own):
            return sum(
                topics.weights[word][topic] + OWN_BONUS * (topic == own)
                for piece, topic in zip(pieces, path, strict=True)
                for word in set(piece.split())
            ) - SWITCH_COST * sum(a != b for a, b in itertools.pairwise(path))

        best = max(
            (each for each in itertools.product(range(3), repeat=len(pieces)) if own in each), key=total
        )
        assert topics.about(request, pieces) == [index for index, topic in enumerate(best) if topic == own]


def test_a_graph_keeps_the_same_pieces_and_all_for_an_unusual_request():
    topics, cases = random_cases(60)
    specs = [tf.TensorSpec(shape, tf.string) for shape in ([], [None])]
    is_about = tf.function(GraphTopics(topics).is_about, input_signature=specs, autograph=False)
    for request, pieces in [*cases, ("a", ["...", "unknown"])]:
        assert is_about(request, pieces).numpy().nonzero()[0].tolist() == topics.about(request, pieces)
        assert is_about("other", pieces).numpy().all()


def test_nothing_is_learned_from_requests_that_are_no_topics_or_from_few_rows():
    generator = random.Random(1)
    styles = [row | {"request": generator.choice(["short", "long"])} for row in rows(200)]
    assert learn_topics(styles, ["long", "short"]) is None
    assert learn_topics(rows(20), [*OWN_WORDS]) is None


def test_a_rare_word_of_a_training_row_is_not_stored():
    records = rows(60)
    records[0]["document"] += " secret"
    assert learn_topics(records, [*OWN_WORDS]).weights.keys() == {*OWN_WORDS["north"], *OWN_WORDS["south"]}


@pytest.fixture(scope="module")
def run(folders, tmp_path_factory):
    root = tmp_path_factory.mktemp("topics")
    files = support.write_splits(root, train=rows(100), validation=rows(2, seed=1))
    with pytest.MonkeyPatch.context() as patch:
        stand_ins.install(patch)
        return tfs.load_run(
            tfs.fit(support.config("seq2seq", folders, files, "train.max_steps=1"), root / "run").path
        )


def visits():
    """A text that fits the window and one that does not, under each request and under an unusual one."""
    generator = random.Random(2)
    texts = ["\n".join(talk(each, generator, lines) for each in OWN_WORDS) for lines in (2, 40)]
    return [{"document": text, "request": request} for text in texts for request in (*OWN_WORDS, "tiger")]


def test_a_run_reads_only_what_was_asked_about_and_so_does_its_int8_export(run, asked, tmp_path):
    results = run.summarize(visits())
    for row, prompt, result in zip(visits(), asked, results, strict=True):
        if row["request"] in OWN_WORDS:
            read = "\n".join(row["document"][start:end] for start, end in result.passages)
            assert read == prompt.record["document"] and set(read.split()) <= {*OWN_WORDS[row["request"]]}
    assert [len(prompt.record["document"].splitlines()) for prompt in asked[:3]] == [2, 2, 4]
    assert run.summarize(visits()[:1], long_documents="truncate")[0].passages is None
    assert "also learned with another" not in (run.path / "train.log").read_text()
    theirs = tfs.load_pretrained(run.export(tmp_path / "out", "ctranslate2")).summarize(visits())
    assert [each.passages for each in theirs] == [each.passages for each in results]


@pytest.mark.slow
def test_a_savedmodel_reads_the_same(run, tmp_path):
    model = tf.saved_model.load(str(run.export(tmp_path / "out", "savedmodel")))
    texts, requests = (tf.constant([row[name] for row in visits()]) for name in ("document", "request"))
    found, results = (
        model.signatures["serving_default"](text=texts, request=requests),
        run.summarize(visits()),
    )
    assert found["unread_tokens"].numpy().tolist() == [each.unread_tokens for each in results]
    assert [each.decode() for each in found["summary"].numpy()] == [each.summary for each in results]
