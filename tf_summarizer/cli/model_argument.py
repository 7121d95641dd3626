"""What a command's MODEL argument names: a run directory, a Hugging Face model or an int8 export."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_summarizer.config import Config
from tf_summarizer.config.overrides import override
from tf_summarizer.data.corpus import COLUMN_KEYS, stream
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.exporting.int8_model import is_int8, stored_config
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.runs.loading import published_config

if TYPE_CHECKING:
    from tf_summarizer.run import Run


def _published(name: str, overrides: Sequence[str]) -> Config:
    """Its family decides the `model` keys. Asking may need the network, so it waits until one is set."""
    if is_int8(name):
        return stored_config(Path(name))
    sets_model = any(assignment.strip().startswith("model") for assignment in overrides)
    return published_config(name) if sets_model else Config()


class ModelSource:
    """Its config is known, and so checked, before anything slow is loaded."""

    def __init__(self, name: str, overrides: Sequence[str] = ()) -> None:
        self._name, self._overrides, self._directory = name, overrides, RunDirectory(name)
        self._is_run = not is_int8(name) and self._directory.exists()
        self.config = override(
            self._directory.config() if self._is_run else _published(name, overrides), overrides
        )

    def read(self, source: str, need_target: bool = True, **options: Any) -> Iterator[Record]:
        """Columns that the run stored are tried first. Those that were just typed must be there."""
        typed = {assignment.partition("=")[0].strip() for assignment in self._overrides}
        inherited = [key for key in COLUMN_KEYS if f"data.{key}" not in typed]
        return stream(source, self.config, need_target=need_target, inherited=inherited, **options)

    def open(self, checkpoint: str | int) -> "Run":
        from tf_summarizer import run

        if self._is_run:
            return run.load_run(self._name, checkpoint, overrides=self._overrides)
        if checkpoint != "best":
            raise InputError(
                f"{self._name} is not a run directory, so it has no checkpoints. Leave out --checkpoint."
            )
        return run.load_pretrained(self._name, overrides=self._overrides)

    def open_all(self) -> Iterator["Run"]:
        """Each saved checkpoint in turn."""
        first = self.open("latest")
        yield first
        yield from (self.open(step) for step in first.checkpoints() if step != first.step)
