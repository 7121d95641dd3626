"""LoRA and its exports, beside PyTorch's transformers and PEFT."""

import json

import numpy as np
import pytest

import tf_summarizer as tfs
from tests import support, toy
from tests.test_parity import check, tiny, torch, transformers
from tf_summarizer.config import CausalLM, Config, Data, Decode, Seq2Seq

peft = pytest.importorskip("peft")
DOCUMENTS = [row["document"] for row in support.rows(6)]


def their_texts(model, tokenizer, prompt, **settings):
    texts = []
    for document in DOCUMENTS:
        text = prompt.replace("{document}", document)
        if tokenizer.chat_template:
            turns = [{"role": "user", "content": text}]
            ids = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")[
                "input_ids"
            ]
        else:
            ids = tokenizer(text, return_tensors="pt")["input_ids"]
        written = model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), **settings)[0]
        own = written if model.config.is_encoder_decoder else written[ids.shape[1] :]
        texts.append(tokenizer.decode(own, skip_special_tokens=True).strip())
    return texts


def with_lora(family, folder, **decode):
    """A run whose LoRA is far from its start."""
    config = Config(
        model=family(pretrained=str(folder), lora_rank=3),
        data=Data(max_source_length=120, max_target_length=16),
        decode=Decode(**{"max_length": 8, "min_length": 2, "beam_size": 1, **decode}),
    )
    run, random = support.run_of(support.new_task(config)), np.random.default_rng(0)
    for variable in run.model.trainable_weights:
        variable.assign(random.normal(0, 0.2, variable.shape))
    return run


@pytest.mark.parametrize(
    ("name", "family", "beams"),
    [
        ("llama", CausalLM, 3),
        ("flan-t5", Seq2Seq, 1),
        *(pytest.param(name, CausalLM, 1, marks=pytest.mark.slow) for name in ("gemma3", "qwen3", "smollm3")),
        pytest.param("pegasus", Seq2Seq, 1, marks=pytest.mark.slow),
    ],
)
def test_merged_and_peft_exports_write_our_text(name, family, beams, tmp_path):
    tiny(name, tmp_path / "base")
    if family is Seq2Seq:
        support.write_tokenizer(tmp_path / "base", "t5")
    run = with_lora(family, tmp_path / "base", beam_size=beams)
    ours, prompt = (
        [result.summary for result in run.summarize(DOCUMENTS)],
        run.task.prompter.template,
    )
    assert len(set(ours)) > 1
    merged, adapter = (
        run.export(tmp_path / "merged", "transformers"),
        run.export(tmp_path / "adapter", "peft"),
    )
    auto = transformers.AutoModelForCausalLM if family is CausalLM else transformers.AutoModelForSeq2SeqLM
    tokenizer = transformers.AutoTokenizer.from_pretrained(merged)
    assert their_texts(auto.from_pretrained(merged), tokenizer, prompt) == ours
    wrapped = peft.PeftModel.from_pretrained(auto.from_pretrained(tmp_path / "base"), adapter)
    settings = transformers.GenerationConfig.from_pretrained(adapter)
    assert their_texts(wrapped, tokenizer, prompt, generation_config=settings) == ours
    if family is CausalLM:
        assert json.loads((merged / "summarizer.json").read_text())["prompt"] == prompt


def test_gpt2_exports_with_its_projections_joined_again(tmp_path):
    tiny("gpt2", tmp_path / "base")
    run = with_lora(CausalLM, tmp_path / "base")
    merged = transformers.AutoModelForCausalLM.from_pretrained(
        run.export(tmp_path / "merged", "transformers")
    )
    ours = run.model({"source": np.int32([[7, 8, 9]]), "target": np.int32([[0, 10]])})
    np.testing.assert_allclose(ours, merged(torch.tensor([[7, 8, 9, 10]])).logits[:, 2:].detach(), atol=1e-4)
    with pytest.raises(tfs.InputError, match="--format transformers"):
        run.export(tmp_path / "adapter", "peft")


def peft_folder(name, root, **options):
    reference = tiny(name, root / "base")
    config = peft.LoraConfig(
        r=3, lora_alpha=5, target_modules="all-linear", init_lora_weights=False, **options
    )
    wrapped = peft.get_peft_model(reference, config).eval()
    wrapped.save_pretrained(root / "adapter")
    support.edit_json(root / "adapter/adapter_config.json", base_model_name_or_path=str(root / "base"))
    return wrapped


@pytest.mark.parametrize(
    ("name", "options"), [("llama", {}), ("gpt2", {"fan_in_fan_out": True}), ("t5", {"use_rslora": True})]
)
def test_a_peft_folder_loads_on_its_base(name, options, tmp_path):
    check(tmp_path / "adapter", peft_folder(name, tmp_path, **options).base_model.model)


def test_peft_folders_that_are_more_than_lora_are_refused(tmp_path):
    peft_folder("llama", tmp_path, use_dora=True)
    with pytest.raises(tfs.InputError, match="use_dora=True"):
        tfs.load_pretrained(tmp_path / "adapter")
    support.edit_json(tmp_path / "adapter/adapter_config.json", use_dora=False)
    with pytest.raises(tfs.InputError, match="lora_magnitude_vector"):
        tfs.load_pretrained(tmp_path / "adapter")


@pytest.mark.parametrize("name", ["gemma3", pytest.param("qwen2", marks=pytest.mark.slow)])
def test_the_loss_and_gradient_are_pefts_on_the_summary_alone(name, tmp_path):
    base = tiny(name, tmp_path / "base")
    run = with_lora(CausalLM, tmp_path / "base")
    wrapped = peft.PeftModel.from_pretrained(
        base, run.export(tmp_path / "adapter", "peft"), is_trainable=True
    )
    examples, total, count = run.task.encode(support.rows(3)), 0, 0
    for example in examples:
        prompt, answer = example["source"].tolist(), example["target"][1:].tolist()
        labels = torch.tensor([[-100] * len(prompt) + answer])
        total, count = (
            total + wrapped(torch.tensor([prompt + answer]), labels=labels).loss * len(answer),
            count + len(answer),
        )
    (total / count).backward()
    norm = torch.nn.utils.clip_grad_norm_(wrapped.parameters(), 1)
    trainer = toy.trainer(lambda _: examples, make=lambda: run.task)
    (ours,) = trainer.steps(1)
    assert (ours["loss"], ours["gradient_norm"]) == pytest.approx(
        (total.item() / count, norm.item()), rel=1e-4
    )
    assert all(".lora_" in name for name in trainer.update.optimizer.slots)


def test_a_module_that_peft_saved_whole_replaces_the_bases(tmp_path):
    reference = tiny("biased llama", tmp_path / "base")
    config = peft.LoraConfig(
        r=3, target_modules=["q_proj"], modules_to_save=["lm_head"], init_lora_weights=False
    )
    wrapped = peft.get_peft_model(reference, config).eval()
    reference.lm_head.modules_to_save["default"].weight.data.normal_()
    wrapped.save_pretrained(tmp_path / "adapter")
    support.edit_json(
        tmp_path / "adapter/adapter_config.json", base_model_name_or_path=str(tmp_path / "base")
    )
    check(tmp_path / "adapter", wrapped.base_model.model)
