"""What a run writes about itself: `metrics.jsonl`, `predictions/` and the trackers."""

import logging
import math
import os
import re
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tf_summarizer.config import Config
from tf_summarizer.errors import InputError
from tf_summarizer.runtime.checksums import sealed, unsealed
from tf_summarizer.runtime.storage import json_lines, with_retries, write_whole
from tf_summarizer.training.monitor import Progress
from tf_summarizer.training.tracking import Trackers

log = logging.getLogger("tf_summarizer")
_ROW_START = re.compile(rb'(?<=.)(?=\{"step": )')  # parts two rows that lost the line break between them


def _row(line: bytes) -> dict[str, Any] | None:
    try:
        row = unsealed(line)
    except ValueError:
        return None
    needed = {"train": ("step", "time"), "validation": ("step", "time", "score")}.get(str(row.get("split")))
    is_sound = (
        needed is not None
        and all(row.get(name) is not None for name in needed)
        and all(isinstance(value, int | float | None) for name, value in row.items() if name != "split")
    )
    return row if is_sound else None


def _read(path: Path, expected: int) -> list[tuple[bytes, dict[str, Any]]]:
    """Each sound line with its row. One without its end is still being written, or was cut by a kill."""
    try:
        lines = path.read_bytes().split(b"\n")[:-1]
    except FileNotFoundError:
        lines = []
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check access to it.") from error
    parts = [
        (number, part, _row(part)) for number, line in enumerate(lines, 1) for part in _ROW_START.split(line)
    ]
    sound = [(part, row) for _, part, row in parts if row is not None]
    if damaged := [number for number, _, row in parts if row is None]:
        log.warning(
            "%s has blank or damaged lines, which are left out: %d, from line %d.",
            path,
            len(damaged),
            damaged[0],
        )
    elif len(sound) < expected:
        log.warning("%s has lost %d of its %d rows.", path, expected - len(sound), expected)
    return sound


def read_metrics(run: Path, expected: int = 0) -> list[dict[str, Any]]:
    """The sound rows. It warns of damaged ones, and if there are fewer than `expected`."""
    return [row for _, row in _read(run / "metrics.jsonl", expected)]


def write_predictions(run: Path, name: str, rows: Iterable[Mapping[str, Any]]) -> None:
    write_whole(run / "predictions" / f"{name}.jsonl", json_lines(map(sealed, rows)))


class Journal:
    """Opening it drops what was written after the checkpoint that training resumes from."""

    def __init__(self, run: Path, config: Config, progress: Progress) -> None:
        self._run, self._path = run, run / "metrics.jsonl"
        last = {"train": progress.step, "validation": progress.evaluated_step}
        kept = [
            (line, row)
            for line, row in _read(self._path, progress.metric_rows)
            if row["step"] <= last[row["split"]]
        ]
        write_whole(self._path, b"".join(line + b"\n" for line, _ in kept).decode())
        self._size, rows = self._path.stat().st_size, [row for _, row in kept]
        progress.metric_rows = len(rows)
        self.earlier_scores = {row["step"]: row["score"] for row in rows if row["split"] == "validation"}
        for file in (run / "predictions").glob("step-*.jsonl"):
            name = re.fullmatch(r"step-([1-9][0-9]*)", file.stem)
            if name and int(name[1]) > progress.evaluated_step:
                file.unlink()
        self._trackers = Trackers(run, rows, config)

    def write(self, step: int, split: str, values: Mapping[str, Any]) -> None:
        # JSON has no NaN.
        finite = {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in values.items()
        }
        row = {"step": step, "split": split, **finite, "time": round(time.time(), 3)}
        line = json_lines([sealed(row)]).encode()

        def append() -> None:
            with open(self._path, "rb+") as file:
                file.seek(self._size)  # over whatever a failed attempt left
                file.write(line)
                file.flush()
                os.fsync(file.fileno())

        with_retries(self._path, append)
        self._size += len(line)
        self._trackers.write(row)

    def write_predictions(self, step: int, rows: Iterable[Mapping[str, Any]]) -> None:
        write_predictions(self._run, f"step-{step}", rows)

    def close(self, finished: bool) -> None:
        self._trackers.close(finished)
