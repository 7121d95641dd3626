"""Putting a new model on its devices, and filling every weight of it from a warm start."""

import logging
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Config
from tf_summarizer.errors import InputError
from tf_summarizer.families.registry import make_task
from tf_summarizer.families.task import Task
from tf_summarizer.models import lora
from tf_summarizer.models.precision import storing_in_bfloat16
from tf_summarizer.models.roles import named_weights, published_weights, randomize, role_of
from tf_summarizer.models.weights import fit_rows, import_weights, with_new_tokens
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.runtime.hardware import compute_dtype
from tf_summarizer.runtime.placement import has_gpu
from tf_summarizer.training.devices import Devices

log = logging.getLogger("tf_summarizer")


def task_on_devices(config: Config, pretrained: Pretrained, devices: Devices) -> Task:
    # CPU kernels repeat exactly as they are. TensorFlow has no public way to turn this off again.
    if config.train.deterministic and has_gpu():
        tf.config.experimental.enable_op_determinism()
    if (
        config.train.precision == "float16"
        and not pretrained.is_random
        and pretrained.model_type.overflows_float16
    ):
        log.warning("%s overflows in float16 on long inputs. Use train.precision=bfloat16.", pretrained.label)
    with devices.strategy.scope():
        if config.model.lora_rank and compute_dtype(config.train.precision) == tf.bfloat16:
            return _with_bfloat16_base(config, pretrained)
        return make_task(config, pretrained)


def _with_bfloat16_base(config: Config, pretrained: Pretrained) -> Task:
    """Only a built model says which weights are frozen. So guess all but LoRA's, and build again if wrong."""
    with storing_in_bfloat16(lambda name: not {lora.DOWN, lora.UP} & set(name.split("."))):
        task = make_task(config, pretrained)
    narrow = [variable for variable in task.model.weights if variable.dtype == "bfloat16"]
    base = {variable.name for variable in narrow if role_of(variable).is_base}
    if len(base) == len(narrow):
        return task
    del task, narrow
    with storing_in_bfloat16(base.__contains__):
        return make_task(config, pretrained)


def initialize(task: Task, inherited: Mapping[str, np.ndarray] | None = None) -> None:
    """Each weight comes from an earlier run, from the published files, or else from the seed."""
    own, inherited = named_weights(task.model), inherited or {}
    is_whole = task.pretrained.trained and bool(inherited)
    for name in sorted(own.keys() ^ inherited.keys()):
        if name in inherited or (is_whole and not role_of(own[name]).is_adapter):
            raise InputError(
                f"The weight {name} is only in {'this model' if name in own else 'the earlier run'}. "
                "Use that run's model settings, or take less of it with train.init_part."
            )
    if not (task.backbones() or task.pretrained.is_random or is_whole):
        raise InputError(
            f"{task.spec.name} has no layer for the weights of {task.pretrained.label}, and would start at "
            "random. Set model.pretrained=none and a model.size."
        )
    filled = set(inherited)
    for layer, pretrained in task.backbones():
        variables = published_weights(layer)
        if not pretrained.is_random and any(variable.name not in inherited for variable in variables):
            import_weights(variables, layer.naming(), pretrained)
            filled |= {variable.name for variable in variables}
    randomize((variable for name, variable in own.items() if name not in filled), task.config.train.seed)
    spellers = {each.name: pretrained for layer, pretrained in task.backbones() for each in layer.weights}
    for name, saved in inherited.items():
        spelled_by = spellers.get(name, task.pretrained.writer)
        values = fit_rows(own[name], with_new_tokens(own[name], saved, spelled_by.new_tokens))
        if values.shape != tuple(own[name].shape):
            raise InputError(
                f"The weight {name} is {list(values.shape)} in the earlier run but "
                f"{list(own[name].shape)} in this model. Use that run's model settings."
            )
        own[name].assign(values)
    if not is_whole:
        task.derive_weights()
