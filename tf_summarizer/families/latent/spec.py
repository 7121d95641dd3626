"""The options of the VAE and of Dialog, and what they can take from each other."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from tf_summarizer.config import Config, key
from tf_summarizer.config.families import LatentDecoder, backbone_key
from tf_summarizer.data.reading import Record
from tf_summarizer.families.registry import register_family
from tf_summarizer.families.spec import EarlierRun, Spec
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.random_start import random_start


@dataclass(frozen=True, kw_only=True)
class AutoencoderOptions(LatentDecoder):
    """Keys that the VAE and Dialog share."""

    decoder: str = backbone_key(
        "distilbert/distilgpt2", "A GPT-2 name or folder. Not used with `size`.", "decoder"
    )
    pooling: Literal["mean", "cls"] = key("mean", "The text's vector: its mean token, or its `[CLS]`.")
    beta: float = key(1.0, "The regulariser's weight, at its peak.", least=0)
    length_weighting: bool = key(False, "Divide each text's reconstruction loss by its length.")
    deterministic: bool = key(False, "Use the posterior's mean, with no noise.")

    def _without_noise(self) -> Self:
        return dataclasses.replace(
            super()._without_noise(), beta=0.0, length_weighting=True, deterministic=True
        )


@dataclass(frozen=True, kw_only=True)
class VAE(AutoencoderOptions):
    """Optimus: BERT encodes a sentence as a Gaussian, and GPT-2 writes it back."""

    _rows: ClassVar[str] = "sentences"
    _measures: ClassVar[tuple[str, ...]] = (
        *("reconstruction", "kl", "elbo", "iw_perplexity", "mutual_information", "active_units"),
    )

    cycles: int = key(1, "Cycles of the beta schedule in the run.", least=1)
    beta_zero: float = key(0.5, "Share of a cycle with beta at zero.", least=0, most=1)
    beta_rise: float = key(0.25, "Share of a cycle in which beta then rises.", least=0, most=1)
    free_bits: float = key(0.5, "Nats that each latent unit may use at no cost.", least=0)
    mask_rate: float = key(0.0, "Share of the encoder's tokens that training masks.", least=0, below=1)
    importance_samples: int = key(10, "Latents drawn for each text to estimate perplexity.", least=1)

    def _without_noise(self) -> Self:
        return dataclasses.replace(super()._without_noise(), mask_rate=0.0)


@dataclass(frozen=True, kw_only=True)
class Dialog(AutoencoderOptions):
    """SpaceFusion: contexts and responses share one latent space."""

    _rows: ClassVar[str] = "dialogs"
    _measures: ClassVar[tuple[str, ...]] = (
        *("response_nll", "bleu_precision", "bleu_recall", "distinct1", "distinct2"),
    )

    context_layers: int = key(
        1, "Top layers that train, with a copy for contexts. The rest are frozen.", least=1
    )
    push_weight: float = key(2.0, "Weight of the push between a micro-batch's latents; 0 is off.", least=0)
    push_limit: float = key(2.0, "Distance for each latent unit past which the push stops.", above=0)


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


register_family(VAE, "tf_summarizer.families.latent.vae:VAETask", VAESpec)
register_family(Dialog, "tf_summarizer.families.latent.dialog:DialogTask", DialogSpec)
