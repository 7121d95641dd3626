"""What VAE and Dialog share: a text's posterior, and its loss under a latent."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from tf_summarizer.config.generators import AutoencoderOptions
from tf_summarizer.data.batching import by_length, pad
from tf_summarizer.data.reading import Record
from tf_summarizer.decoding.searcher import IDS
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.families.latent.model import Autoencoder
from tf_summarizer.families.spec import check_markers
from tf_summarizer.families.task import with_adapters
from tf_summarizer.objectives.likelihood import (
    is_right,
    left_to_right,
    token_nll,
    uniform_nll,
)
from tf_summarizer.objectives.outputs import Outputs, TeacherForcing
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.results import OnProgress
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch, Term

_TOKENS_AT_ONCE = 1024
Options = TypeVar("Options", bound=AutoencoderOptions)
Model = TypeVar("Model", bound=Autoencoder)


class LatentTask(GeneratingTask[Options, Model]):
    def _architectures(self) -> list[dict[str, Any]]:
        check_markers(self.pretrained)
        self.search_inputs = tf.TensorSpec([None, self.options.latent_size], tf.float32)
        assert self.pretrained.target is not None
        return [with_adapters(each, self.options) for each in (self.pretrained, self.pretrained.target)]

    def backbones(self) -> list[tuple[Any, Pretrained]]:
        assert self.pretrained.target is not None
        return [(self.model.encoder, self.pretrained), (self.model.decoder, self.pretrained.target)]

    def _decoder(self, latent: tf.Tensor) -> TeacherForcing:
        """Predictions for texts [B, T] under their latents [B, Z]."""
        decoder = self.model.decoder

        def logits_at(inputs: tf.Tensor, places: tf.Tensor, ctx: Context) -> tf.Tensor:
            return decoder.logits(tf.gather(decoder.teacher_force(latent, inputs, ctx), places), ctx)

        return left_to_right(logits_at)

    def _reconstruction(
        self, batch: Batch, outputs: Outputs, ctx: Context, copies: int = 1
    ) -> dict[str, Term]:
        """The reconstruction loss.

        With `copies` latents for each target, stacked by row, it is their mean.
        """
        target, smoothing = tf.tile(batch["target"], [copies, 1]), self.config.train.label_smoothing
        logits, labels, rows, _ = outputs["decoder"](target, ctx)
        nll = token_nll(logits, labels)
        losses = (1 - smoothing) * nll + smoothing * uniform_nll(logits, labels) if smoothing else nll
        if self.options.length_weighting:
            lengths = tf.reduce_sum(tf.cast(target[:, 1:] >= 0, tf.float32), 1)
            losses /= tf.gather(tf.maximum(lengths, 1), rows)
        return {
            "text_loss": Term(tf.reduce_sum(losses) / copies, "examples", 1.0),
            "nll": Term(tf.reduce_sum(nll) / copies, "target_tokens", None),
            "accuracy": Term(tf.reduce_sum(is_right(logits, labels)) / copies, "target_tokens", None),
        }

    @functools.cached_property
    def _posterior(self) -> Callable[..., Any]:
        return tf.function(
            lambda ids: self.model.posterior(ids, Context()), input_signature=[IDS], autograph=False
        )

    @functools.cached_property
    def _text_losses(self) -> Callable[..., tf.Tensor]:
        def losses(latent: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
            logits, labels, rows, _ = self._decoder(latent)(target, Context())
            return tf.math.unsorted_segment_sum(token_nll(logits, labels), rows, tf.shape(target)[0])

        return tf.function(losses, input_signature=[self.search_inputs, IDS], autograph=False)

    def posteriors(self, records: Sequence[Record]) -> tuple[np.ndarray, np.ndarray]:
        """The inputs' means and log-variances, each [N, Z]."""
        sources = [prompt.ids for prompt in self.prompter.prompts(records)]
        found = np.zeros((2, len(sources), self.options.latent_size), np.float32)
        for indices in by_length(list(map(len, sources)), _TOKENS_AT_ONCE, _TOKENS_AT_ONCE):
            found[:, indices] = self._posterior(pad([sources[index] for index in indices]))
        return found[0], found[1]

    def text_losses(
        self, latents: np.ndarray, targets: Sequence[np.ndarray], on_progress: OnProgress
    ) -> np.ndarray:
        """Each target's summed loss [N] under its latent [N, Z]."""
        losses = np.zeros(len(targets))
        for indices in by_length(list(map(len, targets)), _TOKENS_AT_ONCE, _TOKENS_AT_ONCE):
            losses[indices] = self._text_losses(
                latents[indices].astype(np.float32), pad([targets[index] for index in indices])
            )
            on_progress(0)
        return losses
