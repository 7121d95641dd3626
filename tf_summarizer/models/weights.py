"""Strict import of Hugging Face safetensors: every variable is filled and every tensor accounted for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import ml_dtypes  # noqa: F401  (teaches NumPy to read bfloat16 files)
import numpy as np

from tf_summarizer.data.vocabulary import NewTokens
from tf_summarizer.errors import InputError
from tf_summarizer.models.roles import role_of
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import open_tensors
from tf_summarizer.pretrained.peft import PREFIX, WORD_TABLES

_FUSED = ("query", "key", "value")
_ALIKE, _UNRELATED = 0.8, 0.6  # their squares sum to 1, so a new row is about as long as an old one


@dataclass(frozen=True)
class Naming:
    """How a backbone's layers are named in Hugging Face files."""

    layers: Mapping[str, str]  # our layer's name to its Hugging Face name
    unused: str  # a regex for tensors that we do not load, such as other tasks' heads
    aliases: Mapping[str, Sequence[str]]  # a tensor, and the other names that a tied copy may go by
    grown: bool = False  # whether our position and segment tables may be longer than theirs
    fused: bool = False  # GPT-2: kernels are not transposed, and one holds queries, keys and values
    prefix: str = ""  # what transformers puts before the names of all but the output layer

    def their_name(self, variable: keras.Variable) -> str:
        layer, _, kind = variable.name.rpartition(".")
        return (
            self.layers.get(variable.name) or f"{self.layers[layer]}.{'bias' if kind == 'bias' else 'weight'}"
        )


def fit_rows(variable: keras.Variable, values: np.ndarray) -> np.ndarray:
    """A position or segment table, with copies of its last row added until it fills `variable`."""
    if not role_of(variable).can_grow or len(values) >= variable.shape[0]:
        return values
    return values[np.minimum(np.arange(variable.shape[0]), len(values) - 1)]


def with_new_tokens(variable: keras.Variable, values: np.ndarray, new_tokens: NewTokens) -> np.ndarray:
    """A table [V, D] or a bias [V], with a first row for each new token.

    A row is a mix of its lookalikes' and of an unrelated token's. Without the second, the model could hardly
    learn to tell "ź" from "z", since an update moves a row by a tiny share of its length. Both are taken
    relative to the table's mean, so that the new token starts no likelier than an ordinary one.
    """
    if not (role_of(variable).by_token and new_tokens):
        return values
    grown = np.zeros((max(len(values), max(new_tokens) + 1), *values.shape[1:]), np.float32)
    grown[: len(values)] = values
    centre = values.mean(0)
    for token, lookalikes in new_tokens.items():
        unrelated = values[np.random.default_rng(token).integers(min(new_tokens.keys() | {len(values)}))]
        grown[token] = (
            centre + _ALIKE * (values[lookalikes].mean(0) - centre) + _UNRELATED * (unrelated - centre)
        )
    return grown


def _canonical(name: str) -> str:
    name = re.sub(r"^(model|bert|roberta|distilbert)\.|^transformer\.(?!layer)", "", name)
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))


class _PeftUpdates:
    """What a PEFT folder adds to its base model's kernels, if the model came from one."""

    def __init__(self, pretrained: Pretrained) -> None:
        self._adapter, self._label = pretrained.adapter, pretrained.label
        tensors = {} if self._adapter is None else open_tensors([self._adapter.file], self._label)
        self._stored = {_canonical(name.removeprefix(PREFIX)): (file, name) for name, file in tensors.items()}
        self._unused = set(self._stored)

    def saved_modules(self) -> dict[str, tuple[Any, str]]:
        """The whole tensors that it holds in place of its base's."""
        names = [name for name in self._stored if ".lora_" not in name]
        self._unused -= set(names)
        return {name.replace(".base_layer", ""): self._stored[name] for name in names}

    def added_to(self, values: np.ndarray, name: str, is_transposed: bool) -> np.ndarray:
        names = [name.replace(".weight", f".lora_{part}.weight") for part in "AB"]
        if self._adapter is None or name in names or not all(each in self._stored for each in names):
            return values
        down, up = (
            file.get_tensor(own).astype(np.float32) for file, own in map(self._stored.__getitem__, names)
        )
        update = self._adapter.scale(len(down)) * (up @ down)
        update = update.T if is_transposed else update
        if update.shape != values.shape:
            raise InputError(
                f"{self._label} does not fit {name} of {self._adapter.base}. Name its true base model."
            )
        self._unused -= set(names)
        return values + update

    def check_all_used(self) -> None:
        if self._unused:
            raise InputError(
                f"{self._label} has {min(self._unused)}, which is no LoRA of a linear layer that we load. "
                "In PEFT, call merge_and_unload, and save that model."
            )


def import_weights(variables: list[keras.Variable], naming: Naming, pretrained: Pretrained) -> None:
    files, label = pretrained.weight_files, pretrained.label
    stored = {_canonical(name): (file, name) for name, file in open_tensors(files, label).items()}
    accounted = {alias for aliases in naming.aliases.values() for alias in aliases}
    updates = _PeftUpdates(pretrained)
    if saved := updates.saved_modules():
        words = next((stored[name] for name in ("shared.weight", *WORD_TABLES) if name in stored), None)
        is_untied = any(name.endswith(WORD_TABLES) for name in saved)
        stored = ({"lm_head.weight": words} if words and is_untied else {}) | stored | saved
    for variable in variables:
        layer, kind = variable.name.rpartition(".")[0], str(role_of(variable).kind)
        wanted = naming.their_name(variable)
        found = next((name for name in (wanted, *naming.aliases.get(wanted, ())) if name in stored), None)
        if found is None:
            if re.search(naming.unused, wanted):
                continue  # optional, and zero when absent
            raise InputError(
                f"{label} has no tensor {wanted}, which its config calls for. Use a complete model."
            )
        file, name = stored[found]
        values = file.get_tensor(name).astype(np.float32, copy=False)
        for alias in (each for each in naming.aliases.get(wanted, ()) if each in stored and each != found):
            if not np.array_equal(stored[alias][0].get_tensor(stored[alias][1]).astype(np.float32), values):
                raise InputError(
                    f"{label} has its own {alias}, where we can only share {found}. Choose a model whose "
                    "embeddings are tied."
                )
        values = updates.added_to(values, found, naming.fused)
        if not naming.fused:
            values = {"kernel": values.T, "bias": values.ravel()}.get(kind, values)
        elif (part := layer.rpartition(".")[2]) in _FUSED:
            values = np.array_split(values, 3, -1)[_FUSED.index(part)]
        values = with_new_tokens(variable, values, pretrained.new_tokens)
        if naming.grown:
            values = fit_rows(variable, values)
        if values.shape != tuple(variable.shape):
            raise InputError(
                f"{label}: {name} has shape {values.shape} but config.json implies {tuple(variable.shape)}. "
                "Use the config that came with these weights."
            )
        variable.assign(values)
        accounted.add(found)
    updates.check_all_used()
    extra = sorted(name for name in stored.keys() - accounted if not re.search(naming.unused, name))
    if extra:
        raise InputError(
            f"{label} holds {len(extra)} tensors that its config has no place for, such as {extra[0]}. "
            "Use the config that came with these weights."
        )
