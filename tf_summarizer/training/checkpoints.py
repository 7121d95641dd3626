"""Resume state in `checkpoints/`, and the best weights in `best/`.

Both hold TensorFlow checkpoints named `ckpt-STEP`, with variables under `weights` and `optimizer` by
name, and a JSON string `state`. The weights that adapters or LoRA leave frozen are stored once, in
`assets/base/`, and the state of a checkpoint that needs them says so.
"""

import contextlib
import json
import logging
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_summarizer.config.migrations import RETIRED_WEIGHTS
from tf_summarizer.errors import InputError
from tf_summarizer.runtime.storage import flush_to_disk, with_retries

log = logging.getLogger("tf_summarizer")
Variables = Mapping[str, tf.Variable]
Scores = Mapping[int, float]  # by step: scores under later decoding settings, which replace the saved ones
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
_OWN_ENTRY = re.compile(r"ckpt-([0-9]+)(_temp|\.index|\.data-[0-9]{5}-of-[0-9]{5})")
_KEPT = 2  # the newest, and one to fall back to
_ON_BASE = "on_base"


class Unreadable(InputError):
    """A checkpoint is truncated, damaged or gone."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Choose another checkpoint.")
        self.cause = cause


def saved_steps(folder: Path) -> list[int]:
    """TensorFlow writes the index last, so a save that was cut short has none, or one that is unreadable."""
    names = (re.fullmatch(r"ckpt-(\d+)\.index", file.name) for file in folder.glob("*.index"))
    return sorted(int(name[1]) for name in names if name)


def _warn_of_lost_indexes(folder: Path) -> None:
    names = (_OWN_ENTRY.fullmatch(file.name) for file in folder.glob("ckpt-*.data-*"))
    for step in sorted({int(name[1]) for name in names if name} - set(saved_steps(folder))):
        log.warning("%s is missing, so that checkpoint is passed over.", folder / f"ckpt-{step}.index")


@contextlib.contextmanager
def _without_wildcards(folder: Path) -> Iterator[Path]:
    """TensorFlow reads a checkpoint's path as a pattern, so a folder such as `run [2]` needs a link."""
    if set("*?[").isdisjoint(str(folder)):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "link")
        link.symlink_to(folder.resolve(), target_is_directory=True)
        yield link


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with _without_wildcards(path.parent) as plain:
            yield tf.train.load_checkpoint(str(plain / path.name))
    except (InputError, tf.errors.ResourceExhaustedError):
        raise
    except (tf.errors.OpError, RuntimeError, IndexError, ValueError) as error:
        cause = " ".join(str(getattr(error, "message", error)).split())[:120]
        raise Unreadable(f"The checkpoint {path} is damaged ({cause}).") from error


def read(folder: Path, step: int, **sections: Variables) -> dict[str, Any]:
    """Fill each section's variables, which must be exactly those saved, and return the state."""
    path = folder / f"ckpt-{step}"
    with _opened(path) as reader:
        state = json.loads(reader.get_tensor("state" + _VALUE))
        if state.pop(_ON_BASE, False) and "weights" in sections:
            own, weights = _keys(reader, "weights"), sections["weights"]
            sections["weights"] = {name: variable for name, variable in weights.items() if name in own}
            base = {name: variable for name, variable in weights.items() if name not in own}
            with _opened(_base(folder)) as base_reader:
                _fill(base, base_reader, "weights", _base(folder))
        for section, variables in sections.items():
            _fill(variables, reader, section, path)
        return state


def _base(folder: Path) -> Path:
    return folder.parent / "assets" / "base" / "ckpt-0"


def _is_on_base(folder: Path, step: int) -> bool:
    with _opened(folder / f"ckpt-{step}") as reader:
        return json.loads(reader.get_tensor("state" + _VALUE)).get(_ON_BASE, False)


def _checked_state(folder: Path, step: int) -> dict[str, Any]:
    """The state, after every tensor has been read, which is when TensorFlow checks it."""
    with _opened(folder / f"ckpt-{step}") as reader:
        for key in reader.get_variable_to_shape_map():
            reader.get_tensor(key)
        return json.loads(reader.get_tensor("state" + _VALUE))


def logged_rows(run: Path) -> int:
    """How many rows `metrics.jsonl` had at the newest readable save."""
    for step in reversed(saved_steps(run / "checkpoints")):
        with contextlib.suppress(Unreadable):  # only a resume needs it, and warns
            return read(run / "checkpoints", step)["metric_rows"]
    return 0


def _keys(reader: Any, section: str) -> dict[str, str]:
    """Each variable's key, by its name. Keys double the dots in names."""
    keys = {
        key[len(section) + 1 : -len(_VALUE)].replace("..", "."): key
        for key in reader.get_variable_to_shape_map()
        if key.startswith(f"{section}/") and key.endswith(_VALUE)
    }
    return {name: key for name, key in keys.items() if not name.startswith(RETIRED_WEIGHTS)}


