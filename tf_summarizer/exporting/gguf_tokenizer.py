"""A tokenizer and its chat template, as llama.cpp wants them."""

import json
import re
from typing import Any

from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.errors import InputError

_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp has each way of splitting words built in, under the name of a model that uses it.
_SPLITS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_WORDS.replace("DIGITS", r"\p{N}"),): "qwen2",
    (_WORDS.replace("DIGITS", r"\p{N}{1,3}"),): "smaug-bpe",
}


def _steps(part: dict[str, Any] | None) -> list[dict[str, Any]]:
    return [] if part is None else part.get("pretokenizers") or part.get("normalizers") or [part]


def _unknown(what: str) -> InputError:
    return InputError(f"llama.cpp would not tokenize as this model does ({what}). Use --format transformers.")


def _add_byte_pairs(writer: Any, description: dict[str, Any], merges: list[list[str]]) -> None:
    steps = _steps(description["pre_tokenizer"])
    splits = tuple(
        step.get("pattern", {}).get("Regex", step["type"]) for step in steps if step.get("use_regex", True)
    )
    if splits not in _SPLITS or any(step.get("add_prefix_space") for step in steps):
        raise _unknown("its way of splitting words")
    takes_whole_words = _SPLITS[splits] == "smaug-bpe" and description["model"].get("ignore_merges")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe" if takes_whole_words else _SPLITS[splits])
    writer.add_token_merges([" ".join(pair) for pair in merges])


def _add_sentence_pieces(
    writer: Any, description: dict[str, Any], merges: list[list[str]], pieces: list[str]
) -> None:
    """llama.cpp joins the pair whose result scores highest, so an earlier merge gets a higher score."""
    ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
    steps = _steps(description["normalizer"]) + _steps(description["pre_tokenizer"])
    writer.add_tokenizer_model("llama")
    writer.add_token_scores([-float(ranks.get(piece, len(merges))) for piece in pieces])
    writer.add_add_space_prefix(
        any(step["type"] == "Prepend" or step.get("prepend_scheme", "never") != "never" for step in steps)
    )


def add_tokenizer(writer: Any, kinds: Any, tokenizer: Tokenizer, rows: int) -> None:
    """`kinds` is `gguf.TokenType`, and `rows` the length of the model's word table."""
    description, _ = tokenizer.description()
    model, added = description["model"], {token["id"] for token in description["added_tokens"]}
    if model["type"] != "BPE":
        raise _unknown(f"it is a {model['type']} model")
    merges = [pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"]]
    pieces = tokenizer.pieces(range(rows))

    def kind_of(index: int) -> int:
        if model.get("byte_fallback") and re.fullmatch("<0x[0-9A-F]{2}>", pieces[index]):
            return kinds.BYTE
        if index in tokenizer.special:
            return kinds.CONTROL
        return kinds.USER_DEFINED if index in added else kinds.NORMAL if pieces[index] else kinds.UNUSED

    if model.get("byte_fallback"):
        _add_sentence_pieces(writer, description, merges, pieces)
    else:
        _add_byte_pairs(writer, description, merges)
    writer.add_token_types([int(kind_of(index)) for index in range(rows)])
    # It looks for an added token in the text as it stands, where a space is still a space.
    spelled = [
        piece.replace("▁", " ") if index in added - tokenizer.special else piece
        for index, piece in enumerate(pieces)
    ]
    writer.add_token_list([piece or f"<unused row {index}>" for index, piece in enumerate(spelled)])


def around_message(tokenizer: Tokenizer) -> tuple[str, str]:
    """The text before and after the user's message, with its markers spelled out."""
    if (frame := tokenizer.chat) is None:
        return "", ""  # the server adds any opening marker
    return tokenizer.verbatim(frame.opening) + frame.before, frame.after + tokenizer.verbatim(frame.closing)


def chat_template(tokenizer: Tokenizer) -> str:
    """The model's own, unless that changes with the date or with the server's wish for thinking."""
    own = tokenizer.description()[1].get("chat_template")
    if own and not re.search("strftime_now|enable_thinking", own):
        return own
    before, after = (json.dumps(text, ensure_ascii=False) for text in around_message(tokenizer))
    return f"{{{{ {before} + messages[-1]['content'] + {after} }}}}"
