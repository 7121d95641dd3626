"""Progress and warnings, on standard error and in a run's log."""

import contextlib
import io
import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tf_summarizer.runtime.privacy import without_passwords

log = logging.getLogger("tf_summarizer")
# A surrogate comes from a file name that is not UTF-8, and a strict stream would raise on it.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def harmless(text: str) -> str:
    """With the characters that command a terminal spelled out, as JSON spells them."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def counted(count: int, noun: str) -> str:
    """As in "1 step" and "2 steps"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


class _Screen(logging.Handler):
    """A record with `aside` waits for the next line or for success, so that a refusal stays one line."""

    def __init__(self) -> None:
        super().__init__()
        self._asides: list[str] = []

    def show_asides(self) -> None:
        while self._asides:
            tqdm.write(self._asides.pop(0), sys.stderr)

    def emit(self, record: logging.LogRecord) -> None:
        message = without_passwords(record.getMessage())
        if getattr(record, "aside", False):
            self._asides.append(harmless(message))
        # An error is about to be raised, and whoever catches it shows it.
        elif record.levelno < logging.ERROR:
            self.show_asides()
            label = "Warning: " if record.levelno == logging.WARNING else ""
            tqdm.write(label + harmless(message), sys.stderr)


class _File(logging.Handler):
    """A log that cannot be written, as on a full disk, must not hide the message about that."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self._has_failed = path, False

    def emit(self, record: logging.LogRecord) -> None:
        try:
            with open(self._path, "a", encoding="utf-8", errors="backslashreplace") as file:
                print(without_passwords(self.format(record)), file=file)
        except OSError as error:
            if not self._has_failed:
                tqdm.write(f"Warning: {self._path} cannot be written ({error.strerror}).", sys.stderr)
            self._has_failed = True


@contextlib.contextmanager
def _attached(handler: logging.Handler) -> Iterator[None]:
    level, propagate = log.level, log.propagate
    log.setLevel(level or logging.INFO)
    log.propagate = False
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        handler.close()
        log.setLevel(level)
        log.propagate = propagate


@contextlib.contextmanager
def on_screen() -> Iterator[None]:
    if any(isinstance(handler, _Screen) for handler in log.handlers):
        yield
        return
    with _attached(screen := _Screen()):
        yield
        screen.show_asides()


def in_file(path: Path) -> contextlib.AbstractContextManager:
    handler = _File(path)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    return _attached(handler)


class _Lines(io.TextIOBase):
    """A bar in a log file: each state on a line of its own, without cursor movements."""

    def write(self, text: str) -> int:
        if line := text.replace("\x1b[A", "").strip():
            print(line, file=sys.stderr, flush=True)
        return len(text)


def progress_bar(label: str, total: int, **options: Any) -> tqdm:
    """By default it shows only when the work takes a while, and goes away afterwards."""
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        usual: dict[str, Any] = {"dynamic_ncols": True, "delay": 2}
    else:
        usual = {"file": _Lines(), "mininterval": 20, "maxinterval": 600, "miniters": 1, "delay": 20}
    return tqdm(desc=label, total=total, **{"unit": "doc", "leave": False, **usual, **options})
