"""A fine-tuned model as a folder that PyTorch transformers loads."""

import json
import logging
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file

from tf_summarizer.config import Config, Decode
from tf_summarizer.config.summarizers import DOCUMENT
from tf_summarizer.data.prompts import AFTER_REQUEST, BEFORE_REQUEST
from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.errors import InputError
from tf_summarizer.exporting.notes import notes_of
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.models.lora import merged_kernels
from tf_summarizer.models.roles import published_weights, role_of
from tf_summarizer.pretrained.description import ALTERED
from tf_summarizer.pretrained.fetching import EXPORT_NOTES
from tf_summarizer.runtime.storage import new_folder

log = logging.getLogger("tf_summarizer")
# Transformers 5 wants these in generation_config.json alone, and ours replace the original model's.
_STALE = (
    *("min_length", "max_length", "num_beams", "length_penalty", "no_repeat_ngram_size", "early_stopping"),
    *("forced_bos_token_id", "forced_eos_token_id", "force_bos_token_to_be_generated", "prefix"),
    *("torch_dtype", "_name_or_path", "transformers_version", ALTERED),
)


def published_tensors(task: GeneratingTask) -> Iterator[tuple[str, np.ndarray]]:
    """By their names in transformers, with LoRA merged in. One at a time, as a second model may not fit."""
    naming, merged = task.model.naming(), merged_kernels(task.model.weights)
    parts: dict[str, list[Any]] = {}  # GPT-2 has its queries, keys and values in one tensor
    for variable in published_weights(task.model):
        parts.setdefault(naming.their_name(variable), []).append(variable)
    for name, variables in parts.items():
        is_turned = role_of(variables[0]).kind == "kernel" and not naming.fused
        arrays = [merged.get(each.name, each).numpy() for each in variables]
        values = np.ascontiguousarray(np.concatenate([each.T if is_turned else each for each in arrays], -1))
        if name == "final_logits_bias":
            yield name, values[None]
        else:
            yield name if name == "lm_head.weight" else naming.prefix + name, values


def _generation(task: GeneratingTask, decode: Decode) -> dict[str, Any]:
    """Their lengths count the start marker, or a language model's prompt."""
    special = task.special_tokens
    shortest, longest = decode.min_length or 0, decode.max_length or 0
    settings: dict[str, Any] = (
        {"min_new_tokens": shortest, "max_new_tokens": longest}
        if task.pretrained.is_causal
        else {"min_length": shortest + 1, "max_length": longest + 1}
    )
    settings |= {
        "no_repeat_ngram_size": decode.no_repeat_ngram_size,
        "num_beams": 1 if decode.samples else decode.beam_size,
    }
    if decode.samples:
        settings |= {
            "do_sample": True,
            "temperature": decode.temperature or 1.0,
            "top_k": decode.top_k,
            "top_p": decode.top_p,
        }
    elif decode.beam_size != 1:
        if decode.length_form == "gnmt" and decode.length_penalty:
            raise InputError("transformers has no gnmt length penalty. Add --set decode.length_form=power.")
        stops = {"full": True, "likely": False, "exact": "never"}
        settings |= {"length_penalty": decode.length_penalty, "early_stopping": stops[str(decode.beam_stop)]}
    if special.forced_first is not None:
        settings["forced_bos_token_id"] = special.forced_first
    if special.end_at_limit:
        settings["forced_eos_token_id"] = special.end
    return settings


def _apply_stand_ins(description: dict[str, Any], tokenizer: Tokenizer) -> None:
    """We swap these characters in and out around the tokenizer. Here it must do so itself."""
    swap_in = [
        {"type": "Replace", "pattern": {"String": character}, "content": symbol}
        for character, symbol in tokenizer.stand_ins.items()
    ]
    swap_out = [
        {"type": "Replace", "pattern": {"Regex": pattern}, "content": character}
        for pattern, character in tokenizer.restorations()
    ]
    normalizers = [*swap_in, description["normalizer"]]
    decoders = [description["decoder"], {"type": "Fuse"}, *swap_out]
    description["normalizer"] = {"type": "Sequence", "normalizers": [step for step in normalizers if step]}
    description["decoder"] = {"type": "Sequence", "decoders": [step for step in decoders if step]}


