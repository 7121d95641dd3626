"""No sentence is written twice, unless the references do that."""

import random

import pytest

import tf_summarizer as tfs
from tests import support
from tf_summarizer.inference.engine import Draft
from tf_summarizer.inference.repeats import without_repeats
from tf_summarizer.inference.tensorflow_engine import TensorFlowEngine


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("net sales rose 4%.\nnet sales rose 4%.\ndebt fell.", "net sales rose 4%.\ndebt fell."),
        ("net sales rose 4%. net sales rose 4%. debt fell.", "net sales rose 4%. debt fell."),
        ("- Gate broken\n- Roof sound\n- gate broken.", "- Gate broken\n- Roof sound"),
        (
            "The mill shut. Rain fell. The mill shut.\nIt reopened.",
            "The mill shut. Rain fell. \nIt reopened.",
        ),
        ("下雨了。路封了。下雨了。", "下雨了。路封了。"),
        ("Ask Acme Inc. Then ask Acme Inc. Then go.", None),
        ("Give 5 mg to children. Give 50 mg to children.", None),
        ("It is safe for adults. It is not safe for adults.", None),
        ("Medications:\nNone.\nAllergies:\nNone.", None),
        ("Aspirin 5 mg. Take once a day. Warfarin 2 mg. Take once a day.", None),
        ("Aspirin\nDose:\n5 mg\nWarfarin\nDose:\n5 mg", None),
        ("Aspirin\nDose:\n5 mg\nDose:\n5 mg\nDose:\n5 mg", "Aspirin\nDose:\n5 mg\nDose:\n5 mg"),
        ("Tests: Passed. Review: Passed.", None),
        ("- 5 degrees at noon\n-5 degrees at noon", None),
    ],
)
def test_only_a_sentence_that_was_already_written_is_dropped(text, expected):
    assert without_repeats(text) == (expected or text)


def test_lines_are_kept_once_each_and_in_their_order():
    generator = random.Random(0)
    for _ in range(200):
        lines = [
            "- " + " ".join(generator.choices(support.WORDS[:2], k=generator.randint(1, 3))) for _ in range(6)
        ]
        assert without_repeats("\n".join(lines)).splitlines() == list(dict.fromkeys(lines))


@pytest.mark.parametrize(
    ("summary", "expected"), [("{0} red river.\n{0} red stone.", 1), ("{0} red.\n{0} red.", 3)]
)
def test_a_run_repeats_a_line_only_if_its_references_do(
    summary, expected, untraced, folders, tmp_path, monkeypatch
):
    loop = [Draft("\n".join(["glass rose 4%."] * 3))]
    monkeypatch.setattr(TensorFlowEngine, "draft", lambda self, prompts, *_: [loop] * len(prompts))
    rows = [row | {"summary": summary.format(row["summary"] * 5)} for row in support.rows(10)]
    run = tfs.fit(support.config("seq2seq", folders, {}, "train.max_steps=1"), tmp_path, train=rows)
    assert run.summarize("red river")[0].summary.splitlines() == ["glass rose 4%."] * expected
