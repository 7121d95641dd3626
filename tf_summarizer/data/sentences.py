"""Sentence splitting, in any language and with no download."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import groupby, pairwise
from typing import Any

import regex
import sentencex

# Tokenized corpora are often lower-cased, so the only sign of a sentence's end is a stop standing alone.
_LONE_STOP = re.compile(r"(?<= [.!?]) (?![.!?]|''|['\")] )|(?<= [.!?] ['\")]) |(?<= [.!?] '') ")

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # scripts

# Rewrites that put each sentence on its own line. Python and RE2 read these patterns alike.
ROUGH_RULES = (
    ("([^ .\n][^ .\n][.!?][\"')\\]”’]? )([^a-z ])", "\\1\n\\2"),
    ("( [.!?] |[。！？।؟])", "\\1\n"),
    ("((?:^|[ (\n])(?:Mr|Mrs|Ms|Dr|Prof|St|vs|al|Fig|No)\\. )\n", "\\1"),
)
_LONGEST_LIKELY = 600  # characters in a sentence
_LONGEST_FINISHED = 1500  # as in a contract
_FINISHED = re.compile("[.!?。！？।؟][\"')\\]”’ ]*$")
_STOP = re.compile(r"[.!?।؟][\"')\]”’]*(?:\s|$)|[。！？]")
_INNER_STOP = re.compile(r"[^\W\dA-Z]{4}[.!?] +\S")  # After a word too long for an abbreviation.
# A bullet, a number, a heading's or a table's mark, or a speaker.
_OWN_LINE = re.compile(
    r"\s*(?:[-*+–—>]\s|[•·▪●◦#|]|\(?(?:\d{1,3}|[A-Za-z])[.)]\s|\[?\d\d?:\d\d\]?\s+[^a-z]"
    r"|(?:[^\s:a-z][^\s:]*(?: [^\s:]+){0,2}|[^\s:]+):\s|[^\s：，。]{1,8}：)"
)
# sentencex ends a sentence at the stop of an item's number.
_ITEM_NUMBER = re.compile(r"(?:^\s*(?:\d{1,3}(?:\.\d{1,3})*|[ivx]{1,5}|[IVX]{1,5})|: 1)\.\s+$")
_WRAP_WIDTHS = range(30, 161)  # columns
_PIECE = re.compile(r"\S.{0,199}(?=\s|$)|\S{1,200}")
# What PreSumm, PEGASUS, UniLM, ProphetNet and the pointer-generator's data put between or around sentences.
_MARKERS = re.compile(r"<[qn]>|</?[stS]>|<S_SEP>|\[X_SEP\]|\[unused[0-2]\]")


def primary_language(code: str) -> str:
    """A code without its region or script: pt for pt-BR."""
    return re.split("[-_]", code)[0].lower()


def is_finished(text: str) -> bool:
    return bool(_FINISHED.search(text))


def _segment(line: str, language: str) -> Iterator[str]:
    # The English rules, which stand in for unknown languages, also know the stops 。, । and ؟.
    number = ""
    for part in sentencex.segment(primary_language(language), line):
        # They never split within a list item or a quotation, and on a long line those can run for pages.
        first, *rest = (split_roughly(part) if len(part) > _LONGEST_LIKELY else []) or [part]
        if not rest and _ITEM_NUMBER.search(first):
            number += first
        else:
            yield from (number + first, *rest)
            number = ""
    yield number


def split_sentences(text: str, language: str = "en") -> list[str]:
    """A line break ends a sentence, unless the text was wrapped to a width."""
    return _split_lines(_unwrapped(text.splitlines()), language)


def _split_lines(lines: list[str], language: str) -> list[str]:
    sentences: list[str] = []
    for line in lines:
        parts = _LONE_STOP.split(line)
        sentences += parts if len(parts) > 1 and line == line.lower() else _segment(line, language)
    return [sentence.strip() for sentence in sentences if sentence.strip()]


def _unwrapped(lines: list[str]) -> list[str]:
    """Join the lines that were broken only because the next word did not fit."""
    if len(lines) < 2:
        return lines
    paragraphs = [
        [line.rstrip() for line in group] for _, group in groupby(lines, lambda line: not line.strip())
    ]
    breaks = [_forced_breaks(paragraph) for paragraph in paragraphs]
    is_lower_cased = all(line == line.lower() for line in lines)
    # Lines of like length may as well be a list, so one break must plainly fall inside a sentence.
    if not any(
        is_forced and not _FINISHED.search(line) and _runs_on(line, following, is_lower_cased)
        for paragraph, forced in zip(paragraphs, breaks, strict=True)
        for is_forced, (line, following) in zip(forced, pairwise(paragraph), strict=True)
    ):
        return lines
    parts = []
    for paragraph, forced in zip(paragraphs, breaks, strict=True):
        parts += ["\n", paragraph[0]]
        for is_forced, (line, following) in zip(forced, pairwise(paragraph), strict=True):
            is_tight = is_forced and (re.search(r"\w-$", line) or _is_wide(line[-1]))
            parts += [("" if is_tight else " ") if is_forced else "\n", following.lstrip()]
    return "".join(parts).splitlines()


def _forced_breaks(paragraph: list[str]) -> list[bool]:
    """For each break in a paragraph of prose, whether the line before it is about full."""
    if max(map(len, paragraph)) > _WRAP_WIDTHS[-1] or not any(map(_STOP.search, paragraph)):
        return [False] * (len(paragraph) - 1)
    widths = [len(line) if line.isascii() else len(line) + sum(map(_is_wide, line)) for line in paragraph]
    width = max(widths)
    return [
        # In a proportional font, full lines differ in their number of characters.
        width in _WRAP_WIDTHS
        and own + min(len(following.split()[0]), width / 4) >= 0.8 * width
        and not _OWN_LINE.match(following)
        for own, following in zip(widths, paragraph[1:], strict=False)
    ]


def _runs_on(line: str, following: str, is_lower_cased: bool) -> bool:
    """Whether the next line starts as no sentence does, or sentences end elsewhere than at line ends."""
    first = following.lstrip()[0]
    starts_small = first.isalpha() and not first.isupper() and not (is_lower_cased and first.islower())
    return starts_small or any(map(_INNER_STOP.search, (line, following)))


def space_between(line: str, following: str, width: int) -> str:
    """What a break in typeset text stands for, where full lines have about `width` characters."""
    is_full = len(line) >= 0.8 * width and not _FINISHED.search(line[-10:])
    is_inside = (is_full or following[:1].islower()) and following and not _OWN_LINE.match(following)
    if not is_inside or re.search(r"\w[-\u2010\xad]$", line[-2:]):  # A broken word is the caller's to mend.
        return "\n"
    return "" if _is_wide(line[-1]) else " "


def _is_wide(character: str) -> bool:
    """Chinese and Japanese take two columns, and no space between words. Korean has spaces."""
    return unicodedata.east_asian_width(character) in "WF" and not "가" <= character <= "힣"


def sentences_of(record: Mapping[str, Any], language: str = "en") -> list[str]:
    """The record's own split, if it has one."""
    return record.get("sentences") or split_sentences(record["document"], language)


