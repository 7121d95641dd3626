"""Wrapped and unpunctuated text, languages, and ROUGE against `rouge-score`."""

import random
import textwrap

import pytest
from rouge_score import rouge_scorer

from tf_summarizer.data.sentences import (
    extractable_sentences,
    split_sentences,
    without_markers,
    without_unfinished_sentence,
)
from tf_summarizer.evaluation import subsequences
from tf_summarizer.evaluation.baselines import baseline_texts
from tf_summarizer.evaluation.oracle import oracle_steps
from tf_summarizer.evaluation.rouge import ROUGE_NAMES, rouge, words

PROSE = [
    "The orchard behind the school gave more apples this autumn than anyone could carry home.",
    "Dr. Okafor, who planted it in 1998, wants a well-built press for the village hall.",
    "A vote is due in November.",
]


@pytest.mark.parametrize("width", [32, 40, 55, 66, 72, 80, 100, 120])
def test_wrapped_prose_gives_whole_sentences(width):
    wrapped = textwrap.fill(" ".join(PROSE), width, initial_indent="  ")
    assert split_sentences(f"Apples\n\n{wrapped}\n\n{wrapped}") == ["Apples", *PROSE, *PROSE]


@pytest.mark.parametrize(
    "marks", [["- ", "- "], ["1. ", "2. "], ["Ann: ", "Mr Bo: "], ["#Person1#: ", "bo: "]]
)
def test_wrapped_items_and_turns_are_joined_within_but_not_across(marks):
    items = [mark + sentence.rstrip(".") for mark, sentence in zip(marks, [PROSE[0], PROSE[0]], strict=True)]
    items[-1] += "."
    for width in (50, 60):
        text = "\n".join(textwrap.fill(item, width, subsequent_indent="  ") for item in items)
        assert split_sentences(text) == split_sentences("\n".join(items))


@pytest.mark.parametrize(
    "lines",
    [
        ["the orchard gave more apples this year", "a press is wanted for the village hall", "a vote is due"],
        [
            "The orchard gave more apples this year",
            "A press is wanted for the village hall",
            "A vote is due.",
        ],
        ["the orchard gave more apples this year .", "a press is wanted for the village hall ."],
        ["the grower calls the crop ' quite absurd '", "a press is wanted for the village hall ."],
        ["Bring these.", "apples", "pears"],
    ],
)
def test_lines_that_were_not_wrapped_stay_apart(lines):
    assert split_sentences("\n".join(lines)) == lines


@pytest.mark.parametrize("numbers", [("1.", "2."), ("9.", "10."), ("1.1.", "1.2."), ("iii.", "iv.")])
@pytest.mark.parametrize("gap", ["\n", " "])
def test_a_number_stays_with_its_item(numbers, gap):
    items = [f"{numbers[0]} The gate is painted.", f"{numbers[1]} Apples are sold."]
    assert split_sentences(gap.join(["Two things were agreed.", *items])) == [
        "Two things were agreed.",
        *items,
    ]


def test_wrapped_chinese_is_joined_without_spaces():
    sentences = ["学校后面的果园今年秋天结的苹果比往年多得多。", "村民们希望在礼堂里添置一台榨汁机。"]
    assert split_sentences(textwrap.fill("".join(sentences), 18)) == sentences


def test_an_unfinished_sentence_is_dropped_from_text_that_looks_wrapped():
    text = "The orchard gave many apples. Some were sold at\nthe gate and the rest"
    assert text.startswith(without_unfinished_sentence(text))


@pytest.mark.parametrize("text", ["and then we talked " * 500, "果园" * 2000])
def test_endless_sentences_are_cut_into_pieces_that_lose_nothing(text):
    pieces, was_cut = extractable_sentences({"document": text})
    assert was_cut and max(map(len, pieces)) <= 200
    assert (" " if " " in text else "").join(pieces) == text.strip()
    assert extractable_sentences({"document": text, "sentences": [text]}) == ([text], False)
    clause = text[:900].strip() + "."
    assert extractable_sentences({"document": clause}) == ([clause], False)


@pytest.mark.parametrize("language", ["de", "de-AT", "DE"])
def test_the_language_reaches_splitting_stemming_and_the_oracle(language):
    sentences = ["Am 5. Mai kamen ca. 2 Mio. Gäste bzw. Besucher.", "Die Häuser waren voll."]
    assert split_sentences(" ".join(sentences), language) == sentences != split_sentences(" ".join(sentences))
    assert rouge("Häuser", ["Haus"], language)["rouge1"] == 100 and not rouge("Häuser", ["Haus"])["rouge1"]
    record = {"document": " ".join(sentences), "references": ["Haus"]}
    assert baseline_texts([record], 1, language) == {"lead": sentences[:1], "oracle": sentences[1:]}


def test_a_language_without_a_stemmer_is_not_stemmed_as_english():
    assert words("Walking cats", language="sw") == ["walking", "cats"]


@pytest.mark.parametrize(
    "text", ["a b<q>c", "a b .<n>c", "<t> a b </t> <t> c </t>", "<S> a b </S><S> c </S>"]
)
def test_markers_become_line_breaks(text):
    assert without_markers(text).replace(" .", "") == "a b\nc"
    assert without_markers(" p < q, n > 2 ") == " p < q, n > 2 "


def random_text(generator, lines):
    return "\n".join(" ".join(generator.choices("abcdef", k=generator.randint(1, 25))) for _ in range(lines))


@pytest.mark.parametrize("stride", [1, 4, 512])
def test_scores_equal_those_of_rouge_score(monkeypatch, stride):
    monkeypatch.setattr(subsequences, "_STRIDE", stride)
    generator, scorer = random.Random(stride), rouge_scorer.RougeScorer(list(ROUGE_NAMES), use_stemmer=True)
    for _ in range(150):
        candidate, reference = (random_text(generator, generator.randint(0, 4)) for _ in range(2))
        expected = {name: 100 * score.fmeasure for name, score in scorer.score(reference, candidate).items()}
        assert rouge(candidate, [reference]) == expected


def test_the_oracles_gains_equal_those_of_whole_sets():
    def overlap(texts, reference):
        total = 0
        for size in (1, 2):
            ours, theirs = (
                {
                    tuple(text.split()[i : i + size])
                    for text in side
                    for i in range(len(text.split()) - size + 1)
                }
                for side in (texts, [reference])
            )
            total += 2 * len(ours & theirs) / max(len(ours) + len(theirs), 1)
        return total

    generator = random.Random(0)
    for _ in range(50):
        reference, *sentences = random_text(generator, 6).split("\n")
        chosen = []
        for gains in oracle_steps(sentences, reference, 3):
            before = overlap(chosen, reference)
            assert gains == [overlap([*chosen, sentence], reference) - before for sentence in sentences]
            chosen.append(sentences[gains.index(max(gains))])
        assert chosen
