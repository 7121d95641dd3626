"""What marks a file that `summarize --out` wrote, and the guard in its CSV that reading undoes."""

import re
from collections.abc import Container

WRITTEN_SUFFIXES = (".csv", ".jsonl", ".xlsx", ".parquet")
UNFINISHED = ".partial"  # ends the name of the folder where a job gathers its results
# Apostrophes before a formula get one more, so that a text's own can be told from the guard.
_FORMULA = re.compile(r"'*(?:\s*(?:[=@]|[+-](?!\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?\Z))|[\t\r])")


def is_output(columns: Container[str]) -> bool:
    return "stop_reason" in columns and "unread_tokens" in columns


def guarded(text: str) -> str:
    """So that no spreadsheet runs it."""
    return "'" + text if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
