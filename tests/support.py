"""Generated data, tiny models and configs for the tests."""

import dataclasses
import functools
import json
import os
import random
import re
import string
from pathlib import Path

import numpy as np
import tokenizers
from safetensors.numpy import save_file
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from tf_summarizer.config import (
    VAE,
    CausalLM,
    Config,
    Data,
    Decode,
    Dialog,
    DraftRefine,
    Extractive,
    Meta,
    Monitor,
    PreSumm,
    ReviewGenerator,
    Seq2Seq,
    Size,
    Train,
)
from tf_summarizer.config.overrides import override
from tf_summarizer.data.batching import pad

WORDS = "red green blue river stone cloud tiger apple north south glass paper music water light night".split()  # noqa: SIM905
VOCABULARY = 128
LABELS = dict(enumerate(["CONTRADICTION", "NEUTRAL", "ENTAILMENT"]))
UNOPTIMIZED = "TESTS_WITHOUT_GRAPH_OPTIMIZER"
ARCHITECTURES = {
    "bert": {
        **{"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48, "num_hidden_layers": 1},
        **{"max_position_embeddings": 80, "type_vocab_size": 2},
    },
    "t5": {
        **{
            "d_model": 32,
            "d_kv": 8,
            "num_heads": 2,
            "d_ff": 48,
            "num_layers": 1,
            "decoder_start_token_id": 0,
        },
        "task_specific_params": {"summarization": {"prefix": "north ", "num_beams": 2, "max_length": 21}},
    },
    "gpt2": {"n_embd": 32, "n_head": 2, "n_layer": 1, "n_inner": 48, "n_positions": 80},
    "llama": {
        **{"hidden_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 48},
        **{"num_hidden_layers": 2, "max_position_embeddings": 300, "tie_word_embeddings": True},
    },
    "bart": {
        **{"d_model": 32, "max_position_embeddings": 80, "encoder_layers": 1, "decoder_layers": 1},
        **{
            "encoder_attention_heads": 2,
            "decoder_attention_heads": 2,
            "encoder_ffn_dim": 48,
            "decoder_ffn_dim": 48,
        },
        **{"decoder_start_token_id": 2, "forced_bos_token_id": 0, "forced_eos_token_id": 2},
    },
}
CHAT_TEMPLATE = (
    "{% for turn in messages %}<|turn|>{{ turn.role[0] }}\n{{ turn.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>a\n{% endif %}"
)
# Each family joins the contract test with one entry here.
FAMILIES = {
    "seq2seq": lambda folders: Seq2Seq(pretrained=folders["t5"], dropout=0.3),
    "causal_lm": lambda folders: CausalLM(
        pretrained=folders["llama"], dropout=0.3, lora_rank=4, prompt="north {document}"
    ),
    "draft_refine": lambda folders: DraftRefine(pretrained=folders["bert"], dropout=0.3, decoder_layers=1),
    "extractive": lambda folders: Extractive(pretrained=folders["bert"], dropout=0.3, head_layers=1),
    "presumm": lambda folders: PreSumm(
        pretrained=folders["bert"], dropout=0.3, decoder_layers=1, topics=4, split_topics=True
    ),
    "meta": lambda folders: Meta(
        pretrained=folders["t5"],
        dropout=0.3,
        adapter_size=16,
        support_size=2,
        query_size=2,
        inner_steps=2,
        validation_steps=2,
    ),
    "vae": lambda folders: VAE(
        pretrained=folders["bert"],
        decoder=folders["gpt2"],
        dropout=0.3,
        latent_size=8,
        beta_zero=0.0,
        free_bits=0.1,
        mask_rate=0.2,
        importance_samples=2,
    ),
    # The push couples a micro-batch's examples, so it has a test of its own.
    "dialog": lambda folders: Dialog(
        pretrained=folders["bert"], decoder=folders["gpt2"], dropout=0.3, latent_size=8, push_weight=0.0
    ),
    "review": lambda folders: ReviewGenerator(
        size=Size(width=32, vocabulary=320), dropout=0.3, vector_size=8, vector_epochs=0.8
    ),
    "example": lambda folders: example_family()(size=Size(vocabulary=320), units=32, dropout=0.3),
}


def apply_optimizer_setting():
    """It is in the environment, since a run that two processes share must be computed alike in both."""
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": UNOPTIMIZED in os.environ})


def example_source():
    """The family that the manual shows."""
    page = (Path(__file__).parent.parent / "docs/architecture.md").read_text("utf-8")
    return re.search(r"(?s)```python\n(.*?)```", page)[1]


@functools.cache
def example_family():
    names = {"__name__": __name__}
    exec(example_source(), names)
    return names["GruSummarizer"]


def rows(count, seed=0):
    """Documents of uneven length, each summarized by its first few words."""
    generator = random.Random(seed)
    made = []
    for index in range(count):
        words = generator.choices(WORDS, k=generator.randint(8, 30))
        document = " ".join(words[:6]) + " . " + " ".join(words[6:]) + " ."
        made.append(
            {"id": f"r{index}", "document": document, "summary": " ".join(words[: generator.randint(2, 6)])}
        )
    return made


def rows_for(family, count, seed=0):
    """The same rows, as the family's reader wants them."""
    made = rows(count, seed)
    if family == "vae":
        return [{"text": row["summary"]} for row in made]
    if family == "review":
        return [
            {"user": f"u{index % 4}", "item": f"i{index % 5}", "text": row["summary"]}
            for index, row in enumerate(made)
        ]
    for index, row in enumerate(made):
        first, second = row["document"].split(" . ")
        if family == "dialog":
            row["document"] = [first, second]
        elif family == "extractive" and index % 2:
            row["document"] = f"{second} {first} ."
    return made


def write_rows(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    return str(path)


def config(family, folders, files, *overrides):
    base = Config(
        model=FAMILIES[family](folders),
        data=Data(**files, max_source_length=72, max_target_length=64),
        train=Train(
            batch_size=2,
            learning_rate=3e-3,
            precision="float32",
            deterministic=True,
            log_every=2,
            eval_every=3,
        ),
        monitor=Monitor(bertscore_model=None),
        decode=Decode(max_length=8, beam_size=2),
    )
    return override(base, overrides)


def new_task(settings, records=None):
    from tf_summarizer.evaluation.bertscore import scorer_for
    from tf_summarizer.families.registry import make_task, spec_of
    from tf_summarizer.fitting.first_weights import initialize
    from tf_summarizer.fitting.rewards import text_reward
    from tf_summarizer.fitting.settings import settle

    records = records or rows(10)
    spec = spec_of(settings.model)
    pretrained = spec.fitted_to_data(spec.backbone(records), settings, records, records)
    task = make_task(settle(settings, pretrained)[0], pretrained)
    initialize(task)
    if getattr(task.options, "policy_weight", 0):
        scorer = scorer_for(settings.monitor, [])
        task.reward = text_reward(
            task.options.reward, task.target_tokenizer.decode, scorer, settings.data.language
        )
    return task


def predict(task, records, decode=None, attention=False, **keys):
    """Results from the task's present weights."""
    from tf_summarizer.families.registry import make_summarizer
    from tf_summarizer.fitting.settings import settle

    config = dataclasses.replace(
        task.config, decode=dataclasses.replace(decode or task.config.decode, **keys)
    )
    summarizer = make_summarizer(task).with_decode(settle(config, task.pretrained)[0].decode)
    return summarizer.summarize(records, attention=attention)


def run_of(task):
    """A model with no directory, as a published one is."""
    from tf_summarizer.families.registry import make_summarizer
    from tf_summarizer.runs.loading import Loaded
    from tf_summarizer.runs.run import Run

    return Run(Loaded(make_summarizer(task), task.pretrained.label, task.pretrained, task))


def validate(task, source):
    """The monitor's metrics for the task's present weights. Its warnings go to the screen."""
    from tf_summarizer.data.reading import read_records
    from tf_summarizer.fitting.open_run import OpenRun
    from tf_summarizer.fitting.validation import Validation
    from tf_summarizer.runtime.console import on_screen

    run = OpenRun(task, run_of(task).summarizer, None, None, {})
    with on_screen():
        return Validation(run, read_records(source))(1, lambda _: None)[0]


def started_from(settings, records):
    """The task of a new run, with whatever weights it takes from an earlier one."""
    from tf_summarizer.families.registry import make_task
    from tf_summarizer.fitting.first_weights import initialize
    from tf_summarizer.fitting.settings import settle
    from tf_summarizer.fitting.warm_start import warm_start

    start = warm_start(settings, records, records)
    task = make_task(settle(settings, start.pretrained)[0], start.pretrained)
    initialize(task, start.inherited())
    return task


def edit_json(file, **changes):
    file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | changes))


def main_stage(task, examples=()):
    return task.stages(examples, np.ones(len(examples)), 8)[-1]


def write_tokenizer(folder, kind):
    letters = string.ascii_lowercase + ".,-'()<>/[]"
    if kind == "t5":
        markers = {"pad": "<pad>", "eos": "</s>", "unk": "<unk>"}
        pieces = [(piece, 0.0) for piece in markers.values()] + [(f"▁{word}", -2.0) for word in WORDS]
        backend = tokenizers.Tokenizer(
            models.Unigram(pieces + [(letter, -5.0) for letter in "▁" + letters], 2)
        )
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        template = "$A </s>"
    elif kind in ("llama", "qwen2", "qwen3", "smollm3", "gemma3_text"):
        markers, template = {"bos": "<|turn|>", "eos": "<|end|>"}, "$A"
        backend = tokenizers.Tokenizer(models.BPE())
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder = decoders.ByteLevel()
        trainer = tokenizers.trainers.BpeTrainer(vocab_size=VOCABULARY - 3, show_progress=False)
        backend.train_from_iterator([" ".join(["", *WORDS] * 9), letters + "|S:\n"], trainer)
        (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    else:
        markers = {"cls": "[CLS]", "pad": "[PAD]", "sep": "[SEP]", "unk": "[UNK]", "mask": "[MASK]"}
        pieces = [
            *markers.values(),
            "[unused0]",
            *WORDS,
            *letters,
            *(f"##{letter}" for letter in letters[:26]),
        ]
        vocabulary = {piece: index for index, piece in enumerate(pieces)}
        backend = tokenizers.Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
        backend.normalizer, backend.pre_tokenizer = (
            normalizers.BertNormalizer(),
            pre_tokenizers.BertPreTokenizer(),
        )
        template = "[CLS] $A [SEP]"
    backend.add_special_tokens(list(markers.values()))
    special = [(piece, backend.token_to_id(piece)) for piece in markers.values()]
    backend.post_processor = processors.TemplateProcessing(single=template, special_tokens=special)
    backend.save(str(folder / "tokenizer.json"))
    settings = {f"{role}_token": piece for role, piece in markers.items()}
    settings |= {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": 80}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def write_model(folder, kind, **changes):
    """Random weights in Hugging Face's layout. The parity tests use files that transformers wrote instead."""
    from tf_summarizer.models.backbones.bart import Bart
    from tf_summarizer.models.backbones.bert import Bert
    from tf_summarizer.models.backbones.gpt2 import Gpt2
    from tf_summarizer.models.backbones.llama import Llama
    from tf_summarizer.models.backbones.t5 import T5
    from tf_summarizer.models.roles import randomize

    folder.mkdir(parents=True)
    architecture = {"model_type": kind, "vocab_size": VOCABULARY, **ARCHITECTURES[kind], **changes}
    (folder / "config.json").write_text(json.dumps(architecture))
    write_tokenizer(folder, kind)
    model = (
        Bert("encoder", architecture)
        if kind == "bert"
        else {"t5": T5, "bart": Bart, "gpt2": Gpt2, "llama": Llama}[kind](architecture)
    )
    randomize(model.weights, 0)
    naming, tensors = model.naming(), {}
    for variable in model.weights:
        name, is_kernel = naming.their_name(variable), variable.name.endswith("kernel")
        values = variable.numpy() * (25 if variable.name.endswith("words.table") else 1)
        if name in tensors:
            values = np.concatenate([tensors[name], values], -1)
        tensors[name] = np.ascontiguousarray(values.T if is_kernel and not naming.fused else values)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return str(folder)


def snapshot(run):
    """Every tensor of the last and best checkpoints, and the metrics without their timings."""
    import tensorflow as tf

    from tf_summarizer.training.checkpoints import saved_steps

    state = {}
    for folder, steps in (
        ("checkpoints", saved_steps(run / "checkpoints")[-1:]),
        ("best", saved_steps(run / "best")),
    ):
        for step in steps:
            reader = tf.train.load_checkpoint(str(run / folder / f"ckpt-{step}"))
            for key in reader.get_variable_to_shape_map():
                if key.startswith(("weights", "optimizer", "state")):
                    state[f"{folder}/{step}/{key}"] = np.asarray(reader.get_tensor(key)).tobytes()
    state["metrics"] = [
        {name: value for name, value in row.items() if name not in ("time", "tokens_per_second")}
        for row in metrics(run)
    ]
    state["predictions"] = {
        file.name: file.read_text("utf-8") for file in (run / "predictions").glob("*.jsonl")
    }
    return state


def differences(first, second):
    first, second = snapshot(first), snapshot(second)
    return sorted(name for name in first.keys() | second.keys() if first.get(name) != second.get(name))


def metrics(run, split=None):
    logged = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return [row for row in logged if split in (None, row["split"])]


def batch_of(examples, seed=0):
    import tensorflow as tf

    fields = {name: tf.constant(pad([example[name] for example in examples])) for name in examples[0]}
    return fields | {"seed": tf.range(len(examples)) + seed}


def assert_steps_equal_teacher_forcing(model, source, start, target):
    """Two beams that trade places at each step must both follow the whole-sequence pass."""
    import tensorflow as tf

    from tf_summarizer.runtime.context import Context

    texts = [target, tf.reverse(target, [1])]
    expected = np.stack([model({"source": source, "target": text}) for text in texts], 1)
    cache, parents = model.start(start, 2, 0, Context()), tf.constant([[1, 0]] * len(target))
    for position in range(target.shape[1]):
        order = 1 - 2 * (position % 2)
        logits, cache = model.step(
            tf.stack(texts[::order], 1), parents, tf.constant(position), cache, Context()
        )
        np.testing.assert_allclose(
            np.reshape(logits, (len(target), 2, -1)), expected[:, ::order, position], atol=1e-4
        )


def write_splits(root, **splits):
    return {name: write_rows(root / f"{name}.jsonl", own) for name, own in splits.items()}
