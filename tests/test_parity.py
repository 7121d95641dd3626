"""Our backbones and search beside PyTorch transformers, on files that transformers wrote."""

import dataclasses
import json

import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file, save_file

import tf_summarizer as tfs
from tests import support, toy
from tf_summarizer.config import Config, Data, Seq2Seq
from tf_summarizer.data.batching import pad
from tf_summarizer.decoding.rules import Settings
from tf_summarizer.models.backbones.bert import Bert
from tf_summarizer.models.backbones.gpt2 import Gpt2
from tf_summarizer.models.weights import import_weights
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.model_types import MODEL_TYPES
from tf_summarizer.runtime.context import Context

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TWO_LAYERS = {"num_hidden_layers": 2, "max_position_embeddings": 200}
BERT = support.ARCHITECTURES["bert"] | TWO_LAYERS
T5 = support.ARCHITECTURES["t5"] | {"num_layers": 2}
BART = support.ARCHITECTURES["bart"] | {
    "encoder_layers": 2,
    "decoder_layers": 2,
    "max_position_embeddings": 200,
}
LLAMA = support.ARCHITECTURES["llama"]
# Its window is far shorter than the prompts and the texts, and only its full layer's positions are scaled.
GEMMA = LLAMA | {
    "head_dim": 16,
    "query_pre_attn_scalar": 24,
    "sliding_window": 5,
    "sliding_window_pattern": 2,
}
GEMMA |= {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "pad_token_id": None}
STRETCHED = {"factor": 4.0, "rope_theta": 500.0, "original_max_position_embeddings": 75}
TINY = {
    "bert": ("bert", BERT),
    "roberta": ("roberta", BERT),
    "xlm-roberta": ("xlm-roberta", BERT),
    "distilbert": ("distilbert", {"dim": 32, "n_heads": 2, "hidden_dim": 48, "n_layers": 2}),
    "t5": ("t5", T5),
    "flan-t5": ("t5", T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    "gated t5": ("t5", T5 | {"feed_forward_proj": "gated-gelu"}),
    "untied t5": ("t5", T5 | {"tie_word_embeddings": False}),
    "unscaled t5": ("t5", T5 | {"tie_word_embeddings": False}),
    "bart": ("bart", BART | {"scale_embedding": True}),
    "untied bart": ("bart", BART | {"tie_word_embeddings": False}),
    "gpt2": ("gpt2", support.ARCHITECTURES["gpt2"] | {"n_layer": 2, "n_positions": 200}),
    "mt5": ("mt5", T5),
    "pegasus": (
        "pegasus",
        BART | {"scale_embedding": True, "decoder_start_token_id": 0, "activation_function": "swish"},
    ),
    "fast gelu": ("bart", BART | {"activation_function": "gelu_fast"}),
    "untied gpt2": (
        "gpt2",
        support.ARCHITECTURES["gpt2"]
        | {"n_positions": 200, "tie_word_embeddings": False, "activation_function": "gelu_pytorch_tanh"},
    ),
    "llama": ("llama", LLAMA),
    "biased llama": ("llama", LLAMA | {"attention_bias": True, "head_dim": 16, "tie_word_embeddings": False}),
    "qwen2": ("qwen2", LLAMA),
    "qwen3": ("qwen3", LLAMA | {"head_dim": 16}),
    "smollm3": ("smollm3", LLAMA | {"no_rope_layer_interval": 2, "pad_token_id": None, "eos_token_id": None}),
    "gemma3": ("gemma3_text", GEMMA),
    "linear": (
        "llama",
        LLAMA | {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 500.0}},
    ),
    "yarn": ("qwen2", LLAMA | {"rope_parameters": {"rope_type": "yarn", **STRETCHED}}),
    "llama3": (
        "llama",
        LLAMA
        | {
            "rope_parameters": {
                "rope_type": "llama3",
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                **STRETCHED,
            }
        },
    ),
}
# For each model type, its config's keys for the number of layers and for the feed-forward size.
SIZE_KEYS = {
    **dict.fromkeys(("bert", "roberta", "xlm-roberta"), ("num_hidden_layers", "intermediate_size")),
    "distilbert": ("n_layers", "hidden_dim"),
    "t5": ("num_layers", "d_ff"),
    "bart": ("decoder_layers", "decoder_ffn_dim"),
    "gpt2": ("n_layer", "n_inner"),
    "llama": ("num_hidden_layers", "intermediate_size"),
}
TEXTS = [
    "Heavy rain closed the river road on Monday, and the town's two schools stayed shut. " * 9,
    "A café opened.",
]


