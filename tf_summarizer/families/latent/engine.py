"""Writing from latents: a text's own, or samples around a context's."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from tf_summarizer.config import Decode
from tf_summarizer.data.batching import chunks
from tf_summarizer.data.prompts import Prompt
from tf_summarizer.decoding.rules import Settings
from tf_summarizer.decoding.searcher import seed_of
from tf_summarizer.families.latent.task import LatentTask
from tf_summarizer.inference.engine import Draft
from tf_summarizer.inference.tensorflow_engine import TensorFlowEngine
from tf_summarizer.results import OnProgress
from tf_summarizer.training.spreading import on_replicas


class LatentEngine(TensorFlowEngine[LatentTask]):
    def write_from(
        self, latents: np.ndarray, decode: Decode, on_progress: OnProgress, seeds: Sequence[int] | None = None
    ) -> Iterator[Draft]:
        """A text for each latent [N, Z], in order."""
        latents, search = latents.astype(np.float32), self.task.searcher.traced(Settings.of(decode))
        all_seeds = np.array(seeds or [seed_of(latent, decode.seed) for latent in latents], np.int32)
        for _, found in on_replicas(
            lambda rows: search(
                latents[rows], np.full(len(rows), decode.min_length, np.int32), all_seeds[rows]
            ),
            chunks(range(len(latents)), decode.batch_size),
            self.task.config.train.replicas,
        ):
            for ids, capped in zip(found.tokens.numpy(), found.capped.numpy(), strict=True):
                yield Draft(self.task.target_tokenizer.decode(ids), "max_length" if capped else "end")
            on_progress(0)

    def draft(self, prompts: Sequence[Prompt], decode: Decode, on_progress: OnProgress) -> list[list[Draft]]:
        means, _ = self.task.posteriors([prompt.record for prompt in prompts])
        seeds = [seed_of(prompt.ids, decode.seed) for prompt in prompts]
        drafts = [[draft] for draft in self.write_from(means, decode, on_progress, seeds)]
        on_progress(len(drafts))
        return drafts


class DialogEngine(LatentEngine):
    def draft(self, prompts: Sequence[Prompt], decode: Decode, on_progress: OnProgress) -> list[list[Draft]]:
        mean, log_variance = self.task.posteriors([prompt.record for prompt in prompts])
        count = decode.num_responses if decode.samples else 1
        randoms = [np.random.RandomState(seed_of(prompt.ids, decode.seed)) for prompt in prompts]
        seeds = [int(seed) for random in randoms for seed in random.randint(2**31, size=count)]
        noise = np.stack([random.standard_normal((count, mean.shape[1])) for random in randoms])
        noise *= decode.samples and not self.task.options.deterministic
        latents = mean[:, None] + np.exp(log_variance / 2)[:, None] * noise
        drafts = []
        for own in chunks(
            self.write_from(latents.reshape(-1, mean.shape[1]), decode, on_progress, seeds), count
        ):
            drafts.append([dataclasses.replace(own[0], details={"responses": [each.text for each in own]})])
            on_progress(1)
        return drafts
