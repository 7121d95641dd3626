"""The generators that write a review from user and item vectors."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_summarizer.config import ReviewGenerator
from tf_summarizer.families.review.vectors import Vectors
from tf_summarizer.models.backbones import backbone_class
from tf_summarizer.models.backbones.gpt2 import Gpt2
from tf_summarizer.models.layers import Dense, Embedding, Layer, Norm
from tf_summarizer.models.network import Network
from tf_summarizer.models.recurrent import Gru, unroll
from tf_summarizer.models.roles import declare
from tf_summarizer.models.stacks import Cache
from tf_summarizer.runtime.context import Context


class GruGenerator(Layer):
    """A GRU decoder with `Gpt2`'s interface. Its latent is the user and item vectors, [B, 2 * size]."""

    def __init__(self, vocabulary: int, width: int, options: ReviewGenerator) -> None:
        super().__init__("decoder", width)
        self.mode, self.width, self.vocabulary = options.conditioning, width, vocabulary
        self.rate, size = 0.1 if options.dropout is None else options.dropout, options.vector_size
        self.words = Embedding("decoder.words", vocabulary, width)
        self.output_bias = self.words.weight("bias", vocabulary)
        self.gru = Gru("decoder.gru", width)
        # A GRU's state is small, and so is the tied table. Without a norm, the logits grow very slowly.
        self.norm = Norm("decoder.norm", width, 1e-5)
        if self.mode in ("attention", "gate"):
            self.user, self.item = Dense("decoder.user", size, width), Dense("decoder.item", size, width)
        if self.mode == "attention":
            self.compare, self.score = (
                Dense("decoder.compare", 2 * width, size),
                Dense("decoder.score", size, 1, bias=False),
            )
        if self.mode in ("gate", "aspect"):
            self.gate = Dense("decoder.gate", width, 1)
        if self.mode == "aspect":
            self.interest = Dense("decoder.interest", 2 * size, options.aspects)
            self.aspects = self.weight("table", options.aspects, width, label="aspects")
        declare(self, group="decoder")

    def _read(self, vectors: tf.Tensor, ctx: Context) -> dict[str, tf.Tensor]:
        """The conditioning that is constant over a text, with a row for each review."""
        if self.mode == "aspect":
            return {"interest": tf.nn.softmax(tf.cast(self.interest(vectors, ctx=ctx), tf.float32))}
        if self.mode == "none":
            return {}
        user, item = tf.split(vectors, 2, 1)
        return {"user": self.user(user, ctx=ctx), "item": self.item(item, ctx=ctx)}

    def _condition(self, state: tf.Tensor, reading: Mapping[str, tf.Tensor], ctx: Context) -> tf.Tensor:
        """Blend the user and item vectors, [N, D], with a weight computed from the GRU's states [N, D]."""
        user, item = reading["user"], reading["item"]
        if self.mode == "gate":
            lead = self.gate(state, ctx=ctx)
        else:
            scores = [
                self.score(tf.tanh(self.compare(tf.concat([state, each], 1), ctx=ctx)), ctx=ctx)
                for each in (user, item)
            ]
            lead = scores[1] - scores[0]
        return user + tf.sigmoid(lead) * (item - user)

    def _advance(
        self,
        state: tuple[tf.Tensor, tf.Tensor],
        word: tf.Tensor,
        reading: Mapping[str, tf.Tensor],
        ctx: Context,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """One step. The state is the hidden state and the user-item blend for the next input, both [N, D]."""
        hidden = self.gru.advance(state[0], self.gru.entry(word + state[1], ctx=ctx), ctx)
        return hidden, self._condition(hidden, reading, ctx) if "user" in reading else state[1]

    def _first_state(
        self, rows: tf.Tensor, reading: Mapping[str, tf.Tensor], ctx: Context
    ) -> tuple[tf.Tensor, tf.Tensor]:
        zeros = tf.zeros([rows, self.width], ctx.dtype)
        return zeros, reading["user"] + reading["item"] if "user" in reading else zeros

    def _embed(self, ids: tf.Tensor, ctx: Context) -> tf.Tensor:
        return ctx.dropout(self.words(ids, ctx=ctx) * self.width**0.5, self.rate, "decoder.words")

    def _outputs(
        self, state: tuple[tf.Tensor, tf.Tensor], interest: tf.Tensor | None, ctx: Context
    ) -> tf.Tensor:
        """Flat states [N, D] to the input of `logits`. The user-item blend is added as a skip connection."""
        outputs = ctx.dropout(self.norm(state[0], ctx=ctx) + state[1], self.rate, "decoder.outputs")
        return outputs if interest is None else tf.concat([outputs, tf.cast(interest, ctx.dtype)], 1)

    def teacher_force(self, vectors: tf.Tensor, inputs: tf.Tensor, ctx: Context) -> tf.Tensor:
        """Flat outputs, a row for each of the ids [B, T]."""
        reading, (rows, length) = self._read(vectors, ctx), tf.unstack(tf.shape(inputs))
        words = tf.reshape(self._embed(inputs, ctx), [rows, length, self.width])
        states = unroll(
            lambda state, word: self._advance(state, word, reading, ctx),
            words,
            self._first_state(rows, reading, ctx),
        )
        hidden, mixes = (tf.reshape(each, [-1, self.width]) for each in states)
        interest = (
            tf.gather(reading["interest"], tf.range(rows * length) // length)
            if "interest" in reading
            else None
        )
        return self._outputs((hidden, mixes), interest, ctx)

    def logits(self, outputs: tf.Tensor, ctx: Context) -> tf.Tensor:
        """Float32 [N, V]."""
        states, bias = outputs[:, : self.width], ctx.read(self.output_bias, tf.float32)
        logits = tf.nn.bias_add(self.words.logits(states, ctx), bias)
        if self.mode != "aspect":
            return logits
        topics = tf.nn.softmax(self.words.logits(ctx.read(self.aspects) * self.width**0.5, ctx) + bias)
        by_aspect = tf.matmul(tf.cast(outputs[:, self.width :], tf.float32), topics)
        gate = tf.sigmoid(tf.cast(self.gate(states, ctx=ctx), tf.float32) - 2)
        return tf.math.log((1 - gate) * tf.nn.softmax(logits) + gate * by_aspect + 1e-12)

    def start(self, vectors: tf.Tensor, beams: int, slots: int, ctx: Context) -> Cache:
        reading = self._read(vectors, ctx)
        cache = {"reading": reading, "state": self._first_state(tf.shape(vectors)[0], reading, ctx)}
        return tf.nest.map_structure(lambda each: tf.tile(each[:, None], [1, beams, 1]), cache)

    def step(
        self, history: tf.Tensor, parents: tf.Tensor, position: tf.Tensor, cache: Cache, ctx: Context
    ) -> tuple[tf.Tensor, Cache]:
        """Logits [B * beams, V] for the token after `history[:, :, position]`."""
        flat = tf.nest.map_structure(
            lambda each: tf.reshape(tf.gather(each, parents, batch_dims=1), [-1, each.shape[2]]), cache
        )
        word = self._embed(tf.gather(history, position, axis=2), ctx)
        state = self._advance(flat["state"], word, flat["reading"], ctx)
        logits = self.logits(self._outputs(state, flat["reading"].get("interest"), ctx), ctx)
        kept = tuple(tf.reshape(each, [-1, parents.shape[1], self.width]) for each in state)
        return logits, {**cache, "state": kept}


class ReviewModel(Network):
    """Called on {"source": a user's and an item's row [B, 2], "target": ids [B, T]}, it gives logits."""

    def __init__(
        self, architecture: Mapping[str, Any], options: ReviewGenerator, users: int, items: int
    ) -> None:
        super().__init__("review", architecture=architecture, options=options, users=users, items=items)
        self.vocabulary, conditioned = architecture["vocab_size"], options.conditioning != "none"
        self.vectors = Vectors(users, items, options, self.vocabulary) if conditioned else None
        self.max_length, self.to_latent = None, None
        if architecture["model_type"] == "gru":
            self.decoder: GruGenerator | Gpt2 = GruGenerator(self.vocabulary, architecture["n_embd"], options)
            return
        self.decoder = backbone_class(architecture)(
            architecture, options.dropout, options.latent_size, options.injection if conditioned else None
        )
        self.decoder.words.trainable = not options.freeze_words
        if conditioned:
            self.to_latent = Dense("latent.from_vectors", 2 * options.vector_size, options.latent_size)
            declare(self.to_latent, group="latent")

    def condition(self, source: tf.Tensor, ctx: Context) -> tf.Tensor:
        """User and item indices [B, 2] to the decoder's conditioning vector."""
        if self.vectors is None:
            return tf.zeros([tf.shape(source)[0], 1], ctx.dtype)
        vectors = self.vectors(source, ctx=ctx)
        return vectors if self.to_latent is None else self.to_latent(vectors, ctx=ctx)

    def forward(self, batch: Mapping[str, tf.Tensor], ctx: Context) -> tf.Tensor:
        target = batch["target"]
        states = self.decoder.teacher_force(self.condition(batch["source"], ctx), target, ctx)
        return tf.reshape(self.decoder.logits(states, ctx), [tf.shape(target)[0], -1, self.vocabulary])

    def start(self, source: tf.Tensor, beams: int, slots: int, ctx: Context) -> Cache:
        return self.decoder.start(self.condition(source, ctx), beams, slots, ctx)

    def step(
        self, history: tf.Tensor, parents: tf.Tensor, position: tf.Tensor, cache: Cache, ctx: Context
    ) -> tuple[tf.Tensor, Cache]:
        return self.decoder.step(history, parents, position, cache, ctx)
