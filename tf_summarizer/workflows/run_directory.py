"""A run directory's description: its config, format version and assets."""

import contextlib
import dataclasses
import json
import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from tf_summarizer._version import __version__
from tf_summarizer.config import Config, Decode
from tf_summarizer.config.families import FAMILIES
from tf_summarizer.config.plain import from_plain, to_plain
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.results import Result
from tf_summarizer.system.storage import flush_to_disk, json_lines, new_folder, with_retries, write_whole

log = logging.getLogger("tf_summarizer")
FORMAT_VERSION = 1
SET_AFTERWARDS = "set by the user after training"  # the reason of a key that no search may change
_BOOKKEEPING = ("format_version", "package_version", "identity", "notes")
_OWN_ENTRIES = {"assets", "checkpoints", "best", "predictions", "tensorboard", "metrics.jsonl", "config.json"}


@dataclasses.dataclass(frozen=True)
class Notes:
    """What a run remembers of its own settings. They are written with the config, so the two always agree."""

    chosen: dict[str, str] = dataclasses.field(default_factory=dict)  # keys that the user left to us, and why
    ranked_with: dict[str, Any] | None = None  # the `decode` keys under which the best scores hold
    rescored: dict[str, float] = dataclasses.field(default_factory=dict)  # by step: replaces a saved score
    concluded_at: int | None = None  # the last step after which the decoding search ran to its end


class RunDirectory:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._validation_file = self.path / "assets" / "validation.jsonl"

    def _stored(self) -> dict[str, Any]:
        try:
            stored = json.loads((self.path / "config.json").read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.path / 'config.json'} cannot be read ({error}). Restore it from a copy."
            ) from error
        return stored if isinstance(stored, dict) else {}

    def exists(self) -> bool:
        return "format_version" in self._stored()

    def config(self) -> Config:
        stored = self._stored()
        if "format_version" not in stored:
            raise InputError(
                f"{self.path} is not a run directory: it has no run's config.json. Check the path."
            )
        if stored["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format {stored['format_version']}, "
                f"and this version reads format {FORMAT_VERSION}. "
                "Upgrade tf_summarizer."
            )
        if (family := stored["model"]["family"]) not in FAMILIES:
            raise InputError(
                f"{self.path} is a run of the family {family}, which is not built in. In Python, import the "
                "code that calls register_family for it, and then load the run."
            )
        return from_plain({name: value for name, value in stored.items() if name not in _BOOKKEEPING})

    def has_checkpoints(self) -> bool:
        """An empty index alone is a first save that was killed."""
        indexes = [*self.path.glob("checkpoints/*.index"), *self.path.glob("best/*.index")]
        completed_a_save = (self.path / "checkpoints" / "checkpoint").exists()
        return any(completed_a_save or index.stat().st_size for index in indexes)

    def identity(self) -> dict[str, Any]:
        """What the run's course depends on besides its config: its data and its effective batch."""
        return self._stored()["identity"]

    def notes(self) -> Notes:
        """A run without any was scored under its stored settings, all of which count as the user's."""
        return Notes(**self._stored().get("notes") or {"ranked_with": self.config().decode._shaping_text()})

    def rescored(self) -> dict[int, float]:
        return {int(step): score for step, score in self.notes().rescored.items()}

    def backbone(self) -> Pretrained:
        return Pretrained.load(self.path / "assets" / "model")

    def validation_records(self) -> list[Record]:
        """The rows that the monitor used."""
        try:
            return [json.loads(line) for line in self._validation_file.read_bytes().splitlines()]
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self._validation_file} cannot be read ({error}). Give a file to evaluate on."
            ) from error

    @contextlib.contextmanager
    def copied_to(self, path: Path) -> Iterator["RunDirectory"]:
        """A copy to amend, which appears at `path` once it is whole."""
        if path.resolve().is_relative_to(self.path.resolve()):
            raise InputError(f"{path} is inside the run itself. Choose another place.")
        with new_folder(path) as folder:
            shutil.copytree(
                self.path, folder, ignore=shutil.ignore_patterns(".train.lock"), dirs_exist_ok=True
            )
            yield RunDirectory(folder)

    def scorer(self, name: str | None) -> Pretrained | None:
        """The run's own copy of the BERTScore encoder, if it is the one named."""
        folder = self.path / "assets" / "bertscore"
        copy = Pretrained.load(folder) if folder.exists() else None
        return copy if copy is not None and copy.label == name else None

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the directory for one trainer. The operating system lets go when the process dies."""
        taken = sorted(name for name in _OWN_ENTRIES if (self.path / name).exists())
        # Our lock file marks a start that was killed before it wrote its config.
        if taken and not self.exists() and not (self.path / ".train.lock").exists():
            raise InputError(
                f"{self.path} is not a run but has {taken[0]}, which would be overwritten. "
                "Use a new --run-dir."
            )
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
            yield
        finally:
            lock.release()

    def write_assets(
        self, backbone: Pretrained, scorer: Pretrained | None, validation: Sequence[Record]
    ) -> None:
        assets = self.path / "assets"

        def write() -> None:
            shutil.rmtree(assets, ignore_errors=True)
            backbone.save(assets / "model")
            if scorer is not None:
                scorer.save(assets / "bertscore", with_weights=True)
            self._validation_file.write_text(json_lines(validation), "utf-8")
            for file in assets.rglob("*.*"):
                flush_to_disk(file)

        # Without its config, a directory whose assets are half written is not taken for a run.
        for name in ("config.json", "mlflow.json"):
            (self.path / name).unlink(missing_ok=True)
        with_retries(assets, write)

    def write_config(self, config: Config, identity: dict[str, Any], notes: Notes) -> None:
        stored = {
            "format_version": FORMAT_VERSION,
            "package_version": __version__,
            **to_plain(config),
            "identity": identity,
            "notes": dataclasses.asdict(notes),
        }
        # The stray bytes of a file name that is not UTF-8 become JSON's own escapes.
        text = json.dumps(stored, indent=1, ensure_ascii=False).encode(errors="backslashreplace").decode()
        write_whole(self.path / "config.json", text + "\n")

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
            rows = [json.loads(line) for line in file.read_bytes().splitlines()]
            return [Result(**{key: value for key, value in row.items() if key in fields}) for row in rows]
        except (ValueError, TypeError, AttributeError) as error:
            log.warning("%s is damaged (%s), so it is not used.", file, error)
            return None

    def write_predictions(self, name: str, rows: Iterable[Mapping[str, Any]]) -> None:
        write_whole(self.path / "predictions" / f"{name}.jsonl", json_lines(rows))
