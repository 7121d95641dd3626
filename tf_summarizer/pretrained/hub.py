"""Downloading a model's files from Hugging Face, unless they are in a folder already."""

import os
from collections.abc import Callable
from pathlib import Path

from tf_summarizer.errors import InputError

_SIGN_IN = "run `hf auth login`, or set HF_TOKEN"


def name_and_revision(label: str) -> tuple[str, str | None]:
    """`NAME@REVISION` names a branch, a tag or a commit. A folder may have an @ in its own name."""
    name, _, revision = label.partition("@")
    return (label, None) if Path(label).is_dir() else (name, revision or None)


def _remedy(error: Exception) -> str:
    from huggingface_hub import errors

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


def download(label: str, files: list[str], is_complete: Callable[[Path], bool]) -> Path:
    name, revision = name_and_revision(label)
    if Path(label).is_dir():
        return Path(label)
    if os.path.isabs(name) or name.startswith(".") or name.count("/") > 1 or Path(name).exists():
        raise InputError(f"The model folder {label} does not exist. Give a folder, or a Hugging Face name.")
    import huggingface_hub

    try:
        # A cached model needs no network.
        config = huggingface_hub.try_to_load_from_cache(name, "config.json", revision=revision)
        if isinstance(config, str) and is_complete(Path(config).parent):
            return Path(config).parent
        return Path(huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=files))
    except Exception as error:  # the hub's errors and its HTTP client's have no common base
        raise InputError(
            f"'{label}' is no folder, and Hugging Face did not serve it ({type(error).__name__}). "
            + _remedy(error)
        ) from error
