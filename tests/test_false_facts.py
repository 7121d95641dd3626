"""What keeps false facts out of a summary: corrections, and what training does not learn."""

import pytest

import tf_summarizer as tfs
from tests import support
from tf_summarizer.checking.checker import Checker
from tf_summarizer.checking.comparisons import has_unknown_comparisons, without_unknown_comparisons
from tf_summarizer.checking.evidence import is_dialogue
from tf_summarizer.families.seq2seq.task import Seq2SeqTask
from tf_summarizer.inference.engine import Draft
from tf_summarizer.inference.tensorflow_engine import TensorFlowEngine
from tf_summarizer.results import Result

KNEE = "Doctor: How old are you{}?\nPatient: I am fifty eight{}.\nDoctor: Pain?\nPatient: My knee, ten years."
MAAM, SIR, NO_SEX = KNEE.format(", ma'am", ", sir"), KNEE.format(", sir", ""), KNEE.format("", "")
AGELESS = "Doctor: What hurts{}?\nPatient: My knee, ten years.\nDoctor: Badly?\nPatient: {}."
GUESS = "The patient is a 58-year-old male who hurt his knee.\nHe says that he is sore."


def corrected(summary, document):
    checker, record = Checker(), {"document": document}
    return checker.checked(
        record, checker.corrected(record, Result(id="", summary=summary, stop_reason="end"))
    )


@pytest.mark.parametrize(
    ("document", "draft", "expected", "doubt"),
    [
        (
            MAAM,
            GUESS,
            "The patient is a 58-year-old female who hurt her knee.\nShe says that she is sore.",
            'Patient is called "ma\'am"',
        ),
        (SIR, "She hurt her knee herself.", "He hurt his knee himself.", 'Patient is called "sir"'),
        (
            NO_SEX,
            GUESS,
            "The patient is a 58-year-old who hurt their knee.\nThe patient says that the patient is sore.",
            "A sex that",
        ),
        (
            AGELESS.format(", sir", "Yes"),
            "He is an 80-year-old man in pain.",
            "He is a man in pain.",
            "An age",
        ),
        (AGELESS.format(", sir", "Yes"), "He is a 10-year-old Asian male.", "He is an Asian male.", "An age"),
        (AGELESS.format(", sir", "Yes"), "A 10-year-old European man.", "A European man.", "An age"),
        (
            AGELESS.format("", "Yes"),
            "The patient is a 10-year-old female who hurts.",
            "The patient hurts.",
            "A sex",
        ),
        (MAAM, "The patient says he has HE.", "The patient says she has HE.", "The sex"),
    ],
)
def test_a_guessed_age_or_sex_is_corrected_and_never_silently(document, draft, expected, doubt):
    result = corrected(draft, document)
    assert result.summary == expected
    assert any(doubt in each for each in result.doubts)
    assert corrected(expected, document).summary == expected


@pytest.mark.parametrize(
    ("document", "true"),
    [
        (MAAM, "The patient is a 58-year-old female who hurt her knee."),
        (KNEE.format("", ", sir"), "The patient hurt her knee."),  # it is the doctor who is a sir
        (MAAM, "The patient has a son. He is well."),
        (MAAM, "The patient was hit by a man. He ran off."),
        (MAAM, "The patient says that the driver is a man."),
        (MAAM, "The driver is a man. The patient saw his face."),
        (MAAM, "The patient says Tom lost his key."),
        (MAAM, "The patient saw a cardiologist, and he was kind."),
        (MAAM, "The doctor says that he will operate."),
        (NO_SEX, "The patient has male pattern baldness."),
        (NO_SEX, "A 7-year-old presents with knee pain."),
        (
            "Doctor: How is your son, ma'am?\nMother: Coughing.\nDoctor: Since when?\nMother: May.",
            "He coughs.",
        ),
        ("Doctor: Is he well, ma'am?\nPatient: No.", "The patient is a male with his cough."),
        ("Doctor: Did you miss Monday?\nPatient: Yes.", "The patient missed his dose."),
        ("Doctor: Did Mr. Lee send you?\nPatient: Yes.", "The patient has her referral."),
        (f"{MAAM}\nGuest: Hello.", "The patient hurt his knee."),  # either could be the ma'am
        ("Vet: What ails Max, ma'am?\nOwner: A limp.\nVet: Since when?\nOwner: May.", "He hurt his paw."),
        (AGELESS.format(", ma'am", "It is my son"), "The patient is a male in pain. He is ill."),
        (MAAM.replace("Patient", "Customer"), "The customer says the plumber left his tools."),
        (SIR, "The patient says a waitress dropped her tray."),
        (AGELESS.format(", MS", "Yes"), "The patient says he is in pain."),
        ("Amy: I got the job!\nBob: Yes, sir!\nAmy: Ha.", "Amy got her dream job."),
        (AGELESS.format(", Mr. Jones", "I am a woman"), "The patient is a woman who hurt her knee."),
        (AGELESS.format("", "My period is late"), "The patient is a female in pain."),
        (SIR, "The patient says ice helps her walk."),
        (MAAM, "The patient is a male in pain. He saw Dr. Lee, and he is tired."),
        (AGELESS.format(", sir", "I'll be ninety soon"), "He is an 89-year-old man."),
        (AGELESS.format(", sir", "I was born in 1960"), "He is a 66-year-old man."),
        (AGELESS.format("", "He is 6 months now"), "The patient is a 6-month-old male."),
    ],
)
def test_a_draft_that_may_be_true_is_not_changed(document, true):
    assert corrected(true, document).summary == true


