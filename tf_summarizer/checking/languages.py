"""Whether a model that knows only English can read a text."""

import regex

from tf_summarizer.data.sentences import primary_language

_LETTER, _LATIN = regex.compile(r"\pL"), regex.compile(r"\p{Latin}")
# Common in English, and no common words of its neighbours.
_ENGLISH = regex.compile(
    r"\b(?:the|and|of|to|that|with|for|you|it|this|are|have|has|not|be|from|at|by|we|she|he|they|what|my|your"
    r"|is|i|any|yes|were|or|his)\b"
)
_SAMPLE = 2000  # characters
_WORDS_TO_TELL = 30


def is_latin(text: str) -> bool:
    """Whether most of its letters are, if it has any."""
    return 2 * len(_LATIN.findall(text[:_SAMPLE])) >= len(_LETTER.findall(text[:_SAMPLE]))


def is_english(text: str, language: str) -> bool:
    """`language` is English unless the user said otherwise, so the text is looked at too."""
    sample = text[:_SAMPLE].lower()
    words = len(regex.findall(r"\pL+", sample))
    has_english_words = words < _WORDS_TO_TELL or len(_ENGLISH.findall(sample)) >= 0.04 * words
    return primary_language(language) == "en" and is_latin(text) and has_english_words
