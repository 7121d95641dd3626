"""The graph tokenizer gives what the Python one gives."""

import json
import random
import subprocess
import sys

import pytest
import tensorflow as tf
import tokenizers

from benchmarks.tokenizers_agree import load_tokenizer
from tests import support
from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.errors import InputError
from tf_summarizer.exporting.text import GraphTokenizer

AWKWARD = [
    *("", " ", "\n", "  red   green \n\n blue\t\r\n", "\x01red", "\ufeffred", "▁red▁▁green ▁"),
    "red [SEP] green[MASK] </s><s> <pad> <unk><unk> [UNK] <mask> <extra_id_0> ##s",
    "no\u00a0break\u3000wide\u2009thin\u200bzero\u2028line\x85next\x1cfile",
    "Café cafe\u0301 Vie\u0323\u0302t İstanbul ΟΔΟΣ Straße ǅ ﬁne ½ x² Ａｂｃ ™\ufe0f \u00a0\u0301 ª\u0301",
    "北京是中国的首都。東京タワー か\u3099 ｶﾞ 한국어 \u1112\u1161\u11ab \uf900",
    "नमस्ते दुनिया। क़िला \u0958 مَرْحَبًا \u0600ª สวัสดี",
    "nul\x00 bell\x07 del\x7f soft\xadhyphen \ufffd \uffff \ue000 \U00050000 \U0010ffff",
    "👩\u200d👩\u200d👧 ❤\ufe0f 👍🏽 🇫🇷",
    "It's 3.5%, isn't it? \"Yes,\" said J. R. Smith of the U.S. on the iPhone. We'll 'see ' it 's do n't .",
    "ß. ß. ß. a 1,000,000 10:30 ....... 0000000 -------- aaaaaaa",
    " ".join(["a" * 100, "a" * 101, "я" * 100, "я" * 101]),
]
FRAGMENTS = [
    *support.WORDS[:5],
    *("Red", "RED", "gReen", "Blüe", "a", "A", "b", "s", "t", "ß", "1", "25", "²", "中", "文", "é", "\u0301"),
    *("n't", "'s", "'ll", "re", "aaa", "</s>", "<unk>", "[SEP]", "##", "▁", "😀", "\x00", "\x1f", "\u00a0"),
    *"...,,:!?''’\"\"-()$_\n\t",
    *" " * 25,
]


def random_texts(count, seed):
    generator = random.Random(seed)
    return ["".join(generator.choices(FRAGMENTS, k=generator.randrange(40))) for _ in range(count)]


def edited(tokenizer, edit, **markers):
    description, own_markers = tokenizer.description()
    edit(description)
    return Tokenizer(tokenizers.Tokenizer.from_str(json.dumps(description)), own_markers | markers)


def widen(description):
    """Gives the tiny BERT the pieces that the spacing and case rules look for."""
    vocabulary = description["model"]["vocab"]
    for piece in [*'125²:!?’"$_ß中文', "##5", "##,", "##’", "re", "ll"]:
        vocabulary[piece] = len(vocabulary)


def keep_case(description):
    widen(description)
    description["normalizer"]["lowercase"] = False


def squeeze_spaces(description):
    squeeze = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
    strip = {"type": "Strip", "strip_left": False, "strip_right": True}
    description["normalizer"] = {"type": "Sequence", "normalizers": [strip, squeeze]}
    parts = [{"type": "WhitespaceSplit"}, description["pre_tokenizer"]]
    description["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": parts}
    # Equal scores make ties.
    description["model"]["vocab"] += [["aa", -5.0], ["..", -10.0]]


@pytest.fixture(scope="module")
def python_tokenizers(tmp_path_factory):
    made = {"learned": Tokenizer.learn(AWKWARD + random_texts(200, seed=9), 600)}
    for kind in ("bert", "t5"):
        folder = tmp_path_factory.mktemp(kind)
        support.write_tokenizer(folder, kind)
        made[kind] = Tokenizer.from_transformers(folder, kind)
    return made | {
        "wide bert": edited(made["bert"], widen),
        "cased bert": edited(made["bert"], keep_case),
        "tidy t5": edited(made["t5"], squeeze_spaces, tidy=True),
    }


@pytest.fixture(scope="module")
def graphs(python_tokenizers):
    return {name: GraphTokenizer(tokenizer) for name, tokenizer in python_tokenizers.items()}


@pytest.fixture(params=["bert", "wide bert", "cased bert", "t5", "tidy t5", "learned"])
def both(request, python_tokenizers, graphs):
    return python_tokenizers[request.param], graphs[request.param]


def padded(rows):
    width = max(map(len, rows), default=0)
    return tf.constant([ids + [-1] * (width - len(ids)) for ids in rows], tf.int32, (len(rows), width))


def assert_same_ids(tokenizer, graph, texts):
    ids = graph.split(tf.constant(texts, tf.string))
    assert ids.dtype == tf.int32
    for text, ours, expected in zip(texts, ids.to_list(), tokenizer.split(texts), strict=True):
        assert ours == expected, ascii(text[:200])


def assert_same_text(tokenizer, graph, rows, sources):
    texts = graph.decode(padded(rows), tf.constant(sources, tf.string)).numpy()
    for text, ids, source in zip(texts, rows, sources, strict=True):
        assert text.decode() == tokenizer.decode(ids, source), (ids, source)


