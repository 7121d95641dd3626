"""Filling a task's weights from a run's checkpoint, or from a published model."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tf_summarizer.config import Config, Data, Decode
from tf_summarizer.config.changes import check_same_shape
from tf_summarizer.config.families import FAMILIES
from tf_summarizer.config.overrides import override
from tf_summarizer.errors import InputError
from tf_summarizer.families.registry import make_task, spec_of
from tf_summarizer.fitting.data_settings import above_minimum
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import kind_of
from tf_summarizer.runtime.startup import start_tensorflow

if TYPE_CHECKING:
    from tf_summarizer.families.task import Task


def with_room(decode: Decode, directory: RunDirectory | None, pretrained: Pretrained) -> Decode:
    """Raise a `max_length` that the run chose, if the user now asks for a longer `min_length`."""
    is_ours = directory is not None and directory.notes().is_ours("decode.max_length")
    return above_minimum(decode, pretrained) if is_ours else decode


def open_checkpoint(
    directory: RunDirectory, checkpoint: str | int = "best", overrides: Sequence[str] = ()
) -> tuple["Task", int]:
    """The task, and the step of its weights."""
    config, pretrained = override(directory.config(), overrides), directory.backbone()
    check_same_shape(directory.config().model, config.model, str(directory.path))
    if config.decode.max_length == directory.config().decode.max_length:
        config = dataclasses.replace(config, decode=with_room(config.decode, directory, pretrained))
    start_tensorflow()
    from tf_summarizer.decoding.ranking import Ranker
    from tf_summarizer.models.roles import named_weights
    from tf_summarizer.training.checkpoints import load_weights

    with directory.using_assets():
        task = make_task(config, pretrained)
    if (ranker := directory.notes().ranker) is not None:
        task.use_ranker(Ranker(**ranker))
    return task, load_weights(directory.path, checkpoint, named_weights(task.model), directory.rescored())


def published_config(name: str) -> Config:
    """The family that suits this model, with its defaults."""
    family = "CausalLM" if kind_of(name) in ("causal", "decoder") else "Seq2Seq"
    return Config(model=FAMILIES[family](pretrained=name))


def open_published(name: str, overrides: Sequence[str] = ()) -> "Task":
    config = published_config(name)
    spec, wanted = spec_of(config.model), override(config, overrides).model
    if (spec_of(wanted).name, wanted.pretrained) != (spec.name, name):
        raise InputError(
            f"{name} is no run, and only a model that already writes works without training. Leave model and "
            "model.pretrained unset, or train first."
        )
    pretrained = spec.backbone(config)
    limit = spec.longest_source(pretrained)
    data = Data(max_source_length=limit, max_target_length=min(limit, config.data.max_target_length))
    start_tensorflow()
    from tf_summarizer.fitting.first_weights import initialize

    task = make_task(override(dataclasses.replace(config, data=data), overrides), pretrained)
    initialize(task)
    return task
