"""Libraries that only an extra installs."""

import importlib
from typing import Any

from tf_summarizer.errors import InputError


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which is not installed. Run: pip install '.[{extra}]'"
        ) from error
