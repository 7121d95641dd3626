"""One file for each published architecture. `pretrained/model_types.py` has a row for each."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from tf_summarizer.pretrained.model_types import MODEL_TYPES


def backbone_class(architecture: Mapping[str, Any]) -> Any:
    return pkgutil.resolve_name(f"{__name__}.{MODEL_TYPES[architecture['model_type']].layer}")
