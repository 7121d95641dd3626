"""What a release made public may grow, but nothing in it may go, move, narrow or become required.

Each `fixtures/surface-VERSION.json` was written by that release, and is never edited. To pin a new release:

    python -m tests.test_release tests/fixtures/surface-VERSION.json
"""

import argparse
import dataclasses
import functools
import importlib
import inspect
import json
import operator
import sys
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from unittest import mock

import pytest

import tf_summarizer as tfs
from tf_summarizer import config

# Defaults that were changed on purpose, and their new values. The places are named as in a failure:
# "Train.epochs", "fit(run_dir)" or "train --run-dir".
CHANGED_DEFAULTS = {}

FIXTURES = Path(__file__).parent / "fixtures"
RELEASES = [json.loads(file.read_bytes()) for file in sorted(FIXTURES.glob("surface-*.json"))]
COMMANDS = ("train", "evaluate", "summarize", "check_data", "adapt", "rank", "export", "report")
# The public names of the modules that have no `__all__`.
NAMES = {
    "tf_summarizer.results": ["Result", "Table"],
    "tf_summarizer.errors": ["InputError", "Interrupted", "TrainingFailed"],
    "tf_summarizer.evaluation.scoring": ["Evaluation", "score"],
    "tf_summarizer.training.capacity": ["Capacity"],
    "tf_summarizer.config.families": [
        *("FAMILIES", "Family", "Size", "Seq2Seq", "DraftRefine", "Extractive", "PreSumm", "Meta", "VAE"),
        *("Dialog", "ReviewGenerator"),
    ],
    "tf_summarizer.config.sections": ["Config", "Data", "Decode", "Group", "Monitor", "Train"],
    "tf_summarizer.config.overrides": ["load_config", "override"],
    "tf_summarizer.config.plain": ["flatten", "from_plain", "to_plain"],
    "tf_summarizer.config.changes": ["Change"],
    "tf_summarizer.config.schema": ["FrozenMapping", "Section"],
    **{f"tf_summarizer.{command}": ["main"] for command in (*COMMANDS, "__main__")},
}
WITH_ALL = ("tf_summarizer", "tf_summarizer.config", "tf_summarizer.run")
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
LIMITS = ("least", "above", "most", "below")


def plain(value):
    if dataclasses.is_dataclass(value):  # its own keys are pinned under its own name
        return f"{type(value).__name__}()" if value == type(value)() else repr(value)
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else repr(value)


def assert_same_default(place, old, new):
    assert new == CHANGED_DEFAULTS.get(place, old), f"the default of {place} changed"


def parameters(function):
    return [
        {"name": each.name, "kind": each.kind.name}
        | ({} if each.default is each.empty else {"default": plain(each.default)})
        for each in inspect.signature(function).parameters.values()
    ]


def assert_takes_the_same_calls(place, old, new):
    order = [[each["name"] for each in side if each["kind"] in POSITIONAL] for side in (old, new)]
    assert order[1][: len(order[0])] == order[0], f"the positional parameters of {place} changed"
    named = {each["name"]: each for each in new if not each["kind"].startswith("VAR")}
    for before in old:
        if before["kind"].startswith("VAR"):
            assert before["kind"] in [each["kind"] for each in new], f"{place} lost *{before['name']}"
            continue
        where = f"{place}({before['name']})"
        assert before["name"] in named, f"{where} is gone"
        after = named.pop(before["name"])
        assert after["kind"] in (before["kind"], "POSITIONAL_OR_KEYWORD"), f"{where} is passed another way"
        if "default" in before:
            assert "default" in after, f"{where} became required"
            assert_same_default(where, before["default"], after["default"])
    assert all("default" in each for each in named.values()), f"{place} has a new required parameter"


@functools.cache
def saved_run(name):
    return tfs.load_run(FIXTURES / f"format-1-{name}")


def resolve(path):
    """A VAE's run has no public class, so it is reached through a saved one."""
    if path == "VAE run":
        return type(saved_run("vae"))
    module, _, name = path.partition(":")
    return getattr(importlib.import_module(module), name)


