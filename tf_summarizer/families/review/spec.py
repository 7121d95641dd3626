"""ReviewGenerator's options, and its tables of users and items."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from tf_summarizer.config import Config, Size, key
from tf_summarizer.config.families import LatentDecoder, backbone_key
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.families.registry import register_family
from tf_summarizer.families.spec import EarlierRun, Spec
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.random_start import random_start

log = logging.getLogger("tf_summarizer")


@dataclass(frozen=True, kw_only=True)
class ReviewGenerator(LatentDecoder):
    """Write a user's review of an item, with a GRU or with GPT-2."""

    _rows: ClassVar[str] = "reviews"
    _measures: ClassVar[tuple[str, ...]] = ("perplexity",)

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

    def _without_noise(self) -> Self:
        return dataclasses.replace(super()._without_noise(), unknown_rate=0.0)


class ReviewSpec(Spec[ReviewGenerator]):
    takes = ("decoder",)

    def source_backbone(self, sample: Sequence[Record]) -> Pretrained:
        if self.options.pretrained is None:
            return random_start("gru", self.options.size or Size(), sample, "summary")
        return fetch(self.options.pretrained, "decoder", self.name, " For a GRU, set model.pretrained=none.")

    def fitted_to_data(
        self, pretrained: Pretrained, config: Config, sample: Sequence[Record], records: Iterable[Record]
    ) -> Pretrained:
        self._warn_of_unused_keys(pretrained.architecture["model_type"] == "gru")
        if pretrained.stats.users is None or pretrained.stats.items is None:
            users, items = set(), set()
            for record in records:
                users.add(record["user"])
                items.add(record["item"])
            return pretrained.with_stats(users=sorted(users - {""}), items=sorted(items - {""}))
        users, items = set(pretrained.stats.users), set(pretrained.stats.items)
        if new := sum(record["user"] not in users or record["item"] not in items for record in sample):
            log.warning(
                "%.0f%% of the rows have a user or item that the earlier run lacks. They stay unknown; a new "
                "run would learn them.",
                100 * new / len(sample),
            )
        return pretrained

    def _warn_of_unused_keys(self, is_gru: bool) -> None:
        options, usual = self.options, ReviewGenerator()
        mode, of_vectors = options.conditioning, [name for name in vars(usual) if name.startswith("vector_")]
        for applies, names, reason in (
            (is_gru, ("latent_size", "injection", "freeze_words"), "with a GRU"),
            (not is_gru and mode != "none", ("conditioning",), "with GPT-2"),
            (not is_gru or mode != "aspect", ("aspects",), "without a GRU's conditioning=aspect"),
            (mode == "none", (*of_vectors, "unknown_rate"), "with conditioning=none"),
            (mode == "none" and not is_gru, ("latent_size", "injection"), "with conditioning=none"),
        ):
            for name in names:
                if applies and getattr(options, name) != getattr(usual, name):
                    log.warning("model.%s does nothing %s. Leave it out.", name, reason)

    def inherit(self, part: str, earlier: EarlierRun, config: Config, sample: Sequence[Record]) -> Pretrained:
        if part != "decoder":
            return super().inherit(part, earlier, config, sample)
        if self.options.size is not None:
            raise InputError(
                f"model.size asks for a GRU, but {earlier.label} has a GPT-2. Set model.size=none, and a "
                "rate near 1e-4."
            )
        return earlier.backbone.writer

    def inherits_weight(self, part: str, name: str) -> bool:
        is_unused = self.options.conditioning == "none" and name.startswith("decoder.latent.")
        return super().inherits_weight(part, name) and not is_unused

    def learning_rate(self, pretrained: Pretrained) -> float:
        return 2e-3 if pretrained.architecture["model_type"] == "gru" else 1e-4

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        return {"no_repeat_ngram_size": 3}


register_family(ReviewGenerator, "tf_summarizer.families.review.task:ReviewTask", ReviewSpec)
