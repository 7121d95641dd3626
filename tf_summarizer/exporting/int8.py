"""A model in int8 for CTranslate2, filled from our own weights, so that no PyTorch is needed."""

import dataclasses
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Config
from tf_summarizer.errors import InputError
from tf_summarizer.exporting.notes import stored_config
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.inference import ctranslate2_engine
from tf_summarizer.models.layers import sinusoids
from tf_summarizer.models.lora import merged_kernels
from tf_summarizer.runtime.storage import new_folder

log = logging.getLogger("tf_summarizer")
_ACTIVATIONS = {
    "relu": "RELU",
    "gelu": "GELU",
    "silu": "SWISH",
    "swish": "SWISH",
}  # the rest are GELU's tanh form


class _Filler:
    """Copies our layers into CTranslate2's description of the same ones."""

    def __init__(self, model: Any) -> None:
        self._merged = merged_kernels(model.weights)
        self.specs = ctranslate2_engine.ctranslate2().specs

    def options(self, block_config: Any) -> dict[str, Any]:
        return {
            "num_heads": block_config.heads,
            "pre_norm": block_config.pre_norm,
            "activation": self.specs.Activation[_ACTIVATIONS.get(block_config.activation, "GELUTanh")],
            "ffn_glu": block_config.gated,
            "rms_norm": block_config.norm == "rms",
        }

    def linear(self, spec: Any, *layers: Any) -> None:
        kernels = [self._merged.get(layer.kernel.name, layer.kernel).numpy() for layer in layers]
        spec.weight = np.ascontiguousarray(np.concatenate(kernels, 1).T)
        if layers[0].bias is not None:
            spec.bias = np.concatenate([layer.bias.numpy() for layer in layers])

    def norm(self, spec: Any, layer: Any) -> None:
        spec.gamma = layer.scale.numpy()
        if layer.bias is not None:
            spec.beta = layer.bias.numpy()

    def stack(self, spec: Any, stack: Any) -> None:
        for own, block in zip(spec.layer, stack.blocks, strict=True):
            attention = block.attention
            parts = [
                (
                    own.self_attention,
                    attention,
                    block.attention_norm,
                    [[attention.query, attention.key, attention.value]],
                )
            ]
            if cross := getattr(block, "cross", None):
                parts.append(
                    (own.attention, cross, block.cross_norm, [[cross.query], [cross.key, cross.value]])
                )
            for part, layer, norm, inputs in parts:
                for linear, layers in zip(part.linear, [*inputs, [layer.out]], strict=True):
                    self.linear(linear, *layers)
                self.norm(part.layer_norm, norm)
                if not stack.block_config.scale_scores:
                    part.queries_scale = 1.0
            self.norm(own.ffn.layer_norm, block.feed_norm)
            self.linear(own.ffn.linear_0, block.up)
            self.linear(own.ffn.linear_1, block.down)
            if block.gain is not None:
                self.linear(own.ffn.linear_0_noact, block.gain)
        if stack.final_norm is not None:
            self.norm(spec.layer_norm, stack.final_norm)

    def words(self, spec: Any, model: Any) -> None:
        table = spec.embeddings[0] if isinstance(spec.embeddings, list) else spec.embeddings
        table.weight, spec.scale_embeddings = (
            model.words.table.numpy(),
            getattr(model, "word_scale", None) or False,
        )
        if hasattr(spec, "projection"):
            spec.projection.weight = (model.words if model.head is None else model.head).table.numpy()


def _encoder_decoder(model: Any, kind: str) -> Any:
    fill, is_t5 = _Filler(model), kind in ("t5", "mt5")
    block_config = model.decoder.block_config
    if model.encoder.block_config.heads != block_config.heads:
        raise InputError(
            "CTranslate2 needs as many heads in the encoder as in the decoder. Use --format savedmodel."
        )
    spec = fill.specs.TransformerSpec.from_config(
        (len(model.encoder.blocks), len(model.decoder.blocks)),
        **fill.options(block_config),
        relative_attention_bias=is_t5,
        layernorm_embedding=kind == "bart",
    )
    for side in ("encoder", "decoder"):
        own = getattr(spec, side)
        fill.stack(own, getattr(model, side))
        fill.words(own, model)
        if is_t5:
            for layer in own.layer:
                layer.self_attention.relative_attention_bias = getattr(
                    model, f"{side}_distances"
                ).table.numpy()
                layer.self_attention.relative_attention_max_distance = np.int32(model.reach)
        elif kind == "bart":
            inputs = getattr(model, f"{side}_inputs")
            own.position_encodings.encodings = inputs.table.table.numpy()[-model.max_length :]
            fill.norm(own.layernorm_embedding, inputs.norm)
        else:
            waves = sinusoids(tf.range(model.max_length), block_config.width).numpy()
            own.position_encodings.encodings = np.concatenate([waves[:, 0::2], waves[:, 1::2]], 1)
    if not is_t5:
        spec.decoder.projection.bias = model.output_bias.numpy()
    elif model.scaled:
        spec.decoder.scale_outputs = block_config.width**-0.5
    spec.config.layer_norm_epsilon = block_config.epsilon
    return spec