def tiny(name, folder):
    kind, options = TINY[name]
    options = dict(options)
    generation = {
        key: options.pop(key) for key in ("forced_bos_token_id", "forced_eos_token_id") if key in options
    }
    config = transformers.AutoConfig.for_model(kind, vocab_size=support.VOCABULARY, **options)
    torch.manual_seed(0)
    family = (
        transformers.AutoModelForMaskedLM
        if MODEL_TYPES[kind].kind == "encoder"
        else transformers.AutoModelForSeq2SeqLM
    )
    model = (
        (transformers.AutoModelForCausalLM if MODEL_TYPES[kind].kind in ("decoder", "causal") else family)
        .from_config(config)
        .eval()
    )
    # Transformers 5 ties every new T5, but keeps a loaded one's own output layer.
    if name in ("flan-t5", "untied t5", "mt5"):
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight))
    with torch.no_grad():
        for tensor in (tensor for tensor in model.parameters() if tensor.requires_grad):
            tensor += 0.2 * torch.randn_like(tensor)
        if kind == "gemma3_text":  # or it would only ever repeat its last token
            model.model.embed_tokens.weight *= 0.1
        if kind == "bart":
            model.final_logits_bias += torch.randn_like(model.final_logits_bias)
            model.final_logits_bias[0, 2] += 2  # so that texts end at many lengths
            model.generation_config.update(**generation)
    model.save_pretrained(folder)
    support.write_tokenizer(folder, kind)
    return model


def inputs(ids):
    return {
        "input_ids": torch.tensor(np.where(ids < 0, 1, ids)).long(),
        "attention_mask": torch.tensor(ids >= 0),
    }


def assert_close(ours, theirs, real):
    ours, theirs = np.reshape(ours, theirs.shape)[real], theirs.detach().numpy()[real]
    assert np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max()


def check_encoder(name, reference):
    pretrained = fetch(str(name), "encoder", "this test")
    encoder = Bert("encoder", pretrained.architecture)
    import_weights(encoder.weights, encoder.naming(), pretrained)
    ids = pad([text.ids for text in pretrained.tokenizer.encode(TEXTS, 190)])
    assert_close(
        encoder(tf.constant(ids), ctx=Context()), reference(**inputs(ids)).last_hidden_state, ids >= 0
    )
    return pretrained.tokenizer


def check_logits(name, reference):
    run = tfs.load_pretrained(name)
    source = pad([text.ids for text in run.task.tokenizer.encode(TEXTS, 190)])
    target = source[::-1, :150].copy()
    theirs = reference(**inputs(source), decoder_input_ids=inputs(target)["input_ids"]).logits
    assert_close(run.model({"source": source, "target": target}), theirs, target >= 0)
    return run


def check_gpt2(name, reference):
    pretrained = fetch(str(name), "decoder", "this test")
    model = Gpt2(pretrained.architecture)
    import_weights(model.weights, model.naming(), pretrained)
    ids = pad([text.ids for text in pretrained.tokenizer.encode(TEXTS, 190)])
    states = model.teacher_force(tf.zeros([2, 1]), tf.constant(ids), Context())
    assert_close(model.logits(states, Context()), reference(**inputs(ids)).logits, ids >= 0)


