"""One row for each architecture that we can load, by its `model_type` in config.json."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal[
    "encoder", "encoder_decoder", "decoder", "causal"
]  # only a "decoder" can be steered by a latent


@dataclass(frozen=True)
class ModelType:
    kind: Kind
    layer: str  # its class in `models/backbones/`, as "file:Class"
    learning_rate: float  # a peak rate that suits fine-tuning all of its published weights
    pad_token: int = 0  # where config.json names none
    positions_follow_padding: bool = False  # RoBERTa numbers positions from the padding id plus one
    starts_with_end: bool = False  # the decoder's first input is the end token
    overflows_float16: bool = False
    transformers_class: str | None = None  # what our export of it is loaded as


MODEL_TYPES = {
    "t5": ModelType(
        "encoder_decoder",
        "t5:T5",
        5e-4,
        overflows_float16=True,
        transformers_class="T5ForConditionalGeneration",
    ),
    "mt5": ModelType(
        "encoder_decoder",
        "t5:T5",
        5e-4,
        overflows_float16=True,
        transformers_class="MT5ForConditionalGeneration",
    ),
    "pegasus": ModelType(
        "encoder_decoder", "bart:Bart", 5e-5, transformers_class="PegasusForConditionalGeneration"
    ),
    "bart": ModelType(
        "encoder_decoder",
        "bart:Bart",
        5e-5,
        pad_token=1,
        starts_with_end=True,
        transformers_class="BartForConditionalGeneration",
    ),
    "bert": ModelType("encoder", "bert:Bert", 1e-4),
    "distilbert": ModelType("encoder", "bert:Bert", 1e-4),
    "roberta": ModelType("encoder", "bert:Bert", 1e-4, pad_token=1, positions_follow_padding=True),
    "xlm-roberta": ModelType("encoder", "bert:Bert", 1e-4, pad_token=1, positions_follow_padding=True),
    "gpt2": ModelType("decoder", "gpt2:Gpt2", 1e-4, transformers_class="GPT2LMHeadModel"),
    "llama": ModelType("causal", "llama:Llama", 5e-5, transformers_class="LlamaForCausalLM"),
    "qwen2": ModelType("causal", "llama:Llama", 5e-5, transformers_class="Qwen2ForCausalLM"),
}


def first_position(architecture: Mapping[str, Any]) -> int:
    """The row of an encoder's position table that its first token uses."""
    row = MODEL_TYPES[architecture["model_type"]]
    return architecture.get("pad_token_id", row.pad_token) + 1 if row.positions_follow_padding else 0
