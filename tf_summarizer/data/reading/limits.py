"""Bounds that keep a damaged file from taking all memory. Each is far above real use."""

from tf_summarizer.errors import InputError

MAX_ROW_CHARACTERS = 32_000_000  # About ten times "War and Peace".
MAX_ROW_BYTES = 4 * MAX_ROW_CHARACTERS  # For binary formats: UTF-8 takes up to four bytes a character.
MAX_ROW_LINES = 1_000_000  # In one row of a CSV file.
MAX_NESTING = 100
MAX_UNPACKED_BYTES = 1_000_000_000  # For files that are loaded whole: workbooks and documents.
MAX_SHEET_CELLS = 30_000_000


def row_too_long(place: str, fix: str = "split it into shorter documents, one a row") -> InputError:
    return InputError(f"{place}: the row is over the limit of {MAX_ROW_CHARACTERS:,} characters; {fix}")


def too_large(name: str, limit: int) -> InputError:
    return InputError(f"{name} unpacks to over the limit of {limit:,} bytes; save it as CSV or text")


def nested_too_deeply(place: str) -> InputError:
    return InputError(f"{place}: the row is nested over the limit of {MAX_NESTING} levels; flatten it")