def check_language_model(name, reference):
    """Prompts of two lengths share a batch here, and are read one at a time there."""
    run = tfs.load_pretrained(name, overrides=["data.max_source_length=60", "data.max_target_length=40"])
    sources = [np.random.default_rng(size).integers(5, 100, size).astype(np.int32) for size in (60, 7)]
    target = pad([np.int32([0, *ids[::-1][:30]]) for ids in sources])
    ours = run.model({"source": pad(sources), "target": target}).numpy()
    for logits, source, text in zip(ours, sources, target, strict=True):
        theirs = reference(torch.tensor([[*source, *text[text >= 0][1:]]])).logits[0, len(source) - 1 :]
        assert_close(logits[text >= 0], theirs, np.ones(len(theirs), bool))
    return run


def check(folder, reference):
    kind = reference.config.model_type
    if MODEL_TYPES[kind].kind == "encoder":
        check_encoder(folder, reference.base_model)
    elif MODEL_TYPES[kind].kind == "encoder_decoder":
        check_logits(folder, reference)
    else:
        check_language_model(folder, reference)
    if kind == "gpt2":
        check_gpt2(folder, reference)


@pytest.mark.parametrize("name", [name for name in TINY if name != "untied bart"])
def test_outputs(name, tmp_path):
    check(tmp_path, tiny(name, tmp_path))


@pytest.mark.parametrize("name", ["qwen3", "smollm3", "gemma3"])
def test_cached_steps_equal_the_whole_pass(name, tmp_path):
    tiny(name, tmp_path)
    source = tf.constant(pad([np.arange(5, 17, dtype=np.int32), np.int32([9, 8, 7])]))
    target = tf.constant(np.random.default_rng(0).integers(5, 100, (2, 8), np.int32))
    support.assert_steps_equal_teacher_forcing(tfs.load_pretrained(tmp_path).model, source, source, target)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("smollm3", {"no_rope_layer_interval": 2}),
        ("gemma3", {"sliding_window_pattern": 2, "rope_scaling": GEMMA["rope_scaling"]}),
    ],
)
def test_a_config_from_an_older_transformers(name, keys, tmp_path):
    """It leaves out what is a default, and has patterns in place of lists."""
    reference, file = tiny(name, tmp_path), tmp_path / "config.json"
    newer = ("layer_types", "no_rope_layers", "rope_parameters", "tie_word_embeddings", "hidden_activation")
    config = {key: value for key, value in json.loads(file.read_bytes()).items() if key not in newer}
    file.write_text(json.dumps(config | keys))
    check(tmp_path, reference)


def test_a_bart_with_its_own_output_layer(tmp_path):
    reference = tiny("untied bart", tmp_path)
    with torch.no_grad():
        for stack in (reference.model.encoder, reference.model.decoder):
            stack.embed_tokens.weight.copy_(reference.model.shared.weight)
    reference.save_pretrained(tmp_path)
    check(tmp_path, reference)


def test_a_bart_with_a_word_table_for_each_stack_is_refused(tmp_path):
    tiny("untied bart", tmp_path)
    with pytest.raises(tfs.InputError, match=r"has its own encoder\.embed_tokens"):
        tfs.load_pretrained(tmp_path)


@pytest.mark.parametrize("name", ["bert", "distilbert", "roberta", "xlm-roberta", "gpt2"])
def test_a_model_saved_without_its_head(name, tmp_path):
    """Its tensors' names lack the prefix that a model with a head gives them."""
    reference = tiny(name, tmp_path)
    reference.base_model.save_pretrained(tmp_path)
    check(tmp_path, reference)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("bert", "float16"), ("flan-t5", "float32"), ("bart", "bfloat16"), ("gpt2", "bfloat16")],
)
def test_sharded_and_half_precision_files(name, dtype, tmp_path):
    reference = tiny(name, tmp_path).to(getattr(torch, dtype))
    (tmp_path / "model.safetensors").unlink()
    reference.save_pretrained(tmp_path, max_shard_size="20KB")
    shards = sorted(tmp_path.glob("*.safetensors"))
    assert len(shards) > 1
    check(tmp_path, reference.float())
    shards[-1].unlink()
    with pytest.raises(tfs.InputError, match="safetensors"):
        check(tmp_path, reference)


