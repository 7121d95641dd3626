"""The export formats, and which families each can hold."""

import dataclasses
import importlib
import logging
import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, cast

from tf_summarizer.errors import InputError
from tf_summarizer.inference.summarizer import Summarizer

if TYPE_CHECKING:
    from tf_summarizer.families.generation import GeneratingTask
    from tf_summarizer.families.task import Task

log = logging.getLogger("tf_summarizer")
_LIMITS = {
    "savedmodel": "A SavedModel cannot hold {family}.",
    "transformers": "transformers has no model like {family}; only Seq2Seq and CausalLM export to it.",
    "peft": "A PEFT folder holds the LoRA of a Seq2Seq or a CausalLM, and not of {family}.",
    "ctranslate2": "CTranslate2 has no model like {family}; only Seq2Seq and CausalLM export to it.",
    "gguf": "llama.cpp and Ollama run a CausalLM, and not {family}.",
}
FORMATS = tuple(_LIMITS)


def _need_tensorflow_text() -> None:
    try:
        importlib.import_module("tensorflow_text")
    except Exception as error:  # a mismatched build fails in the dynamic loader, in several ways
        fix = "Install the tensorflow-text that matches your TensorFlow; Windows has none"
        if os.environ.get("TF_USE_LEGACY_KERAS", "").lower() in ("1", "true"):
            fix = "Unset TF_USE_LEGACY_KERAS, or install tf-keras"
        raise InputError(
            f"A SavedModel needs tensorflow-text, which cannot be imported ({type(error).__name__}). {fix}."
        ) from error


def export(
    task: "Task", summarizer: Summarizer, kind: str, out: Path, ours: Collection[str], bits: int | None = None
) -> Path:
    """Returns the model's folder or file. `ours` are the keys that training chose from its data."""
    if kind not in FORMATS:
        raise InputError(f"There is no export format '{kind}'. Choose from: {', '.join(FORMATS)}.")
    if bits is not None and (kind != "gguf" or bits not in (16, 8)):
        raise InputError("Only the gguf format takes a number of bits, which is 16 or 8. Leave it out.")
    task = task.for_evaluation().task
    config = dataclasses.replace(summarizer.config, model=task.options)
    if kind not in task.spec.exports:
        other = f"Try --format {task.spec.exports[0]}." if task.spec.exports else "Use load_run in Python."
        if kind == "gguf" and "ctranslate2" in task.spec.exports:
            other = "For a small and quick model, use --format ctranslate2, which is int8."
        raise InputError(f"{_LIMITS[kind].format(family=task.spec.name)} {other}")
    if summarizer.stats.reads_digits and kind != "ctranslate2":
        log.warning(
            'This model learned to read "59" for "fifty nine", and only this package changes them for it. '
            "Elsewhere, write a document's spoken numbers as digits first, or it may get them wrong."
        )
    if config.decode.correct_age_and_sex and kind != "ctranslate2":
        log.warning(
            "Only this package corrects a speaker's age and sex. Elsewhere the model's guesses stand."
        )
    if kind == "transformers":
        from tf_summarizer.exporting.huggingface import write_huggingface

        return write_huggingface(cast("GeneratingTask", task), config, ours, out)
    if kind == "peft":
        from tf_summarizer.exporting.peft import write_peft

        return write_peft(cast("GeneratingTask", task), config, ours, out)
    if kind == "ctranslate2":
        from tf_summarizer.exporting.int8 import write_int8

        return write_int8(cast("GeneratingTask", task), config, out)
    if kind == "gguf":
        from tf_summarizer.exporting.gguf import write_gguf

        return write_gguf(cast("GeneratingTask", task), config, out, bits or 16)
    _need_tensorflow_text()
    from tf_summarizer.exporting.savedmodel import write_savedmodel

    return write_savedmodel(task, summarizer, out)
