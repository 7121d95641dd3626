"""Config files and `--set KEY=VALUE`."""

import difflib
import json
import runpy
import traceback
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tf_summarizer.config.families import FAMILIES
from tf_summarizer.config.plain import from_plain, to_plain
from tf_summarizer.config.schema import alternatives, declared_types, describe_type, is_section, unknown
from tf_summarizer.config.sections import Config
from tf_summarizer.config.shipped import shipped_configs
from tf_summarizer.errors import InputError

_TRUTH = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


def load_config(path: str | Path | None = None, overrides: Sequence[str] = ()) -> Config:
    """Run a config file, or the shipped config of that name, then apply `KEY=VALUE` overrides."""
    return override(Config() if path is None else _run_file(_find(Path(path))), overrides)


def _find(path: Path) -> Path:
    if path.is_file():
        return path
    shipped = shipped_configs()
    if path.as_posix() not in shipped:
        nearest = difflib.get_close_matches(path.stem, shipped, n=1)
        hint = (
            f"Did you mean --config {nearest[0]}?"
            if nearest
            else "`tf-summarizer init` lists the shipped ones."
        )
        raise InputError(
            f"The config file {path} does not exist, and no shipped config has that name. {hint}"
        )
    return shipped[path.as_posix()]


def _run_file(path: Path) -> Config:
    try:
        config = runpy.run_path(str(path)).get("config")
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        place = f"{path}:{lines[-1]}" if lines else str(path)
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{place}: {cause}") from error
    if not isinstance(config, Config):
        raise InputError(f"{path} defines no config. It must be Python with a line `config = Config(...)`.")
    return config


def override(config: Config, assignments: Sequence[str]) -> Config:
    """Apply all assignments together, so that their order cannot trip a rule between keys."""
    values = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set needs KEY=VALUE, as in train.epochs=2, not '{assignment}'.")
        values[name.strip()] = text
    plain = to_plain(config)
    family = values.pop("model.family", values.pop("model", plain["model"]["family"]))
    if family not in FAMILIES:
        raise unknown("model family", family, FAMILIES)
    if family != plain["model"]["family"]:
        plain["model"] = {"family": family}
    kinds = {**declared_types(Config), "model": FAMILIES[family]}
    for name, text in values.items():
        *parents, last = name.split(".")
        kind = _kind_of(name, kinds)
        place = plain
        for parent in parents:
            place[parent] = place.get(parent) or {}
            place = place[parent]
        place[last] = _parse(name, text, kind)
    return from_plain(plain)


def _kind_of(name: str, sections: dict[str, Any]) -> Any:
    first, *rest = name.split(".")
    kind = sections.get(first) if rest else None
    for part in rest:
        option = alternatives(kind)[0]
        if typing.get_origin(option) is Mapping:
            kind = typing.get_args(option)[1]
        else:
            kind = declared_types(option).get(part) if is_section(option) else None
    if kind is None:
        known = list(_key_names(sections))
        same_ending = [other for other in known if other.endswith("." + name.split(".")[-1])]
        raise unknown("config key", name, same_ending or known)
    return kind


def _key_names(kinds: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, kind in kinds.items():
        if prefix:
            yield prefix + name
        if is_section(option := alternatives(kind)[0]):
            yield from _key_names(declared_types(option), f"{prefix}{name}.")


def _parse(name: str, text: str, kind: Any) -> Any:
    options = alternatives(kind)
    word = text.strip().lower()
    if type(None) in options and word in ("none", "null"):
        return None
    takes_json = any(
        is_section(option) or typing.get_origin(option) in (tuple, Mapping) for option in options
    )
    try:
        if takes_json and (str not in options or word.startswith("[")):
            return json.loads(text)
        if bool in options:
            return _TRUTH[word]
        for number in (int, float):
            if number in options:
                return number(text)
    except (ValueError, KeyError):
        form = " in JSON" if takes_json else ""
        raise InputError(f"{name} must be {describe_type(kind)}{form}, not '{text}'.") from None
    return text
