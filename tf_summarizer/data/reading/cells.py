"""One cell's value as text or as a list."""

import ast
import datetime
import json
import math
import numbers
import re
import unicodedata
import uuid
from typing import Any

_QUOTED = r"""(?:'(?:[^'\\\n]++|\\[\\'nrtxuU])*+'|"(?:[^"\\\n]++|\\[\\'nrtxuU])*+")"""
_PYTHON_LIST = re.compile(rf"\[\s*{_QUOTED}(?:\s*,\s*{_QUOTED})*+\s*\]")


class BadCell(Exception):
    """A value that cannot be text. The message says what the cell holds."""


def plain(value: Any) -> Any:
    """NumPy values, tensors and tuples as Python scalars and lists."""
    if value is None or type(value) in (str, list):
        return value
    if hasattr(value, "numpy"):
        value = value.numpy()
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return _clean(value)
    value = plain(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bytes):
        try:
            return _clean(value.decode())
        except UnicodeDecodeError as error:
            raise BadCell("bytes that are not UTF-8") from error
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # Spreadsheets store 7 as 7.0.
    if isinstance(
        value, str | numbers.Number | datetime.date | datetime.time | datetime.timedelta | uuid.UUID
    ):
        return _clean(str(value))
    raise BadCell(f"a {type(value).__name__}")


def as_sentence(value: Any) -> str:
    """Text, or a list of tokens as PreSumm writes them."""
    value = plain(value)
    if not isinstance(value, list):
        return as_text(value)
    if not all(isinstance(token, str | bytes) for token in value):
        raise BadCell("nested lists of something other than words")
    return _clean(" ".join(token if isinstance(token, str) else as_text(token) for token in value))


def as_list(value: Any) -> list[Any]:
    """For a column that is meant to hold lists, which a CSV file can only spell out."""
    value = plain(value)
    if isinstance(value, list):
        return value
    if isinstance(value, str) and (spelled := value.strip()).startswith("[") and spelled.endswith("]"):
        try:
            return list(ast.literal_eval(spelled) if _is_python_list(spelled) else json.loads(spelled))
        except (ValueError, SyntaxError, RecursionError):
            return [value]  # Text that only happens to be in brackets.
    return [] if value is None else [value]


def unspelled(value: Any) -> Any:
    """A table can only spell a list of texts out."""
    if isinstance(value, str) and value.startswith(("['", '["')) and (items := as_list(value)) != [value]:
        return items
    return plain(value)


def is_prose(value: Any) -> bool:
    """Addresses and hashes have no spaces, and are no documents however long."""
    return isinstance(value, str) and (" " in value or not value.isascii())


def _is_python_list(spelled: str) -> bool:
    # Python quotes with " only around an apostrophe, so a list without any is JSON.
    return "'" in spelled and "\\ud" not in spelled and bool(_PYTHON_LIST.fullmatch(spelled))


def _clean(text: str) -> str:
    if "\0" in text:  # Padding from fixed-width exports.
        text = text.replace("\0", "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.isascii():
        return text.strip()
    try:
        text.encode()
    except UnicodeEncodeError:  # Half an emoji, as cutting UTF-16 text leaves, would crash a tokenizer.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    # Composed accents, so that equal text gets equal tokens and scores.
    return unicodedata.normalize("NFC", text).strip()
