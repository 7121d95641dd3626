"""A fine-tuned T5 or BART as a folder that PyTorch transformers loads."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file

from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.errors import InputError
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.models.roles import role_of
from tf_summarizer.system.storage import new_folder

log = logging.getLogger("tf_summarizer")
# Transformers 5 wants these in generation_config.json alone, and ours replace the original model's.
_STALE = (
    *("min_length", "max_length", "num_beams", "length_penalty", "no_repeat_ngram_size", "early_stopping"),
    *("forced_bos_token_id", "forced_eos_token_id", "force_bos_token_to_be_generated", "prefix"),
    *("torch_dtype", "_name_or_path", "transformers_version"),
)


def _tensors(task: GeneratingTask) -> dict[str, np.ndarray]:
    naming, tensors = task.model.naming(), {}
    for variable in task.model.weights:
        name, values = naming.their_name(variable), variable.numpy()
        if name == "final_logits_bias":
            values = values[None]
        elif name != "lm_head.weight":
            name = naming.prefix + name
        tensors[name] = np.ascontiguousarray(values.T if role_of(variable).kind == "kernel" else values)
    return tensors


def _generation(task: GeneratingTask) -> dict[str, Any]:
    """Their lengths count the start marker."""
    decode, special = task.config.decode, task.special_tokens
    settings: dict[str, Any] = {
        "min_length": (decode.min_length or 0) + 1,
        "max_length": (decode.max_length or 0) + 1,
        "no_repeat_ngram_size": decode.no_repeat_ngram_size,
        "num_beams": 1 if decode._samples else decode.beam_size,
    }
    if decode._samples:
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
    if description["post_processor"] is None:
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
        "model_max_length": task.config.data.max_source_length,
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": bool(markers.get("tidy")),
    }
    return {"tokenizer.json": description, "tokenizer_config.json": settings}


def write_huggingface(task: GeneratingTask, out: Path) -> Path:
    if task.options.adapter_size:
        raise InputError("transformers' T5 and BART have no place for adapters. Use --format savedmodel.")
    decode = task.config.decode
    if decode.long_documents != "truncate" or decode.whole_sentences:
        log.warning(
            "transformers has no decode.long_documents or decode.whole_sentences, so they are left out."
        )
    if decode.candidates > 1:
        log.warning("transformers has no ranker, so it gives the first draft. --format savedmodel keeps it.")
    architecture = {name: value for name, value in task.pretrained.architecture.items() if name not in _STALE}
    model_type, generation = task.pretrained.model_type, _generation(task)
    padding = architecture.get("pad_token_id", model_type.pad_token)
    ids = {
        "pad_token_id": padding,
        "eos_token_id": task.special_tokens.end,
        "decoder_start_token_id": task.special_tokens.start,
    }
    architecture |= ids | {
        "architectures": [model_type.transformers_class],
        "dtype": "float32",
        "task_specific_params": {"summarization": {"prefix": task.prefix, **generation}},
    }
    files = {
        "config.json": architecture,
        "generation_config.json": ids | generation | {"suppress_tokens": list(task.special_tokens.reserved)},
        **_tokenizer(task, padding),
    }
    with new_folder(out) as folder:
        for name, contents in files.items():
            (folder / name).write_text(json.dumps(contents, indent=1, ensure_ascii=False), "utf-8")
        try:
            save_file(_tensors(task), folder / "model.safetensors", {"format": "pt"})
        except SafetensorError as error:
            raise OSError(str(error)) from error
    if task.prefix:
        log.info("Put %r before each document, as training did.", task.prefix)
    return out