def _language_model(model: Any, kind: str) -> Any:
    if kind not in ("gpt2", "llama", "qwen2"):
        raise InputError(f"Our CTranslate2 export has no place for a {kind}. Use --format transformers.")
    fill, decoder = _Filler(model), model.decoder
    block_config, rotary = decoder.block_config, dict[str, Any]()
    if kind != "gpt2":
        pairs = np.arange(len(decoder.rates))
        base = float(decoder.rates[1] ** -len(pairs))
        if decoder.gain != 1 or not np.allclose(decoder.rates, base ** (-pairs / len(pairs)), atol=0):
            raise InputError(
                "Our CTranslate2 export has no scaled rotary positions. Use --format transformers."
            )
        rotary = {"rotary_dim": 0, "rotary_interleave": False, "rotary_base": base}
        rotary |= {"num_heads_kv": block_config.key_value_heads, "head_dim": block_config.head_width}
    spec = fill.specs.TransformerDecoderModelSpec.from_config(
        len(decoder.stack.blocks), **fill.options(block_config), **rotary
    )
    fill.stack(spec.decoder, decoder.stack)
    fill.words(spec.decoder, decoder)
    if kind == "gpt2":
        spec.decoder.position_encodings.encodings = decoder.positions.table.numpy()
    spec.config.layer_norm_epsilon = block_config.epsilon
    return spec


def _settings(config: Config, is_causal: bool) -> dict[str, Any]:
    decode = config.decode
    if decode.candidates > 1:
        log.warning("CTranslate2 has no ranker, so it gives the first draft.")
    decode = dataclasses.replace(decode.unranked(), xla=False, precision="float32")
    if is_causal and decode.no_repeat_ngram_size:
        log.warning("CTranslate2 would ban the prompt's phrases too, so no_repeat_ngram_size is left out.")
        decode = dataclasses.replace(decode, no_repeat_ngram_size=0)
    ctranslate2_engine.check_decode(decode, is_causal)
    config = dataclasses.replace(
        config,
        decode=decode,
        # Their models need TensorFlow.
        monitor=dataclasses.replace(
            config.monitor, weights={"rouge": 1.0}, bertscore_model=None, faithfulness_model=None
        ),
    )
    return {"config": stored_config(config)}


def write_int8(task: GeneratingTask, config: Config, out: Path, quantization: str | None = "int8") -> Path:
    """LoRA is merged into the weights."""
    if task.options.adapter_size:
        raise InputError(
            "CTranslate2 has no place for adapters. Use --format savedmodel, or train with LoRA."
        )
    pretrained = task.pretrained
    is_causal = pretrained.is_causal
    settings = _settings(config, is_causal)
    spec = (_language_model if is_causal else _encoder_decoder)(
        task.model, pretrained.architecture["model_type"]
    )
    pieces, special = ctranslate2_engine.vocabulary(pretrained), task.special_tokens
    spec.config.bos_token, spec.config.eos_token = pieces[special.start], pieces[special.end]
    spec.config.unk_token = pieces[special.end if task.tokenizer.unknown is None else task.tokenizer.unknown]
    if is_causal:
        spec.register_vocabulary(pieces)
    else:
        spec.config.decoder_start_token = pieces[special.start]
        spec.register_source_vocabulary(pieces)
        spec.register_target_vocabulary(pieces)
    spec.validate()
    spec.optimize(quantization)
    with new_folder(out) as folder:
        spec.save(str(folder))
        pretrained.save(folder / ctranslate2_engine.TOKENIZER)
        (folder / ctranslate2_engine.SETTINGS).write_text(json.dumps(settings, indent=1))
    return out
