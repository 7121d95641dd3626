"""Finding a Hugging Face model: its architecture, generation settings, tokenizer and weight files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from tf_summarizer.errors import InputError
from tf_summarizer.pretrained import peft, tokenizer_files
from tf_summarizer.pretrained.description import ALTERED, DataStats, Pretrained
from tf_summarizer.pretrained.generation_settings import generation_settings
from tf_summarizer.pretrained.hub import download
from tf_summarizer.pretrained.model_types import MODEL_TYPES, Kind

EXPORT_NOTES = "summarizer.json"  # how a model that we exported is asked
_GENERATION = "generation_config.json"
_DESCRIPTIONS = ["config.json", peft.CONFIG, EXPORT_NOTES]
_WEIGHTS = ["model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors"]
_FILES = [*_DESCRIPTIONS, *tokenizer_files.NAMES, _GENERATION]


def _read_json(file: Path) -> dict[str, Any]:
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{file} is missing or is not JSON. Give a run directory or a Hugging Face model."
        ) from error


def _optional_json(file: Path) -> dict[str, Any]:
    return _read_json(file) if file.exists() else {}


def _weight_files(folder: Path) -> tuple[Path, ...]:
    """As in transformers, a single file wins over an index that an earlier save left."""
    single, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    names = {single.name} if single.exists() else set(_optional_json(index).get("weight_map", {}).values())
    files = tuple(folder / name for name in sorted(names))
    return files if all(file.exists() for file in files) else ()


def open_tensors(files: Sequence[Path], label: str) -> dict[str, Any]:
    """Each tensor's name, and the open file that holds it."""
    try:
        opened = [safe_open(file, "np") for file in files]
    except (SafetensorError, OSError) as error:
        raise InputError(f"The weights of {label} cannot be read ({error}). Download them again.") from error
    return {name: file for file in opened for name in file.keys()}  # noqa: SIM118


def _seems_whole(folder: Path) -> bool:
    """The hub's client marks a file that it asked for in vain."""
    lacks_settings = (folder.parent.parent / ".no_exist" / folder.name / tokenizer_files.SETTINGS).exists()
    has_settings = (folder / tokenizer_files.SETTINGS).exists()
    return (
        bool(_weight_files(folder))
        and tokenizer_files.has_vocabulary(folder)
        and (has_settings or lacks_settings)
    )


def _described(name: str) -> Path:
    return download(name, _DESCRIPTIONS, lambda _: True)


def export_notes(name: str) -> dict[str, Any]:
    """What `export` wrote beside this model, or nothing."""
    return _optional_json(_described(name) / EXPORT_NOTES)


def _architecture_and_adapter(name: str) -> tuple[dict[str, Any], peft.PeftAdapter | None]:
    folder = _described(name)
    if not (folder / peft.CONFIG).exists():
        return _read_json(folder / "config.json"), None
    folder = download(name, [*_FILES, *_WEIGHTS, peft.WEIGHTS], lambda own: (own / peft.WEIGHTS).exists())
    config = _read_json(folder / peft.CONFIG)
    if (folder / "config.json").exists() and _weight_files(folder):  # its base lies beside it
        config |= {"base_model_name_or_path": str(folder), "revision": None}
    adapter = peft.PeftAdapter.of(config, folder, name)
    try:
        base = _described(adapter.base)
    except InputError as error:
        raise InputError(
            f"{name} is an adapter whose base model cannot be found. Check base_model_name_or_path in its "
            f"{peft.CONFIG}. {error}"
        ) from error
    if not (base / "config.json").exists() and (base / peft.CONFIG).exists():
        raise InputError(f"The base of {name}, {adapter.base}, is a PEFT folder too. Merge that one first.")
    return _read_json(base / "config.json") | {ALTERED: True}, adapter


def _with_saved_modules(architecture: dict[str, Any], tensors: Mapping[str, Any]) -> dict[str, Any]:
    """An adapter that holds a whole word table or output layer has untied them, and may have grown them."""
    tables = [name for name in tensors if name.endswith(peft.WORD_TABLES)]
    if not tables:
        return architecture
    was_tied = architecture.get("tie_word_embeddings", True)
    scaling = {"scale_decoder_outputs": was_tied} if architecture["model_type"] == "t5" else {}
    rows = tensors[tables[0]].get_slice(tables[0]).get_shape()[0]
    return scaling | architecture | {"tie_word_embeddings": False, "vocab_size": rows}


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
    folder = download(name, [*_FILES, *_WEIGHTS], _seems_whole)
    own = folder if adapter is None else adapter.file.parent
    if not _weight_files(folder):
        raise InputError(
            f"{name} has no safetensors weights, and pickles are never loaded. If you trust it, load it in "
            "transformers and call save_pretrained. If a pull request converts it, give NAME@refs/pr/N."
        )
    if found == "mt5":
        architecture["scale_decoder_outputs"] = False
    if architecture.get("scale_decoder_outputs") is False:
        # Transformers 5 marks every T5 as tied. Only the files say if this kind has its own output layer.
        architecture["tie_word_embeddings"] = "lm_head.weight" not in open_tensors(
            _weight_files(folder), name
        )
    if adapter is not None:
        architecture = _with_saved_modules(architecture, open_tensors([adapter.file], label))
    tokenizer = tokenizer_files.read_tokenizer(folder, own if adapter else None, label)
    # bart-large-cnn's tokenizer has a <mask> past its table. Text never yields markers, so that is safe.
    rows = architecture["vocab_size"]
    if any(index != tokenizer.mask for index in range(rows, tokenizer.size)):
        raise InputError(
            f"The tokenizer of {name} has {tokenizer.size} entries but its embedding table has {rows}. "
            "Use the tokenizer that the model was trained with."
        )
    settings = _optional_json(folder / _GENERATION) | _optional_json(own / _GENERATION)
    generation, notes = generation_settings(architecture, settings), _optional_json(own / EXPORT_NOTES)
    if "prompt" in notes:
        generation |= {"prompt": notes["prompt"], "prefix": notes["prompt"].removesuffix("{document}")}
    if "chat" in notes:  # a template may hold today's date
        tokenizer = tokenizer.with_markers(chat=notes["chat"])
    stats = DataStats(**notes.get("facts", {}))
    return Pretrained(
        label, architecture, generation, tokenizer, _weight_files(folder), stats=stats, adapter=adapter
    )