def test_only_turns_make_a_dialogue():
    assert is_dialogue(MAAM) and is_dialogue(MAAM.replace("\n", " "))
    assert not is_dialogue("Background: It is rare. Methods: We counted. Results: It is not.")


def test_a_run_corrects_only_if_it_learned_from_dialogues(
    untraced, trained, folders, tmp_path, monkeypatch, capsys
):
    rows = [row | {"document": f"{MAAM} {row['document']}"} for row in support.rows(9)]
    config = support.config("seq2seq", folders, {}, "train.max_steps=1")
    run = tfs.fit(config, tmp_path / "run", train=rows, validation=rows[:2])
    monkeypatch.setattr(
        TensorFlowEngine, "draft", lambda _, prompts, *rest: [[Draft(GUESS)] for _ in prompts]
    )
    (result,) = tfs.load_run(tmp_path / "run").summarize(MAAM)
    assert "female" in result.summary and "female" in result.support[0]["sentence"] and result.doubts
    assert run.summarize(MAAM, correct_age_and_sex=False)[0].summary == GUESS
    assert trained[1].summarize(MAAM)[0].summary == GUESS
    exported = run.export(tmp_path / "out", "transformers")
    assert "Only this package corrects" in capsys.readouterr().err
    assert tfs.load_pretrained(str(exported)).summarize(MAAM)[0].summary == result.summary


CALL = "Sales were $5.1 billion, against $4.2 billion a year ago. Margins were 12%."


@pytest.mark.parametrize(
    ("summary", "learned"),
    [
        (
            "Sales $5.1 billion versus an estimate of $4.9 billion.\nMargins 12%.",
            "Sales $5.1 billion.\nMargins 12%.",
        ),
        ("Margins were 12%, compared with 11.5% last year; sales rose", "Margins were 12%; sales rose"),
        ("Margins were 12% (up from 9%).", "Margins were 12%."),
        ("Sales were $5.1 billion as compared to $4.9 billion in 2019.", "Sales were $5.1 billion."),
        ("Sales $5.1 billion versus $4.2 billion.", None),
        ("Sales $5.1 billion versus $4.2 billion in 2019.", None),
        ("Sales rose 12% compared with 2019.", None),
        ("Sales were 12% down from 90.", None),
        ("Sales of $5.1 billion compared to $4 billion last year beat forecasts.", None),
        ("Sales $5.1 billion versus $4 billion est. for the year.", None),
        ("The team debated 12 versus 18 buttons.", None),
        ("Sales $5.1 billion versus $4.9 billion and margins 12%.", None),
        ("Sales of $5.1 billion, compared to $4.9 billion, were strong.", None),
        ("The court heard Smith vs. Jones for 3 days.", None),
    ],
)
def test_a_comparison_is_cut_only_if_it_stands_alone_and_its_figure_is_unknown(summary, learned):
    record = {"document": CALL, "summary": summary}
    assert without_unknown_comparisons(record, "en")["summary"] == (learned or summary)
    assert has_unknown_comparisons([record], "en") == bool(learned)


def test_training_learns_no_unknown_comparison_but_is_scored_on_it(untraced, folders, tmp_path, monkeypatch):
    rows = [
        row | {"document": f"{row['document']} 51", "summary": "red 51 versus 49"} for row in support.rows(9)
    ]
    learned, encode = [], Seq2SeqTask.encode
    monkeypatch.setattr(
        Seq2SeqTask, "encode", lambda task, records: learned.extend(records) or encode(task, records)
    )
    config = support.config("seq2seq", folders, {}, "train.max_steps=1")
    run = tfs.fit(config, tmp_path / "run", train=rows[2:], validation=rows[:2])
    assert {each["summary"] for each in learned} == {"red 51"}
    assert all(row["references"] == ["red 51 versus 49"] for row in run.evaluate().rows)