def _fill(variables: Variables, reader: Any, section: str, path: Path) -> None:
    shapes, saved = reader.get_variable_to_shape_map(), _keys(reader, section)
    for name in sorted(saved.keys() | variables.keys()):
        there = shapes[saved[name]] if name in saved else "absent"
        here = list(variables[name].shape) if name in variables else "absent"
        if there != here:
            raise InputError(
                f"The variable {name} is {there} in {path} but {here} in this model. "
                "Use the model settings that the run was saved with."
            )
    for name, variable in variables.items():
        # A frozen base may be stored in bfloat16.
        variable.assign(tf.cast(reader.get_tensor(saved[name]), variable.dtype))


def all_steps(run: Path) -> list[int]:
    return sorted({*saved_steps(run / "best"), *saved_steps(run / "checkpoints")})


def _candidates(run: Path, choice: str | int, rescored: Scores) -> list[tuple[Path, int]]:
    """The checkpoints that would serve, the most fitting first."""
    best, latest = run / "best", run / "checkpoints"
    scores = {}
    if choice in ("best", "latest"):
        _warn_of_lost_indexes(best if choice == "best" else latest)
    for step in saved_steps(best) if choice == "best" else ():
        try:
            scores[step] = rescored.get(step, read(best, step)["score"])
        except Unreadable as error:
            log.warning("%s It is passed over.", error.cause)
    if scores:
        # Of equal scores, the earliest wins.
        return [(best, step) for step in sorted(scores, key=lambda step: -scores[step])]
    if choice in ("best", "latest"):
        if choice == "best" and saved_steps(latest):
            log.warning("%s has no best checkpoint to open, so its latest is used.", run)
        return [(latest, step) for step in reversed(saved_steps(latest))]
    return [(folder, step) for folder in (best, latest) for step in saved_steps(folder) if step == choice]


def load_weights(run: Path, choice: str | int, weights: Variables, rescored: Scores | None = None) -> int:
    """Fill `weights` from "best", "latest" or a step, and return the step. It writes nothing."""
    return _load(
        run, choice, rescored or {}, lambda folder, step: read(folder, step, weights=weights)["step"]
    )


def load_arrays(
    run: Path, choice: str | int, rescored: Scores | None = None
) -> tuple[int, dict[str, np.ndarray]]:
    """The step and the weights by name, from which a new model takes those that fit."""

    def arrays(folder: Path, step: int) -> tuple[int, dict[str, np.ndarray]]:
        found: dict[str, np.ndarray] = {}
        for path in [_base(folder)] * _is_on_base(folder, step) + [folder / f"ckpt-{step}"]:
            with _opened(path) as reader:
                found |= {name: reader.get_tensor(key) for name, key in _keys(reader, "weights").items()}
        return step, {name: values.astype(np.float32, copy=False) for name, values in found.items()}

    return _load(run, choice, rescored or {}, arrays)


def _load(run: Path, choice: str | int, rescored: Scores, take: Callable[[Path, int], Any]) -> Any:
    for tries_left in (2, 1, 0):
        before = all_steps(run)
        try:
            for place, (folder, step) in enumerate(candidates := _candidates(run, choice, rescored), 1):
                try:
                    return take(folder, step)
                except Unreadable as error:
                    if place == len(candidates):
                        raise
                    log.warning("%s Falling back to step %d.", error.cause, candidates[place][1])
        except Unreadable:
            # A trainer may have pruned the checkpoint while it was being read.
            if not tries_left or all_steps(run) == before:
                raise
        else:
            break
    if not all_steps(run):
        raise InputError(f"{run} has no checkpoint yet. Train until the first save.")
    raise InputError(
        f"{run} has no checkpoint '{choice}'. Choose best, latest, or one of the steps {all_steps(run)}."
    )


def _own_entries(folder: Path) -> list[tuple[int, Path]]:
    """With their steps, and indexes first. A user's `ckpt-5.index.bak` is not among them."""
    paths = sorted(folder.glob("ckpt-*"), key=lambda file: file.suffix != ".index")
    return [(int(name[1]), path) for path in paths if (name := _OWN_ENTRY.fullmatch(path.name))]


def _files(folder: Path, step: int) -> list[Path]:
    return [path for saved, path in _own_entries(folder) if saved == step and path.is_file()]


def _keep_only(folder: Path, keep: Callable[[int], bool]) -> None:
    """Also clears what a killed save left behind."""
    for step, path in _own_entries(folder):
        if path.is_dir():
            shutil.rmtree(path)
        elif not keep(step):
            path.unlink()


def _set_aside(folder: Path, step: int) -> None:
    aside = folder.parent / "set-aside" / folder.name

    def move() -> None:
        aside.mkdir(parents=True, exist_ok=True)
        for file in _files(folder, step):
            file.replace(aside / file.name)

    with_retries(aside, move)
    log.warning("Moved %s to %s, which you may delete.", folder / f"ckpt-{step}", aside)


