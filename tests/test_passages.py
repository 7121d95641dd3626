"""Choosing the passages of a long document, in Python and in an exported graph."""

import json
import random
import re

import numpy as np
import pytest
import tensorflow as tf

import tf_summarizer as tfs
from tests import stand_ins, support
from tf_summarizer.cli import summarize
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.data.pieces import CUT_RULES, pieces_of, stems_of
from tf_summarizer.data.prompts import Prompt, Prompter
from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.display import review
from tf_summarizer.exporting import passages as graph_passages
from tf_summarizer.exporting import sentences as graph_sentences
from tf_summarizer.fitting import examples
from tf_summarizer.inference.repeats import without_repeats
from tf_summarizer.passages.excerpts import Excerpter
from tf_summarizer.passages.learning import learn_selectors, oracle_labels
from tf_summarizer.passages.selector import (
    FEATURES,
    FOR_A_REQUEST,
    GENERAL,
    Selector,
    best_that_fit,
)
from tf_summarizer.pretrained.description import DataStats
from tf_summarizer.serving.answering import answer

PLAIN = [word for word in support.WORDS if word not in ("tiger", "apple")]
LINES = 40  # of which about eight fit


def lines(generator, count=LINES):
    return [" ".join(generator.sample(PLAIN, 6)) + "." for _ in range(count)]


def planted(seed, place=None):
    """The summary comes from the one line that has a tiger in it."""
    generator = random.Random(seed)
    own = lines(generator)
    place = generator.randrange(LINES) if place is None else place
    own[place] = "tiger " + own[place].partition(" ")[2]
    return {"document": "\n".join(own), "summary": own[place]}


def opening(seed):
    """The summary is the second line, and nothing but its place says so."""
    own = lines(random.Random(seed))
    return {"document": "\n".join(own), "summary": own[1]}


def read(text, result):
    return [text[start:end] for start, end in result.passages]


@pytest.fixture(scope="module")
def excerpter():
    tokenizer = Tokenizer.learn([planted(seed)["document"] for seed in range(20)], 400)
    return Excerpter(Prompter(tokenizer, 72), DataStats(), "en")


def shown(excerpter, selector, row):
    return excerpter.excerpt(row, "select", selector).record["document"]


# Learning


def test_the_selector_finds_a_planted_line_wherever_it_lies(excerpter):
    selector = learn_selectors(excerpter, [planted(seed) for seed in range(30)]).whole
    rows = [planted(100 + place, place) for place in range(LINES)]
    assert all(row["summary"] in shown(excerpter, selector, row) for row in rows)
    assert sum(row["summary"] in shown(excerpter, GENERAL, row) for row in rows) < LINES / 2


def test_the_selector_keeps_the_start_where_that_is_best(excerpter):
    selector = learn_selectors(excerpter, [opening(seed) for seed in range(30)]).whole
    for row in map(opening, range(100, 120)):
        assert shown(excerpter, selector, row).splitlines()[:3] == row["document"].splitlines()[:3]


def test_the_selector_learns_the_words_that_a_usual_request_stands_for(excerpter):
    def row(seed, request):
        generator = random.Random(seed)
        own, places = (
            lines(generator),
            dict(zip(("Beast", "Fruit"), generator.sample(range(LINES), 2), strict=True)),
        )
        for place, word in zip(places.values(), ("tiger", "apple"), strict=True):
            own[place] = f"{word} {own[place]}"
        return {"id": "", "document": "\n".join(own), "request": request, "summary": own[places[request]]}

    def best(row):
        pieces, _, analysis = excerpter.analyse(row)
        return pieces[selector.scores(analysis).argmax()].strip()

    kinds = ("Beast", "Fruit")
    selector = learn_selectors(excerpter, [row(seed, kinds[seed % 2]) for seed in range(60)]).whole
    unseen = [row(seed, request) for seed in range(100, 110) for request in kinds]
    assert sum(best(each) == each["summary"] for each in unseen) >= 18  # of 20, where 10 ignores it


def test_a_training_row_is_chosen_for_by_a_selector_that_never_saw_its_summary(excerpter):
    rows = [planted(seed) for seed in range(24)]
    changed = rows[0] | {"summary": rows[0]["document"].splitlines()[-1]}
    before, after = (learn_selectors(excerpter, [first, *rows[1:]]) for first in (rows[0], changed))
    assert before.out_of_fold(rows[0]) == after.out_of_fold(changed) and before.whole != after.whole
    assert sum(before.out_of_fold(row) != after.out_of_fold(row) for row in rows) > len(rows) / 2


