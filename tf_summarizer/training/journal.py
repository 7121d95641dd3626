"""What a run writes about itself: `metrics.jsonl`, `predictions/` and the trackers."""

import json
import math
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tf_summarizer.config import Config
from tf_summarizer.system.storage import json_lines, with_retries, write_whole
from tf_summarizer.training.tracking import Trackers


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """A last line without its end is still being written, or was cut by a kill, and is left out."""
    path = run / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text("utf-8").split("\n")[:-1]] if path.exists() else []


class Journal:
    """Opening it drops what was written after the checkpoint that training resumes from."""

    def __init__(self, run: Path, config: Config, kept_rows: int, evaluated_step: int) -> None:
        self._run, self._path = run, run / "metrics.jsonl"
        rows = read_metrics(run)[:kept_rows]
        write_whole(self._path, json_lines(rows))
        self._size = self._path.stat().st_size
        for file in (run / "predictions").glob("step-*.jsonl"):
            step = file.stem.removeprefix("step-")
            if step.isdigit() and int(step) > evaluated_step:
                file.unlink()
        self._trackers = Trackers(run, rows, config)

    def write(self, step: int, split: str, values: Mapping[str, Any]) -> None:
        # JSON has no NaN.
        finite = {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in values.items()
        }
        row = {"step": step, "split": split, **finite, "time": round(time.time(), 3)}
        line = json_lines([row]).encode()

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
        write_whole(self._run / "predictions" / f"step-{step}.jsonl", json_lines(rows))

    def close(self, finished: bool) -> None:
        self._trackers.close(finished)
