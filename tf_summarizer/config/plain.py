"""Configs as plain JSON data."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tf_summarizer.config.families import FAMILIES
from tf_summarizer.config.family import Family
from tf_summarizer.config.migrations import migrated
from tf_summarizer.config.schema import Section, unknown
from tf_summarizer.config.sections import Config
from tf_summarizer.runtime.privacy import without_passwords


def to_plain(value: Any) -> Any:
    if isinstance(value, Section):
        keys = {field.name: to_plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"family": type(value).__name__, **keys} if isinstance(value, Family) else keys
    if isinstance(value, Mapping):
        return {name: to_plain(item) for name, item in value.items()}
    return list(value) if isinstance(value, tuple) else value


def family_from_plain(plain: Mapping[str, Any]) -> Family:
    model = dict(plain)
    family = model.pop("family")
    if family not in FAMILIES:
        raise unknown("model family", str(family), FAMILIES)
    return FAMILIES[family](**model)


def from_plain(plain: Mapping[str, Any]) -> Config:
    return Config(**{**plain, "model": family_from_plain(plain["model"])})


def shareable(config: Config) -> Config:
    """`config` as it may be stored or shown."""
    address = config.train.mlflow_uri
    return with_values(config, {"train.mlflow_uri": address and without_passwords(address)})


def from_stored(stored: Mapping[str, Any], label: object) -> Config:
    """The config among what this release or an earlier one stored."""
    current = migrated(stored, label)
    return from_plain({each.name: current[each.name] for each in dataclasses.fields(Config)})


def flatten(config: Config) -> dict[str, Any]:
    """Every value by its dotted key, such as `train.seed`."""
    return {
        f"{section}.{name}": value
        for section, keys in to_plain(config).items()
        for name, value in keys.items()
    }


def with_values(config: Config, values: Mapping[str, Any]) -> Config:
    """`config` with these values, by their dotted keys."""
    plain = to_plain(config)
    for name, value in values.items():
        section, _, key = name.partition(".")
        plain[section][key] = value
    return from_plain(plain)


def keys_marked(config: Config, flag: str) -> dict[str, Any]:
    """The dotted keys that were declared with `flag`, such as "resumable", and the flag's value."""
    return {
        f"{section.name}.{field.name}": field.metadata[flag]
        for section in dataclasses.fields(config)
        for field in dataclasses.fields(getattr(config, section.name))
        if field.metadata.get(flag)
    }
