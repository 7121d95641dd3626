"""Episodes for meta-learning: a support set and a disjoint query set, both from one corpus."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_summarizer.data.batching import pad
from tf_summarizer.data.cache import Example
from tf_summarizer.errors import InputError


class Episodes(Sequence[Example]):
    """Each corpus gets equally many episodes. An episode depends only on the seed and its number.

    Its fields, such as `support_source` [S, support], have a column for each example.
    """

    def __init__(self, examples: Sequence[Example], support: int, query: int, seed: int) -> None:
        self._examples, self._support, self._query, self._seed = examples, support, query, seed
        corpora = np.array([examples[index]["corpus"][0] for index in range(len(examples))])
        self._corpora = [np.flatnonzero(corpora == corpus) for corpus in np.unique(corpora)]
        for members in self._corpora:
            if len(members) < 2:
                raise InputError(
                    f"Corpus {corpora[members[0]] + 1} of data.train has one training row, and an episode "
                    "needs two. Add rows."
                )
        self._count = sum(math.ceil(len(members) / self._sizes(members)[1]) for members in self._corpora)

    def __len__(self) -> int:
        return self._count

    def _sizes(self, members: np.ndarray) -> tuple[int, int]:
        """The support and query sizes, both reduced in proportion if the corpus is too small."""
        both = min(self._support + self._query, len(members))
        support = min(max(both * self._support // (self._support + self._query), 1), both - 1)
        return support, both - support

    def members(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Support and query indices. Queries cycle through the shuffled corpus, so every example is used."""
        turn, corpus = divmod(number, len(self._corpora))
        members = self._corpora[corpus]
        support, query = self._sizes(members)
        lap, place = divmod(turn, math.ceil(len(members) / query))
        shuffled = np.random.RandomState([self._seed, corpus, lap]).permutation(members)
        taken = shuffled.take(place * query + np.arange(query + support), mode="wrap")
        return taken[query:], taken[:query]

    def __getitem__(self, number: Any) -> Any:
        return self.at(range(self._count)[number], 0)

    def at(self, index: int, epoch: int) -> Example:
        """An epoch's episode. Numbering continues across epochs, so a large corpus is eventually covered."""
        support, query = self.members(index + epoch * self._count)
        episode = {}
        for role, indices, size in (
            ("support", support, self._support),
            ("query", query, self._query),
        ):
            for side in ("source", "target"):
                rows = [self._examples[index][side] for index in indices]
                episode[f"{role}_{side}"] = pad(rows + [rows[0][:0]] * (size - len(rows))).T
        return episode
