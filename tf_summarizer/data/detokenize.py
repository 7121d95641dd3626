"""Turn WordPiece's bare words back into text, spelled and spaced as the source has them."""

import re
from collections.abc import Callable, Sequence

_NO_SPACE_BEFORE = set(".,;:!?%)]}'’”-/_…")
_NO_SPACE_AFTER = set("([{$£€#@“‘-/_")
_CONTRACTIONS = {"s", "t", "d", "m", "re", "ve", "ll"}
LINE_BREAK = "\u240a"  # stands for "\n", which most tokenizers turn into a space
_SENTENCE_ENDS = {*".!?", LINE_BREAK}
_UNSPACED_SCRIPT = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")


def detokenize(
    words: Sequence[str], source: str, spans: Sequence[tuple[int, int]], normalize: Callable[[str], str]
) -> str:
    """Join `words`. `spans` locates the source's words, and `normalize` is what the tokenizer did to them."""
    spellings: dict[str, str] = {}
    spaced: dict[tuple[str, str], bool] = {}
    previous, previous_end = ".", 0
    for start, end in spans:
        spelling = source[start:end]
        word = normalize(spelling)
        # A capital at the start of a sentence does not show how the word is usually spelled.
        opens_sentence = not previous_end or (previous in _SENTENCE_ENDS and start > previous_end)
        if not (opens_sentence and spelling.istitle()) and spellings.get(word) != word:
            spellings[word] = spelling
        if previous_end:
            spaced.setdefault((previous, word), start > previous_end)
        previous, previous_end = word, end

    capitalize = normalize("A") != "A" and source != source.lower()
    text, quoted = "", False
    for index, word in enumerate(words):
        space = index > 0 and _needs_space(words, index, quoted, spaced)
        spelling = spellings.get(word, word)
        after_stop = space and words[index - 1] in _SENTENCE_ENDS and not re.search(r"\b\w\.$", text)
        if capitalize and (index == 0 or after_stop) and spelling.islower():
            spelling = spelling[0].upper() + spelling[1:]
        text += " " * space + spelling
        quoted ^= word == '"'
    return text


def _needs_space(words: Sequence[str], index: int, quoted: bool, spaced: dict[tuple[str, str], bool]) -> bool:
    earlier, left, right = words[index - 2] if index > 1 else "", words[index - 1], words[index]
    if '"' in (left, right):
        return not quoted and right not in _NO_SPACE_BEFORE and left not in _NO_SPACE_AFTER
    if left in ".,:" and right[0].isdigit() and earlier.isdigit():
        return spaced.get((left, right), False)
    if (left, right) in spaced:
        return spaced[left, right]
    if left in "'’":
        return right not in _CONTRACTIONS
    if left == "." and len(earlier) == len(right) == 1 and words[index + 1 : index + 2] == ["."]:
        return False
    if _UNSPACED_SCRIPT.match(left[-1]) and _UNSPACED_SCRIPT.match(right):
        return False
    return right not in _NO_SPACE_BEFORE and left not in _NO_SPACE_AFTER
