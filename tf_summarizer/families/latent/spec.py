"""The options of the VAE and of Dialog, and what they can take from each other."""

from collections.abc import Sequence
from typing import Any

from tf_summarizer.config import Config
from tf_summarizer.config.generators import AutoencoderOptions
from tf_summarizer.data.reading import Record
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


class DialogSpec(_AutoencoderSpec):
    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        return {"top_p": 0.9}
