"""Turn a path, a glob or a folder into files, in a fixed order."""

import glob
import os
import re
from collections.abc import Callable
from functools import cache
from itertools import takewhile
from pathlib import Path

from tf_summarizer.data.reading.output import UNFINISHED, WRITTEN_SUFFIXES
from tf_summarizer.data.reading.rows import Request, brief, listing
from tf_summarizer.errors import InputError

_FORMATS = {
    "json": ".json .jsonl .ndjson .jsonlines .jl",
    "csv": ".csv .psv",
    "tsv": ".tsv .tab",
    "workbook": ".xlsx .xlsm .xlsb .xls .ods",
    "parquet": ".parquet .pq",
    "tfrecord": ".tfrecord .tfrecords .tfrec",
    "story": ".story",
    "source": ".source .src",
    "target": ".target .tgt",
    "text": ".txt .text .md",
    "word": ".docx",
    "pdf": ".pdf",
    "pickle": ".pkl .pickle .pt .pth .joblib",
}
_FORMAT_OF_SUFFIX = {suffix: name for name, suffixes in _FORMATS.items() for suffix in suffixes.split()}
COMPRESSION_SUFFIXES = ("", ".gz", ".gzip", ".bz2", ".xz", ".zst")
DOCUMENT_FORMATS = ("text", "word", "pdf")
_RUN_ENTRIES = {
    *("assets", "checkpoints", "best", "predictions", "tensorboard", "set-aside"),
    *("config.json", "metrics.jsonl", "mlflow.json", "report.html", "train.log"),
}
_WILDCARD = re.compile(r"[*?[]")
_SHARD_NUMBER = re.compile(r"-\d+-of-\d+$")
# In small letters, "licence.txt" is as likely a document.
_ABOUT_THE_DATA = re.compile(r"(?:(?i:readme)|LICEN[CS]E)(?:\.txt|\.md)?|(?:dataset_infos?|features)\.json")
_SPLIT_WORD = re.compile(r"(?<![a-z])(?:(train)(?:ing)?|(val|dev)(?:id|idation)?|(test))(?![a-z])")


def split_name(path: Path) -> tuple[str, str]:
    """The stem and the lower-cased format suffix, without compression or shard number."""
    stem, suffix = os.path.splitext(path.name)
    if suffix and suffix.lower() in COMPRESSION_SUFFIXES:
        stem, suffix = os.path.splitext(stem)
    return stem, _SHARD_NUMBER.sub("", suffix.lower())


def format_of(path: Path) -> str:
    """The format that the name claims, or ""."""
    return _FORMAT_OF_SUFFIX.get(split_name(path)[1], "")


def find_files(pattern: str, request: Request, is_ours: Callable[[Path], bool]) -> list[Path]:
    # os.path answers False where pathlib raises, as for a document passed in place of a path.
    if os.path.isdir(pattern):
        return _files_in_folder(Path(pattern), request, is_ours)
    if os.path.exists(pattern):
        return [Path(pattern)]
    if os.path.isfile(pattern + ".source"):
        return [Path(pattern + ".source")]
    name = brief(pattern, 400)
    if re.match(r"\w{2,}://", pattern):
        raise InputError(f"{name} is an address, not a file; download it and give its path")
    if not _WILDCARD.search(pattern) or "\0" in pattern:
        raise InputError(f"{name} does not exist; check the path and the working folder")
    root = Path(*takewhile(lambda part: not _WILDCARD.search(part), Path(pattern).parts))
    matches = _outside_runs(
        sorted(map(Path, glob.glob(pattern, recursive=True)), key=_natural_order), root, request
    )
    files = [path for path in matches if not path.is_dir() and not path.name.startswith(("~$", "_SUCCESS"))]
    folders = [path for path in matches if path.is_dir() and not (files and "**" in pattern)]
    if files and folders:
        request.report.note(f"{name} also matches folders, which were left out")
    files = _without_output(files, request, is_ours) or [
        file
        for folder in folders
        for file in _files_in_folder(folder, request, is_ours, required=not _is_run(folder))
    ]
    if not files:
        raise InputError(f"{name} matches no files; check the pattern, and write a slice as [START:STOP]")
    return list(dict.fromkeys(files))


