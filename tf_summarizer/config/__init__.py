"""Frozen, typed, plain-data settings. Importing this never imports TensorFlow."""

from tf_summarizer.config.family import Family, Size
from tf_summarizer.config.generators import VAE, Dialog, ReviewGenerator
from tf_summarizer.config.overrides import load_config
from tf_summarizer.config.schema import key
from tf_summarizer.config.sections import Config, Data, Decode, Group, Monitor, Train
from tf_summarizer.config.summarizers import CausalLM, DraftRefine, Extractive, Meta, PreSumm, Seq2Seq

__all__ = [
    "VAE",
    "CausalLM",
    "Config",
    "Data",
    "Decode",
    "Dialog",
    "DraftRefine",
    "Extractive",
    "Family",
    "Group",
    "Meta",
    "Monitor",
    "PreSumm",
    "ReviewGenerator",
    "Seq2Seq",
    "Size",
    "Train",
    "key",
    "load_config",
]
