"""Rows that say what they want written. test_round_trips.py takes requests through the exports."""

import random
import signal

import pytest

import tf_summarizer as tfs
from tests import stand_ins, support
from tests.processes import Training
from tests.test_passages import planted
from tf_summarizer.cli import evaluate, summarize
from tf_summarizer.config.overrides import override
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.fitting.examples import training_examples
from tf_summarizer.fitting.obedience import rival_requests
from tf_summarizer.inference.engine import Draft
from tf_summarizer.inference.tensorflow_engine import TensorFlowEngine
from tf_summarizer.serving.answering import answer

WRITERS = ("seq2seq", "causal_lm", "draft_refine", "presumm", "meta", "example")
KINDS = ("north", "south")
LONG = planted(0)["document"]


def asking(count, seed=0):
    """Each document has one request, which is also its first word. The summary is the next three."""
    generator, rows = random.Random(seed), []
    for number in range(count):
        words = generator.sample(support.WORDS[:8] + support.WORDS[10:], 5)
        request = KINDS[number % 2]
        rows.append(
            {
                "id": f"r{number}",
                "request": request,
                "document": " ".join([request, *words]),
                "summary": " ".join(words[:3]),
            }
        )
    return rows


def obey(self, prompts, decode, on_progress):
    """The perfect model for those rows."""
    drafts = []
    for record in (prompt.record for prompt in prompts):
        own = [line for line in record["document"].splitlines() if line.startswith(record["request"])]
        drafts.append([Draft(" ".join("".join(own).split()[1:4]))])
    return drafts


@pytest.fixture(scope="module")
def obeying(folders, tmp_path_factory):
    root = tmp_path_factory.mktemp("obeying")
    files = support.write_splits(root, train=asking(12), validation=asking(8, seed=1))
    config = support.config("seq2seq", folders, files, "train.max_steps=1")
    with pytest.MonkeyPatch.context() as patch:
        stand_ins.install(patch)
        patch.setattr(TensorFlowEngine, "draft", obey)
        return config, tfs.fit(config, root / "run")


@pytest.mark.parametrize("family", WRITERS)
def test_a_request_is_read_whole_before_any_document_and_training_reads_the_same(
    family, folders, files, asked
):
    task = support.new_task(support.config(family, folders, files))
    run, request = support.run_of(task), "apple glass apple"
    for document, mode in (
        ("red river.", "select"),
        (LONG, "select"),
        (LONG, "truncate"),
        (LONG, "extract"),
        (LONG, "chunk"),
    ):
        del asked[:]
        run.summarize(document, request=request, long_documents=mode)
        assert asked and all(request in task.tokenizer.decode(prompt.ids, request) for prompt in asked)
        assert max(len(prompt.ids) for prompt in asked) <= task.source_length
    (example,) = task.encode([asked[-1].record | {"summary": "red"}])
    assert example["source"].tolist() == asked[-1].ids.tolist()


@pytest.mark.parametrize("family", [*WRITERS[:4], "extractive"])
def test_a_request_that_would_be_cut_is_refused_by_its_row(family, folders, files, untraced):
    run = support.run_of(support.new_task(support.config(family, folders, files)))
    for document in ("red", LONG, LONG * 9):
        with pytest.raises(tfs.InputError, match=r"request of row mine .*Shorten it"):
            run.summarize([{"id": "mine", "document": document}], request="apple " * 80)


def test_a_long_prompt_does_not_push_a_request_out_in_silence(folders, files, untraced):
    task = support.new_task(support.config("seq2seq", folders, files, f"model.prefix={'red ' * 50}"))
    with pytest.raises(tfs.InputError, match="a request is never cut"):
        support.run_of(task).summarize("blue", request="apple " * 30)


