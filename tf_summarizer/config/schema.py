"""Typed, frozen, self-checking config sections."""

import dataclasses
import difflib
import functools
import math
import os
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Literal, Self

from tf_summarizer.errors import InputError


class FrozenMapping(Mapping[str, Any]):
    """A hashable mapping that cannot be edited."""

    def __init__(self, items: Mapping[str, Any]) -> None:
        self._items = dict(items)

    def __getitem__(self, name: str) -> Any:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


def key(
    default: Any,
    doc: str,
    *,
    resumable: bool = False,
    architecture: bool = False,
    location: bool = False,
    backbone: str | None = None,
    **limits: float,
) -> Any:
    """Declare a config key. Limits are `least`, `above`, `most` and `below`.

    `resumable`: a run may resume with another value.
    `architecture`: it changes what trained weights mean, though their shapes stay the same.
    `location`: it is a path or a name, which may differ between the machines of one run.
    `backbone`: it chooses this part's starting model, so it is unused when a run supplies that part.
    """
    flags = {"resumable": resumable, "architecture": architecture, "location": location, "backbone": backbone}
    metadata = {"doc": doc, **flags, **limits}
    if isinstance(default, dict):
        default = FrozenMapping(default)
    return dataclasses.field(default=default, metadata=metadata)


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a wrong name, which points to the nearest right one."""
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0)[0]
    return InputError(f"Unknown {kind} '{name}'. Did you mean '{nearest}'?")


def declared_types(section: type) -> dict[str, Any]:
    return _type_hints(section)


@functools.cache
def _type_hints(section: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(section)  # a user's file may have its annotations as strings
    return {field.name: hints[field.name] for field in dataclasses.fields(section)}


def alternatives(kind: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return typing.get_args(kind) if is_union else (kind,)


def is_section(kind: Any) -> bool:
    return isinstance(kind, type) and dataclasses.is_dataclass(kind)


def describe_type(kind: Any) -> str:
    names = {int: "a whole number", float: "a number", bool: "true or false", str: "text", type(None): "none"}
    origins = {tuple: "a list", Mapping: "a mapping"}
    parts = []
    for option in alternatives(kind):
        if typing.get_origin(option) is Literal:
            parts += [f"'{choice}'" for choice in typing.get_args(option)]
        else:
            parts.append(names.get(option) or origins.get(typing.get_origin(option)) or option.__name__)
    return " or ".join(parts)


def _convert(value: Any, kind: Any, name: str) -> Any:
    """Return `value` as frozen plain data of the declared type."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    for option in alternatives(kind):
        origin, arguments = typing.get_origin(option), typing.get_args(option)
        if origin is Literal:
            if value in arguments:
                return value
        elif origin is tuple:
            if isinstance(value, list | tuple):
                return tuple(_convert(item, arguments[0], name) for item in value)
        elif origin is Mapping:
            if isinstance(value, Mapping):
                return FrozenMapping({k: _convert(v, arguments[1], f"{name}.{k}") for k, v in value.items()})
        elif is_section(option) and isinstance(value, Mapping):
            return option(**value)
        elif isinstance(value, bool):
            if option is bool:
                return value
        elif option is float:
            if isinstance(value, int | float) and math.isfinite(value):
                return float(value)
        elif isinstance(value, option):
            return value
    shown = " ".join(repr(value).split())[:60]
    raise InputError(f"{name} must be {describe_type(kind)}, not {shown}.")


_LIMITS = {
    "least": ("at least", lambda value, limit: value >= limit),
    "above": ("above", lambda value, limit: value > limit),
    "most": ("at most", lambda value, limit: value <= limit),
    "below": ("below", lambda value, limit: value < limit),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Section:
    """Checks its keys, types and ranges when it is made, so mistakes surface before any work."""

    _prefix: ClassVar[str] = ""

    def __new__(cls, **values: Any) -> Self:
        for name in values:
            if name not in declared_types(cls):
                known = [cls._prefix + other for other in declared_types(cls)]
                raise unknown("config key", cls._prefix + name, known)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            name = self._prefix + field.name
            value = _convert(getattr(self, field.name), declared_types(type(self))[field.name], name)
            object.__setattr__(self, field.name, value)
            for limit, (words, holds) in _LIMITS.items():
                if limit in field.metadata and value is not None and not holds(value, field.metadata[limit]):
                    raise InputError(f"{name} must be {words} {field.metadata[limit]}, not {value}.")
        self._check()

    def _check(self) -> None:
        """Rules that involve several keys."""
