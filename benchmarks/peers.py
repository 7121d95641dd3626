"""The peers' side of each benchmark: `python -m benchmarks.peers JOB FOLDER [ARGUMENT]...`"""

import os
import sys
import tempfile
import time
from statistics import fmean
from typing import Any

import torch
import transformers

from benchmarks import workload

PREFIX = "summarize: "
GENERATION = {
    "num_beams": workload.BEAMS,
    "no_repeat_ngram_size": workload.NGRAM,
    "max_length": workload.NEW_TOKENS + 1,
    "length_penalty": 1.0,
    "early_stopping": True,
}


def _load(name: str) -> tuple[Any, Any]:
    path = workload.MODELS[name]
    return transformers.AutoModelForSeq2SeqLM.from_pretrained(
        path
    ), transformers.AutoTokenizer.from_pretrained(path)


def _encode(tokenizer: Any, name: str, rows: list[dict[str, str]]) -> list[dict[str, list[int]]]:
    prefix = PREFIX if name == "t5-small" else ""
    return [
        {
            **tokenizer(prefix + row["document"], truncation=True, max_length=workload.MAX_SOURCE),
            "labels": tokenizer(row["summary"], truncation=True, max_length=workload.MAX_TARGET - 1)[
                "input_ids"
            ],
        }
        for row in rows
    ]


def _trainer(model: Any, tokenizer: Any, examples: list, folder: str, setting: str, **options: Any) -> Any:
    arguments = transformers.Seq2SeqTrainingArguments(
        folder,
        per_device_train_batch_size=workload.BATCH,
        per_device_eval_batch_size=workload.DECODE_BATCH,
        learning_rate=workload.RATE,
        optim="adamw_torch_fused",
        use_cpu=True,
        bf16="bfloat16" in setting,
        torch_compile="compiled" in setting,
        report_to=[],
        disable_tqdm=True,
        **options,
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    return transformers.Seq2SeqTrainer(model, arguments, collator, examples, processing_class=tokenizer)


class Turns(transformers.TrainerCallback):
    """One Trainer runs throughout. Each epoch is one turn, and it waits between them."""

    def __init__(self, tokens: int, is_compiled: bool) -> None:
        self.tokens, self.is_compiled, self.warm = tokens, is_compiled, False

    def on_epoch_begin(self, *_: Any, **__: Any) -> None:
        self.started = time.perf_counter()

    def on_step_end(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
        # Only compiling needs to meet every shape as it warms up.
        control.should_epoch_stop = state.global_step == 1 and not self.is_compiled

    def on_epoch_end(self, *_: Any, **__: Any) -> None:
        seconds = time.perf_counter() - self.started
        workload.report(
            **({"seconds": seconds, "tokens": self.tokens} if self.warm else {"warm_up_seconds": seconds})
        )
        self.warm = True
        if not sys.stdin.readline():
            sys.exit()


def train(folder: str, name: str, setting: str) -> None:
    model, tokenizer = _load(name)
    examples = _encode(tokenizer, name, [row for rows in workload.updates(folder, name) for row in rows])
    tokens = sum(len(example["input_ids"]) + len(example["labels"]) for example in examples)

    with tempfile.TemporaryDirectory() as output:
        options = {"num_train_epochs": 1000, "save_strategy": "no", "train_sampling_strategy": "sequential"}
        trainer = _trainer(model, tokenizer, examples, output, setting, **options)
        trainer.add_callback(Turns(tokens, "compiled" in setting))
        trainer.train()


def peak(_: str, dtype: str) -> None:
    workload.serve_products(lambda size: torch.randn(size, size).to(getattr(torch, dtype)), torch.matmul)


def decode(folder: str, setting: str) -> None:
    (model, tokenizer), texts = _load("t5-small"), [PREFIX + text for text in workload.documents(folder)]
    model = model.to(getattr(torch, setting))

    def work(texts: list[str] = texts) -> dict[str, Any]:
        found = []
        for start in range(0, len(texts), workload.DECODE_BATCH):
            batch = texts[start : start + workload.DECODE_BATCH]
            inputs = tokenizer(
                batch, padding=True, truncation=True, max_length=workload.MAX_SOURCE, return_tensors="pt"
            )
            found += tokenizer.batch_decode(model.generate(**inputs, **GENERATION), skip_special_tokens=True)
        return {"texts": found}

    workload.serve(work, lambda: work(texts[-2:]))


def ctranslate(folder: str, setting: str, at_once: str) -> None:
    import ctranslate2

    path = workload.MODELS["t5-small"]
    tokenizer, texts = transformers.AutoTokenizer.from_pretrained(path), workload.documents(folder)
    with tempfile.TemporaryDirectory() as converted:
        ctranslate2.converters.TransformersConverter(path).convert(converted, force=True)
        translator = ctranslate2.Translator(
            converted,
            compute_type=setting,
            inter_threads=int(at_once),
            intra_threads=os.cpu_count() // int(at_once),
        )

    def work(texts: list[str] = texts) -> dict[str, Any]:
        ids = tokenizer([PREFIX + text for text in texts], truncation=True, max_length=workload.MAX_SOURCE)[
            "input_ids"
        ]
        results = translator.translate_batch(
            [tokenizer.convert_ids_to_tokens(row) for row in ids],
            max_batch_size=workload.DECODE_BATCH,
            beam_size=workload.BEAMS,
            no_repeat_ngram_size=workload.NGRAM,
            max_decoding_length=workload.NEW_TOKENS,
            length_penalty=1.0,
        )
        ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return {"texts": tokenizer.batch_decode(ids, skip_special_tokens=True)}

    workload.serve(work, lambda: work(texts[-2:]))


def bertscore(folder: str, batch_size: str) -> None:
    import bert_score

    pairs, scorer = (
        workload.scored_pairs(folder),
        bert_score.BERTScorer(workload.ENCODER, workload.ENCODER_LAYER),
    )
    workload.serve(lambda: {"f1": 100 * scorer.score(*pairs, batch_size=int(batch_size))[2].mean().item()})


def job(folder: str, setting: str) -> None:
    from rouge_score.rouge_scorer import RougeScorer

    model, tokenizer = _load("t5-small")
    model.generation_config.update(**GENERATION)
    validation = sorted(workload.rows(folder, "val"), key=lambda row: -len(row["document"]))
    first_update = []

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            first_update.append(time.time())

    with tempfile.TemporaryDirectory() as output:
        trainer = _trainer(
            model,
            tokenizer,
            _encode(tokenizer, "t5-small", workload.rows(folder, "train")),
            output,
            setting,
            num_train_epochs=workload.EPOCHS,
            train_sampling_strategy="group_by_length",
            predict_with_generate=True,
            save_steps=10**6,  # so, like ours, it saves once, at the end
        )
        trainer.add_callback(Clock())
        trainer.train()
        # Grouping by length would shuffle the predictions too.
        trainer.args.train_sampling_strategy = "sequential"
        ids = trainer.predict(_encode(tokenizer, "t5-small", validation)).predictions
        texts = tokenizer.batch_decode(ids.clip(0), skip_special_tokens=True)
        scorer = RougeScorer(["rouge1", "rouge2"], use_stemmer=True)
        scores = [scorer.score(row["summary"], text) for row, text in zip(validation, texts, strict=True)]
        means = {name: 100 * fmean(score[name].fmeasure for score in scores) for name in scores[0]}
        workload.report(finished_at=time.time(), first_update_at=first_update[0], **means)


if __name__ == "__main__":
    {job.__name__: job for job in (train, peak, decode, ctranslate, bertscore, job)}[sys.argv[1]](
        *sys.argv[2:]
    )
