"""Turning a failed allocation into one line that names the key to lower."""

import contextlib
import sys
from collections.abc import Iterator

from tf_summarizer.errors import OutOfMemory

FOR_TRAINING = (
    "Lower train.batch_size, and keep the update with train.effective_batch_size. With one row at a time, "
    "set train.gradient_checkpointing=true or model.lora_rank, or lower data.max_source_length."
)
FOR_DECODING = "Lower decode.batch_size, or else decode.beam_size or decode.max_length."
FOR_THE_MODEL = "Free the device, or choose a smaller model.pretrained or model.size."


def is_out_of_memory(error: Exception) -> bool:
    tf = sys.modules.get("tensorflow")  # some commands never import it
    if tf and isinstance(error, tf.errors.InternalError):
        return "Dst tensor is not initialized" in error.message  # a copy to a GPU that is full
    return isinstance(error, MemoryError) or bool(tf and isinstance(error, tf.errors.ResourceExhaustedError))


@contextlib.contextmanager
def needing_memory(work: str, fix: str) -> Iterator[None]:
    """Where these are nested, the innermost one speaks."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise OutOfMemory(f"The device ran out of memory while {work}. {fix}") from error
        raise
