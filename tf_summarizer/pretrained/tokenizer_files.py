"""The tokenizer that a model's files describe."""

import hashlib
import importlib.metadata
import json
import logging
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tf_summarizer._version import __version__
from tf_summarizer.data.cache import cache_folder, is_whole, private_cache, seal
from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.errors import InputError
from tf_summarizer.runtime.storage import staging

log = logging.getLogger("tf_summarizer")

_VOCABULARIES = ["tokenizer.json", "vocab.txt", "vocab.json", "spiece.model", "sentencepiece.bpe.model"]
_WITH_VOCABULARY = [*_VOCABULARIES, "added_tokens.json", "merges.txt", "tokenizer.model"]
SETTINGS, _TEMPLATE = "tokenizer_config.json", "chat_template.jinja"
NAMES = [*_WITH_VOCABULARY, SETTINGS, "special_tokens_map.json", _TEMPLATE]


def has_vocabulary(folder: Path) -> bool:
    return any((folder / name).exists() for name in _VOCABULARIES)


def _contents(folder: Path, names: list[str]) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in names if (folder / name).exists()}


def _overlaid(base: dict[str, bytes], adapter: Path) -> dict[str, bytes]:
    """An adapter's own files win, and its base's fill the gaps."""
    own, replaced = _contents(adapter, NAMES), _WITH_VOCABULARY * has_vocabulary(adapter)
    if SETTINGS in own:
        try:
            theirs, settings = (json.loads(files.get(SETTINGS, "{}")) for files in (base, own))
        except ValueError as error:
            raise InputError(
                f"The {SETTINGS} of {adapter}, or of its base, is not JSON. Save it again."
            ) from error
        own[SETTINGS] = json.dumps(theirs | settings).encode()
        replaced += [_TEMPLATE] * ("chat_template" in settings)
    return {name: content for name, content in base.items() if name not in replaced} | own


def _converted(files: Mapping[str, bytes], label: str) -> Tokenizer:
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        return Tokenizer.from_transformers(Path(scratch), label)


def read_tokenizer(folder: Path, adapter: Path | None, label: str) -> Tokenizer:
    """Importing transformers takes seconds, so what it makes of the files is cached."""
    files = _contents(folder, ["config.json", *NAMES])
    files = files if adapter is None else _overlaid(files, adapter)
    if files.keys().isdisjoint(_VOCABULARIES):
        raise InputError(f"{label} has no tokenizer. Save its tokenizer.json beside the weights.")
    key = hashlib.sha256(f"{__version__} {importlib.metadata.version('transformers')}".encode())
    for name in sorted(files):
        key.update(name.encode() + files[name])
    entry = cache_folder() / f"tokenizer-{key.hexdigest()[:32]}"
    if is_whole(entry):
        return Tokenizer.load(entry)
    tokenizer = _converted(files, label)
    try:
        shutil.rmtree(entry, ignore_errors=True)
        with private_cache(), staging(entry.parent) as staged:
            staged.mkdir()
            tokenizer.save(staged)
            seal(staged)
            staged.rename(entry)
    except OSError as error:
        log.debug("The tokenizer was not cached, which only costs time: %s", error)
    return tokenizer
