"""A chat template, reduced to what it puts around one message and after the answer."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from tf_summarizer.errors import InputError

log = logging.getLogger("tf_summarizer")
_QUESTION, _ANSWER = "Qzqz is here", "Azaz is there"  # words that no template has


@dataclass(frozen=True)
class Frame:
    """Special tokens are only in the ids. The text is tokenized with the message, where none can be made."""

    opening: list[int]
    before: str
    after: str
    closing: list[int]
    end: int  # the token that ends the answer


def without_thinking(template: str) -> str:
    """A template that tells its model not to reason first, unless a caller says otherwise."""
    switch = "{%- if enable_thinking is not defined %}{%- set enable_thinking = false %}{%- endif %}"
    return switch + template if "enable_thinking" in template and switch not in template else template


def chat_frame(reference: Any, special: Collection[int], label: str) -> Frame:
    """`reference` is a transformers tokenizer, which renders its template in a sandbox."""

    def ids_of(text: str) -> list[int]:
        return reference.backend_tokenizer.encode(text, add_special_tokens=False).ids

    def specials_in(text: str) -> list[tuple[int, int]]:
        encoded = reference.backend_tokenizer.encode(text, add_special_tokens=False)
        return [span for token, span in zip(encoded.ids, encoded.offsets, strict=True) if token in special]

    turns = [{"role": "user", "content": _QUESTION}, {"role": "assistant", "content": _ANSWER}]
    try:
        asked = reference.apply_chat_template(
            turns[:1], tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        head, tail = asked.split(_QUESTION)
        _, ending = reference.apply_chat_template(turns, tokenize=False, enable_thinking=False).split(_ANSWER)
    except Exception as error:  # a template may raise anything
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"The chat template of {label} fails on one message ({cause}). Mend or remove it."
        ) from error
    cut = max((last for _, last in specials_in(head)), default=0)
    rest = min((first for first, _ in specials_in(tail)), default=len(tail))
    end = next((token for token in ids_of(ending) if token in special), reference.eos_token_id)
    if end is None:
        raise InputError(
            f"The chat template of {label} ends an answer with no special token. Mend or remove it."
        )
    frame = Frame(ids_of(head[:cut]), head[cut:], tail[:rest], ids_of(tail[rest:]), end)
    if frame.opening + ids_of(frame.before + _QUESTION + frame.after) + frame.closing != ids_of(asked):
        log.warning(
            "%s gets its prompt with other spacing than in transformers, so its text may differ.", label
        )
    return frame
