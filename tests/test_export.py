import json
import os
import shutil
import subprocess
import sys

import pytest
import tensorflow as tf

import tf_summarizer as tfs
from tests import support
from tests.test_passages import planted
from tf_summarizer.cli import export
from tf_summarizer.cli.running import run_command

TEXTS = [
    "Red river stone. Green Apple-tiger, (north)!\r\nBlue café [SEP] </s> night.",
    " \u00a0",
    " ".join(f"{word.title()} paper {word} light." for word in support.WORDS * 2),
]
SERVE = """
import json, sys
sys.modules["tf_summarizer"] = None
import tensorflow as tf, tensorflow_text
texts, found, keys = json.loads(sys.stdin.read()), [], ("summary", "stop_reason", "unread_tokens")
for folder in sys.argv[1:]:
    model = tf.saved_model.load(folder)
    batches = [*([text] for text in texts), texts, []]
    outputs = [model.signatures["serving_default"](text=tf.constant(batch, tf.string)) for batch in batches]
    found.append([
        [summary.decode(), reason.decode(), int(unread)]
        for output in outputs
        for summary, reason, unread in zip(*(output[key].numpy() for key in keys))
    ])
print(json.dumps(found))
"""


def python(code, *arguments, **options):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def untrained(family, folders, files, *overrides):
    return support.run_of(support.new_task(support.config(family, folders, files, *overrides)))


def assert_served_alike(runs, folders, tmp_path):
    expected = [
        [[each.summary, each.stop_reason, each.unread_tokens] for each in run.summarize(TEXTS)] * 2
        for run in runs
    ]
    assert json.loads(python(SERVE, *folders, input=json.dumps(TEXTS), cwd=tmp_path).stdout) == expected
    assert all(rows[0][0] and rows[2][0] for rows in expected)


def test_a_saved_model_serves_without_the_package_or_the_run(trained, tmp_path, capsys):
    pytest.importorskip("tensorflow_text")
    copy = shutil.copytree(trained[1].path, tmp_path / "run")
    (tmp_path / "served/6").mkdir(parents=True)
    assert (
        run_command(export.main, [str(copy), "--format", "savedmodel", "--out", str(tmp_path / "served")])
        == 0
    )
    assert capsys.readouterr().out == f"{tmp_path / 'served/7'}\n"
    shutil.rmtree(copy)
    assert_served_alike([trained[1]], [tmp_path / "served/7"], tmp_path)


@pytest.mark.slow
def test_the_other_families_serve_their_own_summaries(folders, files, tmp_path):
    runs = [
        untrained("draft_refine", folders, files, "decode.refine_margin=0", "decode.min_length=4"),
        untrained(
            "presumm", folders, files, "model.copy=true", "model.adapter_size=4", "decode.min_length=4"
        ),
        untrained("extractive", folders, files, "model.head=iterative", "decode.num_sentences=2"),
        untrained("extractive", folders, files, "model.head=lstm", "decode.long_documents=truncate"),
    ]
    assert_served_alike(
        runs, [run.export(tmp_path / str(number)) for number, run in enumerate(runs)], tmp_path
    )


@pytest.mark.slow
@pytest.mark.parametrize("family", ["seq2seq", "extractive"])
def test_a_saved_model_takes_requests_where_only_some_rows_had_one(family, folders, files, tmp_path):
    task = support.new_task(support.config(family, folders, files))
    task.pretrained = task.pretrained.with_stats(needs_request=False)
    run, texts = support.run_of(task), [TEXTS[2], planted(0, 30)["document"], planted(1, 30)["document"]]
    requests = ["", "tiger", ""]
    model = tf.saved_model.load(str(run.export(tmp_path)))
    serve = model.signatures["serving_default"]
    found = serve(text=tf.constant(texts), request=tf.constant(requests))
    ours = [
        run.summarize(text, request=request or None)[0] for text, request in zip(texts, requests, strict=True)
    ]
    assert [text.decode() for text in found["summary"].numpy()] == [each.summary for each in ours]
    assert found["unread_tokens"].numpy().tolist() == [each.unread_tokens for each in ours]
    with pytest.raises(tf.errors.InvalidArgumentError, match="request is never cut"):
        serve(text=tf.constant(["red"]), request=tf.constant(["apple " * 80]))


