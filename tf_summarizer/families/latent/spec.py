"""The options of the VAE and of Dialog, and what they can take from each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_summarizer.config import Config
from tf_summarizer.config.generators import AutoencoderOptions
from tf_summarizer.data.prompts import Prompter
from tf_summarizer.data.reading import Record
from tf_summarizer.data.tokenizer import Encoded
from tf_summarizer.families.spec import EarlierRun, Spec
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.random_start import random_start


class _AutoencoderSpec(Spec[AutoencoderOptions]):
    gives = takes = ("autoencoder", "encoder", "decoder")

    def target_backbone(self, sample: Sequence[Record], source: Pretrained) -> Pretrained:
        if self.options.size is not None:
            return random_start("gpt2", self.options.size, sample, "summary")
        return fetch(self.options.decoder, "decoder", "model.decoder")

    def positions(self, pretrained: Pretrained, source_length: int) -> tuple[int | None, int | None]:
        return pretrained.max_length, pretrained.writer.max_length - 1  # the latent takes one

    def inherit(self, part: str, earlier: EarlierRun, config: Config, sample: Sequence[Record]) -> Pretrained:
        if part == "autoencoder":
            return earlier.backbone.as_new_part(earlier.backbone.target)
        return super().inherit(part, earlier, config, sample)

    def inherits_weight(self, part: str, name: str) -> bool:
        if part == "autoencoder":  # all but Dialog's own layers for contexts
            return not name.startswith("context.")
        return super().inherits_weight(part, name)


class VAESpec(_AutoencoderSpec):
    has_latent_space = True

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        return {"no_repeat_ngram_size": 3}


class _TurnPrompter(Prompter):
    """Joins the turns with [SEP]. The oldest tokens are cut off, and the opening [CLS] stays."""

    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        tokenizer, room, sources = self.tokenizer, self.limit - 1, []
        separator = tokenizer.closing[-1]
        for text in texts:
            ids = [token for turn in tokenizer.split(text.split("\n")) for token in (*turn, separator)]
            unread = sum(token != separator for token in ids[:-room])
            sources.append(Encoded(np.array([tokenizer.opening[0], *ids[-room:]], np.int32), unread))
        return sources


class DialogSpec(_AutoencoderSpec):
    def prompter(self, pretrained: Pretrained, limit: int) -> Prompter:
        return _TurnPrompter(pretrained.tokenizer, limit)

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        return {"top_p": 0.9}
