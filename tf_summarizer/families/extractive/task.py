"""BertSum: learn to choose the sentences that an oracle would."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Extractive
from tf_summarizer.data.cache import Example
from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import extractable_sentences
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.oracle import oracle_steps
from tf_summarizer.evaluation.rouge import words
from tf_summarizer.families.extractive.model import OVERLAPS, ExtractiveModel
from tf_summarizer.families.spec import check_markers
from tf_summarizer.families.task import Task, with_adapters
from tf_summarizer.objectives.likelihood import count_rows, count_tokens
from tf_summarizer.objectives.outputs import Objective, Outputs
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.runtime.console import log
from tf_summarizer.runtime.context import Context, uniform_by_row
from tf_summarizer.training.loss import Batch, Term

_SHARPNESS = 20  # of the softmax over gains scaled to between 0 and 1, as in NeuSum (Zhou et al. 2018)


@dataclasses.dataclass(frozen=True)
class Document:
    sentences: list[str]
    rows: list[np.ndarray]  # each sentence's ids between markers, cut to half a window
    tokens: list[int]  # each sentence's uncut length, without markers
    fitting: int  # how many sentences the first window holds
    request: np.ndarray  # its ids, which open every window. With no [CLS] before them, they are no sentence.

    def window(self, first: int, last: int) -> np.ndarray:
        return np.concatenate([self.request, *self.rows[first:last]])


class ExtractiveTask(Task[Extractive, ExtractiveModel]):
    """An example has `source` ids and each sentence's `labels`, or for the iterative head its `steps`."""

    depends_on_source = False  # labels belong to their own sentences, so its positions are tested instead
    _has_warned = False

    def build(self) -> ExtractiveModel:
        check_markers(self.pretrained)
        if self.source_length < 8:
            raise InputError("Extractive needs a data.max_source_length of at least 8. Raise it.")
        return ExtractiveModel(
            with_adapters(self.pretrained, self.options), self.options, self.tokenizer.opening[0]
        )

    def backbones(self) -> list[tuple[Any, Pretrained]]:
        return [(self.model.encoder, self.pretrained)]

    def document(self, record: Record) -> Document:
        sentences, was_cut = extractable_sentences(record, self.config.data.language)
        if was_cut and not self._has_warned:
            self._has_warned = True
            log.warning(
                "Some text has no sentence ends, so it was cut into pieces of up to 200 characters. "
                "Punctuate it, or put each sentence on a line."
            )
        request = (
            self.tokenizer.split([record["request"]])[0] + self.tokenizer.closing[-1:]
            if "request" in record
            else []
        )
        if 2 * len(request) > self.source_length:
            raise InputError(
                f"The request of row {record['id']} takes over half of data.max_source_length. Shorten it."
            )
        limit = self.source_length - len(request)
        opening, closing, split = (
            self.tokenizer.opening[0],
            self.tokenizer.closing[-1],
            self.tokenizer.split(sentences),
        )
        rows = [np.array([opening, *ids[: limit // 2 - 2], closing], np.int32) for ids in split]
        fitting = int((np.cumsum([len(row) for row in rows]) <= limit).sum())
        return Document(sentences, rows, [len(ids) for ids in split], fitting, np.array(request, np.int32))

    def _gains(self, record: Record, sentences: Sequence[str]) -> list[list[float]]:
        """For each sentence to choose, in turn, what each would gain. Only those that fit are on offer."""
        most = self.config.decode.num_sentences or 1
        if not (self.options.own_labels and "labels" in record):
            return oracle_steps(
                sentences, record["summary"], most, stem=True, language=self.config.data.language
            )
        labels = record["labels"][: len(sentences)]
        return [
            [float(label and index >= first) for index, label in enumerate(labels)]
            for first in np.flatnonzero(labels)
        ]

    def encode(self, records: Sequence[Record]) -> list[Example]:
        examples = []
        for record in records:
            document = self.document(record)
            sentences = document.sentences[: document.fitting]
            gains, example = (
                self._gains(record, sentences),
                {"source": document.window(0, document.fitting)},
            )
            if self.options.head == "iterative":
                example["steps"] = _steps(sentences, gains, self.config.decode.num_sentences or 1)
            else:
                example["labels"] = np.isin(range(len(sentences)), [np.argmax(row) for row in gains]).astype(
                    np.float32
                )
            examples.append(example)
        return examples

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        if "labels" in batch:
            return {"sentences": count_tokens(batch["labels"]), "examples": count_rows(batch["source"])}
        return {"examples": count_rows(batch["source"])}

    def prepare(self, batch: Batch, ctx: Context) -> Batch:
        """For the iterative head, pick one of the oracle's steps at random."""
        if "steps" not in batch:
            return batch
        taken = tf.reduce_sum(tf.cast(tf.reduce_max(batch["steps"][..., 0], 1) > 0, tf.float32), 1)
        which = tf.cast(uniform_by_row(batch["seed"], 1)[:, 0] * taken, tf.int32)
        return {"source": batch["source"], "step": tf.gather(batch["steps"], which, axis=2, batch_dims=1)}

    def objectives(self, training: bool) -> list[Objective]:
        return [self._selection_loss]

    def _selection_loss(self, batch: Batch, _: Outputs, ctx: Context) -> dict[str, Term]:
        """Binary cross-entropy on each sentence's label, or the divergence from an oracle step's gains."""
        model = self.model
        if "labels" in batch:
            wanted = tf.maximum(batch["labels"], 0)
            vectors, real = model.vectors(batch["source"], tf.shape(wanted)[1], ctx)
            logits = model.logits(vectors, ctx)
            losses = tf.where(real, tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits), 0.0)
            loss = Term(tf.reduce_sum(losses), "sentences", 1.0)
            logits = tf.where(real, logits, -1e9)
        else:
            step = tf.maximum(batch["step"], 0)
            wanted, chosen = step[..., 0], step[..., 1]
            vectors, real = model.vectors(batch["source"], tf.shape(wanted)[1], ctx)
            logits = tf.where(real & (chosen == 0), model.logits(vectors, ctx, chosen, step[..., 2:]), -1e9)
            divergence = tf.math.xlogy(wanted, wanted) - wanted * tf.nn.log_softmax(logits)
            loss = Term(tf.reduce_sum(divergence), "examples", 1.0)
        top = tf.gather(wanted, tf.argmax(logits, 1), batch_dims=1)
        right = tf.cast((top > 0) & (top >= tf.reduce_max(wanted, 1)), tf.float32)
        return {"selection": loss, "accuracy": Term(tf.reduce_sum(right), "examples", None)}

    def perfect_output(self, record: Record) -> str | None:
        document = self.document(record)
        indices = sorted(
            np.argmax(row) for row in self._gains(record, document.sentences[: document.fitting])
        )
        is_a_choice = len(indices) == self.config.decode.num_sentences and len(indices) < document.fitting
        return "\n".join(document.sentences[index] for index in indices) if is_a_choice else None

    def warnings(self, metrics: Mapping[str, float]) -> list[str]:
        if metrics.get("same_positions", 0) < 0.9:
            return []
        return [
            f"The model picks the same positions in {metrics['same_positions']:.0%} of the documents, "
            "so it may not be reading them. If this lasts, use model.pooling=mean, or train for longer."
        ]


def _steps(sentences: Sequence[str], gains: Sequence[Sequence[float]], most: int) -> np.ndarray:
    """[N, most, 5]: at each step, a sentence's wanted probability, whether it is chosen, and its overlaps."""
    steps = np.zeros((len(sentences), most, 2 + len(OVERLAPS)), np.float32)
    split, chosen = [words(sentence, stem=False) for sentence in sentences], np.zeros(len(sentences), bool)
    grams = [
        [[tuple(row[start : start + size]) for start in range(len(row) - size + 1)] for row in split]
        for size in OVERLAPS
    ]
    for step, row in enumerate(np.array(gains[:most])):
        left = row[~chosen]
        weights = np.exp(_SHARPNESS * (left - left.max()) / (np.ptp(left) or 1))
        steps[~chosen, step, 0], steps[:, step, 1] = weights / weights.sum(), chosen
        for column, by_sentence in enumerate(grams, 2):
            taken = {gram for index in np.flatnonzero(chosen) for gram in by_sentence[index]}
            steps[:, step, column] = [
                sum(gram in taken for gram in own) / max(len(own), 1) for own in by_sentence
            ]
        chosen[row.argmax()] = True
    return steps
