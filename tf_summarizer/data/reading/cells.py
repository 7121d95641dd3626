"""One cell's value as text, as a list, or as the turns of a chat or a meeting."""

import ast
import datetime
import json
import math
import numbers
import re
import unicodedata
import uuid
from collections.abc import Mapping
from typing import Any

_QUOTED = r"""(?:'(?:[^'\\\n]++|\\[\\'nrtxuU])*+'|"(?:[^"\\\n]++|\\[\\'nrtxuU])*+")"""
# Python quotes with " only around an apostrophe, so a list without any is JSON.
_PYTHON_LIST = re.compile(rf"(?s)(?=.*')(?!.*\\ud)\[\s*{_QUOTED}(?:\s*,\s*{_QUOTED})*+\s*\]")
_PRINTABLE = str | numbers.Number | datetime.date | datetime.time | datetime.timedelta | uuid.UUID
_SPEAKERS = ("speaker", "speakername", "name", "author", "role", "from", "user", "speakerid")
_TEXTS = ("content", "text", "utterance", "value", "message", "parts", "answer")
_ASSISTANTS = ("assistant", "gpt", "model", "bot", "chatbot")
Turn = tuple[str, str]  # a speaker and what was said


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
    value = plain(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # pandas stores 7 as 7.0 beside a gap.
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError as error:
            raise BadCell("bytes that are not UTF-8") from error
    if not isinstance(value, _PRINTABLE):
        raise BadCell(f"a {type(value).__name__}")
    # NUL is padding from fixed-width exports.
    text = str(value).replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():  # Half an emoji, as cutting UTF-16 text leaves, would crash a tokenizer.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    # Composed accents, so that equal text gets equal tokens and scores.
    return unicodedata.normalize("NFC", text).strip()


def as_sentence(value: Any) -> str:
    """Text, or a list of tokens as PreSumm writes them."""
    value = plain(value)
    if not isinstance(value, list):
        return as_text(value)
    if not all(isinstance(token, str | bytes) for token in value):
        raise BadCell("nested lists of something other than words")
    return as_text(" ".join(token if isinstance(token, str) else as_text(token) for token in value))


def as_list(value: Any) -> list[Any]:
    """For a column that is meant to hold lists, which a table can only spell out."""
    value = plain(value)
    if isinstance(value, str) and (spelled := value.strip()).startswith("[") and spelled.endswith("]"):
        try:
            return ast.literal_eval(spelled) if _PYTHON_LIST.fullmatch(spelled) else json.loads(spelled)
        except (ValueError, SyntaxError, RecursionError):
            return [value]  # Text that only happens to be in brackets.
    return value if isinstance(value, list) else [] if value is None else [value]


def unspelled(value: Any) -> Any:
    """For a column of text, where only a list of texts or of turns is more than that."""
    if isinstance(value, str) and value.startswith(("['", '["', '[{"')):
        items = as_list(value)
        is_texts = items != [value] and all(isinstance(item, str) for item in items)
        return items if is_texts or names_a_speaker(items) else value
    return plain(value)


def is_prose(value: Any) -> bool:
    """Addresses and hashes have no spaces, and are no documents however long."""
    return isinstance(value, str) and (" " in value or not value.isascii())


def is_turns(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)


def names_a_speaker(value: Any) -> bool:
    return is_turns(value) and any(str(key).lower() in ("speaker", "role", "from") for key in value[0])


def read_turns(items: list[Any], speakers: tuple[str, ...] = _SPEAKERS) -> list[Turn]:
    turns = []
    for item in items:
        pairs = item.items() if isinstance(item, Mapping) else ()
        fields = {re.sub(r"[\W_]", "", str(key).lower()): plain(value) for key, value in pairs}
        if not fields.keys() & _TEXTS:
            raise BadCell("a list of turns without 'content' or 'text'")
        speaker, said = (
            next((fields[name] for name in names if fields.get(name) is not None), None)
            for names in (speakers, _TEXTS)
        )
        if said and is_turns(said):  # Chat APIs split a message into parts, of which some are images.
            parts = [part for part in said if isinstance(part, Mapping)]
            said = [p.get("text") or (p.get("type", "text") == "text" and p.get("value")) for p in parts]
            said = list(filter(None, said))
        if text := as_sentence(said):
            turns.append((as_sentence(speaker), text))
    return turns


def as_lines(turns: list[Turn]) -> str:
    return "\n".join(" ".join(": ".join(filter(None, turn)).split()) for turn in turns)


def split_chat(items: list[Any]) -> tuple[str, str]:
    """What the assistant was given, without system prompts, and its last answer."""
    turns = read_turns(items, ("role", *_SPEAKERS))
    turns = [(speaker, text) for speaker, text in turns if speaker.lower() not in ("system", "developer")]
    answer = turns.pop()[1] if turns and turns[-1][0].lower() in _ASSISTANTS else ""
    if len({speaker for speaker, _ in turns}) > 1:
        return as_lines(turns), answer
    return "\n".join(text for _, text in turns), answer
