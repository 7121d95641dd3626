"""Writes that survive a kill, a power cut or a disk that is briefly full."""

import contextlib
import json
import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from tf_summarizer.errors import InputError, TrainingFailed

log = logging.getLogger("tf_summarizer")
Value = TypeVar("Value")
RETRY_WAITS = (1, 3, 9)


def json_lines(rows: Iterable[Mapping[str, Any]]) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def with_retries(what: Path, write: Callable[[], Value]) -> Value:
    waits = iter(RETRY_WAITS)
    while True:
        try:
            return write()
        except OSError as error:
            cause = " ".join(str(error).split())[-200:]
            wait = next(waits, None)
            if wait is None:
                raise TrainingFailed(
                    f"Writing {what} failed {len(RETRY_WAITS) + 1} times ({cause}). "
                    "Earlier checkpoints are intact: free some space and run the same command."
                ) from error
            log.warning("Writing %s failed (%s). Trying again in %s s.", what, cause, wait)
            time.sleep(wait)


def flush_to_disk(path: Path) -> None:
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


def write_whole(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, never a part."""

    def write() -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(path.name + ".partial")
        partial.write_text(text, "utf-8", newline="\n")
        flush_to_disk(partial)
        partial.replace(path)

    with_retries(path, write)


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which appears at `path` only once it is whole. It replaces nothing."""
    try:
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{path} already exists. Choose a new folder, or an empty one.")
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
            (folder := Path(scratch, "new")).mkdir()
            yield folder
            if path.exists():
                path.rmdir()
            folder.rename(path)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror or error}). Choose another place."
        ) from error
