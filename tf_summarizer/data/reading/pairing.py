"""Documents and summaries that lie in two files or two folders."""

import os
import re
from collections import Counter
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from tf_summarizer.data.reading.paths import COMPRESSION_SUFFIXES, DOCUMENT_FORMATS, format_of, split_name
from tf_summarizer.data.reading.rows import Request, brief, listing

_TARGET_WORD = {"source": "target", "src": "tgt"}
_SOURCE_WORD = re.compile(r"(?<![a-z])(?:source|src)(?![a-z])", re.IGNORECASE)
_SUMMARY_FOLDER = re.compile(
    r"summar|highlight|abstract|headline|tldr|(?<![a-z])(?:target|tgt|reference|ref|gold)s?(?![a-z])",
    re.IGNORECASE,
)


class Entry(NamedTuple):
    path: Path
    identifier: str
    """The id, if the file is one document."""
    summary: Path | None = None


def target_file_of(source: Path) -> Path | None:
    """The file with a summary for each line: a.target for a.source, or tgt-val.txt for src-val.txt."""
    words = list(_SOURCE_WORD.finditer(source.name))
    if not words or format_of(source) not in ("source", "text", ""):
        return None
    name, word = source.name, words[-1]
    if source.suffix.lower() in COMPRESSION_SUFFIXES:
        name = source.stem
    target = _TARGET_WORD[word[0].casefold()]
    names = (
        name[: word.start()] + case + name[word.end() :] + packed
        for case in (target, target.upper(), target.title())
        for packed in COMPRESSION_SUFFIXES
    )
    return next((path for name in names if os.path.isfile(path := source.with_name(name))), None)


def without_paired_targets(files: list[Path], request: Request) -> list[Path]:
    """A file of summaries is read along with its documents, not again by itself."""
    paired = {target_file_of(file) for file in files if format_of(file) == "source" or not request.by_line}
    return [file for file in files if file not in paired]


def pair_files(files: list[Path], request: Request) -> list[Entry]:
    """Of two folders with files of the same names, the one that is named so holds the summaries."""
    files = without_paired_targets(files, request)
    places = _below_common_folder(files)
    folders = {place[0] for place in places}
    named = [folder for folder in folders if _SUMMARY_FOLDER.search(folder)]
    are_documents = not request.by_line and all(format_of(file) in DOCUMENT_FORMATS for file in files)
    if not (are_documents and len(folders) == 2 and min(map(len, places)) > 1):
        return _entries(files)
    if len(named) == 2:  # Abstracts beside their summaries are the documents.
        named = [folder for folder in named if "abstract" not in folder.lower()]
    sides: dict[str, dict[tuple[str, ...], Path]] = {folder: {} for folder in sorted(folders)}
    for file, place in zip(files, places, strict=True):
        sides[place[0]][place[1:]] = file
    first, second = sides.values()
    if not first.keys() & second.keys() or len(first) + len(second) < len(files):
        return _entries(files)
    if len(named) != 1:
        request.report.note(
            f"{listing(sides)} have files of the same names, all read as documents; "
            "for pairs, name one folder 'summaries'"
        )
        return _entries(files)
    summaries = sides.pop(named[0])
    [(folder, documents)] = sides.items()
    request.report.note(f"the documents in '{brief(folder)}' were paired with '{brief(named[0])}' by path")
    if unmatched := ["/".join(place) for place in summaries if place not in documents]:
        request.report.warn(f"summaries without a document were left out: {listing(unmatched)}")
    entries = zip(_entries(list(documents.values())), documents, strict=True)
    return [entry._replace(summary=summaries.get(place)) for entry, place in entries]


def _entries(files: list[Path]) -> list[Entry]:
    """An id is the file's name, with its folders where names repeat."""
    places = _below_common_folder(files)
    repeats = Counter(place[-1] for place in places)
    return [
        Entry(file, "/".join(place) if repeats[place[-1]] > 1 else place[-1])
        for file, place in zip(files, places, strict=True)
    ]


def _below_common_folder(files: list[Path]) -> list[tuple[str, ...]]:
    """Each file's folders below the one that all share, and then its stem."""
    levels = zip(*(file.parts[:-1] for file in files), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [(*file.parts[shared:-1], split_name(file)[0]) for file in files]
