"""Refuse to guess the document where a column that is not read looks more like one."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from tf_summarizer.data.reading.cells import is_prose, plain
from tf_summarizer.data.reading.columns import Layout, simplify
from tf_summarizer.data.reading.rows import Row, listing
from tf_summarizer.errors import InputError

# Unlike "text" or "description", these names are never given to a summary.
_CERTAIN = ("doc", "article", "dialog", "conversation", "transcript", "meeting", "messages", "full", "src")
_MUCH_LONGER = 1.5


def refuse_longer_column(rows: Sequence[Row], layout: Layout) -> None:
    if layout.named.sources or not layout.sources or simplify(str(layout.sources[0])).startswith(_CERTAIN):
        return
    lengths: Counter[Any] = Counter()
    for row in rows:
        for key in takewhile(lambda key: key not in ("prediction", "stop_reason"), row.fields):
            lengths[key] += _prose_length(row.fields[key])
    used = (
        *layout.sources,
        *layout.targets,
        *layout.requests,
        layout.references,
        layout.sentences,
        layout.identifier,
        layout.labels,
    )
    least = _MUCH_LONGER * lengths[layout.sources[0]]
    if longer := [key for key, length in lengths.items() if key not in used and length > least > 0]:
        raise InputError(
            f"{rows[0].origin}: {listing(layout.sources)} is named like the document, but {listing(longer)} "
            "has much longer text; set data.source_column to one of them"
        )


def _prose_length(value: Any) -> int:
    items = value if isinstance(value := plain(value), list) else [value]
    texts = (item.decode(errors="ignore") if isinstance(item, bytes) else item for item in items)
    return sum(len(text) for text in texts if is_prose(text))
