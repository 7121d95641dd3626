"""Drafting with a CTranslate2 export. Nothing here imports TensorFlow."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tf_summarizer.config import Decode
from tf_summarizer.data.prompts import Prompt
from tf_summarizer.decoding.special_tokens import SpecialTokens
from tf_summarizer.errors import InputError
from tf_summarizer.inference.engine import Draft, Engine
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.results import OnProgress
from tf_summarizer.runtime.extras import import_extra

SETTINGS, TOKENIZER = "tf_summarizer.json", "tokenizer"  # ours, in an export's folder
_TOKENS_PER_ROW = 128  # smaller batches than ours, since it pads less well and there is one on each core
# It stops once enough texts have ended, where our search waits for a better one. Asking for more comes close.
_PATIENCE = 2


def ctranslate2() -> Any:
    return import_extra("ctranslate2", "ctranslate2")


def vocabulary(pretrained: Pretrained) -> list[str]:
    """A distinct piece for each row of the table, which may be longer than the tokenizer."""
    pieces = pretrained.tokenizer.pieces(range(pretrained.architecture["vocab_size"]))
    return [piece or f"<unused row {row}>" for row, piece in enumerate(pieces)]


def check_decode(decode: Decode, is_causal: bool) -> None:
    refusals = {
        "sampling": (decode.samples, "temperature=0 --set decode.top_k=0 --set decode.top_p=1"),
        "gnmt length penalty": (decode.length_form == "gnmt", "length_form=power"),
        "ranker": (decode.candidates > 1, "candidates=1"),
        "repeat ban after a prompt": (is_causal and decode.no_repeat_ngram_size, "no_repeat_ngram_size=0"),
    }
    for what, (is_on, fix) in refusals.items():
        if is_on:
            raise InputError(f"A CTranslate2 model has no {what}. Add --set decode.{fix}.")


class CTranslate2Engine(Engine):
    def __init__(self, folder: Path, pretrained: Pretrained, special_tokens: SpecialTokens) -> None:
        self._folder, self._tokenizer, self._special = folder, pretrained.tokenizer, special_tokens
        self._is_causal, self._pieces = pretrained.is_causal, vocabulary(pretrained)
        self._ids = {piece: index for index, piece in enumerate(self._pieces)}
        self._cores = (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        )
        engine = ctranslate2().Generator if self._is_causal else ctranslate2().Translator
        try:
            self._engine = engine(str(folder), inter_threads=self._cores, intra_threads=1)
        except (RuntimeError, ValueError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{folder} cannot be loaded ({cause}). Export the model again.") from error

    def fingerprint(self) -> str:
        with open(self._folder / "model.bin", "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _started(self, prompts: Sequence[Prompt], decode: Decode, min_length: int) -> list[Any]:
        """A future for each prompt."""
        rows, pieces = [[self._pieces[index] for index in prompt.ids] for prompt in prompts], self._pieces
        # So that a few documents use every core too.
        tokens = min(decode.batch_size * _TOKENS_PER_ROW, len(rows) * max(map(len, rows)) // self._cores + 1)
        options = {
            "beam_size": decode.beam_size,
            "patience": 1 if decode.beam_stop == "full" or decode.beam_size == 1 else _PATIENCE,
            "length_penalty": decode.length_penalty,
            "no_repeat_ngram_size": decode.no_repeat_ngram_size,
            "suppress_sequences": [[pieces[index]] for index in self._special.reserved],
            "end_token": [pieces[index] for index in self._special.ends],
            "return_end_token": True,
            "asynchronous": True,
            "batch_type": "tokens",
            "max_batch_size": tokens,
        }
        if self._is_causal:
            # Beams are scored with the part of their prompt that is longer than the batch's shortest.
            options |= {"batch_type": "examples", "max_batch_size": 1} if decode.beam_size != 1 else {}
            lengths = {"min_length": min_length, "max_length": decode.max_length}
            return self._engine.generate_batch(rows, include_prompt_in_result=False, **lengths, **options)
        first = self._special.forced_first
        return self._engine.translate_batch(
            rows,
            None if first is None else [[pieces[first]]] * len(rows),
            max_input_length=0,
            min_decoding_length=min_length,
            max_decoding_length=decode.max_length,
            **options,
        )

    def draft(self, prompts: Sequence[Prompt], decode: Decode, on_progress: OnProgress) -> list[list[Draft]]:
        check_decode(decode, self._is_causal)
        least = decode.min_length or 0
        minimums = [
            0 if len(prompt.ids) < least else min(least, decode.max_length or 0) for prompt in prompts
        ]
        futures: dict[int, Any] = {}
        for minimum in set(minimums):
            indices = [index for index, own in enumerate(minimums) if own == minimum]
            futures |= zip(
                indices, self._started([prompts[index] for index in indices], decode, minimum), strict=True
            )
        drafts = []
        for index, prompt in enumerate(prompts):
            found = futures[index].result()
            ids = (
                found.sequences_ids[0]
                if self._is_causal
                else [self._ids[each] for each in found.hypotheses[0]]
            )
            has_ended = bool(ids) and ids[-1] in self._special.ends
            text = self._tokenizer.decode(ids[: len(ids) - has_ended], prompt.record["document"])
            drafts.append([Draft(text, "end" if has_ended else "max_length")])
            on_progress(1)
        return drafts
