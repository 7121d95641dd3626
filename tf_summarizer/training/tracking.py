"""Copies of the metrics for TensorBoard and MLflow. A tracker that fails never stops training."""

import functools
import json
import logging
import queue
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from tf_summarizer.config import Config
from tf_summarizer.config.plain import flatten, shareable
from tf_summarizer.runtime.privacy import without_passwords
from tf_summarizer.runtime.startup import environment_defaults
from tf_summarizer.runtime.storage import write_whole

log = logging.getLogger("tf_summarizer")
Row = Mapping[str, Any]
# MLflow's own defaults would hold training for minutes while a server is down.
_IMPATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "5"}
_DATABASE_SERVERS = ("postgresql", "mysql", "mssql")
_SECONDS_TO_CONNECT = 10.0


def _scalars(row: Row) -> dict[str, float]:
    numbers = {
        name: value for name, value in row.items() if name != "step" and isinstance(value, int | float)
    }
    return {f"{row['split']}/{name}": float(value) for name, value in numbers.items()}


class Tracker(Protocol):
    def write(self, row: Row) -> None: ...

    def close(self, finished: bool) -> None: ...


class TensorBoard:
    """Written afresh from the kept rows at each start, so that curves never double back."""

    def __init__(self, run: Path, rows: Sequence[Row]) -> None:
        import tensorflow as tf
        from tensorboard.compat.proto import event_pb2, summary_pb2

        self._event, self._summary = event_pb2.Event, summary_pb2.Summary
        folder = run / "tensorboard"
        folder.mkdir(exist_ok=True)
        for file in folder.iterdir():
            if re.fullmatch(r"events\.out\.tfevents\.[0-9]+", file.name):  # other writers add their host
                file.unlink()
        # TensorBoard notices a new file only if its name sorts after the last one's.
        self._file = tf.io.TFRecordWriter(str(folder / f"events.out.tfevents.{time.time_ns()}"))
        self._file.write(self._event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        for row in rows:
            self._add(row)
        self._file.flush()

    def write(self, row: Row) -> None:
        self._add(row)
        self._file.flush()

    def _add(self, row: Row) -> None:
        values = [self._summary.Value(tag=tag, simple_value=value) for tag, value in _scalars(row).items()]
        event = self._event(wall_time=row["time"], step=row["step"], summary=self._summary(value=values))
        self._file.write(event.SerializeToString())

    def close(self, finished: bool) -> None:
        self._file.close()


def mlflow_ids(run: Path) -> dict[str, str] | None:
    """MLflow's id for this run, by tracking URI. None if `mlflow.json` is damaged, or is not ours."""
    try:
        ids = json.loads((run / "mlflow.json").read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError):
        return None
    is_ours = isinstance(ids, dict) and all(re.fullmatch(r"[\w-]{32,}", str(each)) for each in ids.values())
    return ids if is_ours and ids else None


def _in_time(connect: Callable[[], Any]) -> Any:
    """MLflow tries a database again for minutes, and has no setting for that."""
    outcome: queue.SimpleQueue = queue.SimpleQueue()

    def attempt() -> None:
        try:
            outcome.put(connect())
        except Exception as error:  # noqa: BLE001  (it is raised below)
            outcome.put(error)

    threading.Thread(target=attempt, daemon=True).start()
    try:
        result = outcome.get(timeout=_SECONDS_TO_CONNECT)
    except queue.Empty:
        raise TimeoutError(f"no connection to its database within {_SECONDS_TO_CONNECT:g} s") from None
    if isinstance(result, Exception):
        raise result
    return result


class MLflow:
    """One MLflow run for each run directory, continued on resume."""

    def __init__(self, run: Path, rows: Sequence[Row], config: Config) -> None:
        import mlflow
        from mlflow.entities import Metric, Param

        self._metric = Metric
        ids_file, ids, uri = run / "mlflow.json", mlflow_ids(run), str(config.train.mlflow_uri)
        if ids is None:
            raise ValueError(f"{ids_file.name} is damaged or not this run's; move it out of {run}")
        connect = functools.partial(mlflow.MlflowClient, uri)
        self._client = client = _in_time(connect) if uri.startswith(_DATABASE_SERVERS) else connect()
        uri, ids = without_passwords(uri), {without_passwords(known): own for known, own in ids.items()}
        if uri not in ids:
            experiment = client.get_experiment_by_name("tf_summarizer")
            experiment_id = (
                experiment.experiment_id if experiment else client.create_experiment("tf_summarizer")
            )
            new_id = client.create_run(experiment_id, run_name=run.resolve().name).info.run_id
            client.log_batch(
                new_id, params=[Param(name, str(value)) for name, value in flatten(shareable(config)).items()]
            )
            ids[uri] = new_id
        write_whole(ids_file, json.dumps(ids))
        self._id = ids[uri]
        client.update_run(self._id, status="RUNNING")
        # MLflow cannot delete a metric, so a step that it has from before a crash is not sent again.
        self._sent = {
            (split, metric.step)
            for split in ("train", "validation")
            for metric in client.get_metric_history(self._id, f"{split}/loss")
        }
        for row in rows:
            self.write(row)

    def write(self, row: Row) -> None:
        if (row["split"], row["step"]) not in self._sent:
            moment = int(row["time"] * 1000)
            metrics = [
                self._metric(name, value, moment, row["step"]) for name, value in _scalars(row).items()
            ]
            self._client.log_batch(self._id, metrics=metrics)

    def close(self, finished: bool) -> None:
        self._client.set_terminated(self._id, "FINISHED" if finished else "KILLED")


class Trackers:
    def __init__(self, run: Path, rows: Sequence[Row], config: Config) -> None:
        self._live: dict[str, Tracker] = {}
        self._guard("TensorBoard", lambda: self._live.update(TensorBoard=TensorBoard(run, rows)))
        if config.train.mlflow_uri:
            self._guard("MLflow", lambda: self._live.update(MLflow=MLflow(run, rows, config)))

    def _guard(self, name: str, action: Callable[..., Any], *arguments: Any) -> None:
        try:
            with environment_defaults(_IMPATIENCE):
                action(*arguments)
        except Exception as error:  # noqa: BLE001  (a tracker can fail in any way)
            self._live.pop(name, None)
            cause = " ".join(without_passwords(f"{type(error).__name__}: {error}").split())[:200]
            log.warning(
                "%s failed (%s). Training goes on without it; a resume sends what it missed.", name, cause
            )

    def write(self, row: Row) -> None:
        for name, tracker in list(self._live.items()):
            self._guard(name, tracker.write, row)

    def close(self, finished: bool) -> None:
        for name, tracker in list(self._live.items()):
            self._guard(name, tracker.close, finished)
