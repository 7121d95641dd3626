"""Spoken numbers as digits. A small model copies "59" where it would turn "fifty nine" into 79."""

import re
from collections.abc import Sequence

from text_to_num import alpha2digit

from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import primary_language

_SPOKEN_IN = ("en", "de", "fr", "es", "pt", "it", "nl")
_DIGITS = re.compile(r"\d+")
# Before another word they may be two numbers, as in "one fifty microgram tablet".
_SAID_IN_HALVES = re.compile(
    r"(?<![\d.,])(?<!\bat )\b(19|20|1) (\d\d)\b(?![.,]\d| ?%|-)"
    r"(?= ?(?:[^\w ]|$)| (?:over|and|or|to|at|in|on|for|with|when|after|but|so|I|pounds)\b)",
    re.IGNORECASE | re.MULTILINE,
)
_SCALE = re.compile(r"(?i)(\b(?:[mb]|tr)illi[oa]\w+|(?<=\d )(?:hundred|thousand))")  # these stay words
_LEAST_LONE = 10  # "one" and "second" are seldom figures
_OFTEN = 0.05  # of the rows


def in_digits(text: str, language: str, least: float = 0) -> str:
    """A number that stands alone stays a word if it is under `least`."""
    code = primary_language(language)
    if code not in _SPOKEN_IN:
        return text
    parts = _SCALE.split(text)
    parts[::2] = [alpha2digit(part, code, threshold=least) for part in parts[::2]]
    return "".join(parts)


def with_digits(record: Record, language: str) -> Record:
    """Also "nineteen eighty three" as 1983, and "one forty" as 140."""
    document = record["document"]
    text = _SAID_IN_HALVES.sub(
        lambda match: match[0] if match[0] in document else match[1] + match[2],
        in_digits(document, language, _LEAST_LONE),
    )
    if text == document:
        return record
    return {name: value for name, value in record.items() if name != "sentences"} | {"document": text}


def speaks_figures(records: Sequence[Record], language: str) -> bool:
    """Whether summaries often have in digits what their documents have only in words."""

    def is_spoken(record: Record) -> bool:
        wanted = set(_DIGITS.findall(record["summary"])) - set(_DIGITS.findall(record["document"]))
        return bool(wanted and wanted & set(_DIGITS.findall(with_digits(record, language)["document"])))

    return sum(map(is_spoken, records)) > _OFTEN * len(records)
