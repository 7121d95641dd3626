"""`tf_summarizer.data.detokenize` for a graph: the same rules, applied to all the words of a batch at once.

S is the number of words in all the sources, and N the number in all the summaries.
"""

import re
from typing import NamedTuple

import tensorflow as tf

from tf_summarizer.data.detokenize import (
    _CONTRACTIONS,
    _NO_SPACE_AFTER,
    _NO_SPACE_BEFORE,
    _SENTENCE_ENDS,
    _UNSPACED_SCRIPT,
)
from tf_summarizer.exporting.text.characters import every_character, passing
from tf_summarizer.exporting.text.strings import ANYTHING, Replacements, is_among, join, shift

_WORD_CHARACTER = re.compile(r"\w")
_matches = tf.strings.regex_full_match


class SourceWords(NamedTuple):
    rows: tf.Tensor  # int64 [S], which source holds the word
    spellings: tf.Tensor  # string [S], as written
    words: tf.Tensor  # string [S], normalized
    spaced: tf.Tensor  # bool [S], whether a space comes before it


class Detokenizer(tf.Module):
    def __init__(self, loses_case: bool) -> None:
        super().__init__()
        self._loses_case = loses_case
        # TensorFlow's own `upper` follows another version of Unicode.
        self._capitals = Replacements(
            {letter: letter.upper() for letter in every_character() if letter.upper() != letter}
        )

    def restore(self, summaries: tf.RaggedTensor, sources: tf.Tensor, source: SourceWords) -> tf.Tensor:
        """The summaries' words [B, None], the sources [B] and their words -> string [B]."""
        words, rows = summaries.values, summaries.value_rowids()
        gaps = tf.where(_needs_space(summaries, source), " ", "")
        spellings = _spell(words, rows, source)
        if self._loses_case:
            has_capitals = _matches(sources, f"{ANYTHING}[{passing(_has_lower_case)}]{ANYTHING}")
            spellings = self._capitalize(words, rows, gaps, spellings, tf.gather(has_capitals, rows))
        return join(summaries.with_values(gaps + spellings))

    def _capitalize(
        self, words: tf.Tensor, rows: tf.Tensor, gaps: tf.Tensor, spellings: tf.Tensor, allowed: tf.Tensor
    ) -> tf.Tensor:
        """`spellings` with a capital where a sentence opens. Every tensor is [N]."""
        initials = tf.strings.substr(spellings, 0, 1, "UTF8_CHAR")
        capitalized = self._capitals.get(initials, initials) + tf.strings.regex_replace(spellings, "^.", "")
        allowed &= _matches(_case_shape(spellings), "[^A]*a[^A]*")
        left = shift(words, rows, 1, "")
        after_stop = (gaps != "") & is_among(left, _SENTENCE_ENDS)
        letter = passing(_WORD_CHARACTER.match)

        def revise(current: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            before = tf.strings.join([shift(gaps + current, rows, distance, "") for distance in (3, 2, 1)])
            after_initial = _matches(before, rf"({ANYTHING}[^{letter}])?[{letter}]\.")
            opens = (left == "") | (after_stop & ~after_initial)
            revised = tf.where(allowed & opens, capitalized, spellings)
            return revised, tf.reduce_any(revised != current)

        # A capital can change whether the next stop ends an initial: "ß." does, and "SS." does not.
        return tf.while_loop(
            lambda _, changed: changed,
            revise,
            (spellings, tf.constant(True)),
            shape_invariants=(tf.TensorShape([None]), tf.TensorShape([])),
        )[0]


def _has_lower_case(character: str) -> bool:
    return character.lower() != character


def _case_shape(words: tf.Tensor) -> tf.Tensor:
    """[N] -> [N], with "a" for each small letter and "A" for each capital."""
    small = tf.strings.regex_replace(words, f"[{passing(str.islower)}]", "a")
    return tf.strings.regex_replace(small, f"[{passing(str.istitle)}]", "A")


def _key(rows: tf.Tensor, *words: tf.Tensor) -> tf.Tensor:
    return tf.strings.join([tf.strings.as_string(rows), *words], " ")


def _first(keys: tf.Tensor, values: tf.Tensor, queries: tf.Tensor, defaults: tf.Tensor) -> tf.Tensor:
    """For each query [N], the value [S] of the first equal key [S], or else its default [N]."""
    distinct, which = tf.unique(tf.concat([keys, queries], 0))
    first = tf.math.unsorted_segment_min(tf.range(tf.size(which)), which, tf.size(distinct))
    places = tf.gather(first, which[tf.size(keys) :])
    return tf.where(places < tf.size(keys), tf.gather(tf.concat([values, defaults], 0), places), defaults)


def _spell(words: tf.Tensor, rows: tf.Tensor, source: SourceWords) -> tf.Tensor:
    """[N] -> [N]: a word as it is if its source ever has it so, or else the source's last spelling."""
    is_first = shift(source.rows, source.rows, 1, -1) < 0
    after_stop = is_among(shift(source.words, source.rows, 1, ""), _SENTENCE_ENDS) & source.spaced
    is_title = _matches(_case_shape(source.spellings), "[^aA]*Aa*([^aA]+Aa*)*[^aA]*")
    # A capital that only opens a sentence says nothing about the word.
    telling = ~((is_first | after_stop) & is_title)
    unchanged = telling & (source.spellings == source.words)
    preferred = tf.concat([tf.where(unchanged)[:, 0], tf.where(telling)[::-1, 0]], 0)
    keys = tf.gather(_key(source.rows, source.words), preferred)
    return _first(keys, tf.gather(source.spellings, preferred), _key(rows, words), words)


def _substrings(text: str) -> set[str]:
    return {text[start:end] for end in range(len(text) + 1) for start in range(end)}


def _needs_space(summaries: tf.RaggedTensor, source: SourceWords) -> tf.Tensor:
    """The summaries' words [B, None] -> bool [N], whether a space comes before each."""
    right, rows = summaries.values, summaries.value_rowids()
    earlier, left, following = (shift(right, rows, distance, "") for distance in (2, 1, -1))
    usual = ~is_among(right, _NO_SPACE_BEFORE) & ~is_among(left, _NO_SPACE_AFTER)

    # The rules run from the weakest to the strongest, and each overrides those above it.
    script = _UNSPACED_SCRIPT.pattern
    space = usual & ~(_matches(left, ANYTHING + script) & _matches(right, script + ANYTHING))
    space &= ~(_matches(earlier, ".") & (left == ".") & _matches(right, ".") & (following == "."))
    space = tf.where(is_among(left, _substrings("'’")), ~is_among(right, _CONTRACTIONS), space)
    digit = f"[{passing(str.isdigit)}]"
    between_digits = _matches(earlier, f"{digit}+") & _matches(right, digit + ANYTHING)
    space &= ~(is_among(left, _substrings(".,:")) & between_digits)

    source_pairs = _key(source.rows, shift(source.words, source.rows, 1, ""), source.words)
    space = _first(source_pairs, source.spaced, _key(rows, left, right), space)

    quotes_before = tf.cumsum(tf.cast(right == '"', tf.int32), exclusive=True)
    quotes_before -= tf.gather(quotes_before, tf.gather(summaries.row_starts(), rows))
    space = tf.where((left == '"') | (right == '"'), usual & (quotes_before % 2 == 0), space)
    return space & (left != "")
