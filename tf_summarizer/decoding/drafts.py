"""What a ranker reads."""

from typing import Any, NamedTuple


class Drafts(NamedTuple):
    """N drafts of one document. The first is the one that the search alone would give.

    The fields are tensors, or plain values with text in UTF-8.
    """

    document: Any  # []
    texts: Any  # [N]
    likelihoods: Any  # [N]: mean log-probability of a token
    capped: Any  # [N]