def assert_same_decodings(tokenizer, graph, sources):
    """Of each source itself, of its ids shuffled, of another text, and of any ids, valid or not."""
    generator, rows = random.Random(0), tokenizer.split(sources)
    shuffled = [generator.sample(ids, len(ids)) for ids in rows]
    noise = [generator.choices(range(-1, tokenizer.size + 3), k=generator.randrange(30)) for _ in rows]
    assert_same_text(tokenizer, graph, rows + shuffled + rows[::-1] + noise, sources * 4)


def test_ids_are_equal(both):
    assert_same_ids(*both, AWKWARD + random_texts(500, seed=0))


def test_decoded_text_is_equal(both):
    assert_same_decodings(*both, AWKWARD + random_texts(300, seed=1))


@pytest.mark.parametrize("texts", [[], [""], ["", " ", ""], ["a"]])
def test_batches_with_little_or_nothing_in_them(both, texts):
    tokenizer, graph = both
    assert_same_ids(tokenizer, graph, texts)
    assert_same_text(tokenizer, graph, tokenizer.split(texts), texts)
    assert_same_text(tokenizer, graph, [[-1, -1] for _ in texts], texts)


def test_bytes_that_are_not_utf8_are_replaced(both):
    tokenizer, graph = both
    texts = [b"red \xff green", b"blue\xe4\xb8", b"\xed\xa0\x80 \xf0\x9f\x98 a\xc0\xaf"]
    readable = [text.decode(errors="replace") for text in texts]
    rows = tokenizer.split(readable)
    assert graph.split(tf.constant(texts)).to_list() == rows
    decoded = [text.decode() for text in graph.decode(padded(rows), tf.constant(texts)).numpy()]
    assert decoded == list(map(tokenizer.decode, rows, readable))


@pytest.mark.parametrize("name", ["bert", "t5", "learned"])
def test_a_long_text_with_a_long_word(python_tokenizers, graphs, name):
    text = " ".join(random.Random(0).choices(support.WORDS, k=100_000)) + " " + "redgreena" * 500
    assert_same_ids(python_tokenizers[name], graphs[name], [text, "red"])


def test_a_vocabulary_with_no_merges():
    tokenizer = Tokenizer.learn(["red"], 10)
    assert_same_ids(tokenizer, GraphTokenizer(tokenizer), AWKWARD)


LOADER = """
import json, sys
import tensorflow as tf, tensorflow_text
texts, loaded = tf.constant(json.load(sys.stdin)), tf.saved_model.load(sys.argv[1])
results = {}
for name, graph in loaded.graphs.items():
    ids = graph.split(texts)
    results[name] = ids.to_list(), [text.decode() for text in graph.decode(ids.to_tensor(-1), texts).numpy()]
assert not {"tf_summarizer", "tokenizers"} & set(sys.modules)
print(json.dumps(results))
"""


@pytest.mark.slow
def test_a_saved_model_needs_only_tensorflow(python_tokenizers, graphs, tmp_path):
    root = tf.Module()
    root.graphs = {name: graphs[name] for name in ("bert", "t5", "learned")}
    tf.saved_model.save(root, str(tmp_path))
    command = [sys.executable, "-c", LOADER, str(tmp_path)]
    process = subprocess.run(command, input=json.dumps(AWKWARD), capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    results = json.loads(process.stdout)
    for name in root.graphs:
        tokenizer = python_tokenizers[name]
        rows = tokenizer.split(AWKWARD)
        assert results[name] == [rows, list(map(tokenizer.decode, rows, AWKWARD))]


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("bert", lambda parts: parts.update(normalizer={"type": "NFKC"}), "NFKC normalizer"),
        ("bert", lambda parts: parts.update(pre_tokenizer=None), "WordPiece with no pre-tokenizer"),
        ("bert", lambda parts: parts["added_tokens"][0].update(special=False), "added word"),
        ("bert", lambda parts: parts["model"].update(type="WordLevel"), "WordLevel model"),
        ("t5", lambda parts: parts["model"].update(byte_fallback=True), "byte_fallback"),
        ("t5", lambda parts: parts["pre_tokenizer"].update(split=False), "Metaspace"),
        ("learned", lambda parts: parts["model"].update(dropout=0.1), "dropout"),
    ],
)
def test_a_tokenizer_with_no_graph_version_is_refused(python_tokenizers, name, edit, cause):
    with pytest.raises(InputError, match=f"{cause}.*Use a model") as refusal:
        GraphTokenizer(edited(python_tokenizers[name], edit))
    assert "\n" not in str(refusal.value)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", ["sentence-transformers/all-MiniLM-L6-v2", "google-t5/t5-small", "facebook/bart-large-cnn"]
)
def test_real_tokenizers_agree_on_awkward_text(model):
    tokenizer = load_tokenizer(model, [])
    graph, generator = GraphTokenizer(tokenizer), random.Random(0)
    characters = "".join(AWKWARD[:-1])
    texts = AWKWARD + random_texts(200, seed=2)
    texts += ["".join(generator.choices(characters, k=30)) for _ in range(200)]
    assert_same_ids(tokenizer, graph, texts)
    assert_same_decodings(tokenizer, graph, texts)
