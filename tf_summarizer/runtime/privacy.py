"""Keeping what we write as private as the text that it came from, and passwords out of it."""

import contextlib
import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

OWNER_ALONE = 0o077  # as a umask
_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s\"]*(?=@)|([?&;](?i:password|pwd|token|api_?key)=)[^\s&;\"]+")
_SLICE = re.compile(r"\[[-\d.% ]*:[-\d.% ]*\]$")


def without_passwords(text: str) -> str:
    """With `***` for the password in any address."""
    return _PASSWORD.sub(r"\1\2***", text)


def _files_of(source: str) -> Iterator[Path]:
    name = os.path.expanduser(source if os.path.exists(source) else _SLICE.sub("", source))
    for path in map(Path, [name] if os.path.exists(name) else glob.glob(name, recursive=True)):
        # Aligned summaries lie beside their documents.
        partners = [
            path.with_name(re.sub("source|src", word, path.name) or "_") for word in ("target", "tgt")
        ]
        yield from filter(Path.is_file, path.rglob("*") if path.is_dir() else [path, *partners])


def _umask_for(file: Path, place: Path, group: int) -> int:
    """It shuts out all who cannot read `file`, unless the folders above `place` do that already."""
    file = file.resolve()
    gates = [(file.stat(), stat.S_IROTH)]
    gates += [(folder.stat(), stat.S_IXOTH) for folder in file.parents if not place.is_relative_to(folder)]
    if all(status.st_mode & bit for status, bit in gates):
        return 0
    lets_group_in = all(
        status.st_mode & (bit << 3 if status.st_gid == group else bit) for status, bit in gates
    )
    return 0o007 if lets_group_in else OWNER_ALONE


def umask_for(place: str | os.PathLike, sources: Iterable[Any]) -> int:
    """For writing at `place` what came from these data sources. One that is no file counts as private."""
    place, umask = Path(place).resolve(), 0
    above = next(folder for folder in (place, *place.parents) if folder.is_dir()).stat()
    group = above.st_gid if above.st_mode & stat.S_ISGID or not hasattr(os, "getegid") else os.getegid()
    for source in (source for source in sources if source is not None):
        for entry in source if isinstance(source, list | tuple) else [source]:
            files = list(_files_of(os.fspath(entry))) if isinstance(entry, str | os.PathLike) else []
            if not files:
                return OWNER_ALONE
            for file in files:
                umask |= _umask_for(file, place, group)
    return umask


@contextlib.contextmanager
def with_umask(umask: int) -> Iterator[None]:
    """On top of the user's own. It also covers what libraries write, such as checkpoints."""
    own = os.umask(OWNER_ALONE)
    os.umask(own | umask)
    try:
        yield
    finally:
        os.umask(own)


def as_private_as(place: str | os.PathLike, *sources: Any) -> contextlib.AbstractContextManager:
    """For all that is written inside."""
    return with_umask(umask_for(place, sources))


def restrict(paths: Iterable[Path], umask: int) -> None:
    """Take away the permissions that `umask` would not have given."""
    for path in paths:
        if path.exists() and not path.is_symlink() and (mode := stat.S_IMODE(path.stat().st_mode)) & umask:
            path.chmod(mode & ~umask)
