"""Adding to a tokenizer the characters that it cannot spell."""

import json
import unicodedata
from collections import Counter
from collections.abc import Sequence

import tokenizers

from tf_summarizer.data.detokenize import LINE_BREAK
from tf_summarizer.data.tokenizer import Tokenizer

NewTokens = dict[int, list[int]]  # each new id, and the old ids that are most like it
_MOST_CHARACTERS = 256  # more than that is another language, which needs another model
_PRIVATE_USE = 0xF0000
_MOST_LOOKALIKES = 32


def missing_characters(tokenizer: Tokenizer, characters: Counter[str]) -> list[str]:
    """Those that the tokenizer lacks or would lose, the commonest first."""
    if tokenizer.description()[0]["model"]["type"] not in ("Unigram", "WordPiece"):
        return []  # byte-level BPE spells everything
    ranked = sorted(characters, key=lambda each: (-characters[each], each))
    unknown = set(tokenizer.unreadable(ranked))
    return [each for each in ranked if each in unknown or _is_lost(tokenizer, each)][:_MOST_CHARACTERS]


def _is_lost(tokenizer: Tokenizer, character: str) -> bool:
    """Normalizing turns a line break into a space, "10²" into "102" and "1½" into eleven halves."""
    if character == "\n":
        return "\n" not in tokenizer.decode(tokenizer.split(["a\na"])[0])
    # Ligatures and wide forms also change, but they mean the same afterwards.
    changes_meaning = unicodedata.decomposition(character).startswith(("<super>", "<sub>", "<fraction>"))
    is_changed = tokenizer.normalize(character) != character and character not in tokenizer.stand_ins
    return changes_meaning and is_changed and not tokenizer.is_wordpiece


def extended(tokenizer: Tokenizer, characters: Sequence[str]) -> tuple[Tokenizer, NewTokens]:
    """A tokenizer that spells `characters` too. Every old token keeps its id."""
    description, markers = tokenizer.description()
    model, stand_ins = description["model"], dict(tokenizer.stand_ins)
    pieces: dict[str, str] = {}  # each new piece, and the character that it is for
    for character in characters:
        if character == "\n":
            stand_ins[character] = f" {LINE_BREAK} "
            spellings = [LINE_BREAK if tokenizer.is_wordpiece else f"▁{LINE_BREAK}"]
        elif _is_lost(tokenizer, character):
            stand_ins[character] = chr(_PRIVATE_USE + len(stand_ins))
            spellings = [stand_ins[character]]
        else:
            spellings = tokenizer.unreadable(tokenizer.normalize(character))
            spellings += [f"##{each}" for each in spellings if tokenizer.is_wordpiece]
        pieces |= dict.fromkeys(spellings, character)

    old = tokenizer.pieces(range(tokenizer.size))
    known = set(old)
    new = dict(enumerate((each for each in pieces if each not in known), len(old)))
    # Tokens that were added to the tokenizer earlier may lie past its model's own vocabulary.
    appended = [*old[len(model["vocab"]) :], *new.values()]
    if tokenizer.is_wordpiece:
        model["vocab"] |= {piece: index for index, piece in enumerate(appended, len(model["vocab"]))}
    else:
        rarest = min(score for _, score in model["vocab"])
        model["vocab"] += [[piece, rarest] for piece in appended]
    backend = tokenizers.Tokenizer.from_str(json.dumps(description))
    lookalikes = {index: _lookalikes(tokenizer, old, pieces[piece]) for index, piece in new.items()}
    return Tokenizer(backend, markers | {"stand_ins": stand_ins}), lookalikes


def _lookalikes(tokenizer: Tokenizer, pieces: Sequence[str], character: str) -> list[int]:
    """The plain letter under "Ł" or digit in "²", a stop for a line break, or else characters of its kind."""
    plain = "." if character == "\n" else unicodedata.normalize("NFKD", character)[0]
    name, decorated, _ = unicodedata.name(character, "").partition(" WITH ")
    if decorated and name.startswith("LATIN") and len(letter := name.rpartition(" ")[2]) == 1:
        plain = letter if character.isupper() else letter.lower()
    if not tokenizer.unreadable(plain) and (ids := tokenizer.split([f"a{plain}"])[0]):
        alone = [index for index, piece in enumerate(pieces) if piece == tokenizer.normalize(plain)]
        return alone or ids[-1:]
    singles = {index: unicodedata.category(piece) for index, piece in enumerate(pieces) if len(piece) == 1}
    alike = [index for index, kind in singles.items() if kind[0] == unicodedata.category(character)[0]]
    return (alike or list(singles))[:_MOST_LOOKALIKES]


def shown(characters: Sequence[str], most: int = 20) -> str:
    """For a message. Those that a terminal would not show are given by name or code."""
    names = [
        "line breaks" if each == "\n" else each if each.isprintable() else f"U+{ord(each):04X}"
        for each in characters[:most]
    ]
    return " ".join(names) + (f" and {len(characters) - most} more" if len(characters) > most else "")