@pytest.mark.parametrize("kind", ["t5", "bart"])
def test_pytorch_loads_the_export_and_writes_the_same_text(kind, folders, files, tmp_path):
    pytest.importorskip("torch")
    import transformers

    options = ["model.pretrained=none", 'model.size={"layers": 1, "width": 32}'] * (kind == "bart")
    run = untrained(
        "seq2seq",
        folders,
        files,
        *options,
        "decode.no_repeat_ngram_size=2",
        "decode.min_length=3",
        "decode.long_documents=truncate",
    )
    out = run.export(tmp_path / "out", "transformers")
    model, loading = transformers.AutoModelForSeq2SeqLM.from_pretrained(out, output_loading_info=True)
    assert not any(loading.values())
    tokenizer, texts = (
        transformers.AutoTokenizer.from_pretrained(out),
        [row["document"] for row in support.rows(4)] + TEXTS[2:],
    )
    prefix = model.config.task_specific_params["summarization"]["prefix"]
    inputs = tokenizer([prefix + text for text in texts], padding=True, truncation=True, return_tensors="pt")
    theirs = [
        text.strip() for text in tokenizer.batch_decode(model.generate(**inputs), skip_special_tokens=True)
    ]
    assert theirs == [result.summary for result in run.summarize(texts)] and all(theirs)
    assert [result.summary for result in tfs.load_pretrained(out).summarize(texts)] == theirs


@pytest.mark.parametrize(
    ("family", "options", "kind", "message"),
    [
        ("vae", [], "savedmodel", "cannot hold VAE"),
        ("seq2seq", ["decode.top_k=5"], "savedmodel", "sampling needs Python.*decode.top_k=0"),
        ("seq2seq", ["decode.long_documents=chunk"], "savedmodel", "long_documents=truncate"),
        ("presumm", [], "transformers", "no model like PreSumm"),
        ("meta", [], "transformers", "no place for adapters"),
        ("seq2seq", [], "onnx", "Choose from: savedmodel, transformers"),
    ],
)
def test_what_cannot_be_exported_says_why_and_writes_nothing(
    family, options, kind, message, folders, files, tmp_path
):
    with pytest.raises(tfs.InputError, match=message):
        untrained(family, folders, files, *options).export(tmp_path / "out", kind)
    assert not list(tmp_path.iterdir())


def test_an_export_replaces_nothing(trained, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(tfs.InputError, match="already exists"):
        trained[1].export(tmp_path, "transformers")
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.slow
def test_the_core_needs_neither_tensorflow_text_nor_a_clean_keras_setting(folders, files, tmp_path):
    code = """
import os, sys
import scipy.stats  # it would take a None in sys.modules for PyTorch itself
sys.modules["tensorflow_text"] = sys.modules["torch"] = None
import tf_summarizer as tfs
from tf_summarizer.config import load_config
keys = [f"model.pretrained={sys.argv[1]}", f"data.train={sys.argv[2]}"]
keys += ["train.max_steps=1", "monitor.bertscore_model=none"]
run = tfs.fit(load_config(None, keys), "run")
print(run.summarize("red river")[0].id, os.environ["TF_USE_LEGACY_KERAS"])
try:
    run.export("out")
except tfs.InputError as error:
    print(error)
"""
    lines = python(
        code, folders["t5"], files["train"], cwd=tmp_path, env=os.environ | {"TF_USE_LEGACY_KERAS": "1"}
    ).stdout.splitlines()
    assert lines[0] == "1 1" and lines[1].startswith("A SavedModel needs tensorflow-text")
