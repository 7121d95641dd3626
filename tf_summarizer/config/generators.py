"""The `model` keys of the families that write sentences, dialog and reviews."""

import dataclasses
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from tf_summarizer.config.family import Family, Size, backbone_key
from tf_summarizer.config.schema import key
from tf_summarizer.errors import InputError


@dataclass(frozen=True, kw_only=True)
class LatentDecoder(Family):
    """Keys of the families that steer GPT-2 with a latent vector."""

    latent_size: int = key(32, "Numbers in GPT-2's latent vector.", least=1)
    injection: Literal["both", "memory", "embedding"] = key("both", "How the latent enters GPT-2.")
    freeze_words: bool = key(False, "Keep GPT-2's word table fixed, which saves a third of the time.")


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

    def without_noise(self) -> Self:
        return dataclasses.replace(
            super().without_noise(), beta=0.0, length_weighting=True, deterministic=True
        )


@dataclass(frozen=True, kw_only=True)
class VAE(AutoencoderOptions):
    """Optimus: BERT encodes a sentence as a Gaussian, and GPT-2 writes it back."""

    row_kind: ClassVar[str] = "sentences"
    measures: ClassVar[tuple[str, ...]] = (
        *("reconstruction", "kl", "elbo", "iw_perplexity", "mutual_information", "active_units"),
    )

    cycles: int = key(1, "Cycles of the beta schedule in the run.", least=1)
    beta_zero: float = key(0.5, "Share of a cycle with beta at zero.", least=0, most=1)
    beta_rise: float = key(0.25, "Share of a cycle in which beta then rises.", least=0, most=1)
    free_bits: float = key(0.5, "Nats that each latent unit may use at no cost.", least=0)
    mask_rate: float = key(0.0, "Share of the encoder's tokens that training masks.", least=0, below=1)
    importance_samples: int = key(10, "Latents drawn for each text to estimate perplexity.", least=1)

    def without_noise(self) -> Self:
        return dataclasses.replace(super().without_noise(), mask_rate=0.0)


@dataclass(frozen=True, kw_only=True)
class Dialog(AutoencoderOptions):
    """SpaceFusion: contexts and responses share one latent space."""

    row_kind: ClassVar[str] = "dialogs"
    measures: ClassVar[tuple[str, ...]] = (
        *("response_nll", "bleu_precision", "bleu_recall", "distinct1", "distinct2"),
    )

    context_layers: int = key(
        1, "Top layers that train, with a copy for contexts. The rest are frozen.", least=1
    )
    push_weight: float = key(2.0, "Weight of the push between a micro-batch's latents; 0 is off.", least=0)
    push_limit: float = key(2.0, "Distance for each latent unit past which the push stops.", above=0)


@dataclass(frozen=True, kw_only=True)
class ReviewGenerator(LatentDecoder):
    """Write a user's review of an item, with a GRU or with GPT-2."""

    row_kind: ClassVar[str] = "reviews"
    measures: ClassVar[tuple[str, ...]] = ("perplexity",)

    pretrained: str | None = backbone_key(None, "A GPT-2 name or folder, or a VAE run. Unset: a new GRU.")
    size: Size | None = key(
        None, "The GRU's `width` and `vocabulary`. Unset: their defaults.", backbone="encoder"
    )
    conditioning: Literal["attention", "gate", "aspect", "none"] = key(
        "attention", "How a GRU mixes user and item. GPT-2 takes both as its latent. `none` ignores them."
    )
    aspects: int = key(20, "Aspects, for `aspect`.", least=1)
    vector_method: Literal["bag_of_words", "autoencoders"] = key(
        "bag_of_words", "How stage one learns the vectors.", architecture=True
    )
    vector_size: int = key(32, "Numbers in a user's or an item's vector.", least=1)
    vector_epochs: float = key(4.0, "Passes over the data in stage one, which learns the vectors.", above=0)
    vector_learning_rate: float = key(0.01, "Stage one's peak rate.", above=0)
    vector_decay: float = key(0.3, "Stage one's weight decay, which reins in rare users.", least=0)
    unknown_rate: float = key(
        0.1, "Share of ids that stage two hides, to learn the fallback.", least=0, below=1
    )

    def _check(self) -> None:
        if self.pretrained is not None and self.size is not None:
            raise InputError("model.size is for a GRU, and model.pretrained for GPT-2. Set only one.")

    def without_noise(self) -> Self:
        return dataclasses.replace(super().without_noise(), unknown_rate=0.0)
