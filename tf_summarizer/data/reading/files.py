"""Choose the reader for a file: by content where that is certain, else by name."""

import re
from collections.abc import Iterator
from pathlib import Path

from tf_summarizer.data.reading import plain_text
from tf_summarizer.data.reading.arrow import read_parquet
from tf_summarizer.data.reading.delimited import looks_like_table, read_delimited
from tf_summarizer.data.reading.documents import DOCUMENTS, read_document
from tf_summarizer.data.reading.json_files import looks_like_json, read_json
from tf_summarizer.data.reading.paths import format_of, target_file_of
from tf_summarizer.data.reading.rows import Needs, Row, text_row
from tf_summarizer.data.reading.streams import Bytes, Text, open_bytes
from tf_summarizer.data.reading.tfrecords import looks_like_tfrecord, read_tfrecords
from tf_summarizer.data.reading.workbooks import read_workbook
from tf_summarizer.errors import InputError

_START = rb"(?:\xef\xbb\xbf)?\s*"
_SIGNATURES = {
    "parquet": rb"PAR1\x15",
    "word": rb"(?s)(?=PK\x03\x04).*?PK\x03\x04.{26}word/",
    "odt": rb"(?s)PK\x03\x04.{26}mimetypeapplication/vnd.oasis.opendocument.text",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "pickle": rb"\x80[\x02-\x05]",
    "pdf": rb"%PDF-",
    "rtf": rb"\{\\rtf1",
    "html": _START + rb"(?i:(?:<\?xml[^>]*>\s*)?<(?:!doctype )?html[\s>])",
    "subtitles": _START + rb"(?:WEBVTT\b|\d+\s+\d\d:\d\d:\d\d,\d+ --> )",
    "email": rb"(?i)(?=(?:[\w-]+: .*\n|[ \t].*\n){0,200}(?:mime-version|message-id): )[\w-]+: ",
    "archive": rb"(?s)7z\xbc\xaf|Rar!\x1a|.{257}ustar[ \x00]",
}
_REFUSALS = {
    "pickle": "is a pickle, which can run code when loaded, so it is never read; export it as JSON Lines",
    "archive": "is an archive; unpack it first",
    "target": "holds only summaries; give the .source file beside it, which brings this one along",
    "html table": "is a web page under a table's name; open it in a spreadsheet, and save it as .xlsx",
}


def read_file(path: Path, identifier: str | None, needs: Needs) -> Iterator[Row]:
    """`identifier` is the id, if the file is one document."""
    with open_bytes(path) as file:
        yield from read_bytes(file, path, identifier, needs)


def _choose_format(file: Bytes, claimed: str) -> str:
    # A TFRecord starts with a length, which can spell any of the signatures.
    if looks_like_tfrecord(file.head):
        return "tfrecord"
    found = next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, file.head)), "")
    # PyTorch's pickles and Word files are zip files, as workbooks are.
    is_zip = found == "workbook" and claimed in ("word", "odt")
    kind = claimed if is_zip or claimed in ("pickle", "source") else found or claimed
    if found == "html" and claimed in ("workbook", "csv"):
        kind = "html table"
    if kind in _REFUSALS:
        raise InputError(f"{file.name} {_REFUSALS[kind]}")
    # Many "Excel" and "Word" exports are text under another name.
    return kind if found else {"workbook": "csv", "word": "", "pdf": ""}.get(kind, kind)


def read_bytes(file: Bytes, path: Path | None, identifier: str | None, needs: Needs) -> Iterator[Row]:
    kind = _choose_format(file, format_of(path) if path else "")
    if kind in ("parquet", "source"):
        if path is None or not path.is_file():
            raise InputError(f"{file.name} is a pipe, which this format cannot use; give a file's path")
        return plain_text.read_aligned(path, needs) if kind == "source" else read_parquet(path, needs)
    if kind == "workbook":
        return read_workbook(file, needs)
    if kind in DOCUMENTS:
        return read_document(file, kind, identifier, needs)
    if kind == "tfrecord":
        return read_tfrecords(file)
    text = Text(file, needs)
    if kind == "story" or plain_text.XSUM_MARK.match(text.head):
        return plain_text.read_story(text, identifier)
    if kind == "json" or looks_like_json(text.head):
        return read_json(text, needs)
    if kind in ("csv", "tsv"):
        return read_delimited(text, needs, "\t" if kind == "tsv" else ",")
    if looks_like_table(text, needs):
        needs.report.note(f"{text.name} starts with column names and was read as a table")
        return read_delimited(text, needs)
    if needs.by_line:
        return (text_row(text.name, number, document=line) for number, line in text.lines() if line.strip())
    if path and target_file_of(path):
        return plain_text.read_aligned(path, needs)
    if path and (not kind or re.search(r"(?<![a-z])src(?![a-z])", path.name)):
        needs.report.note(f"{text.name} was read as one document; for one a line, end its name in .source")
    return iter([text_row(text.name, 1, id=identifier, document=plain_text.trimmed(text))])
