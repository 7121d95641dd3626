"""Which of a published model's generation settings we follow, and a warning for each of the others."""

import logging
from collections.abc import Mapping
from typing import Any

log = logging.getLogger("tf_summarizer")

_SEARCH = (
    *("num_beams", "min_length", "max_length", "min_new_tokens", "max_new_tokens", "length_penalty"),
    *("early_stopping", "no_repeat_ngram_size", "do_sample", "temperature", "top_k", "top_p"),
)
_FOLLOWED = (
    *("decoder_start_token_id", "eos_token_id", "forced_bos_token_id", "forced_eos_token_id", "prefix"),
    *(*_SEARCH, "suppress_tokens"),
)
# These cannot change the text.
_HARMLESS = (
    *("bos_token_id", "pad_token_id", "transformers_version", "use_cache", "cache_implementation"),
    *("return_dict_in_generate", "low_memory", "disable_compile"),
)
_NEUTRAL_AT_ONE = (
    *("repetition_penalty", "encoder_repetition_penalty", "typical_p", "num_beam_groups"),
    *("num_return_sequences", "guidance_scale"),
)
# An older model keeps its settings in config.json, among all its other keys.
_ALSO_IN_CONFIG = (*_NEUTRAL_AT_ONE, "encoder_no_repeat_ngram_size", "bad_words_ids", "begin_suppress_tokens")


def generation_settings(architecture: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """`own` is generation_config.json. T5's settings for summaries count only where that sets no search."""
    for_summaries = (architecture.get("task_specific_params") or {}).get("summarization", {})
    if any(own.get(name) is not None for name in _SEARCH):
        for_summaries = {"prefix": for_summaries.get("prefix")}
    in_config = {name: architecture.get(name) for name in (*_FOLLOWED, *_ALSO_IN_CONFIG)}
    layers = (in_config, for_summaries, own)
    merged = {name: value for layer in layers for name, value in layer.items() if value is not None}
    # bart-large-cnn's config has a lone space here, which transformers' `generate` never adds.
    if not merged.get("prefix", "").strip():
        merged.pop("prefix", None)
    for name, value in merged.items():
        is_neutral = value == 1 if name in _NEUTRAL_AT_ONE else not value
        if not (is_neutral or name in (*_FOLLOWED, *_HARMLESS) or name.startswith(("_", "output_"))):
            log.warning("The model's generation setting %s is not supported, and is left out.", name)
    return {name: merged[name] for name in _FOLLOWED if name in merged}


def published_decoding(own: Mapping[str, Any]) -> dict[str, Any]:
    """The `decode` keys that mean what these generation settings mean in transformers."""
    defaults: dict[str, Any] = {
        name: own[name] for name in ("length_penalty", "no_repeat_ngram_size") if name in own
    }
    defaults["beam_size"] = own.get("num_beams", 1)
    defaults["beam_stop"] = {True: "full", False: "likely", "never": "exact"}[
        own.get("early_stopping", False)
    ]
    for bound in ("min", "max"):
        # Their lengths count the start marker; ours count new tokens.
        if f"{bound}_new_tokens" in own or f"{bound}_length" in own:
            defaults[f"{bound}_length"] = own.get(
                f"{bound}_new_tokens", max(own.get(f"{bound}_length", 0) - 1, 0)
            )
    if own.get("do_sample"):
        defaults |= {
            name: own.get(name, usual) for name, usual in (("temperature", 1), ("top_k", 50), ("top_p", 1))
        }
    return defaults
