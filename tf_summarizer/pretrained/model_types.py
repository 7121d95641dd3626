"""One row for each architecture that we can load, by its `model_type` in config.json."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

# Both of the last two are language models, but only a "decoder" can be steered by a latent.
Kind = Literal["encoder", "encoder_decoder", "decoder", "causal"]


@dataclass(frozen=True)
class ModelType:
    kind: Kind
    backbone: str  # its file in `models/backbones/`
    learning_rate: float  # a peak rate that suits fine-tuning all of its published weights
    transformers_class: str | None = None  # what our export of it is loaded as
    pad_token: int = 0  # where config.json names none
    positions_follow_padding: bool = False  # RoBERTa numbers positions from the padding id plus one
    starts_with_end: bool = False  # the decoder's first input is the end token
    overflows_float16: bool = False


MODEL_TYPES = {
    "t5": ModelType("encoder_decoder", "t5", 5e-4, "T5ForConditionalGeneration", overflows_float16=True),
    "mt5": ModelType("encoder_decoder", "t5", 5e-4, "MT5ForConditionalGeneration", overflows_float16=True),
    "pegasus": ModelType("encoder_decoder", "bart", 5e-5, "PegasusForConditionalGeneration"),
    "bart": ModelType(
        "encoder_decoder", "bart", 5e-5, "BartForConditionalGeneration", pad_token=1, starts_with_end=True
    ),
    "bert": ModelType("encoder", "bert", 1e-4),
    "distilbert": ModelType("encoder", "bert", 1e-4),
    "roberta": ModelType("encoder", "bert", 1e-4, pad_token=1, positions_follow_padding=True),
    "xlm-roberta": ModelType("encoder", "bert", 1e-4, pad_token=1, positions_follow_padding=True),
    "gpt2": ModelType("decoder", "gpt2", 1e-4, "GPT2LMHeadModel"),
    "llama": ModelType("causal", "llama", 5e-5, "LlamaForCausalLM"),
    "qwen2": ModelType("causal", "llama", 5e-5, "Qwen2ForCausalLM"),
    "qwen3": ModelType("causal", "llama", 5e-5, "Qwen3ForCausalLM"),
    "smollm3": ModelType("causal", "llama", 5e-5, "SmolLM3ForCausalLM"),
    "gemma3_text": ModelType("causal", "llama", 5e-5, "Gemma3ForCausalLM", overflows_float16=True),
}


def first_position(architecture: Mapping[str, Any]) -> int:
    """The row of an encoder's position table that its first token uses."""
    row = MODEL_TYPES[architecture["model_type"]]
    return architecture.get("pad_token_id", row.pad_token) + 1 if row.positions_follow_padding else 0
