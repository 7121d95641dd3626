"""Standard output, as the commands see it."""

import contextlib
from collections.abc import Iterator
from typing import Any, TextIO

from tf_summarizer.errors import InputError
from tf_summarizer.runtime.console import harmless


@contextlib.contextmanager
def _failing_in_one_line() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # no fault: the reader has had enough
        raise
    except OSError as error:
        raise InputError(
            f"Standard output cannot be written ({error.strerror}), so it is incomplete. "
            "Free some space, or send it elsewhere."
        ) from error


class Output:
    """Text cannot command a terminal, and reaches a file or a pipe unchanged."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._is_terminal = stream, stream.isatty()

    def write(self, text: str) -> int:
        with _failing_in_one_line():
            self._stream.write(harmless(text) if self._is_terminal else text)
        return len(text)

    def flush(self) -> None:
        with _failing_in_one_line():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
