"""From a config's `model` section to its family's spec and task."""

import dataclasses
import pkgutil
from typing import TYPE_CHECKING

from tf_summarizer.config import Config, Family
from tf_summarizer.config.families import FAMILIES
from tf_summarizer.errors import InputError
from tf_summarizer.families.spec import Spec
from tf_summarizer.pretrained.description import Pretrained

if TYPE_CHECKING:
    from tf_summarizer.families.task import Task

_REGISTERED: dict[str, tuple[type[Spec], "type[Task] | str"]] = {}


def register_family(options: type[Family], task: "type[Task] | str", spec: type[Spec] = Spec) -> None:
    """Make a family known by the name of its `options` class, a frozen dataclass that extends `Family`.

    `task` may be "module:Class", which leaves TensorFlow unimported until a model is built.
    """
    is_family = isinstance(options, type) and issubclass(options, Family)
    if not is_family or not vars(options).get("__annotations__", {}).keys() <= {
        *(field.name for field in dataclasses.fields(options)),
        *vars(Family)["__annotations__"],
    }:
        raise InputError(
            "A family's options must extend tf_summarizer.config.Family, "
            "under @dataclass(frozen=True, kw_only=True)."
        )
    FAMILIES.add(options)
    _REGISTERED[options.__name__] = spec, task


def spec_of(options: Family) -> Spec:
    name = type(options).__name__
    if name not in _REGISTERED:
        raise InputError(f"The family {name} is not registered. Call register_family({name}, ...) first.")
    return _REGISTERED[name][0](options)


def make_task(config: Config, pretrained: Pretrained) -> "Task":
    """A task whose weights are yet to be filled, by a warm start or from a checkpoint."""
    spec = spec_of(config.model)
    task = _REGISTERED[spec.name][1]
    task_class = pkgutil.resolve_name(task) if isinstance(task, str) else task
    return task_class(spec.resolve(config, pretrained), pretrained, spec)
