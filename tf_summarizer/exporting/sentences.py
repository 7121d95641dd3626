"""Sentences and words inside a graph."""

from collections.abc import Sequence

import tensorflow as tf
import tensorflow_text

from tf_summarizer.data.pieces import CUT
from tf_summarizer.data.sentences import ROUGH_RULES, UNSPACED
from tf_summarizer.inference import repeats

_SPACE = r"[\s\p{Z}\x{b}\x{1c}-\x{1f}\x{85}]"  # all that Python's `strip` takes


def clean(texts: tf.Tensor) -> tf.Tensor:
    """What the reader does to a document."""
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
    texts = tf.strings.regex_replace(tf.strings.regex_replace(texts, r"\x00", ""), r"\r\n?", "\n")
    return tf.strings.regex_replace(
        tensorflow_text.normalize_utf8(texts, "NFC"), f"^{_SPACE}+|{_SPACE}+$", ""
    )


def rewritten(text: tf.Tensor, rules: Sequence[tuple[str, str]]) -> tf.Tensor:
    for pattern, rewrite in rules:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    return text


def lines(text: tf.Tensor) -> tf.Tensor:
    """One text's lines that are not blank, [N]."""
    parts = tf.strings.regex_replace(tf.strings.split(text, "\n"), "^[ \t\r]+|[ \t\r]+$", "")
    return tf.boolean_mask(parts, parts != "")


def split_roughly(text: tf.Tensor) -> tf.Tensor:
    return lines(rewritten(text, ROUGH_RULES))


def cut(text: tf.Tensor, rules: Sequence[tuple[str, str]]) -> tf.Tensor:
    """One text's pieces [N], by rules that mark their ends."""
    parts = tf.strings.split(rewritten(text, rules), CUT)
    return tf.boolean_mask(parts, parts != "")


def without_repeats(text: tf.Tensor) -> tf.Tensor:
    """As the function of that name in `inference/repeats.py`."""
    parts, matches = cut(text, repeats.RULES), tf.strings.regex_full_match
    keys = tf.strings.regex_replace(tf.strings.lower(parts, "utf-8"), repeats.IGNORED, "")

    def before(values: tf.Tensor, first: bool | str) -> tf.Tensor:
        return tf.concat([[first], values], 0)[:-1]

    order, ends_line = tf.range(tf.size(parts)), matches(parts, "(?s).*\n")
    opens_line, is_bullet = before(ends_line, True), matches(parts, repeats.BULLET)
    lengths, is_ascii = tf.strings.split(keys).row_lengths(), matches(keys, "[[:ascii:]]*")
    is_line = opens_line & (ends_line | (order == tf.size(parts) - 1))
    is_sentence = is_line | (lengths >= repeats.FEWEST_WORDS) | ~is_ascii
    stands_alone = (lengths >= repeats.FEWEST_WORDS_ALONE) | ~is_ascii | (keys == keys[:1])
    stands_alone |= is_bullet & before(is_bullet, False)
    is_new = ~tf.reduce_any((keys[:, None] == keys) & (order[:, None] > order), 1)
    is_headed, differs = before(matches(parts, repeats.HEADING), False), keys != before(keys, "")
    stays = is_new | ~is_sentence | (differs & ~is_headed & before(is_new, False) & ~stands_alone)
    # What is under a heading stays if that does: the last piece with none above it settles the rest.
    groups = tf.cumsum(tf.cast(stays | ~(is_headed & differs), tf.int32)) - 1
    stays = tf.gather(tf.math.segment_max(tf.cast(stays, tf.int32), groups), groups) > 0
    kept = tf.where(stays, parts, tf.where(ends_line & ~opens_line, "\n", ""))
    return tf.strings.strip(tf.strings.reduce_join(kept))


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
