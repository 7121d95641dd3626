"""Sentences and words inside a graph."""

import tensorflow as tf
import tensorflow_text

from tf_summarizer.data.sentences import ROUGH_RULES, UNSPACED

_SPACE = r"[\s\p{Z}\x{b}\x{1c}-\x{1f}\x{85}]"  # all that Python's `strip` takes


def clean(texts: tf.Tensor) -> tf.Tensor:
    """What the reader does to a document."""
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
    texts = tf.strings.regex_replace(tf.strings.regex_replace(texts, r"\x00", ""), r"\r\n?", "\n")
    return tf.strings.regex_replace(
        tensorflow_text.normalize_utf8(texts, "NFC"), f"^{_SPACE}+|{_SPACE}+$", ""
    )


def lines(text: tf.Tensor) -> tf.Tensor:
    """One text's lines that are not blank, [N]."""
    parts = tf.strings.regex_replace(tf.strings.split(text, "\n"), "^[ \t\r]+|[ \t\r]+$", "")
    return tf.boolean_mask(parts, parts != "")


def split_roughly(text: tf.Tensor) -> tf.Tensor:
    for pattern, rewrite in ROUGH_RULES:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    return lines(text)


def words(sentences: tf.Tensor) -> tf.RaggedTensor:
    """The unstemmed words of ROUGE, [N, None]."""
    spaced = tf.strings.regex_replace(
        tensorflow_text.case_fold_utf8(sentences), rf"([{UNSPACED}]\p{{M}}*)", r" \1 "
    )
    return tf.strings.split(tf.strings.regex_replace(spaced, r"[^\p{L}\p{N}\p{M}]+", " "))


def between_markers(ids: tf.RaggedTensor, opening: list[int], closing: list[int]) -> tf.RaggedTensor:
    """Each row of [N, None] with the markers around it."""
    first, last = (
        tf.tile(tf.constant([each], tf.int32, [1, len(each)]), [ids.nrows(), 1])
        for each in (opening, closing)
    )
    return tf.concat([first, ids, last], 1)
