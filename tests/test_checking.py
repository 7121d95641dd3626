"""Evidence and doubts."""

import json
import random
import re
import shutil

import pytest

import tf_summarizer as tfs
from tests import support
from tf_summarizer.checking.checker import Checker
from tf_summarizer.checking.lexicon import learn_lexicon
from tf_summarizer.cli import check_data, summarize
from tf_summarizer.data.numbers import speaks_figures, with_digits
from tf_summarizer.display import markup, review
from tf_summarizer.inference.offsets import in_original
from tf_summarizer.results import Result

VISIT = (
    "Doctor: Good morning, ma'am. How old are you?\nPatient: I'm fifty nine.\n"
    "Doctor: Any nausea, vomiting or fever?\nPatient: Yes, all of the above.\n"
    "Doctor: Any chest pain?\nPatient: No.\n"
    "Doctor: How long did you smoke?\nPatient: Around fifteen years. I quit in nineteen ninety seven.\n"
    "Doctor: Which knee hurts?\nPatient: The left knee."
)


def checked(summary, document=VISIT, checker=None, stop_reason="end", **record):
    result = Result(id="", summary=summary, stop_reason=stop_reason)
    return (checker or Checker()).checked({"document": document, **record}, result)


@pytest.mark.parametrize(
    ("false", "doubt", "true"),
    [
        ("She is 79.", "lacks the figure 79", "She is 59."),
        ("She is seventy nine.", "lacks the figure 79", "She is fifty-nine."),
        ("She quit in 79.", "lacks the figure 79", "She quit in 1997."),
        ("She quit at the age of 97.", "lacks the figure 97", "She quit in '97."),
        ("She is a 15-year-old.", "has 15, but not as the present age", "She smoked for 15 years."),
        ("No nausea, vomiting or fever.", 'denies "nausea"', "Nausea, vomiting and fever."),
        ("She has chest pain.", 'affirms "chest"', "She denies chest pain."),
        ("A 59-year-old male.", 'says "male"', "A 59-year-old female."),
        ("Her right knee hurts.", 'says "right"', "Her left knee hurts."),
        ("She was flown abroad for an urgent liver transplant.", "Little in the document", "Her knee hurts."),
        ("Fever, knee pain, knee pain, knee pain, knee pain.", "loops", "Fever and knee pain."),
        ("", "empty", "None."),
    ],
)
def test_a_false_note_is_doubted_and_its_true_twin_is_not(false, doubt, true):
    assert any(doubt in each for each in checked(false).doubts)
    assert checked(true).doubts == []


@pytest.mark.parametrize(
    "paraphrase",
    [
        "In this conversation, the doctor asks about nausea, vomiting and fever, and the patient confirms "
        "experiencing these unpleasant symptoms, mentioning a lengthy former smoking habit and a sore knee.",
        "The doctor asks if she has chest pain.",
        "She has no chest pain, despite nausea, vomiting and fever.",
    ],
)
def test_a_large_models_paraphrase_is_doubted_only_beside_another_document(paraphrase):
    assert checked(paraphrase).doubts == []
    assert checked(paraphrase, "Clerk: Your train leaves at noon.\nGuest: Thank you.").doubts


