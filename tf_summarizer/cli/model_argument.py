"""What a command's MODEL argument names: a run directory, a Hugging Face model, an export or an API."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from tf_summarizer.config import Config
from tf_summarizer.config.overrides import override
from tf_summarizer.data.corpus import stream
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.inference.api_engine import is_address
from tf_summarizer.runs.api import load_pretrained, load_run
from tf_summarizer.runs.loading import inherited_columns, is_int8, published_config
from tf_summarizer.runs.run import Run


class ModelSource:
    """Its config is known, and so checked, before anything slow is loaded."""

    def __init__(self, name: str, overrides: Sequence[str] = ()) -> None:
        self._name, self._overrides = name, overrides
        self._is_run = not (is_int8(name) or is_address(name)) and RunDirectory(name).exists()
        self.config = override(
            RunDirectory(name).config() if self._is_run else published_config(name), overrides
        )

    def read(self, source: str, need_target: bool = True, **options: Any) -> Iterator[Record]:
        inherited = inherited_columns(self._overrides)
        return stream(source, self.config, need_target=need_target, inherited=inherited, **options)

    def read_like(self, source: str, records: Sequence[Record], reader: Config) -> list[Record]:
        """The `records` that `reader` found in `source`, with the inputs that this model reads."""
        inputs = {key: getattr(self.config.data, key) for key in ("source_column", "request_column")}
        if (data := dataclasses.replace(reader.data, **inputs)) == reader.data:
            return list(records)
        config, own = dataclasses.replace(reader, data=data), dict[str, list[Record]]()
        for record in stream(source, config, inherited=inherited_columns(self._overrides)):
            own.setdefault(record["id"], []).append(record)
        return [
            own[each["id"]].pop(0) if own.get(each["id"]) else each | {"document": ""} for each in records
        ]

    def open(self, checkpoint: str | int) -> Run:
        if self._is_run:
            return load_run(self._name, checkpoint, overrides=self._overrides)
        if checkpoint != "best":
            raise InputError(
                f"{self._name} is not a run directory, so it has no checkpoints. Leave out --checkpoint."
            )
        return load_pretrained(self._name, overrides=self._overrides)

    def open_all(self) -> Iterator[Run]:
        """Each saved checkpoint in turn."""
        first = self.open("latest")
        yield first
        yield from (self.open(step) for step in first.checkpoints() if step != first.step)
