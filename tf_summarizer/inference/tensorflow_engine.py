"""Drafting with our own model and search."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from tf_summarizer.config import Decode
from tf_summarizer.data.batching import bucket, by_length, pad
from tf_summarizer.data.prompts import Prompt
from tf_summarizer.decoding.searcher import seed_of
from tf_summarizer.inference.engine import Draft, Engine
from tf_summarizer.results import OnProgress
from tf_summarizer.runtime.hardware import uses_xla
from tf_summarizer.training.spreading import on_replicas

_TOKENS_PER_ROW = 256  # longer sources get smaller batches, which bounds memory
Value = TypeVar("Value")
OwnTask = TypeVar("OwnTask", bound=Any)


class TensorFlowEngine(Engine, Generic[OwnTask]):
    """A family that does more than search has a subclass in its folder."""

    def __init__(self, task: OwnTask) -> None:
        """It uses the task's model, its tokenizers and its searcher."""
        self.task = task

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for variable in self.task.model.weights:
            digest.update(variable.numpy().tobytes())
        return digest.hexdigest()

    def in_batches(
        self, prompts: Sequence[Prompt], decode: Decode, work: Callable[[np.ndarray, list[int]], Value]
    ) -> Iterator[tuple[list[int], Value]]:
        """Each batch's indices in `prompts`, and what `work` made of its sources [B, S] and those indices."""
        xla = uses_xla(decode.xla)
        widths = [bucket(len(prompt.ids)) if xla else len(prompt.ids) for prompt in prompts]

        def run(indices: list[int]) -> Value:
            if xla:  # each batch size would be one more shape to compile
                indices = indices + indices[-1:] * ((1 << (len(indices) - 1).bit_length()) - len(indices))
            return work(pad([prompts[index].ids for index in indices], widths[indices[0]]), indices)

        batches = by_length(widths, decode.batch_size, decode.batch_size * _TOKENS_PER_ROW)
        return on_replicas(run, batches, self.task.config.train.replicas)

    def detokenize(self, tokens: np.ndarray, prompt: Prompt) -> str:
        ends = self.task.searcher.special_tokens.ends
        ids = [token for token in tokens[1:].tolist() if token not in ends]
        return self.task.target_tokenizer.decode(ids, prompt.record["document"])

    def draft(self, prompts: Sequence[Prompt], decode: Decode, on_progress: OnProgress) -> list[list[Draft]]:
        # Only a summary may be under `min_length` because its source is short.
        least = 0 if self.task.options.summarizes else decode.min_length or 0

        def search(source: np.ndarray, indices: list[int]) -> list[np.ndarray]:
            lengths = np.array([max(len(prompts[index].ids), least) for index in indices], np.int32)
            seeds = np.array([seed_of(prompts[index].ids, decode.seed) for index in indices], np.int32)
            return [each.numpy() for each in self.task.searcher.drafts(source, lengths, seeds, decode)]

        drafts: list[list[Draft]] = [[] for _ in prompts]
        for indices, found in self.in_batches(prompts, decode, search):
            for index, *columns in zip(indices, *found, strict=False):
                drafts[index] = [
                    Draft(
                        self.detokenize(ids, prompts[index]),
                        "max_length" if capped else "end",
                        ids[ids >= 0],
                        float(score),
                    )
                    for ids, score, capped in zip(*columns, strict=True)
                ]
            on_progress(len(indices))
        return drafts

    def attention(self, prompt: Prompt, draft: Draft, stage: str) -> dict[str, Any]:
        if not hasattr(self.task.model, "source_attention") or draft.tokens is None:
            return super().attention(prompt, draft, stage)
        weights = self.task.model.source_attention(prompt.ids[None], draft.tokens[None], stage == "refine")
        return {
            "source_tokens": self.task.tokenizer.pieces(prompt.ids),
            "tokens": self.task.target_tokenizer.pieces(draft.tokens[1:]),
            "weights": weights.numpy()[0],
        }