def _without_output(files: list[Path], request: Request, is_ours: Callable[[Path], bool]) -> list[Path]:
    """An output beside its input would be read as more of it. Outputs alone are a corpus."""
    ours = {
        file for file in files if len(files) > 1 and file.suffix.lower() in WRITTEN_SUFFIXES and is_ours(file)
    }
    if not ours or len(ours) == len(files):
        return files
    names = listing(sorted(file.name for file in ours))
    request.report.note(f"{names}, which summarize wrote, was left out; name it to read it")
    return [file for file in files if file not in ours]


def _files_in_folder(
    folder: Path, request: Request, is_ours: Callable[[Path], bool], required: bool = True
) -> list[Path]:
    name = brief(folder, 400)

    def refuse(error: OSError) -> None:
        raise InputError(f"{brief(error.filename, 400)} cannot be listed ({error.strerror}); check access")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [child for child in folders if not child.startswith((".", "__"))]
        # Unlike gzip, zstd keeps the packed file beside the unpacked one.
        packed = {child + ".zst" for child in names}
        found += [Path(parent, child) for child in names if not _is_clutter(child) and child not in packed]
    found = _outside_runs(sorted(found, key=_natural_order), folder, request)
    data = _without_output(
        [file for file in found if not _ABOUT_THE_DATA.fullmatch(file.name)], request, is_ours
    )
    # Beside real data files, documents are notes, and pickles are the same data again.
    documents = ("text",) if request.by_line else DOCUMENT_FORMATS
    files = (
        [file for file in data if format_of(file) not in ("", "pickle", *DOCUMENT_FORMATS)]
        or [file for file in data if format_of(file) in documents]
        or data
    )
    if not files and required:
        raise InputError(f"the folder {name} has no data files; check the path")
    if left_out := sorted(set(found) - set(files)):
        request.report.note(f"{name}: left out {listing(file.name for file in left_out)}")
    _refuse_mixed_splits(folder, files)
    return files


def _is_run(folder: Path) -> bool:
    """The lock is there from a run's first moment, and the config in a copy of it too."""
    config = folder / "config.json"
    if os.path.isfile(config) and os.access(config, os.R_OK):
        with config.open("rb") as file:
            if re.search(rb'(?s)"format_version".*"package_version"', file.read(200)):
                return True
    return os.path.exists(folder / ".train.lock")


def _outside_runs(paths: list[Path], root: Path, request: Request) -> list[Path]:
    """Without what a run at or below `root` wrote. A user's own files may lie beside that."""
    is_run, kept = cache(_is_run), []
    for path in paths:
        parts = enumerate(path.parts[len(root.parts) :], len(root.parts))
        parents = (Path(*path.parts[:depth]) for depth, part in parts if part in _RUN_ENTRIES)
        if run := next(filter(is_run, parents), None):
            request.report.note(f"the files of the run in {brief(run, 400)} were left out")
        elif not any(part.endswith(UNFINISHED) for part in path.parts[len(root.parts) :]):
            kept.append(path)
    return kept


def _is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("_SUCCESS", "_metadata", "Thumbs.db", "desktop.ini")


def _refuse_mixed_splits(folder: Path, files: list[Path]) -> None:
    """Reading a whole corpus folder would train on its test set."""
    example_of_split: dict[int | None, Path] = {}
    for file in files:
        relative = file.relative_to(folder)
        # The name of a single document says what it is about, not which split it is in.
        telling = relative.parent if format_of(file) in (*DOCUMENT_FORMATS, "story") else relative
        if word := _SPLIT_WORD.search(str(telling).lower()):
            example_of_split.setdefault(word.lastindex, relative)
    if len(example_of_split) > 1:
        raise InputError(
            f"the folder {brief(folder, 400)} holds several splits ({listing(example_of_split.values())}); "
            "name the file or the glob of one"
        )


def _natural_order(path: Path) -> tuple[list[str], str]:
    """Shard 2 comes before shard 10, on every system."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts], str(path)