def extractable_sentences(record: Mapping[str, Any], language: str = "en") -> tuple[list[str], bool]:
    """Sentences of bounded length, and whether any had to be cut, as unpunctuated speech has."""
    if record.get("sentences"):
        return record["sentences"], False
    sentences = split_sentences(record["document"], language) or [record["document"]]
    pieces = [piece for sentence in sentences for piece in _in_pieces(sentence)]
    return pieces, len(pieces) > len(sentences)


def _in_pieces(sentence: str) -> list[str]:
    is_finished = _FINISHED.search(sentence[-10:])
    is_endless = len(sentence) > (_LONGEST_FINISHED if is_finished else _LONGEST_LIKELY)
    return _PIECE.findall(sentence) if is_endless else [sentence]


def without_markers(text: str) -> str:
    """With line breaks in place of other tools' sentence markers."""
    parts = _MARKERS.split(text)
    return "\n".join(filter(None, map(str.strip, parts))) if len(parts) > 1 else text


def split_roughly(text: str) -> list[str]:
    """Sentences by `ROUGH_RULES` alone, which an exported graph can do in just the same way."""
    for pattern, rewrite in ROUGH_RULES:
        text = re.sub(pattern, rewrite, text)
    return [line for line in (line.strip(" \t\r") for line in text.split("\n")) if line]


def without_unfinished_sentence(text: str, language: str = "en") -> str:
    """A text of one sentence stays whole, finished or not."""
    sentences = _split_lines(text.splitlines(), language)
    if len(sentences) < 2 or _FINISHED.search(sentences[-1]):
        return text
    return re.sub(r'(?:\s+["\'“‘(\[]*)+$', "", text[: text.rindex(sentences[-1])])


def count_words(text: str) -> int:
    """As a word processor does: a character of a script without spaces is a word."""
    return sum(any(map(str.isalnum, each)) for each in regex.findall(rf"[{UNSPACED}]|[^\s{UNSPACED}]+", text))
