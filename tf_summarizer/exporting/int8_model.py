"""Summarizing with a CTranslate2 export. Nothing here imports TensorFlow."""

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tf_summarizer.config import Config, Decode
from tf_summarizer.config.plain import from_stored
from tf_summarizer.data.prompts import framed
from tf_summarizer.data.reading import Record
from tf_summarizer.data.tokenizer import Encoded
from tf_summarizer.errors import InputError
from tf_summarizer.families.predicting import (
    at_any_length,
    check_long_documents,
    extractor_for,
    for_each_record,
    tokens_added,
)
from tf_summarizer.families.registry import spec_of
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.results import OnProgress, Result
from tf_summarizer.runtime.extras import import_extra

SETTINGS, TOKENIZER = "tf_summarizer.json", "tokenizer"
_TOKENS_PER_ROW = 128  # smaller batches than ours, since it pads less well and there is one on each core


def ctranslate2() -> Any:
    return import_extra("ctranslate2", "ctranslate2")


def is_int8(folder: str | os.PathLike) -> bool:
    return os.path.isfile(os.path.join(folder, SETTINGS))


def _stored(folder: Path) -> tuple[Config, dict[str, Any]]:
    try:
        stored = json.loads((folder / SETTINGS).read_bytes())
        return from_stored(stored["config"], folder), dict(stored["special_tokens"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / SETTINGS} is damaged ({error}). Export the model again.") from error


def stored_config(folder: Path) -> Config:
    return _stored(folder)[0]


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


class Int8Model:
    """It answers the calls that a `Run` makes of a task in order to summarize."""

    ranker = None

    def __init__(self, folder: Path, config: Config) -> None:
        self._folder, self.config, self._special = folder, config, _stored(folder)[1]
        self.pretrained = dataclasses.replace(Pretrained.load(folder / TOKENIZER), label=str(folder))
        self.spec, self.tokenizer = spec_of(config.model), self.pretrained.tokenizer
        self._is_causal = self.pretrained.model_type.kind != "encoder_decoder"
        self.config = dataclasses.replace(config, decode=self.resolve(config.decode))
        self._pieces = vocabulary(self.pretrained)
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

    def resolve(self, decode: Decode) -> Decode:
        decode = self.spec.resolve(dataclasses.replace(self.config, decode=decode), self.pretrained).decode
        check_decode(decode, self._is_causal)
        check_long_documents(decode, self.pretrained)
        source, target = self.config.data.max_source_length, decode.max_length or 0
        needed, has = source + target if self._is_causal else max(source, target), self.pretrained.max_length
        if needed > has and self.pretrained.architecture["model_type"] not in ("t5", "mt5"):
            raise InputError(
                f"This model has only {has} positions. Lower data.max_source_length or decode.max_length."
            )
        return decode

    def _sources(self, records: Sequence[Record]) -> list[Encoded]:
        documents, limit = [record["document"] for record in records], self.config.data.max_source_length
        if self._is_causal:
            return framed(documents, self.spec.frame(self.pretrained), self.tokenizer, limit)  # type: ignore[attr-defined]
        prefix = self.spec.prefix(self.pretrained)
        return self.tokenizer.encode([prefix + document for document in documents], limit)

    def _started(self, sources: Sequence[Encoded], decode: Decode, min_length: int) -> list[Any]:
        """A future for each source."""
        rows, pieces = [[self._pieces[index] for index in source.ids] for source in sources], self._pieces
        # So that a few documents use every core too.
        tokens = min(decode.batch_size * _TOKENS_PER_ROW, len(rows) * max(map(len, rows)) // self._cores + 1)
        options = {
            "beam_size": decode.beam_size,
            "length_penalty": decode.length_penalty,
            "no_repeat_ngram_size": decode.no_repeat_ngram_size,
            "suppress_sequences": [[pieces[index]] for index in self._special["reserved"]],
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
        first = self._special["forced_first"]
        return self._engine.translate_batch(
            rows,
            None if first is None else [[pieces[first]]] * len(rows),
            max_input_length=0,
            min_decoding_length=min_length,
            max_decoding_length=decode.max_length,
            **options,
        )

    def _write(self, decode: Decode, records: Sequence[Record], on_progress: OnProgress) -> list[Result]:
        sources, shortest = self._sources(records), decode.min_length or 0
        minimums = [
            0 if len(source.ids) < shortest else min(shortest, decode.max_length or 0) for source in sources
        ]
        futures: dict[int, Any] = {}
        for minimum in set(minimums):
            indices = [index for index, own in enumerate(minimums) if own == minimum]
            futures |= zip(
                indices, self._started([sources[index] for index in indices], decode, minimum), strict=True
            )
        results = []
        for index, (record, source) in enumerate(zip(records, sources, strict=True)):
            found = futures[index].result()
            ids = (
                found.sequences_ids[0]
                if self._is_causal
                else [self._ids[each] for each in found.hypotheses[0]]
            )
            results.append(
                Result(
                    id=record["id"],
                    summary=self.tokenizer.decode(ids, record["document"]),
                    stop_reason="end" if ids[-1:] == [self._special["end"]] else "max_length",
                    unread_tokens=source.unread,
                )
            )
            on_progress(1)
        return results

    def predict(
        self, records: Sequence[Record], decode: Decode, on_progress: OnProgress, attention: bool = False
    ) -> list[Result]:
        if attention:
            raise InputError("A CTranslate2 model gives no attention. Use the run that it came from.")
        write = functools.partial(self._write, decode)
        count = functools.partial(tokens_added, self.tokenizer)
        extractor = functools.partial(extractor_for, self._sources, count, self.config, self.pretrained)
        whole = at_any_length(write, extractor, self.config.data.language, decode)
        return for_each_record(whole, records, decode, self.tokenizer, self.config.data.language, on_progress)
