"""A run's LoRA weights alone, as a folder that the PEFT library loads on the published model."""

import logging
from collections.abc import Collection
from pathlib import Path

import numpy as np

from tf_summarizer.config import Config
from tf_summarizer.errors import InputError
from tf_summarizer.exporting.huggingface import generation_files, write_folder
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.models.lora import SCALE, lora_pairs
from tf_summarizer.pretrained import peft
from tf_summarizer.pretrained.description import ALTERED
from tf_summarizer.pretrained.hub import name_and_revision

log = logging.getLogger("tf_summarizer")


def write_peft(task: GeneratingTask, config: Config, ours: Collection[str], out: Path) -> Path:
    pretrained, rank, naming = task.pretrained, task.options.lora_rank, task.model.naming()
    obstacles = {
        "was not trained with model.lora_rank alone": not rank or task.options.adapter_size,
        "did not start from a published model's own weights": pretrained.trained or pretrained.is_random,
        "has added tokens, or started from a PEFT folder": pretrained.architecture.get(ALTERED),
        "is a GPT-2, whose queries, keys and values are one layer in PEFT": naming.fused,
    }
    for cause in (cause for cause, holds in obstacles.items() if holds):
        raise InputError(f"A PEFT folder cannot hold this run, which {cause}. Use --format transformers.")
    tensors, layers = {}, []
    for kernel, down, up in lora_pairs(task.model.weights):
        layers.append(naming.prefix + naming.their_name(kernel).removesuffix(".weight"))
        for part, variable in (("A", down), ("B", up)):
            tensors[f"{peft.PREFIX}{layers[-1]}.lora_{part}.weight"] = np.ascontiguousarray(
                variable.numpy().T
            )
    name, revision = name_and_revision(pretrained.label)
    adapter = {
        "peft_type": "LORA",
        "task_type": "SEQ_2_SEQ_LM" if pretrained.model_type.kind == "encoder_decoder" else "CAUSAL_LM",
        "base_model_name_or_path": name,
        "revision": revision,
        "r": rank,
        "lora_alpha": int(SCALE * (rank or 0)),
        "target_modules": sorted({layer.rpartition(".")[2] for layer in layers}),
    }
    write_folder(out, {peft.CONFIG: adapter, **generation_files(task, config, ours)}, peft.WEIGHTS, tensors)
    log.info("PEFT does not read generation_config.json. Load it yourself, and pass it to generate.")
    return out
