"""Against the real llama.cpp: our GGUF files, and the way from no summaries to a model that it runs."""

import csv
import json
import re
import shutil
import urllib.request

import pytest
import tokenizers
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


STRETCHED = {"factor": 4.0, "original_max_position_embeddings": 8, "rope_theta": 500.0}
ARCHITECTURES = {
    "llama": {
        "rope_parameters": {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
        | STRETCHED
    },
    "qwen2": {},
    "qwen3": {"head_dim": 16},
    "smollm3": {"num_hidden_layers": 4, "pad_token_id": 0},
    "gemma3_text": {
        **{"num_hidden_layers": 6, "head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 5},
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
}


def save_random_model(folder, kind, vocabulary=support.VOCABULARY):
    torch = pytest.importorskip("torch")
    options = support.ARCHITECTURES["llama"] | {"bos_token_id": 0, "eos_token_id": 1} | ARCHITECTURES[kind]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=vocabulary, **options)
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for tensor in model.parameters():
        tensor += 0.2 * torch.randn_like(tensor)
    model.save_pretrained(folder)
    support.write_tokenizer(folder, kind)
    return lambda ids: model(torch.tensor([ids])).logits[0, -1].log_softmax(0).tolist()


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_each_architecture_has_the_probabilities_of_transformers(kind, tmp_path):
    expected, ids = save_random_model(tmp_path / "model", kind), list(range(40, 70))
    with llama_server.serving(greedy(tmp_path / "model").export(tmp_path, "gguf"), 256) as address:
        reply = post(address, "/completion", prompt=ids, n_predict=1, n_probs=10, temperature=0)
    found = {each["id"]: each["logprob"] for each in reply["completion_probabilities"][0]["top_logprobs"]}
    assert len(found) == 10 and found == pytest.approx(
        {each: expected(ids)[each] for each in found}, abs=0.03
    )


def test_a_tokenizer_like_gemmas_gives_our_ids(tmp_path):
    """It joins characters, with a mark for each space, and spells unknown ones as bytes."""
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.normalizer = tokenizers.normalizers.Replace(" ", "▁")
    reserved = ["<|turn|>", "<|end|>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=400, special_tokens=reserved, show_progress=False)
    backend.train_from_iterator([*DOCUMENTS, *AWKWARD[:2] * 20], trainer)
    description = json.loads(backend.to_str())
    description["added_tokens"][2:], description["model"]["byte_fallback"] = [], True
    backend = tokenizers.Tokenizer.from_str(json.dumps(description))
    save_random_model(tmp_path / "model", "gemma3_text", 400)
    backend.save(str(tmp_path / "model/tokenizer.json"))
    with llama_server.serving(greedy(tmp_path / "model").export(tmp_path, "gguf"), 256) as address:
        for text in [*AWKWARD, *DOCUMENTS[:3]]:
            assert post(address, "/tokenize", content=text)["tokens"] == backend.encode(text).ids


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
