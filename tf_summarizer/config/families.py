"""Each family's options class, by its name."""

from tf_summarizer.config.family import Family
from tf_summarizer.config.generators import VAE, Dialog, ReviewGenerator
from tf_summarizer.config.summarizers import CausalLM, DraftRefine, Extractive, Meta, PreSumm, Seq2Seq

BUILT_IN = (Seq2Seq, CausalLM, DraftRefine, Extractive, PreSumm, Meta, VAE, Dialog, ReviewGenerator)
FAMILIES: dict[str, type[Family]] = {options.__name__: options for options in BUILT_IN}  # a user's are added
