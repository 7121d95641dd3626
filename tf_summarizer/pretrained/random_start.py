"""A model with random weights, and a tokenizer learned from the training data."""

from collections.abc import Sequence
from typing import Any

from tf_summarizer.config import Size
from tf_summarizer.data.reading import Record
from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.pretrained.description import RANDOM, Pretrained


def random_start(kind: str, size: Size, sample: Sequence[Record], *sides: str) -> Pretrained:
    """`kind` is "bert", "bart", "gpt2" or "gru". The tokenizer learns from these `sides` of the records."""
    tokenizer = Tokenizer.learn((record[side] for record in sample for side in sides), size.vocabulary)
    architecture: dict[str, Any] = {"model_type": kind, "vocab_size": tokenizer.size}
    generation = {}
    if kind == "bert":
        architecture |= {"hidden_size": size.width, "num_hidden_layers": size.layers, "type_vocab_size": 2}
        architecture |= {"num_attention_heads": size.heads, "intermediate_size": size.feed_forward}
        architecture |= {"max_position_embeddings": size.positions}
    elif kind == "bart":
        architecture |= {"d_model": size.width, "max_position_embeddings": size.positions}
        for side in ("encoder", "decoder"):
            architecture |= {f"{side}_layers": size.layers, f"{side}_attention_heads": size.heads}
            architecture |= {f"{side}_ffn_dim": size.feed_forward}
        generation = dict.fromkeys(("decoder_start_token_id", "eos_token_id"), tokenizer.closing[0])
    else:
        architecture |= {"n_embd": size.width, "n_layer": size.layers, "n_head": size.heads}
        architecture |= {"n_inner": size.feed_forward, "n_positions": size.positions}
        architecture |= {"bos_token_id": tokenizer.opening[0], "eos_token_id": tokenizer.closing[0]}
    return Pretrained(RANDOM, architecture, generation, tokenizer)
