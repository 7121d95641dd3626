"""Seq2Seq's options and backbones."""

from collections.abc import Sequence
from typing import Any

from tf_summarizer.config import Seq2Seq
from tf_summarizer.config.summarizers import DOCUMENT
from tf_summarizer.data.prompts import Prompter
from tf_summarizer.data.reading import Record
from tf_summarizer.decoding.special_tokens import SpecialTokens
from tf_summarizer.errors import InputError
from tf_summarizer.families.spec import Spec
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.generation_settings import published_decoding
from tf_summarizer.pretrained.random_start import random_start


class Seq2SeqSpec(Spec[Seq2Seq]):
    exports = ("savedmodel", "transformers", "peft", "ctranslate2")

    def source_backbone(self, sample: Sequence[Record]) -> Pretrained:
        if self.options.size is not None:
            return random_start("bart", self.options.size, sample, "document", "summary")
        advice = " To train on BERT, use Extractive or DraftRefine; for a language model, CausalLM."
        return fetch(str(self.options.pretrained), "encoder_decoder", self.name, advice)

    def prompter(self, pretrained: Pretrained, limit: int) -> Prompter:
        prefix = (
            pretrained.generation.get("prefix", "") if self.options.prefix is None else self.options.prefix
        )
        return Prompter(pretrained.tokenizer, limit, prefix + DOCUMENT)

    def special_tokens(self, pretrained: Pretrained) -> SpecialTokens:
        generation, tokenizer = pretrained.generation, pretrained.tokenizer
        if not (ends := list(dict.fromkeys([*tokenizer.closing[-1:], *pretrained.end_tokens]))):
            raise InputError(f"{pretrained.label} names no end token. Add eos_token_id to its config.json.")
        reserved = tokenizer.reserved(pretrained.architecture["vocab_size"])
        if not pretrained.is_random:
            # Published BARTs often open with several <s>. A ban would change their summaries.
            reserved -= set(tokenizer.opening)
        return SpecialTokens(
            start=generation.get(
                "decoder_start_token_id", ends[0] if pretrained.model_type.starts_with_end else 0
            ),
            end=ends[0],
            reserved=tuple(sorted({*reserved, *generation.get("suppress_tokens", ())} - set(ends))),
            forced_first=generation.get("forced_bos_token_id"),
            end_at_limit="forced_eos_token_id" in generation,
            other_ends=tuple(ends[1:]),
        )

    def positions(self, pretrained: Pretrained, source_length: int) -> tuple[int | None, int | None]:
        limit = pretrained.architecture.get("max_position_embeddings")  # T5 has no such table
        return limit, limit

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        return published_decoding(pretrained.generation)
