"""CausalLM's options, and the text that goes around each document."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tf_summarizer.config import CausalLM
from tf_summarizer.config.summarizers import DOCUMENT
from tf_summarizer.data.chat import Frame
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.families.spec import Spec, published_decoding
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.random_start import random_start

_CHAT_PROMPT, _PLAIN_PROMPT = f"Summarize this text.\n\n{DOCUMENT}", f"{DOCUMENT}\n\nSummary:"
_LONGEST_PROMPT = 1024  # unless asked for more: attention's memory grows as the square of the length


class CausalLMSpec(Spec[CausalLM]):
    exports = ("transformers", "peft", "ctranslate2")

    def source_backbone(self, sample: Sequence[Record]) -> Pretrained:
        if self.options.size is not None:
            return random_start("gpt2", self.options.size, sample, "document", "summary")
        advice = " For T5 or BART, use Seq2Seq."
        return fetch(str(self.options.pretrained), ("causal", "decoder"), self.name, advice)

    def prompt(self, pretrained: Pretrained) -> str:
        return self.options.prompt or (_PLAIN_PROMPT if pretrained.tokenizer.chat is None else _CHAT_PROMPT)

    def frame(self, pretrained: Pretrained) -> Frame:
        """All that is before and after the document: the prompt, inside the chat template if there is one."""
        tokenizer, (before, after) = pretrained.tokenizer, self.prompt(pretrained).split(DOCUMENT)
        if (outer := tokenizer.chat) is None:
            ends = pretrained.generation.get("eos_token_id", tokenizer.closing)
            if (end := next(iter(ends), None) if isinstance(ends, list) else ends) is None:
                raise InputError(
                    f"{pretrained.label} names no end token. Add eos_token_id to its config.json."
                )
            outer = Frame(tokenizer.opening, "", "", [], end)
        return dataclasses.replace(outer, before=outer.before + before, after=after + outer.after)

    def prefix(self, pretrained: Pretrained) -> str:
        """A text as long as the frame, for measuring."""
        frame = self.frame(pretrained)
        return "x " * len(frame.opening + frame.closing) + frame.before + frame.after

    def longest_source(self, pretrained: Pretrained) -> int:
        """The summary needs positions too."""
        return min(pretrained.max_length // 2, _LONGEST_PROMPT)

    def longest_target(self, pretrained: Pretrained, source_length: int) -> int:
        return pretrained.max_length - source_length

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        # A language model's own `max_length` and `min_length` count its prompt.
        own = {
            name: value
            for name, value in pretrained.generation.items()
            if name not in ("min_length", "max_length")
        }
        return published_decoding(own)
