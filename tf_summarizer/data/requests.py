"""Rows that say what they want written."""

import random
from collections.abc import Iterable, Iterator, Sequence

from tf_summarizer.data.reading import Record
from tf_summarizer.data.reading.cells import as_text
from tf_summarizer.errors import InputError

MOST_KINDS = 30  # so few different requests are a fixed set, such as the sections of a note
_TRIES = 8


def without_request(record: Record) -> Record:
    return {name: value for name, value in record.items() if name != "request"}


def with_requests(
    records: Iterable[Record], request: str | None, is_needed: bool, is_read: bool
) -> Iterator[Record]:
    """`request` is one for all the rows. A model that was trained with requests needs them."""
    if request is not None and not (isinstance(request, str) and as_text(request)):
        raise InputError("A request must be some text, such as a question. Give one, or leave it out.")
    if request and not is_read:
        raise InputError("This model was trained without requests, and would not follow one. Leave it out.")
    for record in records:
        record = record | {"request": as_text(request)} if request else record
        if is_needed and record["document"].strip() and "request" not in record:
            raise InputError(
                f"Row {record['id']} has no request, and this model was trained with them. Give one with "
                "--request or request=, or in the column that data.request_column names."
            )
        yield record


def kinds_of(records: Sequence[Record]) -> list[str] | None:
    """The different requests, if there are few and they recur."""
    kinds = sorted({record["request"] for record in records if "request" in record})
    return kinds if 0 < len(kinds) <= min(MOST_KINDS, len(records) / 2) else None


def has_one_request_each(records: Sequence[Record]) -> bool:
    """Then a document alone says what to write, and a model would learn to ignore the request."""
    asked = [record for record in records if "request" in record]
    pairs = {(record["document"], record["request"]) for record in asked}
    return bool(asked) and len({document for document, _ in pairs}) > 0.9 * len(pairs)


def joined(record: Record, other: Record, is_first: bool) -> Record:
    """`record`, with both documents as its own. Only its request now says which one to summarize."""
    documents = [record["document"], other["document"]][:: 1 if is_first else -1]
    kept = {name: value for name, value in record.items() if name not in ("sentences", "labels")}
    return kept | {"document": "\n".join(documents)}


def joinings(record: Record, others: Sequence[Record], draws: random.Random) -> Iterator[Record]:
    """A few ways to join `record` with one of `others` that asks for something else."""
    for other in draws.choices(others, k=_TRIES) if "request" in record else ():
        if (
            other.get("request", record["request"]) != record["request"]
            and other["document"] != record["document"]
        ):
            yield joined(record, other, draws.random() < 0.5)