@pytest.mark.parametrize("name", SIZE_KEYS)
def test_weights_that_do_not_fit_their_config_are_refused(name, tmp_path):
    reference, (layers, inner) = tiny(name, tmp_path), SIZE_KEYS[name]
    config, weights = tmp_path / "config.json", tmp_path / "model.safetensors"
    settings, tensors = json.loads(config.read_bytes()), load_file(weights)
    lost = max(key for key in tensors if ".1." in key)
    for changes, stored, message in [
        ({layers: 3}, tensors, r"has no tensor \S+\.2\."),
        ({layers: 1}, tensors, r"no place for, such as \S+\.1\."),
        ({inner: 64}, tensors, r"has shape .*48.* implies .*64"),
        (
            {},
            {key: tensors[key] for key in tensors.keys() - {lost}},
            f"has no tensor .*{lost.partition('.1.')[2]}",
        ),
        ({}, tensors | {"encoder.extra": np.ones(1)}, r"no place for, such as encoder\.extra"),
    ]:
        config.write_text(json.dumps(settings | changes))
        save_file(stored, weights)
        with pytest.raises(tfs.InputError, match=message):
            check(tmp_path, reference)


@pytest.mark.parametrize(
    ("name", "stop", "xla"),
    [("t5", True, False), ("flan-t5", "never", False), ("bart", False, False), ("t5", False, True)],
)
def test_logits_and_generated_ids(name, stop, xla, tmp_path):
    reference = tiny(name, tmp_path)
    task = check_logits(tmp_path, reference).task
    source = pad([example["source"] for example in task.encode(support.rows(16))])
    theirs = reference.generate(
        **inputs(source),
        **{
            "num_beams": 3,
            "min_length": 4,
            "max_length": 15,
            "no_repeat_ngram_size": 2,
            "length_penalty": 1.5,
        },
        early_stopping=stop,
        suppress_tokens=list(task.special_tokens.reserved),
    ).tolist()
    settings = {
        "beam_size": 3,
        "min_length": 3,
        "max_length": 14,
        "no_repeat_ngram_size": 2,
        "length_penalty": 1.5,
    }
    stop = {True: "full", False: "likely", "never": "exact"}[stop]
    decode = dataclasses.replace(task.config.decode, **settings, beam_stop=stop, xla=xla)
    ours = task.searcher.traced(Settings.of(decode))(
        source, np.full(16, 99, np.int32), np.zeros(16, np.int32)
    ).tokens.numpy()
    ours = [row[row >= 0].tolist() for row in ours]
    # Their rows are padded after the end marker, which BART also starts with.
    end = reference.generation_config.eos_token_id
    assert ours == [row[: row.index(end, 1) + 1] if end in row[1:] else row for row in theirs]
    assert len(set(map(tuple, ours))) > 1


@pytest.mark.parametrize("name", ["flan-t5", "unscaled t5", "bart"])
def test_smoothed_loss_and_gradient_norm(name, tmp_path):
    reference = tiny(name, tmp_path).double()
    config = Config(model=Seq2Seq(pretrained=str(tmp_path), dropout=0), data=Data(max_source_length=64))
    config = dataclasses.replace(config, train=dataclasses.replace(config.train, label_smoothing=0.1))
    trainer = toy.trainer(lambda task: task.encode(support.rows(4)), make=lambda: support.new_task(config))
    fields = trainer.feed.replica_batches(0)[0]["fields"]
    target = fields["target"]
    logits = reference(
        **inputs(fields["source"]), decoder_input_ids=inputs(target[:, :-1])["input_ids"]
    ).logits
    loss = torch.nn.functional.cross_entropy(
        logits.transpose(1, 2), torch.tensor(target[:, 1:]).long(), ignore_index=-1, label_smoothing=0.1
    )
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(reference.parameters(), 1)
    (ours,) = trainer.steps(1)
    assert (ours["loss"], ours["gradient_norm"]) == pytest.approx((loss.item(), norm.item()), rel=1e-4)


