"""Encoded examples in memory-mapped files, keyed by their content and settings."""

import contextlib
import functools
import hashlib
import importlib.metadata
import json
import logging
import math
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, overload

import filelock
import numpy as np

from tf_summarizer.errors import InputError
from tf_summarizer.runtime import checksums
from tf_summarizer.runtime.privacy import OWNER_ALONE, restrict, with_umask

log = logging.getLogger("tf_summarizer")
Example = dict[str, np.ndarray]  # arrays whose first axis varies in length
_USUAL_GIGABYTES = 20
_ENCODING_LIBRARIES = ("tokenizers", "sentencex", "rouge-score")
_OWN_FILE = re.compile(r"fields\.json|checksum|.+\.(values|ends)")


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tf_summarizer"
    return Path(os.environ.get("TF_SUMMARIZER_CACHE") or default)


@contextlib.contextmanager
def private_cache() -> Iterator[None]:
    """For writing in the cache, whose ids decode back to users' text."""
    folder = cache_folder()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with with_umask(OWNER_ALONE):
        folder.mkdir(exist_ok=True)
        # The folder may be a shared one that the user named, so only our own entries are closed.
        entries = [folder] if folder.name == "tf_summarizer" else folder.glob("[0-9a-f]" * 32)
        with contextlib.suppress(PermissionError, FileNotFoundError):  # another user's, or just pruned
            restrict(entries, OWNER_ALONE)
        yield


class CachedExamples(Sequence[Example]):
    def __init__(self, folder: Path) -> None:
        self.key = folder.name
        fields = json.loads((folder / "fields.json").read_text())
        self._ends = {name: np.memmap(folder / f"{name}.ends", np.int64, "r") for name in fields}
        self._values = {
            name: np.memmap(folder / f"{name}.values", dtype, "r", shape=(int(self._ends[name][-1]), *inner))
            for name, (dtype, inner) in fields.items()
        }

    def __len__(self) -> int:
        return len(next(iter(self._ends.values()))) - 1

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> list[Example]: ...
    def __getitem__(self, index: int | slice) -> Example | list[Example]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        return {
            name: self._values[name][ends[chosen] : ends[chosen + 1]] for name, ends in self._ends.items()
        }

    def longest(self) -> dict[str, int]:
        """Each field's greatest length."""
        return {name: int(np.diff(ends).max()) for name, ends in self._ends.items()}

    def lengths(self) -> np.ndarray:
        """Each example's tokens, over all its fields of ids."""
        return np.sum([np.diff(ends) for name, ends in self._ends.items() if self._values[name].ndim == 1], 0)


@functools.cache
def _code_version() -> list[str]:
    """The package's whole source, since a number that must be raised by hand would be forgotten."""
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return [checksums.of_files(sources), *map(importlib.metadata.version, _ENCODING_LIBRARIES)]


def _size_limit() -> float:
    text = os.environ.get("TF_SUMMARIZER_CACHE_GB") or str(_USUAL_GIGABYTES)
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes >= 0:
        raise InputError(f"TF_SUMMARIZER_CACHE_GB is '{text}'. Set it to a number of gigabytes, such as 20.")
    return gigabytes * 1e9


def cached(key: Any, make: Callable[[], Iterable[Example]]) -> CachedExamples:
    """The examples stored under `key`, any JSON value. `make` runs only when they are missing or damaged."""
    folder = cache_folder() / hashlib.sha256(json.dumps([_code_version(), key]).encode()).hexdigest()[:32]
    limit = _size_limit()
    try:
        with private_cache(), filelock.FileLock(folder.with_suffix(".lock")):
            if not is_whole(folder):
                if (folder / "checksum").exists():
                    log.warning("The cache entry %s is damaged, so it is made again.", folder)
                shutil.rmtree(folder, ignore_errors=True)
                try:
                    _write(folder, make())
                except BaseException:
                    shutil.rmtree(folder, ignore_errors=True)  # it may be what filled the disk
                    raise
            os.utime(folder)  # marks it as just used
            examples = CachedExamples(folder)
    except OSError as error:
        raise InputError(
            f"The cache {folder.parent} cannot be written ({error.strerror}). "
            "Free some space, or set TF_SUMMARIZER_CACHE to another folder."
        ) from error
    _prune(folder, limit)
    return examples


def _checksum(folder: Path) -> bytes:
    files = sorted(file for file in folder.iterdir() if file.name != "checksum")
    return checksums.of_value({file.name: checksums.of_files([file]) for file in files}).encode()


def seal(folder: Path) -> None:
    """An entry's last write, so that a build that was killed is never taken for a whole one."""
    (folder / "checksum").write_bytes(_checksum(folder))


def is_whole(folder: Path) -> bool:
    try:
        return (folder / "checksum").read_bytes() == _checksum(folder)
    except OSError:
        return False


def _prune(in_use: Path, limit: float) -> None:
    """Remove the entries unused for longest, until the rest fit. A run that has one open keeps its data."""
    entries = []
    for folder in in_use.parent.glob("[0-9a-f]" * 32):
        with contextlib.suppress(OSError):  # another process has just removed it
            files = list(folder.iterdir())
            if files and all(_OWN_FILE.fullmatch(file.name) for file in files):
                entries.append(
                    (folder.stat().st_mtime_ns, folder, sum(file.stat().st_size for file in files))
                )
    total = sum(size for _, _, size in entries)
    for _, folder, size in sorted(entries):
        if total > limit and folder != in_use:
            # One that is being built, or is another user's, stays.
            with (
                contextlib.suppress(filelock.Timeout, OSError),
                filelock.FileLock(folder.with_suffix(".lock"), timeout=0),
            ):
                shutil.rmtree(folder)
                total -= size


def _write(folder: Path, examples: Iterable[Example]) -> None:
    folder.mkdir()
    fields: dict[str, Any] = {}
    ends: dict[str, int] = {}
    with contextlib.ExitStack() as stack:
        files = {}
        for example in examples:
            for name, values in example.items():
                if name not in fields:
                    fields[name], ends[name] = (values.dtype.name, values.shape[1:]), 0
                    for kind in ("values", "ends"):
                        files[name, kind] = stack.enter_context(open(folder / f"{name}.{kind}", "wb"))
                    files[name, "ends"].write(np.int64(0).tobytes())
                ends[name] += len(values)
                files[name, "values"].write(values.tobytes())
                files[name, "ends"].write(np.int64(ends[name]).tobytes())
        for file in files.values():
            file.flush()
            os.fsync(file.fileno())
    (folder / "fields.json").write_text(json.dumps(fields))
    seal(folder)
