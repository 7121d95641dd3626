"""A run directory's description: its config, format version and assets."""

import contextlib
import dataclasses
import json
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from tf_summarizer._version import __version__
from tf_summarizer.config import Config, Decode
from tf_summarizer.config.families import FAMILIES
from tf_summarizer.config.migrations import FORMAT_VERSION, NewerFormat, migrated
from tf_summarizer.config.plain import from_stored, shareable, to_plain
from tf_summarizer.data.corpus import document_key
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.results import Result
from tf_summarizer.runtime import checksums
from tf_summarizer.runtime.privacy import restrict
from tf_summarizer.runtime.storage import (
    PARTIAL,
    flush_to_disk,
    json_lines,
    local_path,
    new_folder,
    remove_abandoned,
    staging,
    with_retries,
    write_whole,
)
from tf_summarizer.training import journal, tracking

log = logging.getLogger("tf_summarizer")
# The reason given for a key that a user stored after training. No search may change it.
SET_AFTERWARDS = "stored by you; `tune RUN --set` changes it"
_OWN_ENTRIES = (
    *("config.json", "assets", "checkpoints", "best", "set-aside"),
    *("metrics.jsonl", "predictions", "tensorboard", "mlflow.json"),
)
_OWN_ASSET = re.compile(
    r"validation\.jsonl|trained\.keys|bertscore/[^/]+\.safetensors"
    r"|(model|bertscore)(/target)*/(model|tokenizer|markers|facts)\.json"
)
_VALIDATION, _TRAINED = "validation.jsonl", "trained.keys"


@dataclasses.dataclass(frozen=True)
class Notes:
    """What a run remembers of its own settings. They are written with the config, so the two always agree."""

    chosen: dict[str, str] = dataclasses.field(default_factory=dict)  # keys that the user left to us, and why
    ranked_with: dict[str, Any] | None = None  # the `decode` keys under which the best scores hold
    rescored: dict[str, float] = dataclasses.field(default_factory=dict)  # by step: replaces a saved score
    concluded_at: int | None = None  # the last step after which the decoding search ran to its end
    compared_at: int | None = (
        None  # the last step after which it was compared with the run that it went on from
    )
    ranker: dict[str, Any] | None = None  # the fields of the `Ranker` that chooses among drafts
    tuned_on: list[int] = dataclasses.field(default_factory=list)  # keys of documents that chose its settings
    drops_repeats: bool = True  # whether validation rows that are also training rows were dropped

    def ours(self) -> set[str]:
        """The keys whose values we chose, and so may choose again."""
        return {key for key, reason in self.chosen.items() if reason != SET_AFTERWARDS}


def _checksum(stored: Mapping[str, Any]) -> str:
    return checksums.of_value({name: value for name, value in stored.items() if name != "checksum"})


def _assets_in(folder: Path) -> list[str]:
    """Those that a run writes, and none that a user has added."""
    names = (file.relative_to(folder).as_posix() for file in folder.rglob("*"))
    return sorted(filter(_OWN_ASSET.fullmatch, names))


def _damaged(file: Path, cause: object, fix: str = "Restore it from a copy.") -> InputError:
    return InputError(f"{file} is damaged ({str(cause).rstrip('.')}). {fix}")


