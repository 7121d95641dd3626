"""From a config's `model` section to its family's spec, task and engine."""

import dataclasses
import pkgutil
from typing import TYPE_CHECKING

from tf_summarizer.config import Config, Family
from tf_summarizer.config.families import BUILT_IN, FAMILIES
from tf_summarizer.errors import InputError
from tf_summarizer.families.causal_lm.spec import CausalLMSpec
from tf_summarizer.families.draft_refine.spec import DraftRefineSpec
from tf_summarizer.families.extractive.spec import ExtractiveSpec
from tf_summarizer.families.latent.spec import DialogSpec, VAESpec
from tf_summarizer.families.meta.spec import MetaSpec
from tf_summarizer.families.presumm.spec import PreSummSpec
from tf_summarizer.families.review.spec import ReviewSpec
from tf_summarizer.families.seq2seq.spec import Seq2SeqSpec
from tf_summarizer.families.spec import Spec
from tf_summarizer.inference.summarizer import Summarizer
from tf_summarizer.pretrained.description import Pretrained

if TYPE_CHECKING:
    from tf_summarizer.families.task import Task

# A task that is named as "module:Class" leaves TensorFlow unimported until a model is built.
_HERE = "tf_summarizer.families"
_REGISTERED: dict[str, tuple[type[Spec], "type[Task] | str"]] = {
    "Seq2Seq": (Seq2SeqSpec, f"{_HERE}.seq2seq.task:Seq2SeqTask"),
    "CausalLM": (CausalLMSpec, f"{_HERE}.causal_lm.task:CausalLMTask"),
    "DraftRefine": (DraftRefineSpec, f"{_HERE}.draft_refine.task:DraftRefineTask"),
    "Extractive": (ExtractiveSpec, f"{_HERE}.extractive.task:ExtractiveTask"),
    "PreSumm": (PreSummSpec, f"{_HERE}.presumm.task:PreSummTask"),
    "Meta": (MetaSpec, f"{_HERE}.meta.task:MetaTask"),
    "VAE": (VAESpec, f"{_HERE}.latent.vae:VAETask"),
    "Dialog": (DialogSpec, f"{_HERE}.latent.dialog:DialogTask"),
    "ReviewGenerator": (ReviewSpec, f"{_HERE}.review.task:ReviewTask"),
}
_ENGINES = {  # of those that do more than search
    "DraftRefine": f"{_HERE}.draft_refine.engine:DraftRefineEngine",
    "Extractive": f"{_HERE}.extractive.engine:ExtractiveEngine",
    "VAE": f"{_HERE}.latent.engine:LatentEngine",
    "Dialog": f"{_HERE}.latent.engine:DialogEngine",
    "ReviewGenerator": f"{_HERE}.review.engine:ReviewEngine",
}


def register_family(options: type[Family], task: "type[Task] | str", spec: type[Spec] = Spec) -> None:
    """Make a family known by the name of its `options` class, a frozen dataclass that extends `Family`."""
    is_family = isinstance(options, type) and issubclass(options, Family)
    if not is_family or not vars(options).get("__annotations__", {}).keys() <= {
        *(field.name for field in dataclasses.fields(options)),
        *vars(Family)["__annotations__"],
    }:
        raise InputError(
            "A family's options must extend tf_summarizer.config.Family, "
            "under @dataclass(frozen=True, kw_only=True)."
        )
    name = options.__name__
    if FAMILIES.get(name) in BUILT_IN:
        raise InputError(f"{name} is the name of a built-in family. Give your class another name.")
    FAMILIES[name], _REGISTERED[name] = options, (spec, task)


def spec_of(options: Family) -> Spec:
    name = type(options).__name__
    if name not in _REGISTERED:
        raise InputError(f"The family {name} is not registered. Call register_family({name}, ...) first.")
    return _REGISTERED[name][0](options)


def make_task(config: Config, pretrained: Pretrained) -> "Task":
    """For a settled config. Its weights are yet to be filled, by a warm start or from a checkpoint."""
    spec = spec_of(config.model)
    task = _REGISTERED[spec.name][1]
    task_class = pkgutil.resolve_name(task) if isinstance(task, str) else task
    return task_class(config, pretrained, spec)


def make_summarizer(task: "Task") -> Summarizer:
    """It writes with the task's weights, as they are at the time."""
    learner = task.for_evaluation().task
    name = _ENGINES.get(learner.spec.name, "tf_summarizer.inference.tensorflow_engine:TensorFlowEngine")
    return Summarizer(task.config, task.prompter, pkgutil.resolve_name(name)(learner), task.pretrained.stats)