def test_an_extractive_model_reads_the_request_in_every_window_and_never_extracts_it(folders, files):
    task = support.new_task(support.config("extractive", folders, files))
    run, (apple,) = support.run_of(task), task.tokenizer.split(["apple"])
    first, second = (run.summarize(LONG, request=request)[0] for request in ("apple", "tiger glass"))
    assert len(first.sentence_scores) == len(LONG.splitlines()) and first.summary in LONG
    assert all(one != other for one, other in zip(first.sentence_scores, second.sentence_scores, strict=True))
    (example,) = task.encode([{"document": "red river.\nblue.", "request": "apple", "summary": "blue."}])
    assert example["source"][:1].tolist() == apple and example["labels"].tolist() == [0, 1]


def test_a_run_that_was_trained_with_requests_refuses_a_row_without_one(obeying, untraced, call, tmp_path):
    run, rows = obeying[1], asking(3)
    del rows[1]["request"]
    file = support.write_rows(tmp_path / "rows.jsonl", rows)
    for arguments in (
        (summarize, run.path, file),
        (summarize, run.path, file, "--out", tmp_path / "out.csv"),
        (evaluate, run.path, "--data", file),
    ):
        code, output, messages = call(*arguments)
        assert (code, output) == (2, "") and "Row r1 has no request" in messages
    assert [each.name for each in tmp_path.iterdir()] == ["rows.jsonl"]
    exported = tfs.load_pretrained(run.export(tmp_path / "int8", "ctranslate2"))
    for refuse in (lambda: run.adapt(rows), lambda: exported.summarize(rows), lambda: run.tune(rows)):
        with pytest.raises(tfs.InputError, match="Row r1 has no request"):
            refuse()
    with pytest.raises(tfs.InputError, match="Row 2 has no request"):
        answer(run.summarizer, [{"document": "red", "request": "north"}, {"document": "blue"}])
    assert run.summarize("")[0].stop_reason == "empty_document"


def test_validation_rows_without_requests_are_refused_where_training_has_them(
    obeying, untraced, files, tmp_path
):
    with pytest.raises(tfs.InputError, match="no validation row has one"):
        tfs.fit(override(obeying[0], [f"data.validation={files['validation']}"]), tmp_path)


def test_one_request_serves_every_row_and_is_part_of_the_job(obeying, asked, call, tmp_path):
    file = support.write_rows(tmp_path / "rows.jsonl", [*support.rows(2), asking(1)[0]])
    for flags in ([], ["--out", tmp_path / "out.jsonl"]):
        del asked[:]
        assert call(summarize, obeying[1].path, file, "--request", " south ", *flags)[0] == 0
        assert [prompt.record["request"] for prompt in asked] == ["south"] * 3


def test_a_request_is_tidied_as_a_column_of_them_is(obeying, asked):
    request = " cafe\u0301\r\nno\0rth \ud83d"
    obeying[1].summarize([{"document": "red", "request": request}])
    obeying[1].summarize("red", request=request)
    answer(obeying[1].summarizer, [{"document": "red", "request": request}])
    assert [prompt.record["request"] for prompt in asked] == ["café\nnorth \ufffd"] * 3


def test_a_run_that_was_trained_without_requests_takes_none(trained, asked):
    with pytest.raises(tfs.InputError, match="trained without requests"):
        trained[1].summarize("red", request="north")
    trained[1].summarize([{"document": "red", "question": "north"}])
    assert "request" not in asked[0].record
    adapted = trained[1].adapt(asking(4), overrides=["monitor.bertscore_model=none"])
    adapted.summarize("red", request="north")
    assert asked[-1].record["request"] == "north"


def trained_on(config, rows):
    """Each training example's source and target, as text."""
    task = support.new_task(config)
    examples = training_examples(task, Corpus(task.config, rows))
    return [[task.tokenizer.decode(each[side]) for side in ("source", "target")] for each in examples]


def test_where_each_document_has_one_request_it_is_also_learned_beside_a_rival(obeying):
    rows = asking(12)
    examples, places = trained_on(obeying[0], rows), set()
    assert len(examples) == 24 and "12 rows also learned" in (obeying[1].path / "train.log").read_text()
    for row, (source, target) in zip(rows, examples[12:], strict=True):
        (rival,) = (each for each in rows if each is not row and each["document"] in source)
        assert target == row["summary"] and rival["request"] != row["request"]
        places.add(source.index(row["document"]) < source.index(rival["document"]))
    assert places == {True, False}


