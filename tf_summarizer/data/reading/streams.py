"""Open a file as bytes or as text, whatever its compression, encoding and line ends."""

import codecs
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import chardet
from xopen import xopen

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.rows import Request, brief, refusing
from tf_summarizer.errors import InputError

_BLOCK = 1 << 16
# What editors and spreadsheets write around the world. Rarer rivals would win on short files by chance.
_LATIN = ["cp1252", "cp1250", "cp1254", "mac-roman"]
_GUESSED = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *_LATIN,
    *("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "gb18030", "cp949", "cp950"),
]
_NOT_UTF8 = re.compile("[\udc80-\udcff]+")  # As "surrogateescape" leaves such bytes.


class Bytes(NamedTuple):
    name: str
    head: bytes
    """The first bytes, which `stream` has not lost."""
    stream: io.BufferedReader

    def whole(self) -> io.BytesIO:
        """For libraries that load a file at once. A zip file is measured by what it holds."""
        content = io.BytesIO()
        while block := self.stream.read(_BLOCK):
            limits.check_unpacked(content.tell() + content.write(block), self.name)
        if zipfile.is_zipfile(content):
            limits.check_unpacked(
                sum(part.file_size for part in zipfile.ZipFile(content).filelist), self.name
            )
        content.seek(0)
        return content


class _Source(io.RawIOBase):
    """A stream that fails with its file's name, and is not closed along with its reader."""

    def __init__(self, name: str, stream: Any) -> None:
        self._name, self._stream = name, stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with refusing(f"{self._name} is damaged or cut short", "copy or download it again"):
            return self._stream.readinto(buffer)


def unpack(name: str, source: Any) -> Bytes:
    """Decompress by content, since names lie: browsers unpack downloads and keep the ".gz"."""
    unpacked = xopen(io.BufferedReader(_Source(name, source), _BLOCK), "rb", threads=0)
    stream: io.BufferedReader = io.BufferedReader(_Source(name, unpacked), _BLOCK)
    return Bytes(name, stream.peek(_BLOCK), stream)


@contextmanager
def open_bytes(path: Path) -> Iterator[Bytes]:
    name = brief(path, 400)
    with refusing(f"{name} cannot be opened", "check its permissions and that it is not in use"):
        file = path.open("rb")
    with file:
        yield unpack(name, file)


def _detect(data: bytes) -> str:
    encoding = chardet.detect(data, include_encodings=_GUESSED, empty_input_encoding="cp1252")["encoding"]
    return codecs.lookup(encoding).name if encoding else ""


def _is_utf8(data: bytes, but_for_strays: bool = True) -> bool:
    """Not left to chardet, which takes a whole file for MacRoman if one byte of it is stray."""
    valid = data.decode("utf-8", "ignore")
    beyond_ascii = len(valid) - len(valid.encode("ascii", "ignore"))
    return len(data) - len(valid.encode()) <= beyond_ascii * but_for_strays


class Text:
    """Decoded text with LF line ends, of which no more than one row is ever held."""

    def __init__(self, file: Bytes, request: Request, *, lone_cr_ends_line: bool = True) -> None:
        self.name, self._report, self._legacy = file.name, request.report, ""
        self._named = codecs.lookup(request.encoding).name if request.encoding else ""
        self._encoding = self._choose_encoding(file.head)
        self.head = re.sub("\r\n?", "\n", file.head.decode(self._encoding, "replace")).lstrip("\ufeff")
        self._reader = io.TextIOWrapper(
            file.stream,
            self._encoding,
            errors="surrogateescape" if self._encoding.startswith("utf-8") else "strict",
            newline=None if lone_cr_ends_line or b"\n" not in file.head else "\n",
        )

    def read(self, size: int, *, to_line_end: bool = False) -> str:
        fix = "save it as UTF-8, or set data.encoding to its encoding"
        with refusing(f"{self.name} is not {self._encoding.removesuffix('-sig')} throughout", fix):
            text = self._reader.read(size)
            if to_line_end and not text.endswith("\n"):
                text += self._reader.readline(limits.MAX_ROW_CHARACTERS + 1)
            return text if text.isascii() else self._repaired(text)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number and its line end."""
        number = 0
        while block := self.read(_BLOCK, to_line_end=True):
            for line in re.findall(".*\n|.+", block):
                number += 1
                if len(line) - line.endswith("\n") > limits.MAX_ROW_CHARACTERS:
                    raise limits.row_too_long(f"{self.name}:{number}")
                yield number, line.lstrip("\ufeff")  # Joined files keep their byte-order marks.

    def whole(self) -> str:
        text = self.read(limits.MAX_ROW_CHARACTERS + 1)
        if self.read(1) or len(text) > limits.MAX_ROW_CHARACTERS:
            raise limits.row_too_long(f"{self.name}:1")
        return text

    def _choose_encoding(self, head: bytes) -> str:
        if self._named.startswith(("iso2022", "utf-7", "hz")):  # These look like ASCII.
            return self._named
        if (b"\0" in head or not _is_utf8(head)) and (guess := _detect(head)).startswith("utf"):
            if not guess.startswith("utf-8"):
                self._report.note(f"{self.name} was read as {guess.upper()}")
            return guess
        if _is_utf8(head):
            return "utf-8-sig"
        legacy = self._legacy_encoding(head)
        is_joined = any(_is_utf8(line, False) and not line.isascii() for line in head.splitlines())
        return "utf-8" if is_joined and legacy in _LATIN else legacy

    def _legacy_encoding(self, data: bytes) -> str:
        """The encoding of whatever is not UTF-8 in this file. Stray bytes are too few to guess from."""
        if not self._legacy:
            sample = b"\n".join(line for line in data.splitlines() if not _is_utf8(line))
            self._legacy = self._named or _detect(sample.replace(b"\0", b""))
            if not self._legacy:
                raise InputError(f"{self.name} is not text or a known format; save it as JSON Lines or CSV")
            label = self._legacy.replace("cp125", "Windows-125")
            fix = "" if self._named else "; if that garbles it, set data.encoding"
            self._report.note(f"{self.name} has text that is not UTF-8, which was read as {label}{fix}")
            if not self._named:
                self._report.guessed.add("encoding")
        return self._legacy

    def _repaired(self, text: str) -> str:
        """Decode again what was not UTF-8: the first such byte can come anywhere in a file."""
        data = text.encode("utf-8", "surrogateescape")
        if len(data) == len(text.encode("utf-8", "ignore")):  # Several times faster than a search.
            return text
        legacy = self._legacy_encoding(data)
        errors = "strict" if legacy in ("utf-8", "ascii") else "replace"

        def decode(part: str) -> str:
            return part.encode("utf-8", "surrogateescape").decode(legacy, errors)

        return "\n".join(
            _NOT_UTF8.sub(lambda run: decode(run[0]), line) if _is_utf8(raw) else decode(line)
            for line, raw in zip(text.split("\n"), data.split(b"\n"), strict=True)
        )
