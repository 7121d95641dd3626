"""A published MNLI model on our own BART, which says whether a passage entails a sentence."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_summarizer.data.batching import by_length, overlapped, pad
from tf_summarizer.errors import InputError
from tf_summarizer.models.backbones.bart import Bart
from tf_summarizer.models.weights import import_weights
from tf_summarizer.pretrained.fetching import fetch, open_tensors
from tf_summarizer.results import OnProgress
from tf_summarizer.runtime.context import Context
from tf_summarizer.runtime.hardware import compute_dtype

_LABELS = ("entailment", "contradiction")
_HEAD = [
    f"classification_head.{layer}.{kind}" for layer in ("dense", "out_proj") for kind in ("weight", "bias")
]
_BATCH_TOKENS = 1024
_PASSAGE_TOKENS, _SENTENCE_TOKENS = 380, 128


class Entailment:
    def __init__(self, name: str) -> None:
        pretrained = fetch(name, "encoder_decoder", "Faithfulness")
        architecture, tensors = pretrained.architecture, open_tensors(pretrained.weight_files, name)
        labels = {label.lower(): int(index) for index, label in architecture.get("id2label", {}).items()}
        if architecture["model_type"] != "bart" or not (
            labels.keys() >= {*_LABELS} and tensors.keys() >= {*_HEAD}
        ):
            raise InputError(
                f"{name} is no BART with entailment and contradiction labels. Try facebook/bart-large-mnli."
            )
        self._columns, self._tokenizer = [labels[label] for label in _LABELS], pretrained.tokenizer
        self._head = [tensors[each].get_tensor(each).astype(np.float32) for each in _HEAD]
        self._model = Bart(architecture)
        self._start = architecture.get("decoder_start_token_id", self._tokenizer.closing[-1])
        import_weights(self._model.weights, self._model.naming(), pretrained)
        signature = [tf.TensorSpec([None, None], tf.int32)]
        self._last_states = tf.function(self._states, autograph=False).get_concrete_function(*signature)

    def _states(self, ids: tf.Tensor) -> tf.Tensor:
        """Ids [B, L] to the decoder's state [B, D] at each row's end. It reads the same ids, shifted."""
        ctx, real = Context(dtype=compute_dtype("auto")), ids >= 0
        shifted = tf.where(real, tf.pad(ids[:, :-1], [[0, 0], [1, 0]], constant_values=self._start), -1)
        states = self._model.teacher_force(self._model.read(ids, ctx), shifted, ctx)
        lengths = tf.reduce_sum(tf.cast(real, tf.int32), 1)
        return tf.cast(
            tf.gather(states, tf.range(tf.size(lengths)) * tf.shape(ids)[1] + lengths - 1), tf.float32
        )

    def _ids(self, passage: str, sentence: str) -> np.ndarray:
        tokenizer, room = self._tokenizer, self._model.max_length - 4
        first, second = tokenizer.split([passage, sentence])
        second = second[: min(_SENTENCE_TOKENS, room // 2)]
        first = first[: min(_PASSAGE_TOKENS, room - len(second))]
        return np.array(
            tokenizer.opening + first + 2 * tokenizer.closing + second + tokenizer.closing, np.int32
        )

    def probabilities(self, pairs: Sequence[tuple[str, str]], on_progress: OnProgress) -> np.ndarray:
        """[N, 2]: that each (passage, sentence) is an entailment, and a contradiction."""
        rows, found = [self._ids(*pair) for pair in pairs], np.zeros((len(pairs), 2))
        inner, inner_bias, outer, outer_bias = self._head
        batches = by_length(list(map(len, rows)), 32, _BATCH_TOKENS)
        for indices, states in overlapped(
            lambda own: self._last_states(pad([rows[each] for each in own])), batches
        ):
            logits = np.tanh(states.numpy() @ inner.T + inner_bias) @ outer.T + outer_bias
            found[indices] = tf.nn.softmax(logits).numpy()[:, self._columns]
            on_progress(len(indices))
        return found