@pytest.mark.parametrize(
    ("document", "false", "true"),
    [
        ("Doctor: Any fever? Patient: No. Doctor: Any cough? Patient: Yes.", "Has a fever.", "Has a cough."),
        (
            "Doctor: Any fever? Patient: Yes. Doctor: Any cough? Patient: Nope.",
            "Has a cough.",
            "Has a fever.",
        ),
        ("I have smoked since I was ten years old.", "A 10-year-old smoker.", "Has smoked since age 10."),
        ("I am 57, and my head aches.", "A 57-year-old male, head aches.", "A 57-year-old, head aches."),
        (
            "Sales were $1.5 billion. The estimate was $1.4 billion.",
            "Sales $1.5 billion versus estimate of $1.5 billion.",
            "Sales $1.5 billion versus estimate of $1.4 billion.",
        ),
        (
            "Debt is $12 million. Sales were flat, at $7 as against $7.",
            "Debt is $12 million to $12 million.",
            "Sales were $7 versus $7.",
        ),
        ("The dose is 150 mg daily.", "50 mg daily.", "150 mg daily."),
        ("The patient denies chest pain.", "chest pain.", "The patient denies chest pain."),
        ("Take 5 mg.", "Take 1 mg.", "Take 1 dose of 5 mg."),
        ("You may take 3 tablets.", "Take 5 tablets.", "Take 3 tablets."),
        ("It began on May 3.", "It began on 6/3.", "It began on 5/3."),
        ("It acts on behalf of 7 firms.", "It acts for 2 firms.", "It acts for 7 firms."),
        ("Sales were $5 million.", "Sales hit $5 billion.", "Sales hit $5 million."),
        ("We saw 20 patients in fiscal '21.", "We saw 2020 patients.", "We saw patients in 2021."),
        ("The patient cannot walk.", "The patient can walk.", "The patient can't walk."),
        ("All right. My left knee hurts right now.", "The right knee hurts.", "The left knee hurts."),
        ("All right. I quit the firm.", "I never quit the firm.", "I left the firm."),
        ("I used to smoke two packs.", "He smokes two packs.", "He smoked two packs."),
        (
            "Doctor: Do you live alone or with others? Patient: Alone.",
            "Lives alone or with others.",
            "Lives alone.",
        ),
        (
            "Doctor: I reviewed the scan. Patient: I brought the pills.",
            "The patient reviewed the scan.",
            "The patient brought the pills. The doctor reviewed the scan.",
        ),
        (
            "Doctor: Good day, sir. Patient: Hello, ma'am. My knee and hip hurt.",
            "The patient says that he hurt her knee.",
            "The patient says that he hurt his knee.",
        ),
        (
            "My sister has asthma. My mom died of a heart attack.",
            "Sister died of a heart attack.",
            "Mother died of a heart attack.",
        ),
        (
            "Doctor: What runs in your family? Patient: Heart disease.",
            "The patient has heart disease.",
            "Heart disease runs in the family.",
        ),
        (
            "I had two heart attacks. The clinic moved in 2001.",
            "I had two heart attacks in 2001.",
            "I had two heart attacks, and the clinic moved in 2001.",
        ),
        (
            "The board has sold the mill. Prices fell. Rain came. A rival has closed the port.",
            "The board has closed the port.",
            "A rival has closed the port, and prices fell.",
        ),
        (
            "The board met in the old town hall on the square in May.",
            "The board met in the old town hall on the square in Oslo.",
            "The board met in the old town hall in May.",
        ),
        ("Doctor: Any pain while walking? Patient: No.", "Pain while walking.", "No pain while walking."),
        (
            "Doctor: Your lawyer called.\nPatient: I am the cook there.",
            "The patient is a lawyer.",
            "The patient is a cook.",
        ),
        ("Doctor: Are you on insulin?\nPatient: I am not taking anything.", "On insulin.", "Not on insulin."),
        (
            "Profit was $3.23 in 2021, and $3.35 in 2020.",
            "Profit was $3.23. Profit was $3.35.",
            "Profit in 2021 was $3.23. Profit in 2020 was $3.35.",
        ),
        ("I don't smoke. I drink wine.", "She does not drink wine.", "She does not smoke and drinks wine."),
    ],
)
def test_a_near_miss_is_doubted(document, false, true):
    assert checked(false, document).doubts and not checked(true, document).doubts


@pytest.mark.parametrize(
    ("document", "true"),
    [
        ("Doctor: Married? Patient: No sir, I'm single.", "The patient is single."),
        ("Doctor: Any fever?\nPatient: I don't know. It felt like a fever.", "Felt like a fever."),
        ("The drug is used to treat asthma.", "The drug treats asthma."),
        ("Doctor: Any illness?\nPatient: I have diabetes, like my mother.", "The patient has diabetes."),
        (
            "Doctor: We will start therapy on Monday.\nPatient: Okay.",
            "The patient will start therapy on Monday.",
        ),
        (
            "Doctor: Smoke?\nPatient: I used to smoke cigars, now I smoke a pipe.",
            "The patient smokes a pipe.",
        ),
        ("Patient: I have chest pain.\nDoctor: How long?\nPatient: For 3 days.", "Chest pain for 3 days."),
        (
            "Doctor: Do you take Tylenol or Advil?\nPatient: Yes, either.",
            "The patient takes Tylenol or Advil.",
        ),
    ],
)
def test_what_only_looks_like_a_mixup_is_not_doubted(document, true):
    assert checked(true, document).doubts == []


