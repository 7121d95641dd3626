import io
import json
import subprocess
import sys

import pytest

import tf_summarizer as tfs
from tests import support
from tf_summarizer.cli import check_data, evaluate, summarize, train


@pytest.fixture
def tiny(folders, files):
    values = {
        "model.pretrained": folders["t5"],
        "data.train": files["train"],
        "monitor.bertscore_model": "none",
    }
    return [f"--set={name}={value}" for name, value in values.items()]


def test_train_as_a_user_runs_it(tiny, tmp_path):
    command = [sys.executable, "-m", "tf_summarizer", "train", *tiny, "--set=train.max_steps=2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.strip()) == (0, "runs/default"), done.stderr
    assert all(words in done.stderr for words in ("loss", "acc", "ppl", "rate", "tok/s", "held out"))
    assert not any(noise in done.stderr for noise in ("absl", "oneDNN", "cuda", "cpu_feature", "tensorflow"))


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("data.train=absent.csv", "absent.csv"),
        ("data.train=absent/*.jsonl", "absent"),
        ("data.source_column=body", "'document'"),
        ("train.epoch=1", "train.epochs"),
        ("model.pretrained={bert}", "use Extractive or DraftRefine"),
        ("train.init_from=absent", "not a run directory"),
        ("train.replicas=64", "Restart Python"),
    ],
)
def test_bad_input_exits_2_with_one_line(call, tiny, folders, tmp_path, setting, cause):
    code, out, err = call(train, *tiny, "--set", setting.format(**folders), "--run-dir", tmp_path / "run")
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert cause in err
    assert not (tmp_path / "run/config.json").exists()


def test_a_failed_capacity_check_exits_1_and_writes_nothing(call, tiny, tmp_path):
    code, out, _ = call(
        train,
        *tiny,
        "--set=train.learning_rate=1e-12",
        "--check-model-capacity",
        "--run-dir",
        tmp_path / "run",
    )
    assert code == 1
    assert out.count("target  ") == out.count("prediction  ") == 4 and "FAILED" in out
    assert not (tmp_path / "run").exists()


def test_divergence_exits_1(call, tiny, tmp_path):
    code, _, err = call(
        train,
        *tiny,
        "--set=train.learning_rate=1e38",
        "--set=train.eval_every=99",
        "--set=train.epochs=20",
        "--run-dir",
        tmp_path,
    )
    assert code == 1
    assert "diverged" in err.splitlines()[-1]


def test_evaluate_prints_scores_baselines_and_settings(call, trained, files):
    code, out, _ = call(
        evaluate, trained[1].path, "--data", files["validation"], "--json", "--checkpoint", "all"
    )
    report = json.loads(out)
    logged = {row["step"]: row["score"] for row in support.metrics(trained[1].path, "validation")}
    assert code == 0
    assert set(report["scores"]) == {"rouge1", "rouge2", "rougeL", "rougeLsum", "bertscore"}
    assert report["baselines"]["oracle"]["rouge1"] >= report["baselines"]["lead"]["rouge1"] > 40
    assert report["intervals"]["rouge1"][0] <= report["scores"]["rouge1"] <= report["intervals"]["rouge1"][1]
    assert (report["settings"]["decode"]["max_length"], report["settings"]["step"]) == (8, trained[1].step)
    assert {row["step"]: row["score"] for row in report["checkpoints"]} == logged


def test_summaries_keep_their_order_and_can_be_scored_and_compared(untraced, call, trained, tmp_path):
    rows = support.rows(5, seed=4)
    rows[1]["summary"], rows[2]["summary"], rows[3]["document"] = "", "red\nblue", " "
    data, run = support.write_rows(tmp_path / "data.jsonl", rows), trained[1].path
    code, out, _ = call(summarize, run, data, "--json")
    results = [json.loads(line) for line in out.splitlines()]
    assert (code, [result["id"] for result in results]) == (0, ["r0", "r1", "r2", "r3", "r4"])
    assert results[3] == {"id": "r3", "summary": "", "stop_reason": "empty_document", "unread_tokens": 0}

    shuffled = support.write_rows(tmp_path / "predictions.jsonl", results[::-1])
    _, out, err = call(
        evaluate,
        "--predictions",
        shuffled,
        "--data",
        data,
        "--compare",
        run,
        "--json",
        "--set=monitor.bertscore_model=none",
    )
    report = json.loads(out)
    assert report["scores"] == report["comparison"]["scores"]
    assert report["comparison"]["paired"]["rouge1"] == {"difference": 0, "interval": [0, 0], "p_value": 1}
    assert "data.jsonl:2" in err and "data.jsonl:4" in err


