"""A vector for each user and each item, and the two ways in which stage one learns them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.config import ReviewGenerator
from tf_summarizer.data.batching import chunks, pad
from tf_summarizer.data.cache import Example
from tf_summarizer.decoding.searcher import IDS
from tf_summarizer.models.layers import Dense, Embedding, Layer, Norm
from tf_summarizer.models.recurrent import Gru, unroll
from tf_summarizer.models.roles import declare
from tf_summarizer.objectives.likelihood import count_tokens, real_labels, token_nll
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch, Term

_ROWS_AT_ONCE = 256


def _states(gru: Gru, inputs: tf.Tensor, ctx: Context) -> tf.Tensor:
    """The GRU's state after each of the inputs [B, T, D], from zero."""
    rows, width = tf.shape(inputs)[0], inputs.shape[2]
    entered = tf.reshape(gru.entry(tf.reshape(inputs, [-1, width]), ctx=ctx), [rows, -1, 3 * width])
    return unroll(
        lambda state, now: gru.advance(state, now, ctx), entered, tf.zeros([rows, width], ctx.dtype)
    )


class Autoencoder(Layer):
    """A two-way GRU reads a review's word vectors [B, T, D] into a code, and a third GRU rewrites it."""

    def __init__(self, name: str, width: int, size: int) -> None:
        super().__init__(name, width)
        self.onward, self.backward = Gru(f"{name}.onward", width), Gru(f"{name}.backward", width)
        self.to_code, self.from_code = (
            Dense(f"{name}.to_code", 2 * width, size),
            Dense(f"{name}.from_code", size, width),
        )
        self.writer, self.norm = Gru(f"{name}.writer", width), Norm(f"{name}.norm", width, 1e-5)

    def code(self, words: tf.Tensor, lengths: tf.Tensor, ctx: Context) -> tf.Tensor:
        """[B, size], from where each direction has read every word and no padding."""
        directions = ((self.onward, words), (self.backward, tf.reverse_sequence(words, lengths, 1, 0)))
        last = tf.maximum(lengths - 1, 0)
        ends = [tf.gather(_states(gru, inputs, ctx), last, batch_dims=1) for gru, inputs in directions]
        return self.to_code(tf.concat(ends, 1), ctx=ctx)

    def rewrite(self, words: tf.Tensor, code: tf.Tensor, ctx: Context) -> tf.Tensor:
        """Flat states [B * T, D], each of which predicts the next word."""
        states = _states(self.writer, words + self.from_code(tf.tanh(code), ctx=ctx)[:, None], ctx)
        return self.norm(tf.reshape(states, [-1, words.shape[2]]), ctx=ctx)


class Autoencoders(Layer):
    """One for users and one for items. They share a word table, which is also their output layer."""

    def __init__(self, vocabulary: int, size: int, dropout: float) -> None:
        super().__init__("autoencoders", size)
        self.width, self.rate = 4 * size, dropout
        self.words = Embedding("autoencoders.words", vocabulary, self.width)
        self.output_bias = self.words.weight("bias", vocabulary)
        self.sides = [Autoencoder(f"autoencoders.{side}", self.width, size) for side in ("user", "item")]

    def _read(self, target: tf.Tensor, ctx: Context) -> tuple[tf.Tensor, list[tf.Tensor]]:
        words = ctx.dropout(self.words(target, ctx=ctx) * self.width**0.5, self.rate, "autoencoders.words")
        words = tf.reshape(words, [tf.shape(target)[0], -1, self.width])
        lengths = tf.reduce_sum(tf.cast(target >= 0, tf.int32), 1)
        return words, [side.code(words, lengths, ctx) for side in self.sides]

    def codes(self, target: tf.Tensor, ctx: Context) -> list[tf.Tensor]:
        """The user side's and the item side's codes [B, size] of reviews [B, T]."""
        return self._read(target, ctx)[1]

    def nll(self, target: tf.Tensor, ctx: Context) -> tf.Tensor:
        """Both sides' reconstruction losses, summed over all tokens."""
        (words, codes), (places, labels) = self._read(target, ctx), real_labels(target, ctx)
        bias, losses = ctx.read(self.output_bias, tf.float32), []
        for side, code in zip(self.sides, codes, strict=True):
            states = tf.gather(side.rewrite(words[:, :-1], code, ctx), places)
            losses.append(token_nll(tf.nn.bias_add(self.words.logits(states, ctx), bias), labels))
        return tf.reduce_sum(losses)


