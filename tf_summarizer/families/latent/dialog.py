"""Dialog responses by SpaceFusion (Gao et al. 2019), on the VAE's model."""

import functools
import logging
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Dialog
from tf_summarizer.data.cache import Example
from tf_summarizer.data.reading import Record
from tf_summarizer.evaluation.bleu import response_scores
from tf_summarizer.families.latent.model import SpaceFusion
from tf_summarizer.families.latent.task import LatentTask
from tf_summarizer.objectives.gaussian import draw
from tf_summarizer.objectives.outputs import Objective, Outputs
from tf_summarizer.results import OnProgress, Result
from tf_summarizer.runtime.context import Context, normal_by_row, uniform_by_row
from tf_summarizer.training.loss import Batch, Term

log = logging.getLogger("tf_summarizer")
_JITTER = 0.1  # the standard deviation of the noise added to an interpolated latent


def _distance(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Root mean square distance over the latent units. The constant keeps the gradient finite at zero."""
    return tf.sqrt(tf.reduce_mean(tf.square(first - second), -1) + 1e-12)


def spread(latents: tf.Tensor, real: tf.Tensor, limit: float) -> tf.Tensor:
    """Each real row's distance to its nearest neighbour in the batch, capped at `limit`, and summed."""
    others = real[:, None] & real & (tf.eye(tf.size(real)) == 0)
    nearest = tf.reduce_min(tf.where(others, _distance(latents[:, None], latents), limit), 1)
    return tf.reduce_sum(tf.where(tf.reduce_any(others, 1), tf.minimum(nearest, limit), 0.0))


class DialogTask(LatentTask[Dialog, SpaceFusion]):
    """Besides `source` and `target`, an example has `response`: the target in the encoder's tokens."""

    depends_on_source = False  # its loss also encodes the response, so `measure` has a test of its own

    def build(self) -> SpaceFusion:
        encoder, decoder = self._architectures()
        if self.options.push_weight and self.config.train.batch_size == 1:
            log.warning(
                "The push needs two examples in a micro-batch, so it is zero. Raise train.batch_size."
            )
        frozen = not self.pretrained.is_random and not self.options.freezes_base
        return SpaceFusion(encoder, decoder, self.options, self.tokenizer.closing[-1], frozen)

    def derive_weights(self) -> None:
        self.model.copy_top_layers()

    def encode(self, records: Sequence[Record]) -> list[Example]:
        limit = min(self.target_length, self.model.encoder.max_length)
        responses = self.tokenizer.encode([record["summary"] for record in records], limit)
        return [
            example | {"response": response.ids}
            for example, response in zip(super().encode(records), responses, strict=True)
        ]

    def prepare(self, batch: Batch, ctx: Context) -> Batch:
        batch = batch | {"blend": tf.ensure_shape(uniform_by_row(batch["seed"], 1), [None, 1])}
        if self.options.deterministic:
            return batch
        names = enumerate(("context_noise", "response_noise", "jitter"), 1)
        return batch | {
            name: normal_by_row(batch["seed"], self.options.latent_size, stream) for stream, name in names
        }

    def forward(self, batch: Batch, ctx: Context) -> Outputs:
        context = draw(self.model.posterior(batch["source"], ctx), batch.get("context_noise"))
        response = draw(self.model.response_posterior(batch["response"], ctx), batch.get("response_noise"))
        between = context + batch["blend"] * (response - context) + _JITTER * batch.get("jitter", 0.0)
        decoder = self._decoder(tf.concat([response, context, between], 0))
        return {"decoder": decoder, "context": context, "response": response}

    def objectives(self, training: bool) -> list[Objective]:
        return [functools.partial(self._reconstruction, copies=3), self._fusion]

    def _fusion(self, batch: Batch, outputs: Outputs, _: Context) -> dict[str, Term]:
        """Pull each context's latent toward its response's, and push those of different examples apart."""
        options, real = self.options, batch["target"][:, 0] >= 0
        context, response = outputs["context"], outputs["response"]
        pull = tf.reduce_sum(tf.where(real, _distance(response, context), 0.0))
        terms = {"pull": Term(pull, "examples", options.beta)}
        if options.push_weight:
            push = tf.minimum(*(spread(latents, real, options.push_limit) for latents in (response, context)))
            terms["push"] = Term(push, "examples", -options.beta * options.push_weight)
        return terms

    def measure(
        self, records: Sequence[Record], results: Sequence[Result], on_progress: OnProgress
    ) -> dict[str, float]:
        """Response scores, and the loss per token when decoding from a context's mean latent."""
        mean, targets = self.posteriors(records)[0], self.targets(records)
        tokens = sum(len(ids) - 1 for ids in targets)
        # Shift by half the data, because nearby rows are often turns of the same dialog.
        contexts = {"response_nll": mean, "shuffled_response_nll": np.roll(mean, len(mean) // 2, 0)}
        losses = {
            name: float(self.text_losses(latents, targets, on_progress).sum() / tokens)
            for name, latents in contexts.items()
        }
        return losses | response_scores(
            [result.responses or [""] for result in results], [record["references"] for record in records]
        )

    def warnings(self, metrics: Mapping[str, float]) -> list[str]:
        if metrics["shuffled_response_nll"] > metrics["response_nll"] + 0.01:
            return []
        return [
            "The loss is no worse with the contexts shuffled, so the model ignores them. If this lasts, "
            "start from a VAE run."
        ]
