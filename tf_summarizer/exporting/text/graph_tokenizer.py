"""A `Tokenizer` made of TensorFlow ops, which a SavedModel can hold."""

import json

import tensorflow as tf
import tokenizers

from tf_summarizer.data.tokenizer import LOOSE_SPACE, Tokenizer
from tf_summarizer.exporting.text.byte_pairs import BytePairs
from tf_summarizer.exporting.text.description import Part, unsupported
from tf_summarizer.exporting.text.normalizers import Normalizer
from tf_summarizer.exporting.text.strings import expand, keep, strip, well_formed
from tf_summarizer.exporting.text.unigram import Unigram
from tf_summarizer.exporting.text.wordpiece import WordPiece

_TEXTS = tf.TensorSpec([None], tf.string)


class GraphTokenizer(tf.Module):
    """Gives what `tokenizer` gives. Bytes that are not UTF-8 are read as U+FFFD."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        description, markers = tokenizer.description()
        for token in description["added_tokens"]:
            if not token["special"]:
                raise unsupported(f"the added word {token['content']!r}")
        self._normalizer = Normalizer(description["normalizer"])
        self._model = _build_model(description, self._normalizer)
        self._tidy, self._size = bool(markers.get("tidy")), tokenizer.size
        self._stand_ins, self._restorations = (
            tuple(tokenizer.stand_ins.items()),
            tuple(tokenizer.restorations()),
        )

        # One more entry stands for all the ids past the vocabulary, which a padded model can yield.
        pieces = [*tokenizer.pieces(range(tokenizer.size)), ""]
        self._spellings = tf.constant([self._model.spelling(piece) for piece in pieces])
        # To WordPiece such an id is an empty piece, which still ends a word.
        self._is_text = tf.constant(
            [
                index not in tokenizer.special and (bool(piece) or tokenizer.is_wordpiece)
                for index, piece in enumerate(pieces)
            ]
        )
        text_ids = _spell_out_markers(tokenizer, description)
        self._text_ids = tf.constant([index for ids in text_ids for index in ids], tf.int32)
        self._text_id_splits = tf.cumsum(tf.constant([0, *map(len, text_ids)], tf.int64))

    @tf.function(input_signature=[_TEXTS], autograph=False)
    def split(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """string [B] -> int32 [B, None]: each text's ids, uncut and without markers."""
        texts = well_formed(texts)
        for character, symbol in self._stand_ins:
            texts = tf.strings.regex_replace(texts, character, symbol)
        ids = self._model.split(self._normalizer(texts))
        text_ids = tf.RaggedTensor.from_row_splits(self._text_ids, self._text_id_splits, validate=False)
        return expand(ids, lambda distinct: tf.gather(text_ids, distinct))

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32), _TEXTS], autograph=False)
    def decode(self, ids: tf.Tensor, sources: tf.Tensor) -> tf.Tensor:
        """int32 [B, L] padded with -1, string [B] -> string [B]: text without markers."""
        rows = tf.RaggedTensor.from_tensor(ids)
        known = tf.clip_by_value(rows.values, 0, self._size)
        pieces = keep(
            rows.with_values(tf.gather(self._spellings, known)),
            (rows.values >= 0) & tf.gather(self._is_text, known),
        )
        if isinstance(self._model, WordPiece):
            texts = self._model.decode(pieces, well_formed(sources))
        else:
            texts = strip(self._model.decode(pieces))
            if self._tidy:
                texts = tf.strings.regex_replace(texts, LOOSE_SPACE, r"\1\2\3")
        for pattern, character in self._restorations:
            texts = tf.strings.regex_replace(texts, pattern, character)
        return tf.ensure_shape(strip(texts), [None])


def _build_model(description: Part, normalizer: Normalizer) -> WordPiece | Unigram | BytePairs:
    kind = description["model"]["type"]
    if kind == "WordPiece":
        return WordPiece(description, normalizer)
    if kind == "Unigram":
        return Unigram(description)
    if kind == "BPE":
        return BytePairs(description)
    raise unsupported(f"a {kind} model")


def _spell_out_markers(tokenizer: Tokenizer, description: Part) -> list[list[int]]:
    """For each id, the ids that stand for it in a text: itself, unless it is a marker."""
    model = tokenizers.Tokenizer.from_str(json.dumps(description)).model
    text_ids = [[index] for index in range(tokenizer.size)]
    for marker in tokenizer.special - {tokenizer.unknown}:
        (piece,) = tokenizer.pieces([marker])
        text_ids[marker] = [token.id for part in (piece[:-1], piece[-1]) for token in model.tokenize(part)]
    return text_ids