@pytest.mark.parametrize(
    "rows",
    [
        [row | {"request": request} for row in asking(6) for request in KINDS],
        [row | {"request": "north"} for row in asking(12)],
        [row | {"document": row["document"] + " red" * 30} for row in asking(12)],
    ],
    ids=["asked twice already", "no rival", "no room"],
)
def test_rows_are_not_joined_without_need_or_room(obeying, rows):
    assert len(trained_on(obeying[0], rows)) == len(rows)


def test_rival_requests_share_one_text_and_no_row_is_used_twice():
    rows = tfs.read_records(
        [*asking(5), asking(1)[0] | {"id": "again", "request": "south", "summary": "red"}]
    )
    pairs = list(rival_requests(rows))
    assert [sorted(each["id"] for each in pair) for pair in pairs] == [
        ["again", "r0"],
        ["r1", "r2"],
        ["r3", "r4"],
    ]
    assert all(first["document"] == second["document"] for first, second in pairs)


def test_the_closing_lines_say_whether_the_model_obeys(obeying, untraced, tmp_path, monkeypatch):
    log = (obeying[1].path / "train.log").read_text()
    assert "swapped on 4 texts, 100% of the summaries follow" in log and "hardly follows" not in log

    def first_line(self, prompts, decode, on_progress):
        return [[Draft(" ".join(prompt.record["document"].split()[1:4]))] for prompt in prompts]

    monkeypatch.setattr(TensorFlowEngine, "draft", first_line)
    log = (tfs.fit(obeying[0], tmp_path).path / "train.log").read_text()
    assert "swapped on 4 texts, 50% of the summaries follow" in log and "hardly follows" in log


def test_each_request_is_scored_apart_where_there_are_few(obeying, call, tmp_path, monkeypatch):
    monkeypatch.setattr(TensorFlowEngine, "draft", obey)
    rows = asking(7, seed=2)
    for row in rows[1::2]:  # two of the three words that it writes are now among the reference's two
        row["summary"] = row["summary"].rpartition(" ")[0]
    evaluation = obeying[1].evaluate(rows)
    found = {kind: (own["rows"], own["rouge1"]) for kind, own in evaluation.by_request.items()}
    assert found == {"north": (4, 100), "south": (3, pytest.approx(80))}
    assert any(line.split()[:3] == ["south", "3", "80.00"] for line in str(evaluation).splitlines())
    assert obeying[1].evaluate([row | {"request": row["id"]} for row in rows]).by_request == {}


@pytest.mark.slow
def test_a_run_with_requests_and_a_selector_resumes_exactly(folders, tmp_path, monkeypatch):
    """Its resume has an empty cache, and so must choose the passages and join the rows again."""
    long = [planted(seed) | {"request": KINDS[seed % 2]} for seed in range(22)]
    files = {
        "train": support.write_rows(tmp_path / "train.jsonl", [*long, *asking(6)]),
        "validation": support.write_rows(
            tmp_path / "validation.jsonl", [*asking(2, seed=1), planted(50) | {"request": "north"}]
        ),
    }
    config = support.config("seq2seq", folders, files, "train.max_steps=9", "train.batch_size=4")
    whole = tfs.fit(config, tmp_path / "whole")
    assert (
        whole.summarizer.stats.selector
        and "also learned with another" in (whole.path / "train.log").read_text()
    )
    killed = Training(config, tmp_path / "killed", ("kill", "update", 5))
    assert killed.wait() == -signal.SIGKILL, killed.output
    monkeypatch.setenv("TF_SUMMARIZER_CACHE", str(tmp_path / "cache"))
    tfs.fit(config, tmp_path / "killed")
    assert "from step 3" in (tmp_path / "killed/train.log").read_text()
    assert support.differences(whole.path, tmp_path / "killed") == []