class Vectors(Layer):
    def __init__(self, users: int, items: int, options: ReviewGenerator, vocabulary: int) -> None:
        size = options.vector_size
        super().__init__("vectors", 2 * size)
        self.users, self.items = (
            Embedding("vectors.users", max(users, 1), size),
            Embedding("vectors.items", max(items, 1), size),
        )
        self.autoencoders = None
        if options.vector_method == "autoencoders":
            self.autoencoders = Autoencoders(
                vocabulary, size, 0.1 if options.dropout is None else options.dropout
            )
        else:
            self.to_words = Dense("vectors.to_words", 2 * size, vocabulary)
        declare(self, group="vectors")

    def call(self, ids: tf.Tensor, *, ctx: Context) -> tf.Tensor:
        """A user's and an item's row [B, 2] to both vectors [B, 2 * size]. An unknown one (-1) is zero."""
        known = tf.cast(ids >= 0, ctx.dtype)
        tables = enumerate((self.users, self.items))
        return tf.concat([table(ids[:, side], ctx=ctx) * known[:, side, None] for side, table in tables], 1)


class StageOne:
    """The loss that the vectors come from."""

    rows_at_once: int | None = None

    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors

    def weights(self) -> dict[str, Any]:
        return {each.name: each for each in (self._vectors.autoencoders or self._vectors).trainable_weights}

    def host_inputs(self, fields: Batch) -> dict[str, Any]:
        return {}

    def prepare(self, batch: Batch, ctx: Context) -> Batch:
        return batch

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        return {"target_tokens": count_tokens(batch["target"][:, 1:])}

    def losses(self, batch: Batch, ctx: Context) -> dict[str, Term]:
        vectors, labels = self._vectors, batch["target"][:, 1:]
        if vectors.autoencoders is not None:
            return {
                "autoencoders": Term(vectors.autoencoders.nll(batch["target"], ctx), "target_tokens", 1.0)
            }
        # Both vectors together predict the review's tokens, in any order.
        logits = tf.cast(vectors.to_words(vectors(batch["source"], ctx=ctx), ctx=ctx), tf.float32)
        likelihoods = tf.gather(tf.nn.log_softmax(logits), tf.maximum(labels, 0), batch_dims=1)
        total = -tf.reduce_sum(tf.where(labels >= 0, likelihoods, 0.0))
        return {"bag_of_words": Term(total, "target_tokens", 1.0)}

    def finish(self, examples: Sequence[Example]) -> None:
        """With autoencoders, make each vector the mean code of its reviews, less the mean code of all.

        Zero then stands for an average user or item, as it must for an unknown one.
        """
        if (autoencoders := self._vectors.autoencoders) is None:
            return
        encode = tf.function(lambda ids: autoencoders.codes(ids, Context()), [IDS], autograph=False)
        tables = [each.table for each in (self._vectors.users, self._vectors.items)]
        sums, counts = (
            [np.zeros(each.shape) for each in tables],
            [np.zeros((each.shape[0], 1)) for each in tables],
        )
        for chunk in chunks(examples, _ROWS_AT_ONCE):
            ids = np.stack([example["source"] for example in chunk])
            for side, codes in enumerate(encode(pad([example["target"] for example in chunk]))):
                known = ids[:, side] >= 0
                np.add.at(sums[side], ids[known, side], codes.numpy()[known])
                np.add.at(counts[side], ids[known, side], 1)
        for table, total, count in zip(tables, sums, counts, strict=True):
            centred = total - count * total.sum(0) / max(count.sum(), 1)
            table.assign((centred / np.maximum(count, 1)).astype(np.float32))
