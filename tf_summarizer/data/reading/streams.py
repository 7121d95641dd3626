"""Open a file as bytes or as text, whatever its compression, encoding and line ends."""

import codecs
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import chardet
from xopen import xopen

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.rows import Needs, brief, refusing
from tf_summarizer.errors import InputError

_BLOCK = 1 << 16
_ERAS = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO | chardet.EncodingEra.LEGACY_MAC
_ENCODING_FIX = "save it as UTF-8, or set data.encoding to its encoding"


class Bytes(NamedTuple):
    name: str
    head: bytes  # the first bytes, which `stream` has not lost
    stream: io.BufferedReader

    def read(self, size: int) -> bytes:
        with refusing(f"{self.name} is damaged or cut short", "copy or download it again"):
            return self.stream.read(size)

    def whole(self, xml_limit: int = limits.MAX_UNPACKED_BYTES) -> bytes:
        """For libraries that load a file at once. A zip file is measured by what it holds."""
        content, parts = io.BytesIO(), []
        while content.tell() <= limits.MAX_UNPACKED_BYTES and (block := self.read(_BLOCK)):
            content.write(block)
        if (size := content.tell()) <= limits.MAX_UNPACKED_BYTES and self.head.startswith(b"PK"):
            parts = zipfile.ZipFile(content).filelist
        if max(size, sum(part.file_size for part in parts)) > limits.MAX_UNPACKED_BYTES:
            raise limits.too_large(self.name, limits.MAX_UNPACKED_BYTES)
        if sum(part.file_size for part in parts if part.filename.endswith(".xml")) > xml_limit:
            raise limits.too_large(self.name, xml_limit)
        return content.getvalue()


@contextmanager
def open_bytes(path: Path) -> Iterator[Bytes]:
    with refusing(f"{brief(path)} cannot be opened", "check its permissions and that it is not in use"):
        file = path.open("rb")
    with file:
        yield unpack(brief(path), file)


class _Borrowed(io.RawIOBase):
    """A stream that is not closed along with its reader."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._stream.readinto(buffer)


def unpack(name: str, source: Any) -> Bytes:
    """Decompress by content, since names lie: browsers unpack downloads and keep the ".gz"."""
    with refusing(f"{name} is damaged or cut short", "copy or download it again"):
        unpacked = xopen(io.BufferedReader(_Borrowed(source), _BLOCK), "rb", threads=0)
        stream: io.BufferedReader = io.BufferedReader(_Borrowed(unpacked), _BLOCK)
        return Bytes(name, stream.peek(_BLOCK), stream)


def _encoding_of(block: bytes, name: str, needs: Needs) -> str:
    # chardet weighs only the start of what it is given, so plain lines are left out.
    telling = (
        b"" if b"\0" in block else b"".join(line for line in block.splitlines(True) if not line.isascii())
    )
    guess = chardet.detect(telling or block, encoding_era=_ERAS, prefer_superset=True)["encoding"] or ""
    is_unicode = guess.lower().startswith("utf")
    if needs.encoding and not is_unicode:  # So one setting serves a folder that also has UTF-8 files.
        return needs.encoding
    if not guess:
        raise InputError(f"{name} is not text or a known format; {_ENCODING_FIX}")
    if not is_unicode:
        needs.report.guessed.add("encoding")
        needs.report.note(
            f"{name} is not UTF-8, and was read as {guess}; if that is wrong, set data.encoding"
        )
    return guess


def _decoded(file: Bytes, needs: Needs) -> Iterator[str]:
    """Plain ASCII says nothing of the encoding, so that is named by the first block with anything else."""
    block = file.read(_BLOCK)
    is_wide = b"\0" in block[:4]  # UTF-16 and UTF-32 can look like ASCII, as ISO 2022 does.
    while block and block.isascii() and not is_wide and b"\x1b$" not in block:
        yield block.decode()
        block = file.read(_BLOCK)
    if block:
        block += file.read(_BLOCK)
        encoding = _encoding_of(block, file.name, needs)
        with refusing(f"{file.name} is not {encoding} throughout", _ENCODING_FIX):
            yield from codecs.iterdecode(chain([block], iter(lambda: file.read(_BLOCK), b"")), encoding)


class Text:
    """Decoded text with LF line ends, of which no more than one row is ever held."""

    def __init__(self, file: Bytes, needs: Needs, *, lone_cr_ends_line: bool = True) -> None:
        self.name, self._blocks = file.name, _decoded(file, needs)
        if lone_cr_ends_line or b"\n" not in file.head:
            self._blocks = _with_lf(self._blocks)
        self.head = self._held = next(self._blocks, "").lstrip("\ufeff")

    def read(self, size: int) -> str:
        text = self._held
        while len(text) < size and (block := next(self._blocks, None)) is not None:
            text += block
        self._held = text[size:]
        return text[:size]

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number and its line end."""
        number, line = 1, ""
        while block := self.read(_BLOCK):
            for part in io.StringIO(block, newline="\n"):
                line += part
                if len(line) - line.endswith("\n") > limits.MAX_ROW_CHARACTERS:
                    raise limits.row_too_long(f"{self.name}:{number}")
                if line.endswith("\n"):
                    yield number, line.lstrip("\ufeff")  # Joined files keep their byte-order marks.
                    number, line = number + 1, ""
        if line:
            yield number, line.lstrip("\ufeff")

    def whole(self) -> str:
        text = self.read(limits.MAX_ROW_CHARACTERS)
        if self.read(1):
            raise limits.row_too_long(f"{self.name}:1")
        return text


def _with_lf(blocks: Iterator[str]) -> Iterator[str]:
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    yield from map(newlines.decode, blocks)
    yield newlines.decode("", final=True)
