"""Finding a Hugging Face model: its architecture, generation settings, tokenizer and weight files."""

import hashlib
import importlib.metadata
import json
import logging
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from tf_summarizer._version import __version__
from tf_summarizer.data.cache import cache_folder, is_whole, seal
from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.errors import InputError
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.model_types import MODEL_TYPES, Kind
from tf_summarizer.system.storage import staging

log = logging.getLogger("tf_summarizer")

_VOCABULARIES = ["tokenizer.json", "vocab.txt", "vocab.json", "spiece.model", "sentencepiece.bpe.model"]
_TOKENIZER_FILES = [
    *_VOCABULARIES,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
]
_FILES = [
    *_TOKENIZER_FILES,
    *("config.json", "generation_config.json", "model.safetensors", "model.safetensors.index.json"),
    "model-*-of-*.safetensors",
]
_GENERATION = [
    *("decoder_start_token_id", "eos_token_id", "forced_bos_token_id", "forced_eos_token_id", "prefix"),
    *("num_beams", "min_length", "max_length", "min_new_tokens", "max_new_tokens", "length_penalty"),
    *("early_stopping", "no_repeat_ngram_size", "do_sample", "temperature", "top_k", "top_p"),
]
_IGNORED_GENERATION = {"repetition_penalty": 1, "encoder_no_repeat_ngram_size": 0, "bad_words_ids": []}


def _download(name: str, files: list[str], is_complete: Callable[[Path], bool]) -> Path:
    if Path(name).is_dir():
        return Path(name)
    if os.path.isabs(name) or name.startswith(".") or name.count("/") > 1 or Path(name).exists():
        raise InputError(f"The model folder {name} does not exist. Give a folder, or a Hugging Face name.")
    import huggingface_hub

    try:
        # A cached model needs no network.
        config = huggingface_hub.try_to_load_from_cache(name, "config.json")
        if isinstance(config, str) and is_complete(Path(config).parent):
            return Path(config).parent
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=files))
    except Exception as error:  # the hub's errors and its HTTP client's have no common base
        raise InputError(
            f"'{name}' is no folder, and Hugging Face did not serve it ({type(error).__name__}). "
            "Check the name and the connection."
        ) from error


def _read_json(file: Path) -> dict[str, Any]:
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{file} is missing or is not JSON. Give a run directory or a Hugging Face model."
        ) from error


def _weight_files(folder: Path) -> tuple[Path, ...]:
    index = folder / "model.safetensors.index.json"
    names = set(_read_json(index)["weight_map"].values()) if index.exists() else {"model.safetensors"}
    files = tuple(folder / name for name in sorted(names))
    return files if all(file.exists() for file in files) else ()


def open_tensors(files: Sequence[Path], label: str) -> dict[str, Any]:
    """Each tensor's name, and the open file that holds it."""
    try:
        opened = [safe_open(file, "np") for file in files]
    except (SafetensorError, OSError) as error:
        raise InputError(f"The weights of {label} cannot be read ({error}). Download them again.") from error
    return {name: file for file in opened for name in file.keys()}  # noqa: SIM118


def _has_vocabulary(folder: Path) -> bool:
    return any((folder / name).exists() for name in _VOCABULARIES)


def _tokenizer(folder: Path, label: str) -> Tokenizer:
    """Importing transformers takes seconds, so what it makes of a folder's files is cached."""
    key = hashlib.sha256(f"{__version__} {importlib.metadata.version('transformers')}".encode())
    for name in ("config.json", *_TOKENIZER_FILES):
        key.update(name.encode() + ((folder / name).read_bytes() if (folder / name).exists() else b""))
    converted = cache_folder() / f"tokenizer-{key.hexdigest()[:32]}"
    if is_whole(converted):
        return Tokenizer.load(converted)
    tokenizer = Tokenizer.from_transformers(folder, label)
    try:
        shutil.rmtree(converted, ignore_errors=True)
        with staging(converted.parent) as staged:
            staged.mkdir()
            tokenizer.save(staged)
            seal(staged)
            staged.rename(converted)
    except OSError as error:
        log.debug("The tokenizer was not cached, which only costs time: %s", error)
    return tokenizer


def fetch(name: str, kind: Kind, role: str, advice: str = "") -> Pretrained:
    """A model of this `kind`, from Hugging Face or a folder. `role` says in messages what needs it."""
    architecture = _read_json(_download(name, ["config.json"], lambda _: True) / "config.json")
    found = architecture.get("model_type")
    wanted = [model_type for model_type, row in MODEL_TYPES.items() if row.kind == kind]
    if found not in wanted:
        raise InputError(
            f"{name} is a '{found}' model, but {role} takes one of: {', '.join(wanted)}.{advice}"
        )
    folder = _download(name, _FILES, lambda folder: bool(_weight_files(folder)) and _has_vocabulary(folder))
    if not _weight_files(folder):
        raise InputError(
            f"{name} has no safetensors weights, and pickles are never loaded. Convert it first."
        )
    if not _has_vocabulary(folder):
        raise InputError(f"{name} has no tokenizer. Save its tokenizer.json beside the weights.")
    if architecture.get("scale_decoder_outputs") is False:
        # Transformers 5 marks every T5 as tied. Only the files say if this kind has its own output layer.
        architecture["tie_word_embeddings"] = "lm_head.weight" not in open_tensors(
            _weight_files(folder), name
        )
    tokenizer = _tokenizer(folder, name)
    # bart-large-cnn's tokenizer has a <mask> past its table. Text never yields markers, so that is safe.
    rows = architecture["vocab_size"]
    if any(index != tokenizer.mask for index in range(rows, tokenizer.size)):
        raise InputError(
            f"The tokenizer of {name} has {tokenizer.size} entries but its embedding table has {rows}. "
            "Use the tokenizer that the model was trained with."
        )
    return Pretrained(name, architecture, _generation(folder, architecture), tokenizer, _weight_files(folder))


def _generation(folder: Path, architecture: dict[str, Any]) -> dict[str, Any]:
    own = folder / "generation_config.json"
    layers = [
        architecture,
        (architecture.get("task_specific_params") or {}).get("summarization", {}),
        _read_json(own) if own.exists() else {},
    ]
    merged = {name: value for layer in layers for name, value in layer.items() if value is not None}
    # bart-large-cnn's config has a lone space here, which transformers' `generate` never adds.
    if not merged.get("prefix", "").strip():
        merged.pop("prefix", None)
    for name, neutral in _IGNORED_GENERATION.items():
        if merged.get(name, neutral) != neutral:
            log.warning("The model's generation setting %s is not supported, and is left out.", name)
    return {name: merged[name] for name in _GENERATION if name in merged}
