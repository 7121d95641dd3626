"""Frozen, typed, plain-data settings. Importing this never imports TensorFlow."""

from tf_summarizer.config.families import BUILT_IN_NAMES, Family, Size
from tf_summarizer.config.families import __getattr__ as __getattr__  # Seq2Seq and the other families
from tf_summarizer.config.overrides import load_config
from tf_summarizer.config.schema import key
from tf_summarizer.config.sections import Config, Data, Decode, Group, Monitor, Train

__all__ = ["Config", "Data", "Decode", "Family", "Group", "Monitor", "Size", "Train", "key", "load_config"]
__all__ += BUILT_IN_NAMES


def __dir__() -> list[str]:
    return __all__
