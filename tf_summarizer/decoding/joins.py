"""Mending a sentence where it leaves a copied phrase. It is all graph code, so an exported model does it too.

A small model copies well, and breaks its sentence where it jumps from one phrase to another. The document has
a sound way to go on from there, so the sentence takes that.
"""

import functools
from typing import NamedTuple

import tensorflow as tf

from tf_summarizer.data.sentences import ROUGH_RULES

_COPIED_WORDS = 4  # a shorter match is often chance
_MOST_ADDED_WORDS = 40
_MOST_DOCUMENT_WORDS = 4096


class _Words(NamedTuple):
    """A document's S words."""

    spelled: tf.Tensor
    keys: tf.Tensor
    ends_sentence: tf.Tensor
    ends_clause: tf.Tensor
    open_brackets: tf.Tensor


def _lines(text: tf.Tensor) -> tf.Tensor:
    """A sentence keeps the space after it, which tells it from a line that the text itself ended."""
    for pattern, rewrite in ROUGH_RULES:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    return tf.strings.split(text, "\n")


def _keys(words: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(tf.strings.lower(words, "utf-8"), r"[^\pL\pN\pM]+", "")


def _words_of(document: tf.Tensor) -> _Words:
    sentences = tf.strings.split(_lines(document))
    # The added word matches nothing, so that an empty document needs no case of its own.
    words = tf.concat([sentences.values[:_MOST_DOCUMENT_WORDS], [""]], 0)
    rows = tf.pad(sentences.value_rowids(), [[0, 2]], constant_values=-1)
    opened, closed = (tf.strings.length(tf.strings.regex_replace(words, f"[^{mark}]", "")) for mark in "()")
    return _Words(
        words,
        tf.concat([_keys(words[:-1]), [" "]], 0),
        (rows[:-1] != rows[1:])[: tf.size(words)],
        tf.strings.regex_full_match(words, ".*[,;]"),
        tf.cumsum(opened - closed),
    )


def _mended_sentence(source: _Words, sentence: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The sentence, and the place of the document's word that it now ends at, or -1 if it is unchanged."""
    words = tf.strings.split(sentence)
    count, places = tf.size(words), tf.range(tf.size(source.keys))
    matches = tf.pad(tf.cast(_keys(words)[:, None] == source.keys, tf.int32), [[0, 2], [0, 0]])
    # The length [T + 2, S] of the shared phrase that ends at each pair of words.
    runs = tf.scan(lambda before, row: (tf.pad(before[:-1], [[1, 0]]) + 1) * row, matches)
    longest = tf.reduce_max(runs, 1)
    is_last = tf.range(count + 2) == count - 1
    may_leave = source.ends_sentence | (is_last[:, None] & source.ends_clause)
    is_sound = tf.reduce_any((runs == longest[:, None]) & may_leave, 1)
    is_join = (longest[:-1] >= _COPIED_WORDS) & (longest[1:] <= longest[:-1]) & ~is_sound[:-1]

    join = tf.argmax(is_join, 0, tf.int32)
    start = tf.argmax(runs[join], 0, tf.int32)
    # A clause's end will do once the sentence is about as long as it was.
    is_enough = (join + places - start >= count - 2) & (source.open_brackets <= source.open_brackets[start])
    is_end = (source.ends_sentence | (source.ends_clause & is_enough)) & (places >= start)
    is_end &= places <= start + _MOST_ADDED_WORDS
    end = tf.argmax(is_end, 0, tf.int32)
    text = tf.strings.reduce_join(
        tf.concat([words[:join], source.spelled[start : end + 1]], 0), separator=" "
    )
    space = tf.where(tf.strings.regex_full_match(sentence, ".* "), " ", "")
    is_mended = tf.reduce_any(is_join) & tf.reduce_any(is_end)
    text = tf.strings.regex_replace(text, "[,;]$", ".") + space
    return tf.where(is_mended, text, sentence), tf.where(is_mended, end, -1)


def _mended_text(source: _Words, text: tf.Tensor) -> tf.Tensor:
    sentences, ends = tf.map_fn(
        functools.partial(_mended_sentence, source), _lines(text), fn_output_signature=(tf.string, tf.int32)
    )
    # Two sentences that were led to the same end would say the same thing.
    order = tf.range(tf.size(ends))
    repeats = (ends >= 0) & tf.reduce_any((ends[:, None] == ends) & (order[:, None] > order), 1)
    joined = tf.strings.reduce_join(tf.boolean_mask(sentences, ~repeats), separator="\n")
    joined = tf.strings.strip(tf.strings.regex_replace(joined, " \n", " "))
    return tf.where(tf.reduce_any(ends >= 0), joined, text)


@tf.function(
    input_signature=[tf.TensorSpec([None], tf.string), tf.TensorSpec([None, None], tf.string)],
    autograph=False,
)
def mend_joins(documents: tf.Tensor, texts: tf.Tensor) -> tf.Tensor:
    """Texts [B, N] of documents [B]. Each sentence goes on as its document does, from its first join."""

    def of_document(pair: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        return tf.map_fn(functools.partial(_mended_text, _words_of(pair[0])), pair[1])

    return tf.map_fn(of_document, (documents, texts), fn_output_signature=tf.string)
