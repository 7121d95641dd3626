"""A VAE run: its latent space, from Python."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import split_sentences
from tf_summarizer.errors import InputError
from tf_summarizer.inference.engine import Draft
from tf_summarizer.results import Result, no_progress
from tf_summarizer.runs.run import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tf_summarizer.families.latent.engine import LatentEngine
    from tf_summarizer.families.latent.task import LatentTask


def _listed(texts: str | Sequence[str]) -> list[str]:
    listed = [texts] if isinstance(texts, str) else list(texts)
    if not all(isinstance(text, str) for text in listed):
        raise InputError("This needs text. Give a string, or a list of strings.")
    return listed


class LatentRun(Run):
    """Latents are the posteriors' means. Keywords override the config's `decode` keys."""

    def _write(self, latents: np.ndarray, decode: Mapping[str, Any]) -> list[Draft]:
        summarizer = self.ready(**decode)
        engine = cast("LatentEngine", summarizer.engine)
        return list(engine.write_from(latents, summarizer.config.decode, no_progress))

    def encode(self, texts: str | Sequence[str]) -> np.ndarray:
        """Latents [N, Z]."""
        return cast("LatentTask", self.task).posteriors([{"document": text} for text in _listed(texts)])[0]

    def decode(self, latents: Any, **decode: Any) -> list[str]:
        """A text for each latent [N, Z], or for one, [Z]."""
        size = self.task.options.latent_size
        try:
            array = np.atleast_2d(np.asarray(latents, np.float32))
        except (TypeError, ValueError) as error:
            raise InputError("decode needs latents, which are numbers. For text, use reconstruct.") from error
        if array.shape[1:] != (size,) or not np.isfinite(array).all():
            raise InputError(
                f"Latents must be finite and of shape [N, {size}], not {list(array.shape)}. Get them from "
                "encode."
            )
        return [draft.text for draft in self._write(array, decode)]

    def reconstruct(self, texts: str | Sequence[str], **decode: Any) -> list[str]:
        return self.decode(self.encode(texts), **decode)

    def sample(self, count: int = 1, **decode: Any) -> list[str]:
        """Texts from the prior. `seed` chooses which."""
        if count < 0:
            raise InputError(f"count is {count}. Ask for zero or more texts.")
        random = np.random.RandomState(self.ready(**decode).config.decode.seed)
        return self.decode(random.standard_normal((count, self.task.options.latent_size)), **decode)

    def interpolate(self, first: str, second: str, steps: int = 5, **decode: Any) -> list[str]:
        """Texts at even distances along the line between two, both ends included."""
        if steps < 2:
            raise InputError(f"steps is {steps}, but it includes both ends. Use at least 2.")
        start, end = self.encode([first, second])
        return self.decode(np.linspace(start, end, steps), **decode)

    def analogy(self, a: str, b: str, c: str, strength: float = 1.0, **decode: Any) -> str:
        """What is to `c` as `b` is to `a`."""
        latents = self.encode([a, b, c])
        return self.decode(latents[2] + strength * (latents[1] - latents[0]), **decode)[0]

    def consensus(self, texts: str | Sequence[str], **decode: Any) -> Result:
        """One sentence for several texts. The result's `sentences` are those whose latents were averaged."""
        from tf_summarizer.families.latent.consensus import consensus

        language = self.config.data.language
        sentences = [sentence for text in _listed(texts) for sentence in split_sentences(text, language)]
        if not sentences:
            raise InputError("A consensus needs something to agree on. Give at least one text.")
        stop_reasons: dict[str, str] = {}

        def write(means: np.ndarray) -> list[str]:
            drafts = self._write(means, decode)
            stop_reasons.update((draft.text, draft.stop_reason) for draft in drafts)
            return [draft.text for draft in drafts]

        summary, indices = consensus(sentences, self.encode(sentences), write, language)
        sources = self.task.prompter.encode(sentences)
        return Result(
            id="consensus",
            summary=summary,
            stop_reason=stop_reasons[summary],
            unread_tokens=sum(source.unread for source in sources),
            sentences=[sentences[index] for index in indices],
            indices=indices,
        )

    def plot_space(self, texts: Sequence[str] | None = None) -> "Figure":
        """The texts' latents on their two principal axes. By default, the monitor's validation texts."""
        from tf_summarizer.display.plots import plot_space

        texts = (
            [record["document"] for record in self.validation_records()] if texts is None else _listed(texts)
        )
        return plot_space(self.encode(texts), texts)

    def _pictures(self, best: Record, worst: Record, count: int) -> dict[str, dict[str, "Figure"]]:
        if count < 3 or self.task.options.latent_size < 2:
            return {}
        return {"Latent space": {"The validation texts, on the two principal axes.": self.plot_space()}}
