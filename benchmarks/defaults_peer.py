"""Seq2SeqTrainer as `run_summarization.py` sets it up, for `benchmarks.defaults`.

`python -m benchmarks.defaults_peer TRAIN TEST UPDATES OUT` writes a summary for each row of TEST.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

MODEL, PREFIX = "google-t5/t5-small", "summarize: "
MAX_SOURCE, MAX_TARGET = 1024, 128  # the script's defaults, as are its rate of 5e-5 and its one beam
BATCH = 16  # for decoding only


def _rows(file: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in Path(file).read_text("utf-8").splitlines()]


def main(train: str, test: str, updates: str, out: str) -> None:
    # With dropout on a CPU, the default attention does the same sums more slowly.
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL, attn_implementation="eager")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    examples = [
        {
            **tokenizer(PREFIX + row["document"], truncation=True, max_length=MAX_SOURCE),
            "labels": tokenizer(row["summary"], truncation=True, max_length=MAX_TARGET)["input_ids"],
        }
        for row in _rows(train)
    ]
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.Seq2SeqTrainingArguments(
            folder,
            max_steps=int(updates),
            # Ours does both of these too. They save time, and are no part of what is compared.
            bf16=bool(torch.cpu.get_capabilities().get("avx512_bf16")),
            train_sampling_strategy="group_by_length",
            use_cpu=True,
            save_strategy="no",
            report_to=[],
        )
        collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
        transformers.Seq2SeqTrainer(model, arguments, collator, examples, processing_class=tokenizer).train()

    model.eval()
    documents = [PREFIX + row["document"] for row in _rows(test)]
    order, summaries = sorted(range(len(documents)), key=lambda index: len(documents[index])), {}
    for start in range(0, len(order), BATCH):
        indices = order[start : start + BATCH]
        batch = [documents[index] for index in indices]
        inputs = tokenizer(batch, padding=True, truncation=True, max_length=MAX_SOURCE, return_tensors="pt")
        ids = model.generate(**inputs, num_beams=1, max_length=MAX_TARGET)
        summaries |= dict(zip(indices, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True))
    lines = (json.dumps({"summary": summaries[index]}) + "\n" for index in range(len(documents)))
    Path(out).write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
