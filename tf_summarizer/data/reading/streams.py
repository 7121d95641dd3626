"""Open a file as bytes or as text, whatever its compression, encoding and line ends."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import chardet
from xopen import xopen

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.rows import Request, brief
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
    compressed: bool


class _Source(io.RawIOBase):
    """A stream that fails with its file's name, and is not closed along with its reader."""

    def __init__(self, name: str, stream: Any) -> None:
        self._name, self._stream = name, stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except InputError:
            raise
        except Exception as error:  # Each decompressor has exceptions of its own.
            raise InputError(
                f"{self._name} is damaged or cut short ({brief(error)}); copy or download it again"
            ) from error


def unpack(name: str, source: Any) -> Bytes:
    """Decompress by content, since names lie: browsers unpack downloads and keep the ".gz"."""
    packed = io.BufferedReader(_Source(name, source), _BLOCK)
    unpacked = xopen(packed, "rb", threads=0)
    stream: io.BufferedReader = io.BufferedReader(_Source(name, unpacked), _BLOCK)
    return Bytes(name, stream.peek(_BLOCK), stream, unpacked is not packed)


@contextmanager
def open_bytes(path: Path) -> Iterator[Bytes]:
    name = brief(path, 400)
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(
            f"{name} cannot be opened ({error.strerror}); check its permissions and that it is not in use"
        ) from error
    with file:
        yield unpack(name, file)


def _detect(data: bytes) -> str:
    encoding = chardet.detect(data, include_encodings=_GUESSED, prefer_superset=True)["encoding"]
    return codecs.lookup(encoding).name if encoding else ""


def _is_utf8(data: bytes, but_for_strays: bool = False) -> bool:
    valid = data.decode("utf-8", "ignore")
    beyond_ascii = len(valid) - len(valid.encode("ascii", "ignore"))
    return len(data) - len(valid.encode()) <= beyond_ascii * but_for_strays


class Text:
    """Decoded text with LF line ends, of which no more than one row is ever held."""

    def __init__(self, file: Bytes, request: Request, *, lone_cr_ends_line: bool = True) -> None:
        self.name, self._request, self._legacy = file.name, request, ""
        self._encoding = self._choose_encoding(file.head)
        self.head = re.sub("\r\n?", "\n", file.head.decode(self._encoding, "replace")).lstrip("\ufeff")
        self._reader = io.TextIOWrapper(
            file.stream,
            self._encoding,
            errors="surrogateescape" if self._encoding.startswith("utf-8") else "strict",
            newline=None if lone_cr_ends_line or b"\n" not in file.head else "\n",
        )

    def read(self, size: int, *, to_line_end: bool = False) -> str:
        try:
            text = self._reader.read(size)
            if to_line_end and not text.endswith("\n"):
                text += self._reader.readline(limits.MAX_ROW_CHARACTERS + 1)
            return text if text.isascii() else self._repaired(text)
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not {self._legacy or self._encoding} throughout; "
                "save it as UTF-8, or set data.encoding to its encoding"
            ) from error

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
        named = self._request.encoding or ""
        if named.startswith(("iso2022", "utf-7", "hz")):  # These look like ASCII.
            return named
        guess = "utf-8" if _is_utf8(head) and b"\0" not in head else _detect(head)
        if guess.startswith(("utf-16", "utf-32")):
            self._request.report.note(f"{self.name} was read as {guess.upper()}")
        if guess.startswith("utf"):
            return guess
        if named.startswith(("utf-16", "utf-32")):
            return named
        if _is_utf8(head, but_for_strays=True):
            return "utf-8"
        legacy = self._legacy_encoding(head)
        is_joined = any(_is_utf8(line) and not line.isascii() for line in head.splitlines())
        return "utf-8" if is_joined and legacy in _LATIN else legacy

    def _legacy_encoding(self, sample: bytes) -> str:
        """The encoding of whatever is not UTF-8 in this file."""
        if not self._legacy:
            lines = b"\n".join(line for line in sample.splitlines() if not _is_utf8(line))
            self._legacy = self._request.encoding or _detect(lines.replace(b"\0", b""))
            if not self._legacy:
                raise InputError(f"{self.name} is not text or a known format; save it as JSON Lines or CSV")
            self._note(self._legacy, "is not UTF-8 and was")
        return self._legacy

    def _repaired(self, text: str) -> str:
        """Decode again what was not UTF-8: the first such byte can come anywhere in a file."""
        try:
            text.encode()  # Several times faster than searching for the escaped bytes.
        except UnicodeEncodeError:
            data = text.encode("utf-8", "surrogateescape")
            return "\n".join(self._decode_line(line, data) for line in data.split(b"\n"))
        return text

    def _decode_line(self, line: bytes, sample: bytes) -> str:
        errors = "strict" if self._request.encoding in ("utf-8", "ascii") else "replace"
        if not _is_utf8(line, but_for_strays=True):
            return line.decode(self._legacy_encoding(sample), errors)

        def decode_strays(run: re.Match[str]) -> str:
            encoding = self._request.encoding or "cp1252"  # Too few bytes to guess from.
            self._note(encoding, "has bytes that are not UTF-8, which were")
            return run[0].encode("utf-8", "surrogateescape").decode(encoding, errors)

        return _NOT_UTF8.sub(decode_strays, line.decode("utf-8", "surrogateescape"))

    def _note(self, encoding: str, cause: str) -> None:
        label = re.sub(r"^cp(?=125)", "Windows-", encoding)
        fix = ""
        if not self._request.encoding:
            fix = "; if that garbles it, set data.encoding"
            self._request.report.guessed.add("encoding")
        self._request.report.note(f"{self.name} {cause} read as {label}{fix}")
