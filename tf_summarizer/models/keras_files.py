"""Lets `keras.saving.load_model` open our models after a plain `import tf_summarizer`.

That import must not load TensorFlow, so an import hook registers the models when Keras is imported.
"""

import importlib
from typing import Any

import wrapt

REGISTERED_AS = ("tf_summarizer", "Network")


class _LazyNetwork:
    @staticmethod
    def from_config(config: dict[str, Any]) -> Any:
        return importlib.import_module("tf_summarizer.models.network").Network.from_config(config)


def register_with_keras() -> None:
    wrapt.register_post_import_hook(
        lambda keras: keras.saving.get_custom_objects().setdefault(">".join(REGISTERED_AS), _LazyNetwork),
        "keras",
    )