def test_predictions_on_lines_are_matched_by_position(call, files, tmp_path):
    arguments = [
        "--predictions",
        tmp_path / "out.txt",
        "--data",
        files["validation"],
        "--set=monitor.bertscore_model=none",
    ]
    lines = ["", *(row["summary"] for row in support.rows(5, seed=1)[1:])]
    (tmp_path / "out.txt").write_text("\n".join(lines) + "\n")
    code, out, _ = call(evaluate, *arguments)
    assert (code, out.splitlines()[1].split()[:2]) == (0, ["model", "80.00"])
    assert "20% empty" in out and "lead-1" in out
    (tmp_path / "out.txt").write_text("\n".join(lines[1:]))
    code, _, err = call(evaluate, *arguments)
    assert code == 2 and "4 predictions for 5" in err


def test_summarize_reads_standard_input_with_a_model_folder(call, folders, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("red river stone\nblue night"))
    code, out, err = call(
        summarize, folders["t5"], "--set", "decode.max_length=3", "--set", "decode.min_length=3"
    )
    assert (code, len(out.splitlines())) == (0, 1)
    assert "cut at decode.max_length" in err


def test_check_data_finds_what_is_wrong(call, folders, tmp_path):
    rows = support.rows(8)
    first = support.write_rows(tmp_path / "a.jsonl", [*rows, rows[0], {"document": "red", "summary": ""}])
    swapped = [{"document": rows[1]["document"], "summary": "red"}]
    swapped += [{"document": "ПРИВЕТ " + row["summary"], "summary": row["document"]} for row in rows]
    second = support.write_rows(tmp_path / "b.jsonl", swapped)
    arguments = [
        first,
        second,
        "--set=model=DraftRefine",
        f"--set=model.pretrained={folders['bert']}",
        "--set=data.max_source_length=24",
    ]
    code, out, _ = call(check_data, *arguments, "--json")
    one, two = json.loads(out)["files"]
    lengths = [len(row["document"].split()) + 2 for row in [*rows, rows[0]]]
    assert (code, one["read"], one["kept"], one["skipped"], one["duplicates"]) == (0, 10, 9, 1, 1)
    assert "a.jsonl:10" in one["problems"][0]
    assert one["documents"]["tokens"]["max"] == max(lengths)
    assert one["documents"]["rows_cut"] == pytest.approx(sum(length > 24 for length in lengths) / 9)
    assert (one["suits"], two["suits"], two["also_in_training"]) == ("extractive", "abstractive", 1)
    text = call(check_data, *arguments)[1]
    assert all(
        words in text
        for words in ("may be swapped", "unknown to the tokenizer", "also in the training data", "oracle-1")
    )


@pytest.mark.parametrize("columns", [("abstract", "summary"), ("summary", "document")])
def test_named_columns_are_applied_once(untraced, call, trained, tmp_path, columns):
    rows = support.rows(2)
    data = support.write_rows(
        tmp_path / "a.jsonl",
        [dict(zip(columns, (row["document"], row["summary"]), strict=True)) for row in rows],
    )
    names = [f"data.source_column={columns[0]}", f"data.target_column={columns[1]}"]
    expected = [result.summary for result in trained[1].summarize([row["document"] for row in rows])]
    assert (
        call(summarize, trained[1].path, data, *(f"--set={name}" for name in names))[1].splitlines()
        == expected
    )
    run = tfs.load_run(trained[1].path, overrides=names)
    assert run.summarize(rows[0]["document"])[0].summary == expected[0]


@pytest.mark.parametrize("name", ["myrun/", "runs/rate=3e-4", "./absent"])
def test_a_mistyped_model_exits_2(call, files, name):
    code, _, err = call(summarize, name, files["validation"])
    assert (code, len(err.splitlines())) == (2, 1)