TRICKY = ["no\u00a0break, wide\u3000space", "naïve café, Ångström", "  two  spaces\nand a line", "今天下雨"]


def check_tokenizer(name, tokenizer):
    theirs = transformers.AutoTokenizer.from_pretrained(name)(TRICKY + TEXTS)["input_ids"]
    assert [text.ids.tolist() for text in tokenizer.encode(TRICKY + TEXTS, 999)] == theirs
    if not tokenizer.is_wordpiece:
        (spaced,) = tokenizer.split(["it ended . why , he said ? they did n't , it 's so"])
        assert (
            tokenizer.decode(spaced)
            == transformers.AutoTokenizer.from_pretrained(name).decode(spaced).strip()
        )
    (literal,) = tokenizer.split(["stop </s> <s> [SEP] [MASK] <mask> <pad> <extra_id_0> here"])
    assert not (tokenizer.special - {tokenizer.unknown}) & set(literal)
    assert tokenizer.decode(literal).lower().endswith("here")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-uncased",
        "distilbert/distilbert-base-uncased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
    ],
)
def test_published_encoders(name):
    check_tokenizer(name, check_encoder(name, transformers.AutoModel.from_pretrained(name)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small", "facebook/bart-base"])
def test_published_summarizers(name):
    run = check_logits(name, transformers.AutoModelForSeq2SeqLM.from_pretrained(name))
    check_tokenizer(name, run.task.tokenizer)
    if "t5" in name:
        decode = run.config.decode
        assert (run.task.prompter.template, decode.beam_size, decode.min_length, decode.max_length) == (
            "summarize: {document}",
            4,
            29,
            199,
        )


@pytest.mark.parametrize(
    ("name", "layer", "options"),
    [
        ("tiny", 1, {}),
        ("tiny", 2, {"idf": True}),
        pytest.param("sentence-transformers/all-MiniLM-L6-v2", 6, {}, marks=pytest.mark.slow),
        pytest.param("distilbert-base-uncased", 5, {"rescale": True}, marks=pytest.mark.slow),
        pytest.param("roberta-base", 10, {"idf": True, "rescale": True}, marks=pytest.mark.slow),
    ],
)
def test_bertscore_equals_the_package(name, layer, options, tmp_path):
    bert_score = pytest.importorskip("bert_score")
    if name == "tiny":
        tiny("bert", tmp_path)
        name = str(tmp_path)
    rows = support.rows(6)
    # Each text fits the window: the package would cut a longer one, which we read whole.
    candidates = [row["summary"] for row in rows] + [TEXTS[0][:50]]
    references = [[row["document"], rows[0]["summary"] + " stone"] for row in rows] + [
        [TEXTS[1], TEXTS[0][20:80]]
    ]
    flat = [text for texts in references for text in texts]
    reference = bert_score.BERTScorer(
        name,
        layer,
        lang="en",
        idf="idf" in options,
        idf_sents=flat,
        nthreads=0,
        rescale_with_baseline="rescale" in options,
    )
    expected = 100 * reference.score(candidates, references)[2].mean().item()
    options = {f"bertscore_{key}": value for key, value in {**options, "layer": layer}.items()}
    for backend in ("native", "bert-score"):
        scores = tfs.score(candidates, references, name, bertscore_backend=backend, **options)
        assert scores["bertscore"] == pytest.approx(expected, abs=1e-2)
    assert tfs.score("", "a text", name, bertscore_backend="bert-score", **options)["bertscore"] == 0


@pytest.mark.slow
def test_published_gpt2():
    name = "distilbert/distilgpt2"
    check_gpt2(name, transformers.GPT2LMHeadModel.from_pretrained(name))
