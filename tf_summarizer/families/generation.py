"""What the families that write text share: their examples, their loss and their search."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Config
from tf_summarizer.data.cache import Example
from tf_summarizer.data.reading import Record
from tf_summarizer.decoding.searcher import IDS, Searcher
from tf_summarizer.families.policy import decoder_objectives
from tf_summarizer.families.spec import Options, Spec
from tf_summarizer.families.task import Model, Task
from tf_summarizer.objectives.likelihood import count_rows, count_tokens, left_to_right
from tf_summarizer.objectives.outputs import Objective, Outputs
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.loss import Batch


class GeneratingTask(Task[Options, Model]):
    """A family that writes text. An example is `source` ids, and `target` ids that open with a start marker.

    A subclass needs only `build`, if its model maps {"source": [B, S], "target": [B, T]}, padded with -1,
    to each next token's logits [B, T, V]. A model with `start` and `step` is decoded faster, with a cache.
    """

    search_inputs = IDS  # what the model's `start` takes

    def __init__(self, config: Config, pretrained: Pretrained, spec: Spec) -> None:
        self.target_tokenizer = pretrained.writer.tokenizer
        # V, the logits that the model gives for each token. Its table may be longer than the tokenizer.
        self.vocabulary: int = pretrained.writer.architecture["vocab_size"]
        super().__init__(config, pretrained, spec)
        self.special_tokens = spec.special_tokens(pretrained)
        self.searcher = Searcher(self.model, self.vocabulary, self.special_tokens, self.search_inputs)

    def targets(self, records: Sequence[Record]) -> list[np.ndarray]:
        """Each summary's ids, between its markers."""
        special = self.special_tokens
        opening = [special.start] + ([] if special.forced_first is None else [special.forced_first])
        room = max(self.target_length - len(opening) - 1, 1)
        rows = self.target_tokenizer.split([record["summary"] for record in records])
        return [np.array([*opening, *ids[:room], special.end], np.int32) for ids in rows]

    def encode(self, records: Sequence[Record]) -> list[Example]:
        pairs = zip(self.prompter.prompts(records), self.targets(records), strict=True)
        return [{"source": prompt.ids, "target": target} for prompt, target in pairs]

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        return {
            "target_tokens": count_tokens(batch["target"][:, 1:]),
            "examples": count_rows(batch["target"]),
        }

    def forward(self, batch: Batch, ctx: Context) -> Outputs:
        def logits_at(inputs: tf.Tensor, places: tf.Tensor, ctx: Context) -> tf.Tensor:
            logits = self.model({"source": batch["source"], "target": inputs}, training=ctx.training)
            return tf.gather(tf.reshape(tf.cast(logits, tf.float32), [-1, self.vocabulary]), places)

        return {"decoder": left_to_right(logits_at)}

    def objectives(self, training: bool) -> list[Objective]:
        return decoder_objectives(self, training, self.searcher)

    def perfect_output(self, record: Record) -> str | None:
        (target,), tokenizer = self.targets([record]), self.target_tokenizer
        return None if tokenizer.unknown in target[1:-1] else tokenizer.decode(target, record["document"])
