"""What a file's name says, and which files a path, a glob or a folder stands for, in a fixed order."""

import glob
import os
import re
from collections.abc import Callable
from functools import cache
from itertools import takewhile
from pathlib import Path

from tf_summarizer.data.reading.output import UNFINISHED, WRITTEN_SUFFIXES
from tf_summarizer.data.reading.rows import Needs, brief, listing
from tf_summarizer.errors import InputError

_DOCUMENT_SUFFIXES = {
    "text": ".txt .text .md",
    "word": ".docx",
    "odt": ".odt",
    "rtf": ".rtf",
    "pdf": ".pdf",
    "html": ".html .htm .xhtml",
    "email": ".eml",
    "subtitles": ".vtt .srt",
}
_SUFFIXES = _DOCUMENT_SUFFIXES | {
    "json": ".json .jsonl .ndjson .jsonlines .jl",
    "csv": ".csv .psv",
    "tsv": ".tsv .tab",
    "workbook": ".xlsx .xlsm .xlsb .xls .ods",
    "parquet": ".parquet .pq",
    "tfrecord": ".tfrecord .tfrecords .tfrec",
    "story": ".story",
    "source": ".source .src .document",
    "target": ".target .tgt",
    "pickle": ".pkl .pickle .pt .pth .joblib",
}
_FORMAT_OF_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_COMPRESSIONS = ("", ".gz", ".gzip", ".bz2", ".xz", ".zst")
_RUN_ENTRIES = {
    *("assets", "checkpoints", "best", "predictions", "tensorboard", "set-aside"),
    *("config.json", "metrics.jsonl", "mlflow.json", "report.html", "train.log"),
}
_WILDCARD = re.compile(r"[*?[]")
_CLUTTER = re.compile(r"\..*|~\$.*|_SUCCESS|_metadata|Thumbs\.db|desktop\.ini")
# In small letters, "licence.txt" is as likely a document.
_ABOUT_THE_DATA = re.compile(r"(?:(?i:readme)|LICEN[CS]E)(?:\.txt|\.md)?|(?:dataset_infos?|features)\.json")
_SPLIT_WORD = re.compile(r"(?<![a-z])(?:(train)(?:ing)?|(val|dev)(?:id|idation)?|(test))(?![a-z])")
# Alone, article.txt and summary.txt are one pair, so those words count only after a dot.
_SOURCE_WORD = re.compile(r"(?<![a-z])(?:source|src|(?<=\.)article|(?<=\.)document)(?![a-z])", re.IGNORECASE)
_TARGET_WORDS = {"source": "target", "src": "tgt", "article": "title summary", "document": "summary"}


def split_name(path: Path) -> tuple[str, str]:
    """The stem and the lower-cased format suffix, without compression or shard number."""
    stem, suffix = os.path.splitext(path.name)
    if suffix and suffix.lower() in _COMPRESSIONS:
        stem, suffix = os.path.splitext(stem)
    return stem, re.sub(r"-\d+-of-\d+$", "", suffix.lower())


def format_of(path: Path) -> str:
    """The format that the name claims, or ""."""
    return _FORMAT_OF_SUFFIX.get(split_name(path)[1], "")


def is_document(path: Path) -> bool:
    return format_of(path) in _DOCUMENT_SUFFIXES


def target_file_of(source: Path) -> Path | None:
    """The file with a summary for each line: a.target for a.source, or tgt-val.txt for src-val.txt."""
    name = source.stem if source.suffix.lower() in _COMPRESSIONS[1:] else source.name
    words = list(_SOURCE_WORD.finditer(name))
    if not words or format_of(source) not in ("source", "text", ""):
        return None
    names = (
        name[: words[-1].start()] + case + name[words[-1].end() :] + packed
        for target in _TARGET_WORDS[words[-1][0].casefold()].split()
        for case in (target, target.upper(), target.title())
        for packed in _COMPRESSIONS
    )
    return next((path for name in names if os.path.isfile(path := source.with_name(name))), None)


def without_paired_targets(files: list[Path], needs: Needs) -> list[Path]:
    """A file of summaries is read along with its documents, not again by itself."""
    paired = {target_file_of(file) for file in files if format_of(file) == "source" or not needs.by_line}
    return [file for file in files if file not in paired]


