"""Against the real llama.cpp: our GGUF files, and the way from no summaries to a model that it runs."""

import csv
import json
import re
import shutil
import urllib.request

import pytest
import transformers

import tf_summarizer as tfs
from tests import support
from tf_summarizer.cli import compare, export, summarize, train
from tf_summarizer.runs import llama_server

gguf = pytest.importorskip("gguf")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(shutil.which(llama_server.PROGRAM) is None, reason="needs llama.cpp"),
]
DOCUMENTS = [row["document"] for row in support.rows(20)]
AWKWARD = [
    *("  two  spaces \n\n\tand a tab \r\n", "It's 12,345.67 or 1234567; they'RE DON'T", "naïve café ß İ"),
    *(
        "今天下雨。 🙂👍🏽 Привет",
        "a\u00a0b\u200bc — “quoted” ...!!! x=y&&z",
        "#Person1#: Hi!\n#Person2#: 3rd",
    ),
]


def post(address, route, **body):
    request = urllib.request.Request(address.partition("/v1")[0] + route, json.dumps(body).encode())
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


def greedy(folder, length=12):
    return tfs.load_pretrained(
        folder, overrides=[f"decode.max_length={length}", "decode.no_repeat_sentences=false"]
    )


def through(address, run, documents):
    asked = [
        f"model.prompt={run.summarizer.prompter.template}",
        f"decode.max_length={run.config.decode.max_length}",
    ]
    served = tfs.load_pretrained(address, overrides=[*asked, "decode.no_repeat_sentences=false"])
    return [result.summary for result in served.summarize(documents)]


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"])
def test_a_published_model_has_our_ids_and_our_text(name, tmp_path):
    run, documents = greedy(name), ["The council met on Monday, and voted to close the old library in June."]
    with llama_server.serving(run.export(tmp_path, "gguf"), 256) as address:
        theirs = transformers.AutoTokenizer.from_pretrained(name)
        for text in AWKWARD:
            assert post(address, "/tokenize", content=text)["tokens"] == theirs.encode(
                text, add_special_tokens=False
            )
        assert through(address, run, documents) == [run.summarize(documents)[0].summary]


def test_from_documents_to_a_student_in_llama_cpp(folders, files, call, tmp_path):
    """The manual's walk, on tiny models."""
    learn = (train, "--config", "causal_lm", f"--set=model.pretrained={folders['llama']}")
    learn += (
        "--set=monitor.bertscore_model=none",
        "--set=model.lora_rank=none",
        "--set=train.learning_rate=1e-2",
    )
    known = support.write_rows(tmp_path / "known.jsonl", support.rows(60, seed=2))
    assert call(*learn, f"--set=data.train={known}", "--run-dir", tmp_path / "teacher")[0] == 0
    documents = support.write_rows(tmp_path / "documents.jsonl", [{"document": each} for each in DOCUMENTS])
    taught, student = tmp_path / "taught.csv", tmp_path / "student"
    with llama_server.serving(tfs.load_run(tmp_path / "teacher").export(tmp_path, "gguf"), 256, 2) as teacher:
        assert call(summarize, teacher, documents, "--out", taught, "--set=decode.max_length=20")[0] == 0
        rows = list(csv.DictReader(taught.read_text("utf-8-sig").splitlines(True)))
        code, _, messages = call(*learn, f"--set=data.train={taught}", "--run-dir", student)
        assert code == 0 and f"20 rows read, {sum(not row['doubts'] for row in rows)} kept" in messages
        code, out, _ = call(
            compare, teacher, student, "--data", files["validation"], "--set=decode.max_length=20"
        )
        assert code == 0 and teacher in out
    code, _, messages = call(export, student, "--format", "gguf", "--out", tmp_path / "out")
    assert code == 0 and re.search(r"on (\d+) validation rows: \1 texts are the same", messages)
    assert 'FROM "./model.gguf"' in (tmp_path / "out/Modelfile").read_text()
    run = tfs.load_run(student)
    with llama_server.serving(tmp_path / "out/model.gguf", 256) as address:
        same = map(
            str.__eq__, through(address, run, DOCUMENTS), (each.summary for each in run.summarize(DOCUMENTS))
        )
        assert sum(same) >= 19
