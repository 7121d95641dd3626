"""Downloading a model's files from Hugging Face, unless they are in a folder already."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from pathlib import Path

from tf_summarizer.data.cache import cache_folder, private_cache
from tf_summarizer.errors import InputError
from tf_summarizer.runtime.storage import replace_file

log = logging.getLogger("tf_summarizer")
_SIGN_IN = "run `hf auth login`, or set HF_TOKEN"


def name_and_revision(label: str) -> tuple[str, str | None]:
    """`NAME@REVISION` names a branch, a tag or a commit. A folder may have an @ in its own name."""
    name, _, revision = label.partition("@")
    return (label, None) if Path(label).is_dir() else (name, revision or None)


def _remedy(error: Exception) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.OfflineModeIsEnabled):
        return "Offline mode is on, and the cache lacks all or part of it. Unset HF_HUB_OFFLINE."
    if isinstance(error, errors.GatedRepoError):
        return f"It is gated: accept its terms on its page, and then {_SIGN_IN}."
    if isinstance(error, errors.RevisionNotFoundError):
        return "It has no such revision. Check what follows the @."
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"Check the name. If the model is private, {_SIGN_IN}."
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    if any(getattr(response, "status_code", None) == 429 for response in responses):
        return f"There were too many requests. Wait a few minutes, or {_SIGN_IN}."
    return "Check the name and the connection."


def _record_of(snapshot: Path, patterns: Sequence[str]) -> Path:
    """Where the files that a snapshot should have are listed. Its own folder cannot tell what is missing."""
    key = hashlib.sha256(json.dumps([str(snapshot), patterns]).encode()).hexdigest()[:32]
    return cache_folder() / f"download-{key}.json"


def _is_whole(snapshot: Path, patterns: Sequence[str]) -> bool:
    try:
        return all(
            (snapshot / name).exists() for name in json.loads(_record_of(snapshot, patterns).read_bytes())
        )
    except (OSError, ValueError):
        return False


def _fetched(name: str, revision: str | None, patterns: list[str]) -> Path:
    import huggingface_hub

    listed = huggingface_hub.list_repo_files(name, revision=revision)
    wanted = [file for file in listed if any(fnmatch(file, pattern) for pattern in patterns)]
    snapshot = Path(huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=patterns))
    if lacking := [file for file in wanted if not (snapshot / file).exists()]:
        raise FileNotFoundError(lacking[0])
    try:
        with private_cache():
            replace_file(_record_of(snapshot, patterns), json.dumps(wanted))
    except OSError as error:
        log.debug("The download was not recorded, which only costs a request: %s", error)
    return snapshot


def download(label: str, patterns: list[str], will_do: Callable[[Path], bool]) -> Path:
    """The folder with a model's files. Offline, another program's download serves if it `will_do`."""
    name, revision = name_and_revision(label)
    if Path(label).is_dir():
        return Path(label)
    if os.path.isabs(name) or name.startswith(".") or name.count("/") > 1 or Path(name).exists():
        raise InputError(f"The model folder {label} does not exist. Give a folder, or a Hugging Face name.")
    import huggingface_hub

    snapshot = None
    try:
        for marker in ("config.json", "adapter_config.json"):
            if isinstance(
                file := huggingface_hub.try_to_load_from_cache(name, marker, revision=revision), str
            ):
                snapshot = Path(file).parent
        return snapshot if snapshot and _is_whole(snapshot, patterns) else _fetched(name, revision, patterns)
    except Exception as error:  # the hub's errors and its HTTP client's have no common base
        if snapshot and will_do(snapshot):
            return snapshot
        raise InputError(
            f"'{label}' is no folder, and Hugging Face did not serve it ({type(error).__name__}). "
            + _remedy(error)
        ) from error
