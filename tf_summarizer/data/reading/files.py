"""Choose the reader for a file: by content where that is certain, else by name."""

import io
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from tf_summarizer.data.reading.arrow import read_parquet
from tf_summarizer.data.reading.delimited import looks_like_table, read_delimited
from tf_summarizer.data.reading.documents import read_word_or_pdf
from tf_summarizer.data.reading.json_files import looks_like_json, read_json
from tf_summarizer.data.reading.pairing import Entry, target_file_of
from tf_summarizer.data.reading.paths import format_of
from tf_summarizer.data.reading.plain_text import read_aligned, read_document, read_lines, read_story
from tf_summarizer.data.reading.rows import Request, Row
from tf_summarizer.data.reading.streams import Bytes, Text, open_bytes, unpack
from tf_summarizer.data.reading.tfrecords import looks_like_tfrecord, read_tfrecords
from tf_summarizer.data.reading.workbooks import read_workbook
from tf_summarizer.errors import InputError

_SIGNATURES = {
    "parquet": rb"PAR1\x15",
    "word": rb"(?s)(?=PK\x03\x04).*?PK\x03\x04.{26}word/",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "pickle": rb"\x80[\x02-\x05]",
    "pdf": rb"%PDF-",
    "archive": rb"(?s)7z\xbc\xaf|Rar!\x1a|.{257}ustar[ \x00]",
}
_REFUSALS = {
    "pickle": "is a pickle, which can run code when loaded, so it is never read; export it as JSON Lines",
    "archive": "is an archive; unpack it first",
    "target": "holds only summaries; give the .source file beside it, which brings this one along",
}


def read_entry(entry: Entry, request: Request) -> Iterator[Row]:
    rows = _read_file(entry.path, entry.identifier, request)
    if entry.summary is None:
        return rows
    summaries = _read_file(entry.summary, None, request)
    summary = "\n".join(str(row.fields.get("document", "")) for row in summaries)
    return (row._replace(fields={**row.fields, "summary": summary}) for row in rows)


def _read_file(path: Path, identifier: str | None, request: Request) -> Iterator[Row]:
    with open_bytes(path) as file:
        yield from _read(file, path, identifier, request)


def read_standard_input(request: Request) -> Iterator[Row]:
    if sys.stdin is None or sys.stdin.closed:
        raise InputError("standard input is closed; give a file instead")
    # Notebooks and tests replace standard input with a stream that has no bytes beneath it.
    source = getattr(sys.stdin, "buffer", None) or io.BytesIO(sys.stdin.read().encode("utf-8", "replace"))
    file = unpack("<stdin>", source)
    return _read(file, None, None, request) if file.head.strip() else iter([])


def _choose_format(file: Bytes, claimed: str) -> str:
    # A TFRecord starts with a length, which can spell any of the signatures.
    if looks_like_tfrecord(file.head):
        return "tfrecord"
    found = next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, file.head)), "")
    # PyTorch's pickles and Word files are zip files, as workbooks are.
    kind = claimed if claimed == "pickle" or (claimed, found) == ("word", "workbook") else found or claimed
    if kind in _REFUSALS:
        raise InputError(f"{file.name} {_REFUSALS[kind]}")
    # Many "Excel" and "Word" exports are text under another name.
    return kind if found else {"workbook": "csv", "word": "", "pdf": ""}.get(kind, kind)


def _read(file: Bytes, path: Path | None, identifier: str | None, request: Request) -> Iterator[Row]:
    kind = _choose_format(file, format_of(path) if path else "")
    if kind in ("parquet", "source"):
        if path is None or not path.is_file():
            raise InputError(f"{file.name} is a pipe, which this format cannot use; give a file's path")
        return read_aligned(path, request) if kind == "source" else read_parquet(path, file.name, request)
    if kind == "workbook":
        return read_workbook(file, request)
    if kind in ("word", "pdf"):
        return read_word_or_pdf(file, kind, identifier, request)
    if kind == "tfrecord":
        return read_tfrecords(file)
    text = Text(file, request)
    if kind == "story":
        return read_story(text, identifier)
    if kind == "json" or looks_like_json(text.head):
        return read_json(text, request)
    if kind in ("csv", "tsv"):
        return read_delimited(text, request, "\t" if kind == "tsv" else ",")
    if looks_like_table(text, request):
        request.report.note(f"{text.name} starts with column names and was read as a table")
        return read_delimited(text, request)
    if request.by_line:
        return read_lines(text)
    if path and target_file_of(path):
        return read_aligned(path, request)
    if path and (not kind or re.search(r"(?<![a-z])src(?![a-z])", path.name)):
        request.report.note(f"{text.name} was read as one document; for one a line, end its name in .source")
    return read_document(text, identifier)
