"""Mending a sentence where it leaves a copied phrase."""

import random

import pytest

import tf_summarizer as tfs
from tests import support
from tf_summarizer.decoding.joins import mend_joins

DOCUMENT = (
    "Training in low precision is fast. We give a method that makes it easier to use "
    "(in code, and on paper), by removing a setting, and we test it. The gains hold for very deep networks.\n"
    "Anna: see you at the old mill"
)


def mended(text, document=DOCUMENT):
    return mend_joins([document], [[text]]).numpy()[0, 0].decode()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We show the gains hold for very low precision.", "We show the gains hold for very deep networks."),
        ("The gains hold for very.", "The gains hold for very deep networks."),
        # It stops at the first clause that is long enough, and never inside brackets.
        (
            "A method that makes it fast to train.",
            "A method that makes it easier to use (in code, and on paper).",
        ),
        (
            "It works. The gains hold for code.\nBye.",
            "It works. The gains hold for very deep networks.\nBye.",
        ),
        ("The gains hold for code. The gains hold for paper.", "The gains hold for very deep networks."),
        ("She will see you at the station.", "She will see you at the old mill"),
    ],
)
def test_a_sentence_goes_on_as_its_document_does(text, expected):
    assert mended(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n ",
        "The gains hold in code.",  # three words are too few to be a copy
        "Training in low precision is fast, and cheap.",  # it leaves at a sentence's end
        "It helps by removing a setting.",  # it ends at a clause's end
        "低精度の学習は速い。",
    ],
)
def test_a_sound_text_is_left_as_it_is(text):
    assert mended(text) == text and mended(text, "") == text


def test_a_phrase_whose_sentence_never_ends_is_left():
    document = " ".join(f"w{number}" for number in range(5000))
    assert mended("w1 w2 w3 w4 stop", document) == "w1 w2 w3 w4 stop"
    assert mended("w4091 w4092 w4093 w4094 stop", document) == "w4091 w4092 w4093 w4094 stop"


def test_it_agrees_with_a_plain_loop():
    def by_hand(text, source):
        def shared(last):
            sizes = [
                next(
                    size
                    for size in range(99)
                    if size > min(last, end) or text[last - size] != source[end - size]
                )
                for end in range(len(source))
            ]
            return sizes

        for last in range(len(text)):
            sizes = shared(last)
            longer = last + 1 < len(text) and max(shared(last + 1)) > max(sizes)
            if max(sizes) >= 4 and not longer and sizes[-1] < max(sizes):
                return text[:last] + source[sizes.index(max(sizes)) :]
        return text

    generator = random.Random(0)
    pairs = [(generator.choices("abc", k=12), generator.choices("abc", k=30)) for _ in range(100)]
    found = mend_joins([" ".join(source) for _, source in pairs], [[" ".join(text)] for text, _ in pairs])
    expected = [by_hand(*pair) for pair in pairs]
    assert [row[0].decode().split() for row in found.numpy()] == expected
    assert 20 < sum(own != text for own, (text, _) in zip(expected, pairs, strict=True)) < 100


def test_a_run_keeps_the_plain_draft_and_mends_the_summary(trained, monkeypatch):
    run, document = trained[1], "red green blue river stone cloud."
    monkeypatch.setattr(run._task.target_tokenizer, "decode", lambda *_: "red green blue river night")
    (result,) = run.summarize(document, mend_joins=True)
    assert (result.draft, result.summary) == ("red green blue river night", document)


def test_a_model_that_writes_nothing_refuses_it(folders, files):
    with pytest.raises(tfs.InputError, match=r"decode\.mend_joins=false"):
        support.new_task(support.config("extractive", folders, files, "decode.mend_joins=true"))
