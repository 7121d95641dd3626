"""The figures in a text, by their values, whether they are in digits or spoken."""

import itertools
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from tf_summarizer.data.numbers import in_digits

NUMBER = r"\d+(?:[.,]\d+)*"
NOT_A_YEAR = r"(?!(?:19|20)\d\d\b)"
_DIGITS = re.compile(NUMBER)
_WRITTEN = re.compile(rf"(?<![^\W\d_])(?<!\d)(?<!\d[.,]){NUMBER}")  # "B12" and "Q3" are names
_THOUSANDS = re.compile(r",(?=\d{3}(?!\d))")
_TOKENIZED = re.compile(r"(?<=\d[.,]) (?=\d)")  # "13, 000"
_SAID_IN_PARTS = re.compile(r"\b\d{1,2}(?:[ -](?:oh? )?\d{1,2})+\b")  # "nineteen eighty three", "one forty"
_SCALED = re.compile(
    r"(?<![\d.,])(\d{1,9}(?:,\d{3}){0,4}(?:\.\d{1,9})?) ?(cents?|thousand|million|billion)\b"
)
# The plain value first. Millions may also be written as billions, and the reverse.
_SCALES = {"cent": ("0.01",), "thousand": ("1e3",), "million": ("1e6", "1e-3"), "billion": ("1e9", "1e3")}
_LARGE = ("million", "billion")
_MEASURED = re.compile(r"(?i)\$1|1 ?(?:%|m[gl]\b|mcg\b|[mb]illion)")
_SHORT_YEAR = re.compile(r"(?:['’/]|\b(?:in|since|of|fiscal|fy|year|from|to|around|until|by) ?)(\d\d)\b")
_MAY_AS_A_VERB = re.compile(r"(?<!\bin )(?<!\bof )(?<!\bon )(?<!since )(?<!last )(?<!\d )\bmay\b(?! \d)")
_MONTHS = "january february march april may june july august september october november december"
_DECADES = "twenties thirties forties fifties sixties seventies eighties nineties"
_IMPLIED = (
    {"twice": 2, "couple": 2, "both": 2, "dozen": 12, "decade": 10, "half": 0.5}
    | {month: number for number, month in enumerate(_MONTHS.split(), 1)}
    | {decade: 10 * number for number, decade in enumerate(_DECADES.split(), 2)}
)


class Figure(NamedTuple):
    text: str
    value: str
    before: str  # the character
    scale: str | None  # such as "million"


def _value(digits: str) -> str:
    """The same for 1,200 and 1200, for 0.90 and 0.9, and for 06 and 6."""
    plain = _THOUSANDS.sub("", digits).replace(",", ".")
    return f"{Decimal(plain).normalize():f}" if plain.count(".") < 2 and len(plain) < 25 else plain


def stated_figures(text: str) -> list[Figure]:
    """The numbers to verify. A 1 with no unit may stand for "a", and a number may open a list."""
    numbering, figures = re.match(r"\s*\d{1,2}[.)](\s|$)", text), []
    for match in _WRITTEN.finditer(text, numbering.end() if numbering else 0):
        start, value = match.start(), _value(match[0])
        if value != "1" or _MEASURED.match(text, start) or _MEASURED.match(text, start - 1):
            scaled = _SCALED.match(text, start)
            figures.append(Figure(match[0], value, text[start - 1 : start], scaled[2] if scaled else None))
    return figures


def _readings(text: str) -> Iterator[str]:
    for match in _SAID_IN_PARTS.finditer(text):
        parts = re.sub("oh? ", "0", match[0]).replace("-", " ").split()
        yield from map("".join, itertools.pairwise(parts))
        yield "".join(parts)
    # The halves of a spoken year are no figures of their own.
    text = re.sub(r"\b(19|20) (\d\d)\b(?! ?(?:%|mg|milli))", r"\1\2", text)
    for digits in _DIGITS.findall(text):
        yield digits
        yield from digits.split(",") if "," in _THOUSANDS.sub("", digits) else ()
    for digits, scale in _SCALED.findall(text):
        yield from (
            f"{Decimal(_value(digits)) * Decimal(each):f}" for each in _SCALES[scale.removesuffix("s")]
        )
    words = re.findall("[a-z]+", _MAY_AS_A_VERB.sub("", text))
    yield from (str(_IMPLIED[word]) for word in words if word in _IMPLIED)
    yield from ["2"] * ("half" in words)  # as in 1/2
    yield from (century + year for year in _SHORT_YEAR.findall(text) for century in ("19", "20"))
    yield from (f"{whole}.5" for whole in re.findall(r"(\d+) and a half", text))


def known_figures(passage: str, language: str) -> set[str]:
    """Every value that a passage of a document can be read as giving."""
    written = _DIGITS.findall(f"{passage} {_TOKENIZED.sub('', passage)}")
    readings = itertools.chain(_readings(in_digits(passage, language).lower()), written)
    return set(map(_value, readings))


def is_known(figure: Figure, known: set[str]) -> bool:
    """A year may be given by its last two digits, as in "10/23/92". Five million is not five billion."""
    if figure.scale in _LARGE:
        sizes = {scale: _value(f"{Decimal(figure.value) * Decimal(_SCALES[scale][0]):f}") for scale in _LARGE}
        if not known.isdisjoint(sizes.values()):
            return sizes[figure.scale] in known
    centuries = ("19", "20") if figure.before in ("/", "'", "’") else ()
    return not known.isdisjoint([figure.value, *(century + figure.text for century in centuries)])
