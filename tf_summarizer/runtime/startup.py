"""Importing TensorFlow quietly, and with its fast CPU kernels."""

import contextlib
import gc
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping

from tf_summarizer.errors import InputError

# TensorFlow reads these once, as it loads. It leaves oneDNN off on many processors where it is faster.
_ENVIRONMENT = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "1", "KERAS_BACKEND": "tensorflow"}


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """Importing and tracing make millions of lasting objects, which the collector would keep scanning."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def environment_defaults(defaults: Mapping[str, str]) -> Iterator[None]:
    """The user's own settings win, and the environment is left as it was."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def start_tensorflow() -> None:
    if "tensorflow" not in sys.modules:
        with environment_defaults(_ENVIRONMENT):
            _import(quiet=os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3")
    import keras

    if keras.backend.backend() != "tensorflow":
        raise InputError(
            f"Keras is using its {keras.backend.backend()} back end. Set KERAS_BACKEND=tensorflow."
        )


def _import(quiet: bool) -> None:
    # The first messages are written from C++ before any log level applies.
    sys.stderr.flush()
    screen = os.dup(2)
    with tempfile.TemporaryFile() as noise, without_collection():
        if quiet:
            os.dup2(noise.fileno(), 2)
        try:
            import keras  # noqa: F401
            import tensorflow as tf

            # Left alone, TensorFlow takes all of each GPU's memory, and computes float32 with ten bits.
            for gpu in tf.config.list_physical_devices("GPU"):
                tf.config.experimental.set_memory_growth(gpu, True)
            tf.config.experimental.enable_tensor_float_32_execution(False)
        except Exception:
            noise.seek(0)
            os.write(screen, noise.read())
            raise
        finally:
            os.dup2(screen, 2)
            os.close(screen)
    if quiet:
        tf.get_logger().setLevel("ERROR")
