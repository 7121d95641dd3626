"""Trainer with PEFT, set up as `causal_lm` is: `python -m benchmarks.lora_peer JOB FOLDER [ARGUMENT]...`"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from benchmarks import workload
from benchmarks.peers import Turns

NAME, RANK, RATE = workload.MODELS["lora"], workload.RANK, 5e-4
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)


def _model(dtype: str) -> Any:
    base = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=getattr(torch, dtype))
    return peft.get_peft_model(
        base, peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear", task_type="CAUSAL_LM")
    )


def _examples(rows: list[dict[str, str]]) -> list[dict[str, list[int]]]:
    pairs = (
        (
            workload.chat_prompt(tokenizer, row["document"]),
            [*tokenizer(row["summary"])["input_ids"], tokenizer.eos_token_id],
        )
        for row in rows
    )
    return [{"input_ids": asked + answer, "labels": [-100] * len(asked) + answer} for asked, answer in pairs]


def _trainer(model: Any, examples: list, folder: str, dtype: str, rows: int, **options: Any) -> Any:
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=rows,
        gradient_accumulation_steps=workload.BATCH // rows,
        learning_rate=RATE,
        optim="adamw_torch_fused",
        use_cpu=True,
        bf16=dtype == "bfloat16",
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        **options,
    )
    return transformers.Trainer(model, arguments, transformers.DataCollatorForSeq2Seq(tokenizer), examples)


def _summaries(model: Any, documents: list[str], **lengths: int) -> list[str]:
    prompts, found = [workload.chat_prompt(tokenizer, document) for document in documents], {}
    order = sorted(range(len(prompts)), key=lambda index: -len(prompts[index]))
    for start in range(0, len(order), workload.DECODE_BATCH):
        indices = order[start : start + workload.DECODE_BATCH]
        rows = {"input_ids": [prompts[index] for index in indices]}
        batch = tokenizer.pad(rows, padding_side="left", return_tensors="pt")
        ids = model.generate(**batch, do_sample=False, **lengths)[:, batch["input_ids"].shape[1] :]
        found |= dict(zip(indices, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True))
    return [found[index].strip() for index in range(len(prompts))]


def train(folder: str, dtype: str, rows_at_once: str) -> None:
    examples = _examples([row for rows in workload.updates(folder, "lora") for row in rows])
    options = {"num_train_epochs": 1000, "train_sampling_strategy": "sequential"}
    with tempfile.TemporaryDirectory() as output:
        trainer = _trainer(_model(dtype), examples, output, dtype, int(rows_at_once), **options)
        trainer.add_callback(Turns(sum(len(example["input_ids"]) for example in examples), False))
        trainer.train()


def decode(folder: str, dtype: str) -> None:
    model, texts = (
        _model(dtype).merge_and_unload().eval(),
        workload.documents(folder)[-workload.DECODE_BATCH :],
    )
    lengths = {"min_new_tokens": workload.LORA_TOKENS, "max_new_tokens": workload.LORA_TOKENS}
    workload.serve(
        lambda: {"texts": _summaries(model, texts, **lengths)},
        lambda: _summaries(model, texts[-1:], **lengths),
    )


def job(folder: str, out: str) -> None:
    started, model = time.process_time(), _model("bfloat16")
    options = {"num_train_epochs": 1, "warmup_steps": 2, "train_sampling_strategy": "group_by_length"}
    with tempfile.TemporaryDirectory() as output:
        _trainer(model, _examples(workload.rows(folder, "train")), output, "bfloat16", 2, **options).train()
    found = {"minutes": (time.process_time() - started) / 60, "peak_mib": workload.peak_mib()}
    model, documents = (
        model.merge_and_unload().eval(),
        [row["document"] for row in workload.rows(folder, "test")],
    )
    started = time.process_time()
    summaries = _summaries(model, documents, max_new_tokens=workload.NEW_TOKENS)
    found["seconds_each"] = (time.process_time() - started) / len(documents)
    Path(out).write_text(json.dumps(found | {"after": summaries}), "utf-8")


if __name__ == "__main__":
    {job.__name__: job for job in (train, decode, job)}[sys.argv[1]](*sys.argv[2:])
