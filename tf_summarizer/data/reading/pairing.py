"""Give files their ids, and pair a folder of documents with a folder of summaries."""

import re
from collections import Counter
from itertools import takewhile
from pathlib import Path

from tf_summarizer.data.reading.paths import is_document, split_name
from tf_summarizer.data.reading.rows import Needs, brief, listing

Entry = tuple[Path, str, Path | None]  # a file, its id if it is one document, and the file with its summary
_SUMMARY_FOLDER = re.compile(
    r"(?i)summar|highlight|abstract|headline|tldr|(?<![a-z])(?:target|tgt|reference|ref|gold)s?(?![a-z])"
)


def pair_files(files: list[Path], needs: Needs) -> list[Entry]:
    """Of two folders with files of the same names, the one that is named so holds the summaries."""
    sides: dict[str, dict[tuple[str, ...], Path]] = {}
    for file, place in zip(files, _below_common_folder(files), strict=True):
        sides.setdefault(place[0], {})[place[1:]] = file
    are_pairs = len(sides) == 2 and not needs.by_line and sum(map(len, sides.values())) == len(files)
    if not (
        are_pairs and all(map(is_document, files)) and set.intersection(*map(set, sides.values())) - {()}
    ):
        return _entries(files, [None] * len(files))
    named = [folder for folder in sides if _SUMMARY_FOLDER.search(folder)]
    if len(named) == 2:  # Abstracts beside their summaries are the documents.
        named = [folder for folder in named if "abstract" not in folder.lower()]
    if len(named) != 1:
        fix = "for pairs, name one folder 'summaries'"
        needs.report.note(f"{listing(sides)} have files of the same names, all read as documents; {fix}")
        return _entries(files, [None] * len(files))
    summaries = sides.pop(named[0])
    [(folder, documents)] = sides.items()
    needs.report.note(f"the documents in '{brief(folder)}' were paired with '{brief(named[0])}' by path")
    if unmatched := ["/".join(place) for place in summaries if place not in documents]:
        needs.report.warn(f"summaries without a document were left out: {listing(unmatched)}")
    return _entries(list(documents.values()), list(map(summaries.get, documents)))


def _entries(files: list[Path], summaries: list[Path | None]) -> list[Entry]:
    """An id is the file's name, with its folders where names repeat."""
    places = _below_common_folder(files)
    repeats = Counter(place[-1] for place in places)
    ids = ["/".join(place) if repeats[place[-1]] > 1 else place[-1] for place in places]
    return list(zip(files, ids, summaries, strict=True))


def _below_common_folder(files: list[Path]) -> list[tuple[str, ...]]:
    """Each file's folders below the one that all share, and then its stem."""
    levels = zip(*(file.parts[:-1] for file in files), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [(*file.parts[shared:-1], split_name(file)[0]) for file in files]
