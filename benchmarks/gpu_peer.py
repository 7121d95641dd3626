"""transformers' side of `benchmarks.gpu`: bfloat16, SDPA where the model has it, and a fused AdamW."""

import json
import sys
import tempfile
import time
from typing import Any

import peft
import torch
import transformers

from benchmarks import workload

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPE = torch.bfloat16 if DEVICE == "cuda" else torch.float32  # on a CPU, this is only a test of the script


def _wait() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.time()


class Clock(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_epoch_end(self, *_: Any, **__: Any) -> None:
        self.times.append(_wait())


def _model(name: str) -> Any:
    """A language model trains with LoRA, on a base that is held in bfloat16."""
    if transformers.AutoConfig.from_pretrained(name).is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
    rank = workload.RANK
    lora = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM")
    return peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(name, dtype=DTYPE), lora)


def _prompt(model: Any, tokenizer: Any, document: str) -> list[int]:
    if not model.config.is_encoder_decoder:
        return workload.chat_prompt(tokenizer, document)
    prefix = (
        (getattr(model.config, "task_specific_params", None) or {}).get("summarization", {}).get("prefix")
    )
    return tokenizer((prefix or "") + document, truncation=True, max_length=workload.MAX_SOURCE)["input_ids"]


def _example(model: Any, tokenizer: Any, row: dict[str, str]) -> dict[str, list[int]]:
    prompt = _prompt(model, tokenizer, row["document"])
    summary = tokenizer(row["summary"], truncation=True, max_length=workload.MAX_TARGET - 1)["input_ids"]
    if model.config.is_encoder_decoder:
        return {"input_ids": prompt, "labels": summary}
    summary = [*summary, tokenizer.eos_token_id]
    return {"input_ids": prompt + summary, "labels": [-100] * len(prompt) + summary}


def _train(job: workload.GpuJob, model: Any, tokenizer: Any) -> list[float]:
    """The time at each epoch's end. Like ours, it saves once, at the end."""
    examples, clock = [_example(model, tokenizer, row) for row in workload.rows(job.data, "train")], Clock()
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, model, pad_to_multiple_of=8)
    with tempfile.TemporaryDirectory() as output:
        arguments = transformers.Seq2SeqTrainingArguments(
            output,
            per_device_train_batch_size=job.batch,
            num_train_epochs=job.epochs,
            train_sampling_strategy="group_by_length",
            optim="adamw_torch_fused",
            use_cpu=DEVICE == "cpu",
            bf16=DEVICE == "cuda",
            torch_compile=job.compiles,
            save_steps=10**9,
            report_to=[],
            disable_tqdm=True,
        )
        transformers.Seq2SeqTrainer(model, arguments, collator, examples, callbacks=[clock]).train()
    return clock.times


def _summaries(job: workload.GpuJob, model: Any, tokenizer: Any) -> list[str]:
    prompts = sorted(
        (_prompt(model, tokenizer, row["document"]) for row in workload.rows(job.data, "val")), key=len
    )
    side, texts = "right" if model.config.is_encoder_decoder else "left", []
    settings = {"min_new_tokens": workload.NEW_TOKENS, "max_new_tokens": workload.NEW_TOKENS}
    settings |= {"num_beams": workload.BEAMS, "no_repeat_ngram_size": 0, "do_sample": False}
    for start in range(0, len(prompts), job.batch):
        batch = tokenizer.pad(
            {"input_ids": prompts[start : start + job.batch]}, padding_side=side, return_tensors="pt"
        )
        texts += tokenizer.batch_decode(model.generate(**batch.to(DEVICE), **settings))
    return texts


def main(job: workload.GpuJob) -> None:
    model, tokenizer = _model(job.model), transformers.AutoTokenizer.from_pretrained(job.model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    times = _train(job, model, tokenizer)
    model = (model if model.config.is_encoder_decoder else model.merge_and_unload()).to(DTYPE).eval()
    _summaries(job, model, tokenizer)
    finished_at = _wait()
    name = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU"
    workload.report(
        epochs_ended_at=times,
        finished_at=finished_at,
        device_mib=torch.cuda.max_memory_allocated() >> 20 if DEVICE == "cuda" else workload.peak_mib(),
        search_seconds=workload.second_time(lambda: _summaries(job, model, tokenizer)),
        setup=f"{DTYPE}, torch {torch.__version__}, transformers {transformers.__version__}, on {name}",
    )


if __name__ == "__main__":
    main(workload.GpuJob(**json.loads(sys.argv[1])))
