"""Compare beam search with PyTorch transformers on real documents, at the model's own settings."""

import argparse

import numpy as np
import transformers

import tf_summarizer as tfs


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.parity", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--count", type=int, default=40, help="the shortest this many documents are used")
    options = parser.parse_args()
    records = sorted(tfs.read_records(options.data), key=lambda record: len(record["document"]))
    records = records[: options.count]
    texts = [record["document"] for record in records]

    # transformers reads only a document's start, and drops no sentence.
    overrides = ["decode.long_documents=truncate", "decode.no_repeat_sentences=false"]
    run = tfs.load_pretrained(options.model, overrides=overrides)
    ours = [result.summary for result in run.summarize(texts)]
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(options.model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    settings = dict(model.config.task_specific_params["summarization"])
    prefix, theirs = settings.pop("prefix", ""), []
    for start in range(0, len(texts), 10):
        batch = [prefix + text for text in texts[start : start + 10]]
        inputs = tokenizer(
            batch,
            padding=True,
            truncation=True,
            max_length=run.config.data.max_source_length,
            return_tensors="pt",
        )
        ids = model.generate(**inputs, **settings)
        theirs += tokenizer.batch_decode(ids, skip_special_tokens=True)
    expected = (
        model(
            input_ids=inputs["input_ids"][:1],
            attention_mask=inputs["attention_mask"][:1],
            decoder_input_ids=ids[:1, :30],
        )
        .logits.detach()
        .numpy()
    )
    source = np.where(inputs["attention_mask"][:1], inputs["input_ids"][:1], -1)
    error = (
        np.abs(run.model({"source": source, "target": ids[:1, :30].numpy()}) - expected).max()
        / np.abs(expected).max()
    )
    for one, other in zip(ours, theirs, strict=True):
        if one != other.strip():
            print(f"ours:   {one}\ntheirs: {other}\n")
    same = sum(one == other.strip() for one, other in zip(ours, theirs, strict=True))
    print(
        f"{options.model}: {same} of {len(texts)} summaries are the same; "
        f"logits differ by {error:.1e} (relative)"
    )
    references = [record["references"] for record in records]
    for label, summaries in (("ours", ours), ("PyTorch", theirs)) if all(references) else ():
        scores = tfs.score(summaries, references, bertscore_model=None)
        print(label, "ROUGE", " / ".join(f"{scores[name]:.2f}" for name in ("rouge1", "rouge2", "rougeLsum")))


if __name__ == "__main__":
    main()
