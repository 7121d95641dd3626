"""Turning SIGINT and SIGTERM into a request to stop at the next safe point."""

import signal
import threading
from types import FrameType
from typing import Any, Self


class StopRequested(Exception):
    """Raised to abandon work that can be redone after a resume, such as an evaluation."""


class StopSignals:
    """Catches stop signals, and keeps the first one's number in `received`. A second Ctrl-C raises."""

    def __init__(self) -> None:
        self.received = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        # Python gives signals to the main thread only.
        if threading.current_thread() is threading.main_thread():
            self._previous = {
                number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _: FrameType | None) -> None:
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = self.received or int(number)

    def check(self, _: int = 0) -> None:
        if self.received:
            raise StopRequested
