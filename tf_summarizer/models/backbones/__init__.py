"""One file for each published architecture. `pretrained/model_types.py` has a row for each."""

from collections.abc import Mapping
from typing import Any

from tf_summarizer.models.backbones.bart import Bart
from tf_summarizer.models.backbones.bert import Bert
from tf_summarizer.models.backbones.gpt2 import Gpt2
from tf_summarizer.models.backbones.llama import Llama
from tf_summarizer.models.backbones.t5 import T5
from tf_summarizer.pretrained.model_types import MODEL_TYPES

_CLASSES = {"bart": Bart, "bert": Bert, "gpt2": Gpt2, "llama": Llama, "t5": T5}


def backbone_class(architecture: Mapping[str, Any]) -> Any:
    return _CLASSES[MODEL_TYPES[architecture["model_type"]].backbone]
