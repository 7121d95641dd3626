"""The base of our whole models, which makes them behave as any Keras model does."""

import json
import pkgutil
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_summarizer.config.migrations import FORMAT_VERSION, migrated
from tf_summarizer.config.plain import family_from_plain, to_plain
from tf_summarizer.errors import InputError
from tf_summarizer.models.keras_files import REGISTERED_AS
from tf_summarizer.models.roles import freeze
from tf_summarizer.runtime.context import Context


class Network(keras.Model):
    """A model that creates its weights in `__init__`. Call it on a dict of id arrays, padded with -1."""

    max_length: int | None  # the longest source that it has positions for

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        keras.saving.register_keras_serializable(*REGISTERED_AS)(cls)

    def __init__(self, name: str, **arguments: Any) -> None:
        """`arguments` are the subclass's constructor arguments, kept for `get_config`.

        Each must be a JSON value, except for the family's `options`.
        """
        super().__init__(name=name, dtype="float32", autocast=False)
        self._arguments = json.dumps(to_plain(arguments))
        self.built = True

    def forward(self, batch: Mapping[str, tf.Tensor], ctx: Context) -> tf.Tensor:
        """Logits for `source` [B, S] and, if the model has a decoder, its inputs `target` [B, T]."""
        raise NotImplementedError

    def call(self, inputs: Mapping[str, tf.Tensor], training: bool | None = False) -> tf.Tensor:
        """With `training`, each call draws new dropout masks, from TensorFlow's global seed."""
        seed = tf.random.uniform([2], maxval=2**62, dtype=tf.int64) if training else None
        batch = {name: tf.cast(inputs[name], tf.int32) for name in ("source", "target") if name in inputs}
        return self.forward(batch, Context(training=bool(training), seed=seed))

    def summary(self, *arguments: Any, **options: Any) -> None:
        """Print Keras's summary. Output shapes are those of flat tokens, [N, width]."""
        for layer in self.layers:
            layer.build((None,))  # Keras shows the output shapes only of layers that it saw being built
        super().summary(*arguments, **options)

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "network": f"{type(self).__module__}:{type(self).__name__}",
            "arguments": json.loads(self._arguments),
            "frozen": [variable.name for variable in self.non_trainable_weights],
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Any = None) -> "Network":
        # Only our own classes are allowed, so that a model file cannot run other code.
        name, arguments = config["network"], dict(config["arguments"])
        network = pkgutil.resolve_name(name) if name.startswith("tf_summarizer.") else None
        if not (isinstance(network, type) and issubclass(network, Network)):
            raise InputError(f"{name} is none of our models. Save the file again with run.model.save.")
        if "options" in arguments:
            stored = migrated({**config, "model": arguments["options"]}, "This .keras file")
            arguments["options"] = family_from_plain(stored["model"])
        model, frozen = network(**arguments), set(config["frozen"])
        freeze(variable for variable in model.weights if variable.name in frozen)
        return model
