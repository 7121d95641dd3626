"""A LoRA folder that the PEFT library wrote. Its update is added to the base model's weights as they load."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tf_summarizer.errors import InputError

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
PREFIX = "base_model.model."  # before each tensor's name
WORD_TABLES = ("lm_head.weight", "embed_tokens.weight", "wte.weight")
_UNSUPPORTED = (
    *("use_dora", "use_qalora", "lora_bias", "alpha_pattern", "trainable_token_indices"),
    *("layer_replication", "target_parameters", "alora_invocation_tokens", "loftq_config"),
)
_STARTS_THAT_KEEP_THE_BASE = (True, False, "gaussian", "eva", "orthogonal")


@dataclasses.dataclass(frozen=True)
class PeftAdapter:
    base: str
    file: Path
    alpha: float
    is_rank_stabilized: bool

    @classmethod
    def of(cls, config: Mapping[str, Any], folder: Path, label: str) -> "PeftAdapter":
        odd = [name for name in _UNSUPPORTED if config.get(name)]
        odd += ["peft_type"] * (config.get("peft_type") != "LORA")
        odd += ["init_lora_weights"] * (
            config.get("init_lora_weights", True) not in _STARTS_THAT_KEEP_THE_BASE
        )
        if odd:
            raise InputError(
                f"{label} has {odd[0]}={config.get(odd[0])}, and only plain LoRA is read. In PEFT, call "
                "merge_and_unload, and save that model."
            )
        if not (base := config.get("base_model_name_or_path")):
            raise InputError(f"{label} names no base model. Set base_model_name_or_path in its {CONFIG}.")
        if not (folder / WEIGHTS).exists():
            raise InputError(
                f"{label} has no {WEIGHTS}, and pickles are never loaded. Save it again in PEFT."
            )
        base += f"@{config['revision']}" if config.get("revision") else ""
        return cls(base, folder / WEIGHTS, config.get("lora_alpha", 8), bool(config.get("use_rslora")))

    def scale(self, rank: int) -> float:
        return self.alpha / (rank**0.5 if self.is_rank_stabilized else rank)