def find_files(pattern: str, needs: Needs, is_output: Callable[[Path], bool]) -> list[Path]:
    # os.path answers False where pathlib raises, as for a document passed in place of a path.
    name, is_folder = brief(pattern), os.path.isdir(pattern)
    if not is_folder and (exact := [each for each in (pattern, pattern + ".source") if os.path.exists(each)]):
        return [Path(exact[0])]
    if re.match(r"\w{2,}://", pattern):
        raise InputError(f"{name} is an address, not a file; download it and give its path")
    if not is_folder and (not _WILDCARD.search(pattern) or "\0" in pattern):
        raise InputError(f"{name} does not exist; check the path and the working folder")
    root = Path(*takewhile(lambda part: is_folder or not _WILDCARD.search(part), Path(pattern).parts))
    matches = (
        [root]
        if is_folder
        else _outside_runs(list(map(Path, glob.glob(pattern, recursive=True))), root, needs)
    )
    files = [path for path in matches if not path.is_dir() and not _CLUTTER.fullmatch(path.name)]
    folders = [path for path in matches if path.is_dir()]
    if files and folders and "**" not in pattern:
        needs.report.note(f"{name} also matches folders, which were left out")
    folders = [] if files else folders
    files = files or _outside_runs([file for folder in folders for file in _walk(folder)], root, needs)
    files = without_paired_targets(sorted(set(files), key=_natural_order), needs)
    # An output beside its input would be read as more of it. Outputs alone are a corpus.
    ours = {
        file for file in files if files[1:] and file.suffix.lower() in WRITTEN_SUFFIXES and is_output(file)
    }
    if ours and len(ours) < len(files):
        needs.report.note(f"{listing(sorted(ours))}, which summarize wrote, was left out; name it to read it")
        files = [file for file in files if file not in ours]
    if folders:
        files = _data_among(files, name, needs)
    if not files and is_folder:
        raise InputError(f"the folder {name} has no data files; check the path")
    if not files:
        raise InputError(f"{name} matches no files; check the pattern, and write a slice as [START:STOP]")
    for folder in folders:
        _refuse_mixed_splits(folder, files)
    return files


def _walk(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{brief(error.filename)} cannot be listed ({error.strerror}); check access")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [child for child in folders if not child.startswith((".", "__"))]
        packed = {child + ".zst" for child in names}  # Unlike gzip, zstd keeps these beside their contents.
        found += [Path(parent, child) for child in set(names) - packed if not _CLUTTER.fullmatch(child)]
    return found


def _data_among(found: list[Path], name: str, needs: Needs) -> list[Path]:
    """Beside real data files, documents are notes, and pickles are the same data again."""
    data = [file for file in found if not _ABOUT_THE_DATA.fullmatch(file.name)]
    files = (
        [file for file in data if format_of(file) not in ("", "pickle") and not is_document(file)]
        or [file for file in data if (format_of(file) == "text" if needs.by_line else is_document(file))]
        or data
    )
    if left_out := sorted(set(found) - set(files)):
        needs.report.note(f"{name}: left out {listing(file.name for file in left_out)}")
    return files


def _is_run(folder: Path) -> bool:
    """The lock is there from a run's first moment, and the config in a copy of it too."""
    config = folder / "config.json"
    if os.path.isfile(config) and os.access(config, os.R_OK):
        with config.open("rb") as file:
            if re.search(rb'(?s)"format_version".*"package_version"', file.read(200)):
                return True
    return os.path.exists(folder / ".train.lock")


def _outside_runs(paths: list[Path], root: Path, needs: Needs) -> list[Path]:
    """Without what a run or an unfinished job below `root` wrote. A user's own files may lie beside that."""
    is_run, kept = cache(_is_run), []
    for path in paths:
        parts = list(enumerate(path.parts))[len(root.parts) :]
        parents = (Path(*path.parts[:depth]) for depth, part in parts if part in _RUN_ENTRIES)
        if run := next(filter(is_run, parents), None):
            needs.report.note(f"the files of the run in {brief(run)} were left out")
        elif not any(part.endswith(UNFINISHED) for _, part in parts):
            kept.append(path)
    return kept


def _refuse_mixed_splits(folder: Path, files: list[Path]) -> None:
    """Reading a whole corpus folder would train on its test set."""
    example_of_split: dict[int | None, Path] = {}
    for file in (file for file in files if file.is_relative_to(folder)):
        relative = file.relative_to(folder)
        # The name of a single document says what it is about, not which split it is in.
        is_single = format_of(file) == "story" or (is_document(file) and not target_file_of(file))
        if word := _SPLIT_WORD.search(str(relative.parent if is_single else relative).lower()):
            example_of_split.setdefault(word.lastindex, relative)
    if len(example_of_split) > 1:
        splits = listing(example_of_split.values())
        raise InputError(f"the folder {brief(folder)} holds several splits ({splits}); name the files of one")


def _natural_order(path: Path) -> tuple[list[str], str]:
    """Shard 2 comes before shard 10, on every system."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts], str(path)