def test_no_selector_is_learned_from_few_long_rows_or_from_summaries_that_share_no_word(excerpter):
    short = [{"document": "red river.", "summary": "red"}] * 50
    assert learn_selectors(excerpter, [*short, *map(planted, range(19))]) is None
    assert learn_selectors(excerpter, [planted(seed) | {"summary": "雨"} for seed in range(30)]) is None


def test_a_figure_outweighs_a_word_in_finding_what_a_summary_drew_on():
    pieces = ["Sales rose well. ", "It was 4.5 in all. ", "It was 7 in all. ", "Staff left."]
    found = oracle_labels(pieces, list(map(stems_of, pieces)), "Sales rose to 4.5.\nStaff left.\nZebra")
    assert found.tolist() == [False, True, False, True]


def test_the_best_pieces_that_fit_are_kept_in_order():
    assert best_that_fit(np.array([1.0, 5, 2, 4, 3]), [2, 6, 3, 5, 1], 10) == [1, 2, 4]
    assert best_that_fit(np.array([1.0, 5]), [2, 60], 10) == [1]


# The graph's twins

FRAGMENTS = [
    *support.WORDS[:4],
    *(
        "Red",
        "Dr.",
        "Mr",
        "No",
        "e.g.",
        "İstanbul",
        "ΟΔΟΣ",
        "Straße",
        "ǅ",
        "é",
        "q\u0301",
        "中文",
        "。",
        "？",
        "।",
    ),
    *(
        "4.5",
        "1,200",
        "7",
        "٣",
        "²",
        "$",
        "€",
        "%",
        "😀",
        "\u00a0",
        "\u2028",
        "\x1f",
        "\x0b",
        "\u200b",
        "- ",
        "• ",
    ),
    *("river stone. ", "Red river stone. ", "red river stone.\n", "a" * 150, "blue cloud night " * 9),
    *'....,!?:"”’)]( \t\n\n\n',
    *" " * 14,
]


def awkward_texts(count, seed, most=60):
    generator = random.Random(seed)
    texts = ("".join(generator.choices(FRAGMENTS, k=generator.randint(1, most))) for _ in range(count))
    edges = ["a" * length + end for length in (299, 300, 399, 400, 401) for end in ("\nb", " b", "\n\nB")]
    return [
        record["document"] for record in tfs.read_records([(text + "x", "y") for text in (*texts, *edges)])
    ]


def traced(function, *specs):
    return tf.function(function, input_signature=specs or [tf.TensorSpec([], tf.string)], autograph=False)


def strings(tensor):
    return [text.decode() for text in tensor.numpy()]


def test_pieces_join_to_the_document_and_a_graph_cuts_the_same_ones():
    cut = traced(lambda text: graph_sentences.cut(text, CUT_RULES))
    for text in awkward_texts(400, seed=0):
        pieces = pieces_of(text)
        assert "".join(pieces) == text and max(map(len, pieces)) <= 401
        assert strings(cut(tf.constant(text))) == pieces, ascii(text)


def test_a_graph_finds_the_same_stems():
    texts = awkward_texts(400, seed=1)
    for text, stems in zip(texts, graph_passages._stems(tf.constant(texts)).to_list(), strict=True):
        assert [stem.decode() for stem in stems] == stems_of(text), ascii(text)


def test_a_graph_drops_the_same_repeats():
    generator, drop = random.Random(2), traced(graph_sentences.without_repeats)
    sentences = [
        *awkward_texts(12, seed=2, most=5)[:12],
        "Red river stone",
        "red river stone",
        "İ",
        "Σ",
        "Red",
        "- Red",
        "Dose:",
    ]
    texts = [
        "".join(
            generator.choice(sentences) + generator.choice([". ", ".\n", "\n", "! ", "。", " "])
            for _ in range(7)
        ).strip()
        for _ in range(400)
    ]
    assert sum(without_repeats(text) != text for text in texts) > 50
    for text in ["", *texts]:
        assert drop(tf.constant(text)).numpy().decode() == without_repeats(text), ascii(text)


