"""Writes that survive a kill, a power cut or a disk that is briefly full."""

import contextlib
import json
import logging
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import filelock

from tf_summarizer.errors import InputError, TrainingFailed

log = logging.getLogger("tf_summarizer")
Value = TypeVar("Value")
RETRY_WAITS = (1, 3, 9)
PARTIAL = ".partial-"


def local_path(name: str | os.PathLike) -> Path:
    """`Path` would turn gs://bucket/run into a folder named `gs:`."""
    if address := re.match(r"([A-Za-z][A-Za-z0-9+.-]+):/", os.fspath(name)):
        raise InputError(
            f"{address[1]}:// addresses cannot be used. Give a local folder and copy it, or mount the bucket."
        )
    return Path(name)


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


def remove_abandoned(parent: Path) -> None:
    """Clear what killed writers left in `parent`. A live one holds its lock, and a user's folder differs."""
    for scratch in parent.glob(PARTIAL + "[a-z0-9_]" * 8):
        # Tidying is a courtesy: a folder that is in use, just gone or another user's is passed over.
        with contextlib.suppress(filelock.Timeout, OSError):
            if not scratch.is_symlink() and set(os.listdir(scratch)) - {"lock"} == {"new"}:
                with filelock.FileLock(scratch / "lock", timeout=0):
                    pass
                shutil.rmtree(scratch)


@contextlib.contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A free name on `parent`'s disk, for a file or folder that is moved into place once it is whole."""
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(parent)
    with (
        tempfile.TemporaryDirectory(dir=parent, prefix=PARTIAL, ignore_cleanup_errors=True) as scratch,
        filelock.FileLock(Path(scratch, "lock")),
    ):
        yield Path(scratch, "new")


def replace_file(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, never a part."""
    path = local_path(path).resolve()  # a link stays a link
    with staging(path.parent) as partial:
        # The stray bytes of a file name that is not UTF-8 become JSON's own escapes.
        partial.write_text(text, "utf-8", "backslashreplace", newline="\n")
        flush_to_disk(partial)
        if path.exists():  # the stricter of the two
            partial.chmod(path.stat().st_mode & (partial.stat().st_mode | 0o700))
        partial.replace(path)


def write_whole(path: Path, text: str) -> None:
    """`replace_file` for a run's own files, which waits for a full disk to clear."""
    with_retries(path, lambda: replace_file(path, text))


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which appears at `path` only once it is whole. It replaces nothing."""
    try:
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{path} already exists. Choose a new folder, or an empty one.")
        path = local_path(path).resolve()
        with staging(path.parent) as folder:
            folder.mkdir()
            yield folder
            if path.exists():
                path.rmdir()
            folder.rename(path)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror or error}). Choose another place."
        ) from error
