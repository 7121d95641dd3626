"""The one search, bound to a model and traced once for each set of settings."""

import functools
import gc
import threading
import zlib
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_summarizer.config import Decode
from tf_summarizer.decoding.rules import Settings
from tf_summarizer.decoding.search import Found, cache_slots, search
from tf_summarizer.decoding.special_tokens import SpecialTokens
from tf_summarizer.decoding.uncached import Uncached
from tf_summarizer.models.precision import search_context
from tf_summarizer.runtime.hardware import compute_dtype
from tf_summarizer.runtime.placement import integers_on_host
from tf_summarizer.runtime.startup import without_collection

IDS = tf.TensorSpec([None, None], tf.int32)
PER_ROW = tf.TensorSpec([None], tf.int32)
_SEARCHES_KEPT = 8  # each is a graph of the whole model


def seed_of(values: np.ndarray, seed: int) -> int:
    """A seed that depends on an input alone, and not on its place in a batch."""
    return zlib.crc32(values.tobytes(), seed) >> 1


def unpadded(tokens: tf.Tensor) -> tf.Tensor:
    """Ids [B, L], without the columns that are all padding."""
    return tokens[:, : tf.maximum(tf.reduce_max(tf.reduce_sum(tf.cast(tokens >= 0, tf.int32), 1)), 2)]


class Searcher:
    def __init__(
        self, model: keras.Model, vocabulary: int, special_tokens: SpecialTokens, inputs: tf.TensorSpec = IDS
    ) -> None:
        """`inputs` is what the model's `start` takes. A model without `start` and `step` has no cache."""
        self.special_tokens, self._weights, self._inputs = special_tokens, model.weights, inputs
        self._model = model if hasattr(model, "step") else Uncached(model, vocabulary)
        self._searches: dict[Settings, Callable[..., Found]] = {}
        self._tracing = threading.Lock()  # two batches run at once, and must not trace a search twice

    def _search(self, settings: Settings, source: tf.Tensor, lengths: tf.Tensor, seeds: tf.Tensor) -> Found:
        ctx = search_context(self._weights, compute_dtype(settings.precision), settings.xla)
        with integers_on_host(settings.xla):
            cache = self._model.start(source, settings.beams, cache_slots(settings), ctx)
            step = functools.partial(self._model.step, ctx=ctx)
            return search(step, cache, lengths, seeds, self.special_tokens, settings)

    def traced(self, settings: Settings) -> Callable[..., Found]:
        """From (inputs, source lengths [B], seeds [B]), of any size, to what was found."""
        with self._tracing:
            traced = self._searches.pop(settings, None)
            if traced is None:
                if len(self._searches) >= _SEARCHES_KEPT:
                    del self._searches[next(iter(self._searches))]  # the one unused for longest
                    gc.collect()  # a graph is full of cycles
                function = tf.function(
                    lambda source, lengths, seeds: self._search(settings, source, lengths, seeds),
                    autograph=False,
                    jit_compile=settings.xla,
                )
                with without_collection():
                    traced = function.get_concrete_function(self._inputs, PER_ROW, PER_ROW)
            self._searches[settings] = traced
        return traced

    def drafts(self, source: Any, lengths: Any, seeds: Any, decode: Decode) -> Found:
        """[B, `decode.candidates`, ...]: the search's own text, and then samples. It also runs in a graph.

        Here a text's score is the mean log-probability of its tokens.
        """
        settings = Settings.of(decode)
        parts = [[each[:, None] for each in self.traced(settings)(source, lengths, seeds)]]
        if decode.candidates > 1:
            sampling = settings.for_drafts(decode.candidates - 1, decode.seed)
            parts.append(list(self.traced(sampling)(source, lengths, seeds)))
        tokens, scores, capped = (tf.concat(list(own), 1) for own in zip(*parts, strict=True))
        written = tf.reduce_sum(tf.cast(tokens[..., 1:] >= 0, tf.float32), 2)
        return Found(tokens, scores * settings.length_divisor(written) / written, capped)
