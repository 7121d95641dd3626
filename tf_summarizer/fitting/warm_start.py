"""Where a new run's architecture and first weights come from: published models, or parts of another run."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from tf_summarizer.config import Config
from tf_summarizer.config.changes import config_changes
from tf_summarizer.config.plain import flatten, from_stored, keys_marked, with_values
from tf_summarizer.data.corpus import COLUMN_KEYS
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.families.registry import spec_of
from tf_summarizer.families.spec import EarlierRun, Spec
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import export_notes

log = logging.getLogger("tf_summarizer")
_HOW_ASKED = (
    "model.prefix",
    "model.prompt",
    *(f"data.{key}" for key in COLUMN_KEYS),
    "data.max_",
    "data.long_",
    "decode.",
)


@dataclasses.dataclass(frozen=True)
class WarmStart:
    pretrained: Pretrained
    inherited: Callable[[], dict[str, np.ndarray]] = dict  # an earlier model's weights, by name
    trained_keys: Sequence[int] | np.ndarray = ()  # of the documents that it was trained on


def _read_part(run: Path, part: str, spec: Spec) -> dict[str, np.ndarray]:
    from tf_summarizer.training.checkpoints import load_arrays

    step, arrays = load_arrays(run, "best", RunDirectory(run).rescored())
    what = "weights" if part == "all" else part
    log.info("Starting from the %s of %s at its step %d, with a fresh optimizer.", what, run, step)
    return {name: array for name, array in arrays.items() if spec.inherits_weight(part, name)}


def earlier_run(config: Config) -> RunDirectory | None:
    if config.train.init_from is not None:
        return RunDirectory(config.train.init_from)
    if config.model.pretrained is not None and RunDirectory(config.model.pretrained).exists():
        return RunDirectory(config.model.pretrained)
    if config.train.init_part is not None:
        raise InputError("train.init_part needs a run to take that part from. Set train.init_from.")
    return None


def as_asked_before(config: Config) -> tuple[Config, dict[str, str]]:
    """A model that goes on training keeps how it was asked, where `config` is silent. With the reasons."""
    name = config.model.pretrained
    if (directory := earlier_run(config)) is not None:
        before, ours, label = directory.config(), directory.notes().ours(), directory.path
        options = spec_of(before.model).unwrapped(directory.backbone()).options
        if config.train.init_part or "all" not in spec_of(config.model).parts_from(spec_of(options)):
            return config, {}
        before = dataclasses.replace(before, model=options)
    elif name and Path(name).is_dir() and "config" in (notes := export_notes(name)):
        before, ours, label = from_stored(notes["config"], name), set(notes["chosen"]), Path(name)
    else:
        return config, {}
    given = flatten(config)
    values = {
        key: value
        for key, value in flatten(before).items()
        if key.startswith(_HOW_ASKED) and given.get(key, "") is None and value is not None and key not in ours
    }
    values.pop("decode.long_documents", None)  # it follows how the new run is trained
    shown = [key for key in values if not key.startswith("decode.")]
    return with_values(config, values), dict.fromkeys(shown, f"as in {label}")


def _say_what_differs(before: Config, after: Config, part: str) -> None:
    backbones = keys_marked(after, "backbone")
    replaced = [name for name, own in backbones.items() if own == part or part not in ("encoder", "decoder")]
    for change in config_changes(before, after):
        if change.name in replaced and after.train.init_from is not None:
            log.warning("The backbone comes from train.init_from, so %s is not used.", change.name)
        elif (
            part == "all"
            and change.name.startswith("model.")
            and change.name not in ("model.family", *replaced)
        ):
            log.info("This differs from the earlier run: %s", change)


def warm_start(config: Config, sample: Sequence[Record], records: Iterable[Record]) -> WarmStart:
    """`sample` is some of the training `records`."""
    directory, spec = earlier_run(config), spec_of(config.model)
    if directory is None:
        return WarmStart(spec.fitted_to_data(spec.backbone(sample), config, sample, records))
    before, theirs = directory.config(), directory.backbone()
    earlier = EarlierRun(str(directory.path), spec_of(before.model).unwrapped(theirs), theirs)
    parts = spec.parts_from(earlier.spec)
    part = config.train.init_part or (parts[0] if parts else None)
    if part is None or part not in parts:
        name = type(before.model).__name__
        raise InputError(
            f"{directory.path} is a {name} run, and has no {part or 'part'} that fits {spec.name}. "
            f"Use model={name}, or another run."
        )
    _say_what_differs(before, config, part)
    pretrained = spec.fitted_to_data(spec.inherit(part, earlier, config, sample), config, sample, records)
    return WarmStart(pretrained, lambda: _read_part(directory.path, part, spec), directory.trained_keys())
