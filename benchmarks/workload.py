"""The data and settings that every contender gets, and the way it reports."""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

MODELS = {
    "t5-small": "google-t5/t5-small",
    "bart-base": "facebook/bart-base",
    "lora": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
ENCODER, ENCODER_LAYER = "sentence-transformers/all-MiniLM-L6-v2", 6
BATCH, RATE, MAX_SOURCE, MAX_TARGET = 8, 5e-4, 512, 64
EPOCHS = 8
BEAMS, NGRAM, NEW_TOKENS, DECODE_BATCH = 4, 3, 63, 16
# The same slots of the length-sorted training data for everyone: the best case of length grouping.
TIMED_UPDATES = {"t5-small": (2, 6, 9), "bart-base": (5,), "draft": (2, 6, 9), "lora": (5,)}
DECODED_DOCUMENTS = 32
RANK = 16  # of LoRA
LORA_TOKENS = 32  # that an untrained language model must write, as a trained one would


class GpuJob(NamedTuple):
    model: str
    data: str  # a folder
    batch: int
    epochs: int
    compiles: bool = False  # whether the peer uses torch.compile


def data_file(folder: str, split: str) -> Path:
    return Path(folder) / f"{split}.jsonl"


def rows(folder: str, split: str) -> list[dict[str, str]]:
    return [json.loads(line) for line in data_file(folder, split).read_text("utf-8").splitlines()]


def updates(folder: str, name: str) -> list[list[dict[str, str]]]:
    ordered = sorted(rows(folder, "train"), key=lambda row: len(row["document"]))
    return [ordered[slot * BATCH : (slot + 1) * BATCH] for slot in TIMED_UPDATES[name]]


def documents(folder: str) -> list[str]:
    """Longest first, so that every contender's batches are of like length."""
    return sorted((row["document"] for row in rows(folder, "val")[:DECODED_DOCUMENTS]), key=len, reverse=True)


def scored_pairs(folder: str) -> tuple[list[str], list[str]]:
    """Each abstract's first 40 words beside its summary."""
    both = rows(folder, "train") + rows(folder, "val") + rows(folder, "test")
    return [" ".join(row["document"].split()[:40]) for row in both], [row["summary"] for row in both]


def chat_prompt(tokenizer: Any, document: str) -> list[int]:
    """Our `CausalLM`'s prompt, from one of transformers' tokenizers."""

    def asked(text: str) -> list[int]:
        turns = [{"role": "user", "content": f"Summarize this text.\n\n{text}"}]
        return tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]

    room = MAX_SOURCE - len(asked(""))
    return asked(tokenizer.decode(tokenizer(document)["input_ids"][:room]))


def second_time(work: Callable[[], Any]) -> float:
    """The seconds that `work` takes, once it has warmed up."""
    work()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_mib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (
        2**20 if sys.platform == "darwin" else 2**10
    )


def report(**values: Any) -> None:
    print("RESULT", json.dumps({**values, "peak_mib": peak_mib()}), flush=True)


def serve(work: Callable[[], dict[str, Any]], warm_up: Callable[[], Any] | None = None) -> None:
    """Warm up, then do `work` once for each line of input, so that contenders can take turns."""
    started = time.perf_counter()
    (warm_up or work)()
    report(warm_up_seconds=time.perf_counter() - started)
    for _ in sys.stdin:
        started = time.perf_counter()
        values = work()
        report(**({"seconds": time.perf_counter() - started} | values))


def serve_products(make: Callable[[int], Any], multiply: Callable[[Any, Any], Any]) -> None:
    """Square matrix products, as large as is bearable: an emulated type is a hundred times slower."""
    for size in (512, 1024, 2048, 3072):
        matrix = make(size)
        multiply(matrix, matrix)
        started = time.perf_counter()
        multiply(matrix, matrix)
        if time.perf_counter() - started > 0.1:
            break
    serve(lambda: {"flops": sum(2 * len(multiply(matrix, matrix)) ** 3 for _ in range(4))})
