"""BERT's WordPiece."""

import functools

import tensorflow as tf
import tensorflow_text
import tokenizers

from tf_summarizer.exporting.text.characters import PYTHON_SPACES, SPACES, every_character, ranges
from tf_summarizer.exporting.text.description import Part, require_steps, unsupported
from tf_summarizer.exporting.text.detokenize import Detokenizer, SourceWords
from tf_summarizer.exporting.text.normalizers import Normalizer
from tf_summarizer.exporting.text.strings import cut, expand, join, shift, strip, table


@functools.cache
def _punctuation() -> str:
    """A pattern for the characters that BERT makes words of, even between two letters."""
    probe = "a" + "a".join(every_character()) + "a"
    words = tokenizers.pre_tokenizers.BertPreTokenizer().pre_tokenize_str(probe)
    return f"[{ranges(word for word, _ in words if 'a' not in word)}]"


def _words(texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor, tf.Tensor]:
    """[B] -> the words [B, None], and where all M of them start [M] and end [M]."""
    return cut(texts, f"[{SPACES}]+|{_punctuation()}", _punctuation())


class WordPiece(tf.Module):
    def __init__(self, description: Part, normalizer: Normalizer) -> None:
        super().__init__()
        require_steps(description, "pre_tokenizer", ["BertPreTokenizer"])
        bert_steps = require_steps(description, "normalizer", [], ["BertNormalizer"])
        model = description["model"]
        if model["unk_token"] not in model["vocab"]:
            raise unsupported("no unknown token in its WordPiece vocabulary")
        self._normalizer = normalizer
        self._unknown, self._longest_word = model["unk_token"], model["max_input_chars_per_word"]
        self._ids = table(model["vocab"], tf.string, tf.constant(-1, tf.int64))
        self._matcher = tensorflow_text.WordpieceTokenizer(
            self._ids,
            suffix_indicator=model["continuing_subword_prefix"],
            max_bytes_per_word=4 * self._longest_word + len(self._unknown.encode()),
            max_chars_per_token=max(map(len, model["vocab"])),
            token_out_type=tf.int32,
            unknown_token=self._unknown,
        )
        self._detokenizer = Detokenizer(loses_case=any(step["lowercase"] for step in bert_steps))

    @staticmethod
    def spelling(piece: str) -> bytes:
        return piece.encode()

    def split(self, normalized: tf.Tensor) -> tf.RaggedTensor:
        """string [B] -> int32 [B, None]."""
        return expand(_words(normalized)[0], self._match)

    def _match(self, words: tf.Tensor) -> tf.RaggedTensor:
        """string [N] -> int32 [N, None]."""
        # The op's own limit counts bytes.
        too_long = tf.strings.length(words, "UTF8_CHAR") > self._longest_word
        return self._matcher.tokenize(tf.where(too_long, self._unknown, words))

    def decode(self, pieces: tf.RaggedTensor, sources: tf.Tensor) -> tf.Tensor:
        """string [B, None], string [B] -> string [B]."""
        glued = tf.strings.regex_replace(join(pieces, " "), " ##", "")
        words, _, _ = cut(tf.strings.regex_replace(glued, "^##", ""), f"[{PYTHON_SPACES}]+")
        return self._detokenizer.restore(words, sources, self._source_words(sources))

    def _source_words(self, sources: tf.Tensor) -> SourceWords:
        spellings, starts, ends = _words(sources)
        rows = spellings.value_rowids()
        distinct, which = tf.unique(spellings.values)
        return SourceWords(
            rows=rows,
            spellings=spellings.values,
            words=tf.gather(strip(self._normalizer(distinct)), which),
            spaced=starts > shift(ends, rows, 1, 0),
        )
