"""Which config changes a run can resume across."""

import dataclasses
import json
from dataclasses import dataclass

from tf_summarizer.config.family import Family
from tf_summarizer.config.plain import flatten, keys_marked
from tf_summarizer.config.sections import Config
from tf_summarizer.errors import InputError


@dataclass(frozen=True)
class Change:
    name: str
    before: object
    after: object
    accepted: bool

    def __str__(self) -> str:
        return f"{self.name}: {json.dumps(self.before)} -> {json.dumps(self.after)}"


def config_changes(before: Config, after: Config) -> list[Change]:
    old, new = flatten(before), flatten(after)
    free = keys_marked(after, "resumable")
    return [
        Change(name, old[name], new[name], name in free or name.startswith("decode."))
        for name in old
        if name in new and old[name] != new[name]
    ]


def check_same_shape(trained: Family, wanted: Family, label: str) -> None:
    """Refuse options under which all of a trained model's weights would load and mean something else."""
    own, other = type(trained).__name__, type(wanted).__name__
    if own != other:
        raise InputError(f"{label} is a {own} run, not {other}. Use model={own}, or another directory.")
    for name in (field.name for field in dataclasses.fields(wanted) if field.metadata.get("architecture")):
        change = Change(f"model.{name}", getattr(trained, name), getattr(wanted, name), False)
        if change.before != change.after:
            raise InputError(f"{label} has another architecture ({change}). Use its value.")
