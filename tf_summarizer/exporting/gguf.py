"""A language model as one GGUF file for llama.cpp, with a Modelfile for Ollama beside it."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from tf_summarizer.config import Config
from tf_summarizer.config.summarizers import DOCUMENT
from tf_summarizer.errors import InputError
from tf_summarizer.exporting.gguf_tokenizer import add_tokenizer, around_message, chat_template
from tf_summarizer.exporting.huggingface import published_tensors
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.models.backbones.llama import with_defaults
from tf_summarizer.models.rotary import FULL, SLIDING, rotary_rates, rotary_settings
from tf_summarizer.runtime.extras import import_extra
from tf_summarizer.runtime.storage import local_path, staging

log = logging.getLogger("tf_summarizer")
_ARCHITECTURES = {"gemma3_text": "gemma3"}  # llama.cpp's names, where they are not transformers'
_ADJACENT_PAIRS = ("llama", "smollm3")  # it rotates neighbours in these, where transformers rotates halves
_Q8_BLOCK = 32


def _add_shape(writer: Any, task: GeneratingTask, architecture: dict[str, Any], kind: str) -> None:
    stack = task.model.decoder.stack
    block = stack.block_config
    writer.add_context_length(task.pretrained.max_length)
    writer.add_embedding_length(block.width)
    writer.add_block_count(len(stack.blocks))
    writer.add_feed_forward_length(block.feed_forward)
    writer.add_head_count(block.heads)
    if kind == "gpt2":
        writer.add_layer_norm_eps(block.epsilon)
        return
    writer.add_layer_norm_rms_eps(block.epsilon)
    writer.add_head_count_kv(block.key_value_heads or block.heads)
    writer.add_key_length(block.head_width)
    writer.add_value_length(block.head_width)
    writer.add_rope_dimension_count(block.head_width)
    rotary = rotary_settings(architecture, FULL)
    writer.add_rope_freq_base(base := float(rotary["rope_theta"]))
    scaling = rotary.get("rope_type", rotary.get("type", "default"))
    if scaling == "linear":
        writer.add_string(f"{kind}.rope.scaling.type", "linear")
        writer.add_rope_scaling_factor(rotary["factor"])
    elif scaling == "llama3" and kind == "llama":
        rates, _ = rotary_rates(architecture, block.head_width, FULL)
        writer.add_tensor(
            "rope_freqs.weight", (base ** (-np.arange(len(rates)) / len(rates)) / rates).astype(np.float32)
        )
    elif scaling != "default":
        raise InputError(f"Our GGUF export has no '{scaling}' rotary positions. Use --format transformers.")
    if kind == "gemma3":
        writer.add_sliding_window(architecture["sliding_window"])
        writer.add_rope_freq_base_swa(float(rotary_settings(architecture, SLIDING)["rope_theta"]))


def _check_layers(architecture: dict[str, Any], kind: str, head_width: int | None) -> None:
    """llama.cpp assumes each architecture's published pattern of layers."""
    layers = range(1, architecture.get("num_hidden_layers", 0) + 1)
    usual = {
        "layer_types": [SLIDING if kind == "gemma3" and layer % 6 else FULL for layer in layers],
        "no_rope_layers": [int(layer % 4 > 0) for layer in layers],
        "sliding_window_pattern": 6,
        "query_pre_attn_scalar": head_width if len(layers) != 62 else 168,  # the largest Gemma 3 has its own
        "no_rope_layer_interval": 4,
    }
    for name, value in usual.items():
        if architecture.get(name) not in (None, value):
            raise InputError(f"llama.cpp would not follow this model's {name}. Use --format transformers.")


