"""Episodes for meta-learning: a support set and a disjoint query set, both from one task."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_summarizer.data.batching import pad
from tf_summarizer.data.cache import Example
from tf_summarizer.errors import InputError


def _copied_share(example: Example) -> float:
    """The share of the summary's pairs of tokens that its document has."""
    known = set(itertools.pairwise(example["source"].tolist()))
    return float(np.mean([pair in known for pair in itertools.pairwise(example["target"].tolist())]))


def _banded(members: np.ndarray, values: Sequence[float], bands: int, fewest: int) -> list[np.ndarray]:
    """Equal parts, from the lowest values to the highest. There are fewer if they would be too small."""
    parts = np.array_split(
        members[np.argsort(values, kind="stable")], max(min(bands, len(members) // fewest), 1)
    )
    return [np.sort(part) for part in parts]


class Episodes(Sequence[Example]):
    """Each task, a corpus or a band of one, gets equally many episodes.

    An episode depends only on the seed and its number. Its fields, such as `support_source` [S, support],
    have a column for each example.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        support: int,
        query: int,
        seed: int,
        length_bands: int = 1,
        style_bands: int = 1,
    ) -> None:
        self._examples, self._support, self._query, self._seed = examples, support, query, seed
        corpora = np.array([examples[index]["corpus"][0] for index in range(len(examples))])
        self._tasks = [np.flatnonzero(corpora == corpus) for corpus in np.unique(corpora)]
        for members in self._tasks:
            if len(members) < 2:
                raise InputError(
                    f"Corpus {corpora[members[0]] + 1} of data.train has one training row, and an episode "
                    "needs two. Add rows."
                )
        for bands, measure in (
            (length_bands, lambda each: len(each["target"])),
            (style_bands, _copied_share),
        ):
            if bands > 1:
                self._tasks = [
                    band
                    for members in self._tasks
                    for band in _banded(
                        members,
                        [measure(examples[index]) for index in members.tolist()],
                        bands,
                        support + query,
                    )
                ]
        self._count = sum(math.ceil(len(members) / self._sizes(members)[1]) for members in self._tasks)

    def __len__(self) -> int:
        return self._count

    def _sizes(self, members: np.ndarray) -> tuple[int, int]:
        """The support and query sizes, both reduced in proportion if the task is too small."""
        both = min(self._support + self._query, len(members))
        support = min(max(both * self._support // (self._support + self._query), 1), both - 1)
        return support, both - support

    def members(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Support and query indices. Queries cycle through the shuffled task, so every example is used."""
        turn, task = divmod(number, len(self._tasks))
        members = self._tasks[task]
        support, query = self._sizes(members)
        lap, place = divmod(turn, math.ceil(len(members) / query))
        shuffled = np.random.RandomState([self._seed, task, lap]).permutation(members)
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
