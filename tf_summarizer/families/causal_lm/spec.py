"""CausalLM's options, and the text that goes around each document."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tf_summarizer.config import CausalLM
from tf_summarizer.config.summarizers import DOCUMENT
from tf_summarizer.data.chat import Frame
from tf_summarizer.data.prompts import FramedPrompter
from tf_summarizer.data.reading import Record
from tf_summarizer.decoding.special_tokens import SpecialTokens
from tf_summarizer.errors import InputError
from tf_summarizer.families.spec import Spec
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.generation_settings import published_decoding
from tf_summarizer.pretrained.random_start import random_start

CHAT_PROMPT, _PLAIN_PROMPT = f"Summarize this text.\n\n{DOCUMENT}", f"{DOCUMENT}\n\nSummary:"
_LONGEST_PROMPT = 1024  # unless asked for more: attention's memory grows as the square of the length


def _chat_or_plain_frame(pretrained: Pretrained) -> Frame:
    tokenizer = pretrained.tokenizer
    if tokenizer.chat is not None:
        return tokenizer.chat
    if not (ends := pretrained.end_tokens or tokenizer.closing):
        raise InputError(f"{pretrained.label} names no end token. Add eos_token_id to its config.json.")
    return Frame(tokenizer.opening, "", "", [], ends[0])


class CausalLMSpec(Spec[CausalLM]):
    exports = ("transformers", "peft", "ctranslate2", "gguf")

    def source_backbone(self, sample: Sequence[Record]) -> Pretrained:
        if self.options.size is not None:
            return random_start("gpt2", self.options.size, sample, "document", "summary")
        advice = " For T5 or BART, use Seq2Seq."
        return fetch(str(self.options.pretrained), ("causal", "decoder"), self.name, advice)

    def prompter(self, pretrained: Pretrained, limit: int) -> FramedPrompter:
        outer = _chat_or_plain_frame(pretrained)
        usual = _PLAIN_PROMPT if pretrained.tokenizer.chat is None else CHAT_PROMPT
        template = self.options.prompt or pretrained.generation.get("prompt", usual)
        before, after = template.split(DOCUMENT)
        frame = dataclasses.replace(outer, before=outer.before + before, after=after + outer.after)
        return FramedPrompter(pretrained.tokenizer, limit, template, frame=frame)

    def special_tokens(self, pretrained: Pretrained) -> SpecialTokens:
        end, *others = ends = list(
            dict.fromkeys([_chat_or_plain_frame(pretrained).end, *pretrained.end_tokens])
        )
        reserved = pretrained.tokenizer.reserved(pretrained.architecture["vocab_size"])
        reserved = {*reserved, *pretrained.generation.get("suppress_tokens", ())} - set(ends)
        # The start marker is never read, so any id that is no text will do.
        return SpecialTokens(end, end, tuple(sorted(reserved)), other_ends=tuple(others))

    def longest_source(self, pretrained: Pretrained) -> int:
        """The summary needs positions too."""
        return min(pretrained.max_length // 2, _LONGEST_PROMPT)

    def positions(self, pretrained: Pretrained, source_length: int) -> tuple[int | None, int | None]:
        return pretrained.max_length, pretrained.max_length - source_length

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        # A language model's own `max_length` and `min_length` count its prompt.
        own = {
            name: value
            for name, value in pretrained.generation.items()
            if name not in ("min_length", "max_length")
        }
        return published_decoding(own)
