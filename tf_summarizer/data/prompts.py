"""A document inside a language model's prompt."""

from collections.abc import Sequence

import numpy as np

from tf_summarizer.data.chat import Frame
from tf_summarizer.data.tokenizer import Encoded, Tokenizer
from tf_summarizer.errors import InputError


def framed(documents: Sequence[str], frame: Frame, tokenizer: Tokenizer, limit: int) -> list[Encoded]:
    """A long document is cut at its end, and the rest of the prompt stays whole."""
    before, after = tokenizer.split([frame.before, frame.after])
    room = limit - len(frame.opening + frame.closing)
    if room <= len(before + after):
        raise InputError(
            f"The prompt alone has {limit - room + len(before + after)} tokens, so "
            f"data.max_source_length={limit} leaves none for the document. Raise it."
        )
    texts, sources = [frame.before + document for document in documents], []
    for text, ids in zip(texts, tokenizer.split([text + frame.after for text in texts]), strict=True):
        unread = max(len(ids) - room, 0)
        if unread:
            ids = tokenizer.split([text])[0][: room - len(after)] + after
        sources.append(Encoded(np.array(frame.opening + ids + frame.closing, np.int32), unread))
    return sources