def _as_llama_cpp_has_it(name: str, values: np.ndarray, kind: str, head_width: int | None) -> np.ndarray:
    if kind == "gpt2" and ".h." in name and values.ndim == 2:
        return values.T
    if kind == "gemma3" and name.endswith("norm.weight"):
        return values + 1
    if kind in _ADJACENT_PAIRS and (".q_proj." in name or ".k_proj." in name):
        halves = values.reshape(-1, 2, (head_width or 0) // 2, *values.shape[1:])
        return halves.swapaxes(1, 2).reshape(values.shape)
    return values


def _write(task: GeneratingTask, file: Path, bits: int) -> None:
    gguf, architecture = import_extra("gguf", "gguf"), with_defaults(task.pretrained.architecture)
    kind = _ARCHITECTURES.get(architecture["model_type"], architecture["model_type"])
    stack, tokenizer, special = task.model.decoder.stack, task.tokenizer, task.special_tokens
    _check_layers(architecture, kind, stack.block_config.head_width)
    writer = gguf.GGUFWriter(file, kind)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16 if bits == 16 else gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_string("tf_summarizer.prompt", task.prompter.template)
    _add_shape(writer, task, architecture, kind)
    add_tokenizer(writer, gguf.TokenType, tokenizer, task.vocabulary)
    writer.add_chat_template(chat_template(tokenizer))
    writer.add_bos_token_id(next(iter(tokenizer.opening), architecture.get("bos_token_id", special.end) or 0))
    writer.add_add_bos_token(bool(tokenizer.opening))
    writer.add_add_eos_token(False)
    for add, end in zip(
        (writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id),
        special.ends,
        strict=False,
    ):
        add(end)
    numbered = {name: number for number, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(numbered[kind], len(stack.blocks))
    for name, own in published_tensors(task):
        values = np.ascontiguousarray(
            _as_llama_cpp_has_it(name, own.astype(np.float32), kind, stack.block_config.head_width)
        )
        stored = gguf.GGMLQuantizationType.F32
        if values.ndim == 2 and not name.endswith("wpe.weight"):
            is_q8 = bits == 8 and values.shape[1] % _Q8_BLOCK == 0
            stored = gguf.GGMLQuantizationType.Q8_0 if is_q8 else gguf.GGMLQuantizationType.F16
        writer.add_tensor(
            names.get_name(name, (".weight", ".bias")), gguf.quants.quantize(values, stored), raw_dtype=stored
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _modelfile(task: GeneratingTask, config: Config, name: str) -> str:
    """In Ollama, the user's message is the document alone."""
    (before, after), decode = around_message(task.tokenizer), config.decode
    parts = (before + task.prompter.template + after).split(DOCUMENT)
    template = "{{ .Prompt }}".join(
        part.replace("{{", '{{ "{{" }}').replace('"""', '{{ "\\"\\"\\"" }}') for part in parts
    )
    parameters = {
        "temperature": decode.temperature or float(decode.samples),
        "repeat_penalty": 1.0,
        "num_predict": decode.max_length,
        "num_ctx": task.source_length + (decode.max_length or 0),
        **({"top_k": decode.top_k, "top_p": decode.top_p} if decode.samples else {}),
    }
    lines = [f'FROM "./{name}"', f'TEMPLATE """{template}"""']
    lines += [f"PARAMETER {key} {value}" for key, value in parameters.items()]
    lines += [f'PARAMETER stop "{piece}"' for piece in task.tokenizer.pieces(task.special_tokens.ends)]
    return "\n".join(lines) + "\n"


def write_gguf(task: GeneratingTask, config: Config, out: Path, bits: int) -> Path:
    """`out` is the file, or a folder for `model.gguf`. LoRA is merged into the weights."""
    if task.options.adapter_size:
        raise InputError("llama.cpp has no place for adapters. Train with LoRA.")
    file = local_path(out) if out.suffix == ".gguf" else local_path(out) / "model.gguf"
    for path in (file, modelfile := file.with_name("Modelfile")):
        if os.path.lexists(path):
            raise InputError(f"{path} already exists. Choose a new folder.")
    try:
        with staging(file.parent) as staged:
            _write(task, staged, bits)
            modelfile.write_text(_modelfile(task, config, file.name), "utf-8")
            staged.rename(file)
    except OSError as error:
        raise InputError(
            f"{file} cannot be written ({error.strerror or error}). Choose another place."
        ) from error
    log.warning(
        "llama.cpp cannot choose passages, so give it no more than %d tokens at once.", task.source_length
    )
    if task.pretrained.stats.topics:
        log.warning("llama.cpp cannot find the part that a request is about, so give it only that part.")
    if config.decode.beam_size != 1 or config.decode.no_repeat_ngram_size or config.decode.candidates > 1:
        log.warning(
            "llama.cpp has no beams, repeat ban or ranker, so it writes the likeliest token each time."
        )
    log.info(
        "In llama.cpp, the user's message is %r. In Ollama it is the document alone.", task.prompter.template
    )
    return file
