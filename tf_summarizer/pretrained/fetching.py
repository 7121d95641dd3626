"""Finding a Hugging Face model: its architecture, generation settings, tokenizer and weight files."""

import hashlib
import importlib.metadata
import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from tf_summarizer._version import __version__
from tf_summarizer.data.cache import cache_folder, is_whole, seal
from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.errors import InputError
from tf_summarizer.pretrained import peft
from tf_summarizer.pretrained.description import ALTERED, Pretrained
from tf_summarizer.pretrained.generation_settings import generation_settings
from tf_summarizer.pretrained.hub import download
from tf_summarizer.pretrained.model_types import MODEL_TYPES, Kind
from tf_summarizer.runtime.storage import staging

log = logging.getLogger("tf_summarizer")

_VOCABULARIES = ["tokenizer.json", "vocab.txt", "vocab.json", "spiece.model", "sentencepiece.bpe.model"]
_TOKENIZER_FILES = [
    *_VOCABULARIES,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "tokenizer.model",
    "chat_template.jinja",
]
_FILES = [
    *_TOKENIZER_FILES,
    *("config.json", "generation_config.json", "model.safetensors", "model.safetensors.index.json"),
    "model-*-of-*.safetensors",
]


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


def _description(name: str) -> dict[str, Any] | peft.PeftAdapter:
    """Its config.json, or what its adapter_config.json says."""
    folder = download(name, ["config.json", peft.CONFIG], lambda _: True)
    if (folder / "config.json").exists() or not (folder / peft.CONFIG).exists():
        return _read_json(folder / "config.json")
    folder = download(name, [peft.CONFIG, peft.WEIGHTS], lambda folder: (folder / peft.WEIGHTS).exists())
    return peft.PeftAdapter.of(_read_json(folder / peft.CONFIG), folder, name)


def _architecture_and_adapter(name: str) -> tuple[dict[str, Any], peft.PeftAdapter | None]:
    if isinstance(found := _description(name), dict):
        return found, None
    if not isinstance(base := _description(found.base), dict):
        raise InputError(f"The base of {name}, {found.base}, is a PEFT folder too. Merge that one first.")
    return base | {ALTERED: True}, found


def kind_of(name: str) -> Kind | None:
    """What sort of model this is, if it is one that we can load."""
    row = MODEL_TYPES.get(_architecture_and_adapter(name)[0].get("model_type", ""))
    return None if row is None else row.kind


def fetch(name: str, kind: Kind | tuple[Kind, ...], role: str, advice: str = "") -> Pretrained:
    """A model of this `kind`, from Hugging Face or a folder. `role` says in messages what needs it."""
    architecture, adapter = _architecture_and_adapter(name)
    found, kinds = architecture.get("model_type"), (kind,) if isinstance(kind, str) else kind
    wanted = [model_type for model_type, row in MODEL_TYPES.items() if row.kind in kinds]
    if found not in wanted:
        raise InputError(
            f"{name} is a '{found}' model, but {role} takes one of: {', '.join(wanted)}.{advice}"
        )
    label, name = name, name if adapter is None else adapter.base
    folder = download(name, _FILES, lambda folder: bool(_weight_files(folder)) and _has_vocabulary(folder))
    if not _weight_files(folder):
        raise InputError(
            f"{name} has no safetensors weights, and pickles are never loaded. If you trust it, load it in "
            "transformers and call save_pretrained. If a pull request converts it, give NAME@refs/pr/N."
        )
    if not _has_vocabulary(folder):
        raise InputError(f"{name} has no tokenizer. Save its tokenizer.json beside the weights.")
    if found == "mt5":
        architecture["scale_decoder_outputs"] = False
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
    own = folder / "generation_config.json"
    generation = generation_settings(architecture, _read_json(own) if own.exists() else {})
    return Pretrained(label, architecture, generation, tokenizer, _weight_files(folder), adapter=adapter)
