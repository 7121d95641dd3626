"""Turning a failed allocation into one line that names the key to lower."""

import contextlib
import sys
from collections.abc import Iterator

from tf_summarizer.errors import OutOfMemory

FOR_TRAINING = "Lower train.batch_size and raise train.gradient_accumulation_steps to match."
FOR_DECODING = "Lower decode.batch_size, or else decode.beam_size or decode.max_length."
FOR_THE_MODEL = "Free the device, or choose a smaller model.pretrained or model.size."


@contextlib.contextmanager
def needing_memory(work: str, fix: str) -> Iterator[None]:
    """Where these are nested, the innermost one speaks."""
    try:
        yield
    except Exception as error:
        tf = sys.modules.get("tensorflow")  # some commands never import it
        if isinstance(error, MemoryError) or (tf and isinstance(error, tf.errors.ResourceExhaustedError)):
            raise OutOfMemory(f"The device ran out of memory while {work}. {fix}") from error
        raise
