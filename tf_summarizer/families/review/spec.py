"""ReviewGenerator's options, and its tables of users and items."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tf_summarizer.config import Config, ReviewGenerator, Size
from tf_summarizer.data.prompts import Prompt, Prompter
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.families.spec import EarlierRun, Spec
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.pretrained.random_start import random_start

log = logging.getLogger("tf_summarizer")


SIDES = ("user", "item")


@dataclasses.dataclass(frozen=True, kw_only=True)
class _IdPrompter(Prompter):
    """A prompt is the user's and the item's rows in their tables, or -1 for an unknown one."""

    tables: Sequence[dict[str, int]]  # for each of `SIDES`

    def prompts(self, records: Sequence[Record]) -> list[Prompt]:
        pairs = list(zip(SIDES, self.tables, strict=True))
        return [
            Prompt(record, np.array([table.get(record[side], -1) for side, table in pairs], np.int32), 0)
            for record in records
        ]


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

    def prompter(self, pretrained: Pretrained, limit: int) -> Prompter:
        names = pretrained.stats.users or [], pretrained.stats.items or []
        tables = [{name: row for row, name in enumerate(own)} for own in names]
        return _IdPrompter(pretrained.tokenizer, limit, tables=tables)

    def positions(self, pretrained: Pretrained, source_length: int) -> tuple[int | None, int | None]:
        return None, None if pretrained.architecture["model_type"] == "gru" else pretrained.max_length - 1

    def learning_rate(self, pretrained: Pretrained) -> float:
        return 2e-3 if pretrained.architecture["model_type"] == "gru" else 1e-4

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        return {"no_repeat_ngram_size": 3}
