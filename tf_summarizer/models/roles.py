"""What each weight is for. Layers declare it, so that nothing has to be read from a weight's name."""

import dataclasses
import re
import zlib
from collections.abc import Iterable
from typing import Any, Literal

import keras
import numpy as np

from tf_summarizer.errors import InputError

Kind = Literal["kernel", "table", "bias", "scale"]
Weights = dict[str, keras.Variable]  # by their keys in checkpoints


@dataclasses.dataclass(frozen=True)
class Role:
    kind: Kind | None = None  # None for a stock Keras layer's weight, which initializes itself
    group: str = "encoder"  # its name in `train.groups`
    is_norm: bool = False
    is_adapter: bool = False  # an adapter's or LoRA's
    is_base: bool = False  # frozen under adapters or LoRA, so a run stores it only once
    spread: float | None = None  # of its starting values, where its kind's does not suit
    is_published: bool = True  # false for what we add to a backbone, which its files cannot hold
    can_grow: bool = False  # a table that may have more rows than the one it is loaded from
    by_token: bool = False  # it has a row for each token of the vocabulary


def role_of(variable: keras.Variable) -> Role:
    return getattr(variable, "role", Role())


def declare(*parts: keras.Variable | keras.layers.Layer | None, **role: Any) -> None:
    """Set these fields of `Role` on each weight, or on all of a layer's."""
    for part in (part for part in parts if part is not None):
        for variable in part.weights if isinstance(part, keras.layers.Layer) else [part]:
            variable.role = dataclasses.replace(role_of(variable), **role)


def published_weights(backbone: keras.layers.Layer) -> list[keras.Variable]:
    return [variable for variable in backbone.weights if role_of(variable).is_published]


def freeze(variables: Iterable[keras.Variable]) -> None:
    """Freeze single weights. Freezing a whole layer would also freeze parts of it that must train."""
    for variable in variables:
        variable.trainable = False


def named_weights(model: keras.Model) -> Weights:
    """The model's weights by checkpoint key.

    Our layers give their weights full names. A stock Keras layer's weight is keyed by its path, such as
    `dense_0.kernel`. Keras numbers unnamed layers across the whole process, so they are renumbered within the
    model to keep the keys stable.
    """
    weights: Weights = {}
    siblings: dict[tuple[str, ...], list[str]] = {}
    for variable in model.weights:
        name = variable.name
        if role_of(variable).kind is None:
            path: list[str] = []
            for layer in variable.path.split("/")[:-1]:
                stem = re.sub(r"_\d+$", "", layer)
                seen = siblings.setdefault((*path, stem), [])
                seen += [] if layer in seen else [layer]
                path.append(f"{stem}_{seen.index(layer)}")
            name = ".".join([*path, name])
        if name in weights:
            raise InputError(
                f"Two weights are both {variable.path}, so a checkpoint could keep only one. "
                "Give their layers different names."
            )
        weights[name] = variable
    return weights


def trainable_groups(model: keras.Model) -> dict[str, Weights]:
    """The weights that train, by their optimizer group."""
    trainable, groups = set(map(id, model.trainable_weights)), dict[str, Weights]()
    for name, variable in named_weights(model).items():
        if id(variable) in trainable:
            groups.setdefault(role_of(variable).group, {})[name] = variable
    return groups


def randomize(variables: Iterable[keras.Variable], seed: int) -> None:
    """Give our layers' weights their starting values, which depend only on the seed and their names."""
    for variable in variables:
        role, shape = role_of(variable), tuple(variable.shape)
        if role.kind is not None:
            kernel = 0.01 if role.is_adapter else (1 / sum(shape)) ** 0.5
            spread = {"kernel": kernel, "table": 0.02, "bias": 0.0, "scale": 0.0}[role.kind]
            spread = spread if role.spread is None else role.spread
            random = np.random.default_rng([seed, zlib.crc32(variable.name.encode())])
            variable.assign(random.normal(float(role.kind == "scale"), spread, shape).astype(np.float32))
