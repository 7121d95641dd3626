"""The Optimus VAE (Li et al. 2020)."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tf_summarizer.config import VAE
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.families.latent import estimators
from tf_summarizer.families.latent.model import Autoencoder
from tf_summarizer.families.latent.task import LatentTask
from tf_summarizer.objectives.gaussian import KLDivergence, draw
from tf_summarizer.objectives.likelihood import count_rows
from tf_summarizer.objectives.outputs import Objective, Outputs
from tf_summarizer.results import OnProgress, Result
from tf_summarizer.runtime.context import Context, normal_by_row, uniform_by_row
from tf_summarizer.training.loss import Batch, Term


def beta(options: VAE, step: tf.Tensor | int, total_steps: int) -> tf.Tensor:
    """The KL weight, annealed in cycles: zero, then a linear rise, then constant at `options.beta`."""
    phase = tf.cast(tf.cast(step, tf.int64) * options.cycles % total_steps / total_steps, tf.float32)
    if not options.beta_rise:
        return tf.where(phase >= options.beta_zero, options.beta, 0.0)
    return options.beta * tf.clip_by_value((phase - options.beta_zero) / options.beta_rise, 0, 1)


class VAETask(LatentTask[VAE, Autoencoder]):
    def build(self) -> Autoencoder:
        if self.options.mask_rate and self.tokenizer.mask is None:
            raise InputError(f"{self.pretrained.label} has no [MASK] token. Set model.mask_rate=0.")
        encoder, decoder = self._architectures()
        return Autoencoder(encoder, decoder, self.options)

    def prepare(self, batch: Batch, ctx: Context) -> Batch:
        options, source = self.options, batch["source"]
        if not options.deterministic:
            batch = batch | {"noise": normal_by_row(batch["seed"], options.latent_size, stream=1)}
        if ctx.training and options.mask_rate:
            draws = uniform_by_row(batch["seed"], self.source_length, stream=2)
            draws = tf.gather(
                draws, tf.minimum(tf.range(tf.shape(source)[1]), tf.shape(draws)[1] - 1), axis=1
            )
            is_text = (
                (source >= 0) & (source != self.tokenizer.opening[0]) & (source != self.tokenizer.closing[-1])
            )
            batch = batch | {
                "source": tf.where(is_text & (draws < options.mask_rate), self.tokenizer.mask, source)
            }
        return batch

    def forward(self, batch: Batch, ctx: Context) -> Outputs:
        posterior = self.model.posterior(batch["source"], ctx)
        return {"posterior": posterior, "decoder": self._decoder(draw(posterior, batch.get("noise")))}

    def objectives(self, training: bool) -> list[Objective]:
        options = self.options

        def weight(ctx: Context) -> tf.Tensor | float:
            # Validation always uses the peak weight, so that its losses are comparable across a cycle.
            return beta(options, ctx.step, ctx.total_steps) if training else options.beta

        def logged_beta(batch: Batch, _: Outputs, ctx: Context) -> dict[str, Term]:
            return {"beta": Term(weight(ctx) * count_rows(batch["target"]), "examples", None)}

        return [
            self._reconstruction,
            KLDivergence("kl", lambda _: None),
            KLDivergence("charged_kl", weight, None if options.deterministic else options.free_bits),
            logged_beta,
        ]

    def measure(
        self, records: Sequence[Record], results: Sequence[Result], on_progress: OnProgress
    ) -> dict[str, float]:
        (mean, log_variance), targets, options = (
            self.posteriors(records),
            self.targets(records),
            self.options,
        )
        count, samples = len(records), options.importance_samples
        noise = np.random.RandomState(self.config.decode.seed).standard_normal(
            (count, samples, options.latent_size)
        )
        points = mean[:, None] + np.exp(log_variance / 2)[:, None] * noise
        losses = np.stack(
            [self.text_losses(points[:, sample], targets, on_progress) for sample in range(samples)], 1
        )
        used = mean if options.deterministic else points[:, 0]
        own = self.text_losses(mean, targets, on_progress) if options.deterministic else losses[:, 0]
        kl = float(estimators.kl(mean, log_variance).mean())
        per_token = -estimators.log_likelihood(mean, log_variance, points, losses).sum() / sum(
            len(ids) - 1 for ids in targets
        )
        return {
            "reconstruction": float(own.mean()),
            "swapped_reconstruction": float(
                self.text_losses(np.roll(used, count // 2, 0), targets, on_progress).mean()
            ),
            "kl": kl,
            "elbo": -float(losses.mean()) - kl,
            "iw_perplexity": float(np.exp(min(per_token, 50))),
            "mutual_information": estimators.mutual_information(mean, log_variance, points[:, 0]),
            "active_units": float(estimators.active_units(mean)),
        }

    def warnings(self, metrics: Mapping[str, float]) -> list[str]:
        gap = metrics["swapped_reconstruction"] - metrics["reconstruction"]
        if metrics["active_units"] > 0 and gap > 0.01 * metrics["reconstruction"]:
            return []
        return [
            f"The posterior has collapsed: {metrics['active_units']:.0f} units are active, "
            f"KL is {metrics['kl']:.2f}, and swapping latents changes the loss by {gap:.2f}. "
            "If this lasts, raise model.free_bits or model.beta_zero, or lower model.beta."
        ]