def members(kind):
    """A method's parameters, or None for a property. What Python's own types provide is left out."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("tf_summarizer")]
    names = {name for base in own for name in vars(base) if name[0] != "_" or name == "__bool__"}
    found = {name: inspect.getattr_static(kind, name) for name in sorted(names)}
    return {
        name: parameters(member)[1:] if inspect.isfunction(member) else None
        for name, member in found.items()
        if inspect.isfunction(member) or isinstance(member, property | functools.cached_property)
    }


def is_section(kind):
    return issubclass(kind, resolve("tf_summarizer.config.schema:Section"))


def describe(thing):
    if isinstance(thing, Mapping):
        return {"entries": list(thing)}
    if not inspect.isclass(thing):
        return {"parameters": parameters(thing)}
    # Runs and sections come from elsewhere: `load_run`, and the keys below.
    constructed = inspect.isfunction(thing.__init__) and not (issubclass(thing, tfs.Run) or is_section(thing))
    bases = [base.__name__ for base in thing.__mro__[1:-1] if base.__name__[0] != "_"]
    return {"bases": bases, "members": members(thing)} | (
        {"parameters": parameters(thing.__init__)[1:]} if constructed else {}
    )


def alternatives(kind):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return [name for option in arguments for name in alternatives(option)]
    if origin is typing.Literal:
        return [repr(choice) for choice in arguments]
    if origin is not None:
        items = arguments[0] if origin is tuple else arguments[-1]
        return [f"{origin.__name__} of {name}" for name in alternatives(items)]
    return [kind.__name__]


def accepts(section, key, value):
    try:
        section(**{key: value})
    except tfs.InputError:
        return False
    return True


def keys(section):
    """`accepts` has edge values that pass on their own, which catches a new rule outside the limits."""
    hints, found = typing.get_type_hints(section), {}
    for field in dataclasses.fields(section):
        kinds = alternatives(hints[field.name])
        limits = {name: field.metadata[name] for name in LIMITS if name in field.metadata}
        edges = [None, True, False, *(kind.strip("'") for kind in kinds if kind[0] == "'"), *limits.values()]
        default = field.default_factory() if callable(field.default_factory) else field.default
        found[field.name] = {
            "default": plain(default),
            "types": kinds,
            "limits": limits,
            "accepts": [value for value in edges if accepts(section, field.name, value)],
        }
    return found


def bounds(limits):
    """Pairs that sort in the order of how much they let through."""
    lower = [(-limits[name], name == "least") for name in ("least", "above") if name in limits]
    upper = [(limits[name], name == "most") for name in ("most", "below") if name in limits]
    return [min(side, default=(float("inf"), True)) for side in (lower, upper)]


class Parsing(Exception):
    """Stops a command as it starts to parse, and carries its parser."""


def arguments(command):
    def stop(intermixed):
        def parse(parser, *_, **__):
            raise Parsing(parser, intermixed)

        return parse

    with (
        mock.patch.object(argparse.ArgumentParser, "parse_known_args", stop(False)),
        mock.patch.object(argparse.ArgumentParser, "parse_known_intermixed_args", stop(True)),
        pytest.raises(Parsing) as caught,
    ):
        resolve(f"tf_summarizer.{command}:main")([])
    parser, intermixed = caught.value.args
    found = {"intermixed": intermixed, "positionals": [], "flags": {}}
    for action in parser._actions:
        groups = [group._group_actions for group in parser._mutually_exclusive_groups]
        rivals = [other for group in groups if action in group for other in group if other is not action]
        described = {
            "name": action.metavar or action.dest,
            "action": type(action).__name__,
            "nargs": action.nargs,
            "choices": action.choices and list(action.choices),
            "default": plain(action.default),
            "required": action.required and action.nargs not in ("?", "*"),
            "excludes": [flag for other in rivals for flag in other.option_strings],
        }
        found["flags"] |= dict.fromkeys(action.option_strings, described)
        found["positionals"] += [] if action.option_strings else [described]
    return found


def assert_takes_the_same_words(place, old, new, old_flags):
    wider = {None: ("?", "+", "*"), "?": ("*",), "+": ("*",)}.get(old["nargs"], ())
    assert new["nargs"] in (old["nargs"], *wider), f"{place} takes another number of values"
    assert new["action"] == old["action"], f"{place} does something else"
    if new["choices"] is not None:
        assert old["choices"] and set(old["choices"]) <= set(new["choices"]), f"{place} lost a choice"
    assert set(new["excludes"]) & set(old_flags) <= set(old["excludes"]), f"{place} excludes more flags"
    if not old["required"]:
        assert not new["required"], f"{place} became required"
        assert_same_default(place, old["default"], new["default"])


def surface():
    exported = {module: list(importlib.import_module(module).__all__) for module in WITH_ALL}
    paths = [f"{module}:{name}" for module, names in (exported | NAMES).items() for name in names]
    classes = {name: kind for name in config.__all__ if inspect.isclass(kind := getattr(config, name))}
    return {
        "exports": exported,
        "names": {path: describe(resolve(path)) for path in [*paths, "VAE run"]},
        "keys": {name: keys(kind) for name, kind in classes.items() if is_section(kind)},
        "commands": {command: arguments(command) for command in COMMANDS},
    }


def pinned(part):
    cases = [pytest.param(name, old, id=name) for each in RELEASES for name, old in each[part].items()]
    return pytest.mark.parametrize(("name", "old"), cases)


@pinned("exports")
def test_star_imports_give_every_name(name, old):
    assert set(old) <= set(importlib.import_module(name).__all__)


@pinned("names")
def test_functions_and_classes_take_the_same_calls(name, old):
    new, place = describe(resolve(name)), name.rpartition(":")[2]
    for part in old.keys() & {"entries", "bases", "members"}:
        assert set(old[part]) <= set(new[part]), f"{place} lost some of its {part}"
    if "parameters" in old:
        assert_takes_the_same_calls(place, old["parameters"], new["parameters"])
    for member, before in old.get("members", {}).items():
        after = new["members"][member]
        assert (before is None) == (after is None), f"{place}.{member} changed between property and method"
        if before is not None:
            assert_takes_the_same_calls(f"{place}.{member}", before, after)


def test_attributes_that_only_instances_have():
    assert saved_run("vae").step == 400
    assert tfs.Interrupted(15, "Terminated.").signal_number == 15
    assert isinstance(tfs.__version__, str)


@pinned("keys")
def test_config_keys_take_the_same_values(name, old):
    section = getattr(config, name)
    new = keys(section)
    for key, before in old.items():
        place = f"{name}.{key}"
        assert key in new, f"{place} is gone"
        after = new[key]
        assert_same_default(place, before["default"], after["default"])
        for kind in before["types"]:
            wider = "str" if kind[0] == "'" else {"int": "float"}.get(kind)
            assert kind in after["types"] or wider in after["types"], f"{place} no longer takes {kind}"
        assert all(map(operator.le, bounds(before["limits"]), bounds(after["limits"]))), f"{place} narrowed"
        for value in before["accepts"]:
            assert accepts(section, key, value), f"{place} refuses {value!r}"


@pinned("commands")
def test_commands_take_the_same_words(name, old, monkeypatch, capsys):
    new = arguments(name)
    assert new["intermixed"] >= old["intermixed"], f"{name} no longer takes flags between its positionals"
    assert len(new["positionals"]) >= len(old["positionals"]), f"{name} lost a positional"
    for before, after in zip(old["positionals"], new["positionals"], strict=False):
        assert after["name"] == before["name"], f"the positionals of {name} moved"
        assert_takes_the_same_words(f"{name} {before['name']}", before, after, old["flags"])
    for flag, before in old["flags"].items():
        assert flag in new["flags"], f"{name} {flag} is gone"
        assert_takes_the_same_words(f"{name} {flag}", before, new["flags"][flag], old["flags"])
    known = [new["flags"][flag] for flag in old["flags"]]
    added = [each for each in new["flags"].values() if not any(each is other for other in known)]
    added += new["positionals"][len(old["positionals"]) :]
    assert not any(each["required"] for each in added), f"{name} has a new required argument"

    monkeypatch.setattr(sys, "argv", ["tf-summarizer", "--help"])
    resolve("tf_summarizer.__main__:main")()
    assert name in capsys.readouterr().out.replace("-", "_").split()


def as_lines(value, depth, indent=""):
    """JSON with a line for each thing that is pinned."""
    if not depth or not isinstance(value, dict) or not value:
        return json.dumps(value)
    lines = [f'{indent} "{name}": {as_lines(item, depth - 1, indent + " ")}' for name, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(as_lines(surface(), 3) + "\n")
