"""Draft a summary left to right, then rewrite each token with the whole draft in view."""

import dataclasses
import functools
import hashlib
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.config import DraftRefine
from tf_summarizer.data.batching import by_length, chunks, pad
from tf_summarizer.data.cache import CachedExamples, Example, cached
from tf_summarizer.decoding.rules import Settings, reserved_bias, sample
from tf_summarizer.decoding.searcher import IDS, PER_ROW
from tf_summarizer.errors import InputError
from tf_summarizer.families.draft_refine.model import DraftRefineModel
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.families.policy import decoder_objectives
from tf_summarizer.families.task import with_adapters
from tf_summarizer.objectives.likelihood import left_to_right
from tf_summarizer.objectives.outputs import Objective, Outputs, TokenLogits
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.runtime.console import progress_bar
from tf_summarizer.runtime.context import Context, uniform_by_row
from tf_summarizer.runtime.placement import on_host
from tf_summarizer.training.loss import Batch
from tf_summarizer.training.stages import Stage

log = logging.getLogger("tf_summarizer")
_CACHE_LIMIT = 8 * 2**30


class DraftRefineTask(GeneratingTask[DraftRefine, DraftRefineModel]):
    def build(self) -> DraftRefineModel:
        tokenizer, target = self.target_tokenizer, self.pretrained.target
        if not tokenizer.opening or not tokenizer.closing or tokenizer.mask is None:
            raise InputError(
                f"{(target or self.pretrained).label} lacks a [CLS], [SEP] or [MASK] token. Use its own "
                "tokenizer."
            )
        if (
            self.options.copy
            and tokenizer is not self.tokenizer
            and tokenizer.fingerprint() != self.tokenizer.fingerprint()
        ):
            raise InputError(
                "Tokens cannot be copied between two different vocabularies. Set model.copy=false."
            )
        second = None if target is None else with_adapters(target, self.options)
        return DraftRefineModel(
            with_adapters(self.pretrained, self.options), second, self.options, tokenizer.mask
        )

    def backbones(self) -> list[tuple[Any, Pretrained]]:
        target = self.pretrained.target
        return [(self.model.encoder, self.pretrained), *([(self.model.writer, target)] if target else [])]

    def derive_weights(self) -> None:
        if self.options.decoder_from_encoder:
            self.model.start_decoder_from_encoder()
        if (tokens := self.pretrained.stats.target_tokens) is not None:
            # Bias the output against tokens that the sampled targets lack: most belong to other languages.
            used, size = [*tokens, self.special_tokens.end], self.model.vocabulary
            bias = np.full(size, min(math.log(len(used) / max(size - len(used), 1)), 0), np.float32)
            bias[used] = 0
            self.model.output_bias.assign(bias)

    def stages(self, examples: Sequence[Example], lengths: np.ndarray, update_size: int) -> list[Stage]:
        (main,) = super().stages(examples, lengths, update_size)
        if not isinstance(examples, CachedExamples):  # a plain list, as in the capacity check
            return [main]
        return [dataclasses.replace(main, cached_fields=functools.partial(self._encoded_sources, examples))]

    def _encoded_sources(self, examples: CachedExamples, epochs: float) -> CachedExamples | None:
        """Cache a frozen encoder's output, `memory` [S, D], so that it is not recomputed in each epoch."""
        model, width = self.model, self.model.encoder.block_config.width
        if not (model.frozen and self.options.cache_encoder and epochs > 1):
            return None
        if int(examples.lengths().sum()) * width * 4 > _CACHE_LIMIT:
            log.info("The encoder's output is too large to cache, so each epoch computes it again.")
            return None
        encode = tf.function(lambda ids: model.encode(ids, Context()), input_signature=[IDS], autograph=False)

        def states() -> Iterator[Example]:
            with progress_bar("Encoding", len(examples)) as bar:
                for chunk in chunks(examples, 256):
                    lengths = [len(example["source"]) for example in chunk]
                    found: dict[int, np.ndarray] = {}
                    for indices in by_length(lengths, 8):
                        batch = encode(pad([chunk[index]["source"] for index in indices])).numpy()
                        found |= dict(zip(indices, batch.reshape(len(indices), -1, width), strict=True))
                        bar.update(len(indices))
                    yield from ({"memory": found[index][:length]} for index, length in enumerate(lengths))

        weights = hashlib.sha256()
        for variable in model.encoder.weights:
            weights.update(variable.numpy().tobytes())
        return cached([examples.key, self.pretrained.architecture, weights.hexdigest()], states)

    @functools.cached_property
    def _fill_in(self) -> Callable[..., list[tf.Tensor]]:
        """For the policy gradient: the targets with their masked positions sampled, or filled greedily."""
        model, ctx = self.model, Context()
        reserved = reserved_bias(self.special_tokens.reserved, model.vocabulary)

        def fill_in(source: tf.Tensor, target: tf.Tensor, seeds: tf.Tensor) -> list[tf.Tensor]:
            positions = self.prepare({"target": target, "seed": seeds}, ctx)["positions"]
            reading = model.read(source, ctx)
            logits = model.logits(reading, model.refine(reading, target, positions, ctx), ctx) + reserved
            choices = []
            for stream in range(1, self.options.policy_samples + 1):
                draws = uniform_by_row(seeds, self.target_length, stream)
                draws = tf.gather(draws, tf.minimum(positions, tf.shape(draws)[1] - 1), batch_dims=1)
                choices.append(
                    sample(
                        logits,
                        tf.reshape(draws, [-1]),
                        Settings(1, temperature=self.options.policy_temperature),
                    )
                )
            if len(choices) == 1:
                choices.append(tf.argmax(logits, 1, tf.int32))
            rows = tf.range(tf.size(positions)) // tf.shape(positions)[1]
            places = tf.stack([rows, tf.reshape(positions, [-1])], 1)
            return [
                tf.where(target >= 0, tf.tensor_scatter_nd_update(target, places, tokens), -1)
                for tokens in choices
            ]

        return tf.function(fill_in, input_signature=[IDS, IDS, PER_ROW], autograph=False)

    def prepare(self, batch: Batch, ctx: Context) -> Batch:
        """Sample the positions to refine, and weight them so that their loss estimates the full sum."""
        if not self.options.refine:
            return batch
        real = batch["target"][:, 1:] >= 0
        width = tf.shape(real)[1]
        wanted = (
            width if self.options.refine_samples is None else tf.minimum(self.options.refine_samples, width)
        )
        # The draws have one width for all batches, so an example's sample does not depend on its padding.
        draws = uniform_by_row(batch["seed"], self.target_length)
        with on_host():
            draws = tf.gather(draws, tf.minimum(tf.range(width), tf.shape(draws)[1] - 1), axis=1)
            positions = tf.math.top_k(tf.where(real, draws, -1.0), wanted).indices + 1
        total = tf.reduce_sum(tf.cast(real, tf.float32), 1, keepdims=True)
        weight = tf.math.divide_no_nan(total, tf.minimum(total, tf.cast(wanted, tf.float32)))
        return {
            **batch,
            "positions": positions,
            "position_weights": tf.broadcast_to(weight, tf.shape(positions)),
        }

    def forward(self, batch: Batch, ctx: Context) -> Outputs:
        model, reading = self.model, self.model.read(batch["source"], ctx, batch.get("memory"))

        def logits_at(inputs: tf.Tensor, places: tf.Tensor, ctx: Context) -> tf.Tensor:
            return model.logits(reading, model.draft(reading, inputs, ctx), ctx, places)

        @functools.cache
        def masked_logits() -> tf.Tensor:
            return model.logits(reading, model.refine(reading, batch["target"], batch["positions"], ctx), ctx)

        def at_masks(texts: tf.Tensor, _: Context) -> TokenLogits:
            """The masked input is always the reference, so labels from a sample reuse the same logits."""
            logits, positions = masked_logits(), batch["positions"]
            is_real = tf.gather(batch["target"], positions, batch_dims=1) >= 0
            tokens = tf.gather(texts, tf.minimum(positions, tf.shape(texts)[1] - 1), batch_dims=1)
            rows = tf.range(tf.size(positions)) // tf.shape(positions)[1]
            labels, weights = tf.where(is_real, tokens, -1), batch["position_weights"]
            return TokenLogits(logits, tf.reshape(labels, [-1]), rows, tf.reshape(weights, [-1]))

        return {"decoder": left_to_right(logits_at), "refiner": at_masks}

    def objectives(self, training: bool) -> list[Objective]:
        def propose(rows: dict[str, np.ndarray]) -> list[tf.Tensor]:
            return self._fill_in(rows["source"], rows["target"], rows["seed"])

        refining = decoder_objectives(self, training, propose, "refiner", "refine_")
        return super().objectives(training) + (refining if self.options.refine else [])