def test_two_spoken_numbers_in_a_row_are_not_made_one():
    for text in ("one fifty microgram tablet", "one ten dollar bill"):
        assert with_digits({"document": text}, "en")["document"].split()[0] in ("1", "one")


@pytest.mark.parametrize(
    ("document", "summary"),
    [
        ("Sales were 1,200 units.", "Sales were 1200 units."),
        ("Earnings were 92 cents.", "Earnings were $0.92."),
        ("Sales were $1,500 million.", "Sales were $1.5 billion."),
        ("It cost twenty million.", "It cost $20,000,000, or $20 million."),
        ("We saw 13, 000 twins.", "We saw 13,000 twins."),
        ("Her pressure is one forty over ninety.", "Her pressure is 140/90."),
        ("It began on June third, nineteen ninety two.", "It began on 6/3/92."),
        ("Take vitamin B twelve and rest.", "1. Take vitamin B12.\n2. Rest."),
    ],
)
def test_a_figure_is_known_by_its_value(document, summary):
    assert checked(summary, document).doubts == []


def test_evidence_keeps_the_answer_with_its_question_and_has_its_place():
    (first, second) = checked("No chest pain. Her left knee hurts.").support
    assert first["evidence"] == "Doctor: Any chest pain?\nPatient: No."
    assert "The left knee." in second["evidence"]
    draws = random.Random(0)
    for row in support.rows(30):
        document = " \r\n" + row["document"].replace(" . ", draws.choice([" .\r\n", " e\u0301 . "]))
        (tidied,) = tfs.read_records([(document, "")])
        for each in in_original(checked(row["summary"], tidied["document"]), document).support:
            cited = [tfs.read_records([(document[start:end], "")])[0] for start, end in each["passages"]]
            assert "\n".join(record["document"] for record in cited) == each["evidence"] != ""


def test_the_score_is_worked_by_hand():
    # One word out of nowhere, and two new pairs of the five.
    (sentence,) = checked("The board met in Oslo.", "The board met in May.").support
    assert sentence["score"] == pytest.approx(100 * 2.718282 ** -(0.2 + 0.3 * 2 / 5), abs=0.01)


def test_another_language_gets_evidence_and_figures_but_no_score():
    document = "Die Miete steigt um zwanzig Prozent. Der Vertrag läuft weiter."
    true, false = (checked(f"Die Miete steigt um {n} Prozent.", document, Checker("de")) for n in (20, 30))
    assert true.support[0] | {"passages": None} == {
        "sentence": "Die Miete steigt um 20 Prozent.",
        "score": None,
        "evidence": "Die Miete steigt um zwanzig Prozent.",
        "passages": None,
        "reason": "Only English can be judged.",
    }
    assert (true.doubts, len(false.doubts)) == ([], 1)


def test_words_that_summaries_usually_add_are_learned_but_not_from_one_row():
    rows = [{"document": "My pressure is high.", "summary": "Chronic essential hypertension disorder."}] * 8
    rows += [{"document": f"My {word} hurts.", "summary": f"Sore {word}."} for word in support.WORDS * 20]
    lexicon = learn_lexicon([*rows, {"document": "It is private.", "summary": "Quixote."}])
    summary, learned = rows[0]["summary"], Checker(lexicon=lexicon)
    assert checked(summary, rows[0]["document"]).doubts
    assert not checked(summary, rows[0]["document"], learned).doubts
    assert checked(summary, "My river hurts.", learned).support[0]["score"] < 60
    assert "quixot" not in json.dumps(lexicon)