class RunDirectory:
    def __init__(self, path: str | os.PathLike) -> None:
        self.path = local_path(path)
        self._config_file, self._assets = self.path / "config.json", self.path / "assets"

    def _unchecked(self) -> dict[str, Any]:
        try:
            stored = json.loads(self._config_file.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self._config_file} cannot be read ({error}). Restore it from a copy, or check the path."
            ) from error
        return stored if isinstance(stored, dict) else {}

    def exists(self) -> bool:
        stored = self._unchecked()
        return "format_version" in stored or {"package_version", "identity"} <= stored.keys()

    def _stored(self) -> dict[str, Any]:
        if not self.exists():
            raise InputError(
                f"{self.path} is not a run directory: it has no run's config.json. Check the path."
            )
        stored = self._unchecked()
        with self._parsing_config():
            current = migrated(stored, self._config_file)
        if "checksum" in stored and stored["checksum"] != _checksum(stored):
            raise InputError(
                f"{self._config_file} has changed since the run wrote it. Restore it from a copy, or if you "
                'meant to edit it, delete its "checksum" line.'
            )
        return current

    @contextlib.contextmanager
    def _parsing_config(self) -> Iterator[None]:
        try:
            yield
        except NewerFormat:
            raise
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise _damaged(self._config_file, cause, "Restore it from a copy, or check the path.") from error

    def config(self) -> Config:
        stored = self._stored()
        with self._parsing_config():
            if (family := stored["model"]["family"]) in FAMILIES:
                return from_stored(stored, self._config_file)
        raise InputError(
            f"{self._config_file} names the family {family}, which is not built in. In Python, import the "
            "code that calls register_family for it, and then load the run."
        )

    def has_checkpoints(self) -> bool:
        """An empty index alone is a first save that was killed."""
        indexes = [*self.path.glob("checkpoints/*.index"), *self.path.glob("best/*.index")]
        completed_a_save = (self.path / "checkpoints" / "checkpoint").exists()
        return completed_a_save or any(index.stat().st_size for index in indexes)

    def identity(self) -> dict[str, Any]:
        """What the run's course depends on besides its config: its data and its effective batch."""
        stored = self._stored()
        with self._parsing_config():
            return stored["identity"]

    def notes(self) -> Notes:
        stored = self._stored()
        with self._parsing_config():
            return Notes(**stored["notes"])

    def rescored(self) -> dict[int, float]:
        return {int(step): score for step, score in self.notes().rescored.items()}

    def _check_assets(self, prefix: str, fix: str = "Restore it from a copy.") -> None:
        """Release 0.1.0 recorded no checksums, so its JSON files are only checked for being JSON."""
        recorded = self._stored().get("assets") or dict.fromkeys(_assets_in(self._assets))
        for name in (name for name in recorded if name.startswith(prefix)):
            file = self._assets / name
            try:
                if recorded[name] is None and file.suffix == ".json":
                    json.loads(file.read_bytes())
                elif recorded[name] not in (None, checksums.of_files([file])):
                    raise ValueError("it does not match its checksum in config.json")
            except OSError as error:
                raise InputError(f"{file} cannot be read ({error.strerror}). {fix}") from error
            except ValueError as error:
                raise _damaged(file, error, fix) from error

    @contextlib.contextmanager
    def using_assets(self) -> Iterator[None]:
        """Without checksums, damage to a key or a value shows only when a model is built from it."""
        try:
            yield
        except (LookupError, TypeError, ArithmeticError) as error:
            if not self.exists() or self._stored().get("assets"):
                raise
            raise InputError(
                f"No model can be built from {self._assets} ({error!r}). Its model.json, markers.json or "
                "facts.json may be damaged or missing: restore them from a copy."
            ) from error

    def backbone(self) -> Pretrained:
        self._check_assets("model/")
        with self.using_assets():
            return Pretrained.load(self._assets / "model")

    def has_validation_records(self) -> bool:
        """A user may have deleted them, since they hold text."""
        return (self._assets / _VALIDATION).exists()

    def validation_records(self) -> list[Record]:
        """The rows that the monitor used."""
        file, fix = self._assets / _VALIDATION, "Repeat the train command, which writes it again."
        self._check_assets(_VALIDATION, fix)
        count = str(self.identity().get("validation data")).split()[0]
        try:
            records = [json.loads(line) for line in file.read_bytes().splitlines()]
            whole = sum(record.keys() >= {"id", "document", "summary", "references"} for record in records)
        except (OSError, ValueError, AttributeError) as error:
            raise _damaged(file, error, fix) from error
        if str(whole) != count or whole != len(records):
            raise _damaged(file, f"it has {whole} whole rows, and config.json counts {count}", fix)
        return records

    def trained_keys(self) -> np.ndarray:
        """The `document_key` of each row that its weights were trained on, in this run or before it."""
        self._check_assets(_TRAINED)
        file = self._assets / _TRAINED
        return np.fromfile(file, "<i8") if file.exists() else np.zeros(0, np.int64)

    def tuned_on(self, more: Sequence[Record]) -> list[int]:
        """The note of that name, with these records too."""
        return sorted({*self.notes().tuned_on, *map(document_key, more)})

    def caveat(self, records: Sequence[Record]) -> str | None:
        """Why a score on these records flatters the run, if it does."""
        keys = np.array(list(map(document_key, records)))
        tuned_on = self.tuned_on(self.validation_records())
        is_trained = np.isin(keys, self.trained_keys())
        uses = {
            "were trained on": is_trained,
            "chose its checkpoint or settings": np.isin(keys, tuned_on) & ~is_trained,
        }
        counts = " and ".join(f"{own.sum():,} {use}" for use, own in uses.items() if own.any())
        return f"Of these {len(keys):,} rows, {counts}, so new rows may score lower." if counts else None

    def private_file(self) -> Path:
        """One that is as private as the run's data."""
        return self._assets / _VALIDATION if self.has_validation_records() else self._config_file

    def restrict(self, umask: int) -> None:
        """For a run whose data is more private than when it began."""
        entries = [self.path / name for name in (*_OWN_ENTRIES, "train.log")]
        restrict([*entries, self._assets / _VALIDATION], umask)

    def repair_validation(self, records: Sequence[Record]) -> None:
        """A resume has the same rows in hand."""
        try:
            self.validation_records()
        except InputError:
            file, stored = self._assets / _VALIDATION, self._stored()
            log.warning("%s is gone or damaged, so it is written again.", file)
            write_whole(file, json_lines(records))
            if stored.get("assets"):
                stored["assets"][_VALIDATION] = checksums.of_files([file])
                self._write(stored)

    @contextlib.contextmanager
    def copied_to(self, path: Path) -> Iterator["RunDirectory"]:
        """A copy to amend, which appears at `path` once it is whole."""
        if path.resolve().is_relative_to(self.path.resolve()):
            raise InputError(f"{path} is inside the run itself. Choose another place.")
        with new_folder(path) as folder:
            shutil.copytree(
                self.path,
                folder,
                ignore=shutil.ignore_patterns(".train.lock", PARTIAL + "*"),
                dirs_exist_ok=True,
            )
            yield RunDirectory(folder)

    def scorer(self, name: str | None) -> Pretrained | None:
        """The run's own copy of the BERTScore encoder, if it is the one named."""
        folder = self._assets / "bertscore"
        self._check_assets("bertscore/")
        with self.using_assets():
            copy = Pretrained.load(folder) if any(folder.glob("*.json")) else None
        return copy if copy is not None and copy.label == name else None

    def _check_is_ours(self) -> None:
        """A run's first write is its config, so without one, nothing here is known to be ours."""
        if self.exists():
            self.config()  # another program's may have a format_version too
        elif taken := [name for name in _OWN_ENTRIES if os.path.lexists(self.path / name)]:
            raise InputError(
                f"{self.path} has no run's config.json but has {taken[0]}, which would be overwritten. "
                "Use a new --run-dir, or if this was a run, restore its config.json."
            )

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the directory for one trainer. The operating system lets go when the process dies."""
        self._check_is_ours()
        lock = filelock.FileLock(self.path / ".train.lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(
                f"Another trainer is using {self.path}. Stop it, or use another --run-dir."
            ) from None
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be written ({error.strerror}). Use another --run-dir."
            ) from error
        try:
            for folder in (self.path, self._assets, self.path / "predictions"):
                remove_abandoned(folder)
            yield
        finally:
            lock.release()

    def begin(
        self,
        config: Config,
        identity: dict[str, Any],
        notes: Notes,
        backbone: Pretrained,
        scorer: Pretrained | None,
        validation: Sequence[Record],
        trained: np.ndarray,
    ) -> None:
        """Write a new run's config and assets, in place of those of a start that saved no checkpoint."""
        self._check_is_ours()  # again, since tokenizing may have taken long

        def write() -> None:
            with staging(self.path) as staged:
                backbone.save(staged / "model")
                if scorer is not None:
                    scorer.save(staged / "bertscore", with_weights=True)
                (staged / _VALIDATION).write_text(json_lines(validation), "utf-8", "backslashreplace")
                trained.astype("<i8").tofile(staged / _TRAINED)
                files = {file.relative_to(staged).as_posix(): file for file in sorted(staged.rglob("*.*"))}
                assets = {name: checksums.of_files([file]) for name, file in files.items()}
                self.write_config(config, identity, notes, assets)
                for name in _assets_in(self._assets):
                    (self._assets / name).unlink()
                for folder in sorted(self._assets.glob("model/**/target"), reverse=True):
                    if not any(folder.iterdir()):
                        folder.rmdir()
                for name, file in files.items():
                    flush_to_disk(file)
                    (self._assets / name).parent.mkdir(parents=True, exist_ok=True)
                    file.replace(self._assets / name)
            if tracking.mlflow_ids(self.path):
                (self.path / "mlflow.json").unlink()

        with_retries(self._assets, write)

    def write_config(
        self, config: Config, identity: dict[str, Any], notes: Notes, assets: dict[str, str] | None = None
    ) -> None:
        """`assets` are their checksums, by name. Without them, the stored ones stay."""
        self._write(
            to_plain(shareable(config))
            | {"identity": identity, "notes": dataclasses.asdict(notes)}
            | {"assets": assets or self._stored().get("assets")}
        )

    def _write(self, contents: Mapping[str, Any]) -> None:
        heading = {"format_version": FORMAT_VERSION, "package_version": __version__, "checksum": None}
        stored: dict[str, Any] = {**heading, **contents}
        stored["checksum"] = _checksum(stored)
        write_whole(self._config_file, json.dumps(stored, indent=1, ensure_ascii=False) + "\n")

    def store_decode(self, decode: Decode, reasons: Mapping[str, str], **notes: Any) -> None:
        """Replace the run's decoding settings. `reasons` are by dotted key; `notes` are `Notes` fields."""
        old = self.notes()
        new = dataclasses.replace(old, chosen={**old.chosen, **reasons}, **notes)
        self.write_config(dataclasses.replace(self.config(), decode=decode), self.identity(), new)

    def predictions(self, name: str) -> list[Result] | None:
        """What `write_predictions` or an evaluation stored under this name, if it is there."""
        file, fields = (
            self.path / "predictions" / f"{name}.jsonl",
            {each.name for each in dataclasses.fields(Result)},
        )
        if not file.exists():
            return None
        try:
            rows = map(checksums.unsealed, file.read_bytes().splitlines())
            return [Result(**{key: value for key, value in row.items() if key in fields}) for row in rows]
        except (OSError, ValueError, TypeError) as error:
            log.warning("%s is damaged (%s), so it is not used.", file, error)
            return None

    def write_predictions(self, name: str, rows: Iterable[Mapping[str, Any]]) -> None:
        journal.write_predictions(self.path, name, rows)