class FourLetters(Prompter):
    """Four characters make a token, so pieces often take more together than apart."""

    def token_counts(self, sentences):
        return [len(text) // 4 for text in sentences]

    def token_budget(self, record):
        return self.limit

    def prompts(self, records):
        return [Prompt(each, None, max(len(each["document"]) // 4 - self.limit, 0)) for each in records]


@pytest.mark.parametrize("name", ["general", "for a request", "learned"])
def test_a_graph_chooses_the_same_passages(name):
    generator = random.Random(3)
    terms = ["red", "0", "%", "中", "red river", "straße", "green|blue", "green|0", "οδος"]
    learned = Selector(
        *({each: generator.gauss(0, 1) for each in own} for own in (FEATURES, terms)), ["green"]
    )
    selector = {"general": GENERAL, "for a request": FOR_A_REQUEST, "learned": learned}[name]
    graph, text_spec = graph_passages.GraphSelector(selector), tf.TensorSpec([], tf.string)

    def count(pieces):
        return tf.strings.length(tf.strings.regex_replace(pieces, " +$", ""), "UTF8_CHAR") // 4

    def choose(text, request, room):
        pieces = graph_sentences.cut(text, CUT_RULES)
        return graph.excerpt(pieces, request, room, count, lambda part: tf.maximum(count(part) - room, 0))

    excerpt = traced(choose, text_spec, text_spec, tf.TensorSpec([], tf.int32))
    for text in [*awkward_texts(150, seed=3, most=120), "...\n!!!\n(((", "red\nred\nred"]:
        request, room = generator.choice(["", "Green!", "red 中 stone", "?"]), generator.choice([1, 9, 40])
        record, prompter = {"document": text, "request": request}, FourLetters(None, room)
        if not prompter.fits(record):
            ours = Excerpter(prompter, DataStats(), "en").excerpt(record, "select", selector)
            found, unread = excerpt(tf.constant(text), tf.constant(request), tf.constant(room))
            assert (found.numpy().decode(), unread) == (ours.record["document"], ours.unread), ascii(text)


# In a run


@pytest.fixture(scope="module")
def selecting(folders, tmp_path_factory):
    """With no setting but the files. Its weights are noise, and its selector is real."""
    root = tmp_path_factory.mktemp("selecting")
    files = support.write_splits(root, train=map(planted, range(24)), validation=map(planted, range(50, 53)))
    config = support.config("seq2seq", folders, files, "train.max_steps=2")
    with pytest.MonkeyPatch.context() as patch:
        stand_ins.install(patch)
        return config, tfs.fit(config, root / "run")


def test_a_run_learns_its_selector_by_default_and_every_export_keeps_it(selecting, untraced, tmp_path):
    run, rows = tfs.load_run(selecting[1].path), [planted(100 + place, place) for place in (0, 17, 39)]
    texts = [row["document"] for row in rows]
    results = run.summarize(texts)
    assert all(
        row["summary"] in "\n".join(read(row["document"], own))
        for row, own in zip(rows, results, strict=True)
    )
    assert "which parts of a long document to read" in (run.path / "train.log").read_text()
    for kind in ("ctranslate2", "transformers"):
        theirs = tfs.load_pretrained(run.export(tmp_path / kind, kind)).summarize(texts)
        assert [(each.passages, each.unread_tokens) for each in theirs] == [
            (each.passages, each.unread_tokens) for each in results
        ]


def test_an_export_for_pytorch_says_that_it_cannot_choose(selecting, untraced, tmp_path, capsys):
    selecting[1].export(tmp_path / "out", "transformers")
    assert "Warning: transformers cannot choose passages" in capsys.readouterr().err


def test_the_writer_trains_on_out_of_fold_choices_with_or_without_the_cache(selecting, tmp_path, monkeypatch):
    task, corpus = selecting[1].task, Corpus(selecting[1].config)
    excerpter = Excerpter(task.prompter, DataStats(), "en")
    selectors, records = learn_selectors(excerpter, corpus.sample()), list(corpus.train())

    def sources(selector_for):
        own = [excerpter.excerpt(each, "select", selector_for(each)).record for each in records]
        return [prompt.ids.tolist() for prompt in task.prompter.prompts(own)]

    assert sources(selectors.out_of_fold) != sources(lambda _: selectors.whole)
    for cache in (None, tmp_path):  # a resume with an empty cache must learn the same selectors again
        if cache:
            monkeypatch.setenv("TF_SUMMARIZER_CACHE", str(cache))
        trained = [each["source"].tolist() for each in examples.training_examples(task, corpus)]
        assert trained == sources(selectors.out_of_fold)


def test_a_later_run_on_short_texts_keeps_the_selector(selecting, untraced):
    adapted, row = selecting[1].adapt(support.rows(3)), planted(200, 30)
    assert row["summary"] in "\n".join(read(row["document"], adapted.summarize(row["document"])[0]))


@pytest.mark.parametrize("kind", ["t5", "llama"])
def test_a_published_model_considers_the_whole_document(kind, folders, asked):
    model = tfs.load_pretrained(folders[kind], overrides=["data.max_source_length=100"])
    row = planted(0, LINES - 2)
    (result,) = model.summarize(row["document"], request="tiger")
    assert row["summary"] in asked[-1].record["document"] and result.unread_tokens > 0
    # Every line but the opening ones is about the same things, so it is no aside.
    asides = "\n".join(f"{letter * 3} {letter * 4}." for letter in "bcdfghjklmnpqvwxz")
    (result,) = model.summarize(f"{asides}\n" + "\n".join(lines(random.Random(0))))
    assert result.passages[-1][0] > len(asides)


def test_a_short_document_has_no_passages_and_a_cut_one_has_its_start(folders, asked):
    model = tfs.load_pretrained(folders["t5"], overrides=["data.max_source_length=6"])
    short, cut = model.summarize(
        ["red river", "red river stone cloud night glass"], long_documents="truncate"
    )
    # The prefix and the end marker take two of the six tokens.
    assert (short.passages, cut.passages, cut.unread_tokens) == (None, [[0, len("red river stone cloud")]], 2)


def untidy(seed):
    """With what the reader tidies away: each kind makes the text longer or shorter than its clean copy."""
    generator = random.Random(seed)
    words = [
        *PLAIN,
        "cafe\u0301",
        "vie\u0323\u0302t",
        "\u1112\u1161\u11ab",
        "\u0958",
        "re\0d",
        "\u0301",
        "\ud83d\ude00",
        "\u212b",
    ]
    own = (
        " ".join(generator.choices(words, k=5)) + generator.choice([".\r\n", ".\n", ".\r", ". \r\n\r\n"])
        for _ in range(30)
    )
    return generator.choice(["", " ", "\r\n\0 \u00a0"]) + "".join(own)


def tidied(text):
    return tfs.read_records([(text, "x")])[0]["document"]


@pytest.mark.parametrize("mode", ["select", "extract", "truncate"])
def test_passages_are_exact_ranges_of_the_users_own_string(mode, selecting, untraced):
    run = selecting[1]
    for text in map(untidy, range(25)):
        own, clean = (run.summarize(each, long_documents=mode)[0] for each in (text, tidied(text)))
        parts = read(text, own)
        # A range may start or end at a space, which the brackets keep.
        assert [tidied(f"[{part}]") for part in parts] == [f"[{part}]" for part in read(tidied(text), clean)]


def test_the_passages_are_just_what_the_model_read(selecting, asked):
    for text in (tidied(untidy(seed)) for seed in range(25)):
        (result,) = selecting[1].summarize(text)
        assert (
            " ".join(read(text, result)).split() == asked[-1].record["document"].split()
            and not asked[-1].unread
        )


def test_passages_count_in_the_users_text_however_it_is_given(selecting, untraced, call, tmp_path):
    run, text = selecting[1], "\r\n " + planted(0, 30)["document"].replace("\n", "\r\n")
    expected = run.summarize(text)[0].passages
    assert answer(run.summarizer, [{"document": text}])[0].passages == expected
    assert (
        run.summarize([{"id": "a", "document": text}, {"id": "b", "document": "red"}])[0].passages == expected
    )
    file = support.write_rows(tmp_path / "in.jsonl", [{"note": "red", "document": text}])
    assert call(summarize, run.path, file, "--out", tmp_path / "out.jsonl")[0] == 0
    row = json.loads((tmp_path / "out.jsonl").read_text())
    assert (row["document"], row["passages"]) == (text, expected)


def test_the_report_greys_what_was_not_read():
    shown = review.document({"document": "One <b>. Two. Three.", "passages": [[9, 13]]})
    assert re.findall('<span class="(.*?)">(.*?)</span>', shown) == [
        ("unread", "One &lt;b&gt;. "),
        ("", "Two."),
        ("unread", " Three."),
    ]