def _write_durably(folder: Path, step: int, save: Callable[[], Any]) -> None:
    def attempt() -> None:
        folder.mkdir(exist_ok=True)
        try:
            save()
        except tf.errors.OpError as error:
            raise OSError(error.message) from error
        finally:
            # A failed attempt must not keep the disk full.
            shutil.rmtree(folder / f"ckpt-{step}_temp", ignore_errors=True)
        for file in _files(folder, step):
            flush_to_disk(file)

    with_retries(folder / f"ckpt-{step}", attempt)


class Checkpoints:
    def __init__(
        self,
        run: Path,
        weights: Mapping[str, keras.Variable],
        optimizer: Variables,
        base: Collection[str] = (),
    ) -> None:
        """`base` names the weights that never change."""
        self._latest, self._best = run / "checkpoints", run / "best"
        self._weights = {name: variable.value for name, variable in weights.items()}
        self._optimizer = dict(optimizer)
        with tf.device("CPU"):
            self._state = tf.Variable("", trainable=False)
        own = {name: variable for name, variable in self._weights.items() if name not in base}
        self._everything = tf.train.Checkpoint(weights=own, optimizer=self._optimizer, state=self._state)
        self._weights_only = tf.train.Checkpoint(weights=own, state=self._state)
        self._base = {name: self._weights[name] for name in base}
        self._base_is_saved = False

    def restore(self) -> dict[str, Any]:
        """Fill all variables from the newest checkpoint that reads whole, and return its state."""
        _warn_of_lost_indexes(self._latest)
        steps = saved_steps(self._latest)
        for step in reversed(steps):
            try:
                state = read(self._latest, step, weights=self._weights, optimizer=self._optimizer)
                self._base_is_saved = _is_on_base(self._latest, step)
                return state
            except Unreadable as error:
                log.warning(
                    "%s%s", error.cause, " Falling back to the one before." if step != steps[0] else ""
                )
        raise InputError(
            f"{self._latest} has no readable checkpoint, and starting again would overwrite the run. "
            "Use a new --run-dir; train.init_from can take this run's best weights."
        )

    def set_aside_after(self, step: int) -> None:
        """Move away what lies past the step that training resumes from. It may yet prove readable."""
        for folder in (self._latest, self._best):
            for later in (saved for saved in saved_steps(folder) if saved > step):
                _set_aside(folder, later)

    def readable_best(self) -> dict[int, float]:
        """The saved score of each best checkpoint that reads whole, by step. The others are set aside."""
        scores = {}
        for step in saved_steps(self._best):
            try:
                scores[step] = _checked_state(self._best, step)["score"]
            except Unreadable as error:
                log.warning(error.cause)
                _set_aside(self._best, step)
        return scores

    def copy_to_best(self, step: int, score: float, current_step: int) -> bool:
        """Make a best checkpoint from the resume state of `step`, if that is there and whole."""
        if step not in saved_steps(self._latest):
            return False
        try:
            read(self._latest, step, weights=self._weights)
            self.save_best(step, score)
        except Unreadable as error:
            log.warning(error.cause)
            return False
        finally:
            read(self._latest, current_step, weights=self._weights)
        return True

    def _write(self, folder: Path, step: int, state: Mapping[str, Any], save: Callable[[], Any]) -> None:
        if self._base and not self._base_is_saved:
            path = _base(folder)
            _write_durably(path.parent, 0, lambda: tf.train.Checkpoint(weights=self._base).write(str(path)))
            self._base_is_saved = True
        self._state.assign(json.dumps({**state, _ON_BASE: True} if self._base else state))
        _write_durably(folder, step, save)

    def save(self, step: int, state: Mapping[str, Any]) -> None:
        def save() -> None:
            # Restoring never reads the manager's own list, and one cut by a power failure would stop it.
            (self._latest / "checkpoint").unlink(missing_ok=True)
            # The manager would prune before the new files are safely on disk, so pruning is ours.
            tf.train.CheckpointManager(self._everything, str(self._latest), max_to_keep=None).save(step)

        self._write(self._latest, step, state, save)
        kept = saved_steps(self._latest)[-_KEPT:]
        _keep_only(self._latest, kept.__contains__)

    def save_best(self, step: int, score: float) -> None:
        """Does nothing if that step is already there, whole."""
        if step in saved_steps(self._best):
            try:
                _checked_state(self._best, step)
                return
            except Unreadable as error:
                log.warning("%s Writing it again.", error.cause)
        path = str(self._best / f"ckpt-{step}")
        self._write(self._best, step, {"step": step, "score": score}, lambda: self._weights_only.write(path))

    def prune_best(self, keep: Collection[int]) -> None:
        _keep_only(self._best, keep.__contains__)