def _tokenizer(task: GeneratingTask, padding: int) -> dict[str, Any]:
    """Its two files. The general class takes tokenizer.json as it is, whatever the model."""
    tokenizer, (description, markers) = task.tokenizer, task.tokenizer.description()
    if description["post_processor"] is None and not task.pretrained.is_causal:
        opening, closing = ([*tokenizer.pieces(ids), *ids] for ids in (tokenizer.opening, tokenizer.closing))
        description["post_processor"] = {"type": "BertProcessing", "cls": opening, "sep": closing}
    if tokenizer.stand_ins:
        _apply_stand_ins(description, tokenizer)
    roles = {"pad_token": padding, "eos_token": task.special_tokens.end, "unk_token": tokenizer.unknown}
    settings: dict[str, Any] = {
        role: tokenizer.pieces([index])[0] for role, index in roles.items() if index is not None
    }
    settings |= {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": task.source_length,
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": bool(markers.get("tidy")),
    }
    if "chat_template" in markers:
        settings["chat_template"] = markers["chat_template"]
    if task.pretrained.is_causal:
        settings["padding_side"] = "left"
        if tokenizer.opening:
            settings["bos_token"] = tokenizer.pieces(tokenizer.opening)[0]
        elif (first := task.pretrained.architecture.get("bos_token_id", -1)) in tokenizer.special:
            settings["bos_token"] = tokenizer.pieces([first])[0]
        settings |= {role: piece for role, piece in markers.get("named", {}).items() if piece}
    return {"tokenizer.json": description, "tokenizer_config.json": settings}


def _special_ids(task: GeneratingTask) -> dict[str, int]:
    padding, special = task.pretrained.architecture.get("pad_token_id"), task.special_tokens
    if task.pretrained.is_causal:
        return {"pad_token_id": special.end if padding is None else padding, "eos_token_id": special.end}
    padding = task.pretrained.model_type.pad_token if padding is None else padding
    return {"pad_token_id": padding, "eos_token_id": special.end, "decoder_start_token_id": special.start}


def generation_files(task: GeneratingTask, config: Config, ours: Collection[str]) -> dict[str, Any]:
    """All that PyTorch needs beside the weights to write as we do, by file name."""
    decode, ids = config.decode, _special_ids(task)
    if decode.long_documents != "truncate":
        log.warning(
            "transformers cannot choose passages, so there it reads only the start of a long document."
        )
    if task.pretrained.stats.topics:
        log.warning("transformers cannot find the part that a request is about, so give it only that part.")
    if decode.whole_sentences or decode.no_repeat_sentences:
        log.info("transformers drops no repeated or unfinished sentence.")
    if decode.words:
        log.warning("transformers does not follow decode.words.")
    if decode.candidates > 1:
        log.warning("transformers has no ranker, so it gives the first draft.")
    generation = ids | _generation(task, decode) | {"suppress_tokens": list(task.special_tokens.reserved)}
    generation |= {"eos_token_id": task.special_tokens.ends} if task.special_tokens.other_ends else {}
    files = {"generation_config.json": generation, **_tokenizer(task, ids["pad_token_id"])}
    if task.pretrained.is_causal and decode.no_repeat_ngram_size:
        log.warning("transformers would ban the prompt's phrases too, so no_repeat_ngram_size is left out.")
        generation["no_repeat_ngram_size"] = 0
    log.info("Ask it with the prompt %r, as training did. %s has that.", task.prompter.template, EXPORT_NOTES)
    if task.pretrained.stats.needs_request is not None:
        log.info("Put %r before each document.", f"{BEFORE_REQUEST}THE REQUEST{AFTER_REQUEST}")
    return files | {EXPORT_NOTES: notes_of(task, config, ours)}


def write_folder(out: Path, files: Mapping[str, Any], weights: str, tensors: dict[str, np.ndarray]) -> None:
    with new_folder(out) as folder:
        for name, contents in files.items():
            (folder / name).write_text(json.dumps(contents, indent=1, ensure_ascii=False), "utf-8")
        try:
            save_file(tensors, folder / weights, {"format": "pt"})
        except SafetensorError as error:
            raise OSError(str(error)) from error


def write_huggingface(task: GeneratingTask, config: Config, ours: Collection[str], out: Path) -> Path:
    """LoRA is merged into the weights."""
    if task.options.adapter_size:
        raise InputError(
            "transformers has no place for adapters. Use --format savedmodel, or train with LoRA."
        )
    architecture = {name: value for name, value in task.pretrained.architecture.items() if name not in _STALE}
    architecture |= _special_ids(task)
    architecture |= {"architectures": [task.pretrained.model_type.transformers_class], "dtype": "float32"}
    if not task.pretrained.is_causal:
        prefix = {"prefix": task.prompter.template.removesuffix(DOCUMENT)}
        architecture["task_specific_params"] = {"summarization": prefix | _generation(task, config.decode)}
    write_folder(
        out,
        {"config.json": architecture, **generation_files(task, config, ours)},
        "model.safetensors",
        dict(published_tensors(task)),
    )
    return out