def test_a_request_that_cannot_be_met_is_doubted():
    rows = [{"document": "Any allergies?", "summary": "None.", "request": "ALLERGY"}] * 6
    rows += [{"document": "Any surgery?", "summary": "None.", "request": "SURGERY"}] * 200
    kinds = ["ALLERGY", "SURGERY"]
    learned = Checker(lexicon=learn_lexicon(rows, kinds), requests=kinds)
    doubts = {
        request: checked("None.", "Any surgery?", learned, request=request).doubts
        for request in (*kinds, "BANANA")
    }
    assert not doubts["SURGERY"] and "cover" in doubts["ALLERGY"][0] and "not trained" in doubts["BANANA"][0]
    assert checked("Fever.", request="What was said about the budget?").doubts
    assert not checked("Fever.", request="What was said about fever?").doubts
    assert not checked("Fever.", request="Summarize it in one sentence.").doubts


def test_spoken_numbers_become_digits_only_where_summaries_write_them_so(asked, folders, tmp_path):
    spoken = (
        "I am fifty nine, have one son, and quit in nineteen ninety seven. It was one forty at one thirty."
    )
    expected = "I am 59, have one son, and quit in 1997. It was 140 at 1 30."
    assert with_digits({"document": spoken}, "en")["document"] == expected
    rows = [
        row | {"document": f"{row['document']} sixty two", "summary": "red 62"} for row in support.rows(9)
    ]
    assert not speaks_figures([row | {"summary": "red sixty two"} for row in rows], "en")
    tfs.fit(
        support.config("seq2seq", folders, {}, "train.max_steps=1"),
        tmp_path / "run",
        train=rows,
        validation=rows[:2],
    )
    (result,) = tfs.load_run(tmp_path / "run").summarize("red twenty six")
    assert asked[-1].record["document"] == "red 26" and result.doubts is not None


def test_doubts_reach_the_tables_and_the_files(untraced, trained, files, tmp_path, call):
    evaluation = trained[1].evaluate()
    assert evaluation.outputs["doubted"] == sum(bool(row["doubts"]) for row in evaluation.rows) / 5
    assert re.search(r"the references +0%", str(evaluation))
    assert re.search(r"the references +0%", (trained[1].path / "train.log").read_text())
    call(summarize, trained[1].path, files["validation"], "--out", tmp_path / "out.jsonl")
    written = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [row["doubts"] for row in written] == [row["doubts"] for row in evaluation.rows]
    rows = [row | {"summary": "red 44"} if index < 3 else row for index, row in enumerate(support.rows(10))]
    model = f"model.pretrained={trained[0].model.pretrained}"
    _, out, _ = call(check_data, support.write_rows(tmp_path / "in.jsonl", rows), "--set", model)
    assert "Warning: 30% of the summaries have a figure that their document lacks" in out


def review_page():
    filler = "Doctor: Let us wait.\nPatient: Fine.\n" * 60
    notes = {"good": "No chest pain.", "bad": "No chest pain. She is 79 <b>now</b>. Her left knee hurts."}
    document = VISIT.replace("Doctor: Which", f"{filler}Doctor: Which")
    rows = [
        checked(note, document).to_dict() | {"id": name, "document": document} for name, note in notes.items()
    ]
    return markup.page("Review", list(review.review(rows)))


def test_the_review_puts_the_doubtful_first_and_shows_what_was_read():
    page = review_page()
    assert page.index("<small>bad") < page.index("<small>good") and "<b>" not in page
    shown = review.document({"document": "One. Two. Three.", "passages": [[5, 9]]})
    assert re.findall('class="unread">(.*?)<', shown) == ["One. ", " Three."]


@pytest.mark.slow
def test_in_a_browser_choosing_a_sentence_lights_its_evidence(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    (tmp_path / "page.html").write_text(review_page(), "utf-8")
    lit = """[...document.querySelectorAll('.document span')]
        .filter(each => getComputedStyle(each).backgroundColor != 'rgba(0, 0, 0, 0)')
        .map(each => [each.textContent, each.getBoundingClientRect().top < innerHeight])"""
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((tmp_path / "page.html").as_uri())
        assert page.evaluate(lit) == []
        page.get_by_role("link", name="No chest pain.").first.click()
        assert page.evaluate(lit) == [["Doctor: Any chest pain?\nPatient: No.", True]]
        page.get_by_role("link", name="Her left knee hurts.").click()
        assert page.evaluate(lit) == [["Doctor: Which knee hurts?\nPatient: The left knee.", True]]
