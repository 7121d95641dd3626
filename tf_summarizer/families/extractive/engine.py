"""Scoring a document's sentences, a window at a time, and choosing the best."""

import bisect
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Decode
from tf_summarizer.data.batching import by_length, chunks, pad
from tf_summarizer.data.pieces import ranges_of
from tf_summarizer.data.prompts import Prompt
from tf_summarizer.data.sentences import count_words
from tf_summarizer.decoding.selection import select, windows
from tf_summarizer.evaluation.rouge import words
from tf_summarizer.families.extractive.model import OVERLAPS
from tf_summarizer.families.extractive.task import Document, ExtractiveTask
from tf_summarizer.inference.engine import Draft
from tf_summarizer.inference.tensorflow_engine import TensorFlowEngine
from tf_summarizer.results import OnProgress
from tf_summarizer.runtime.console import progress_bar
from tf_summarizer.runtime.context import Context
from tf_summarizer.training.spreading import on_replicas

_DOCUMENTS_AT_ONCE = 128
_TOKENS_AT_ONCE = 2048


class ExtractiveEngine(TensorFlowEngine[ExtractiveTask]):
    counts_words = True

    def __init__(self, task: ExtractiveTask) -> None:
        super().__init__(task)
        self._choosers: dict[int, Callable[..., Any]] = {}

    @functools.cached_property
    def read(self) -> Callable[[Any], tf.Tensor]:
        """Windows [B, S] to their sentences' vectors [B, N, D]."""
        ids = tf.TensorSpec([None, None], tf.int32)
        return tf.function(
            lambda source: self.task.model.read(source, Context())[0], autograph=False
        ).get_concrete_function(ids)

    def chooser(self, decode: Decode) -> Callable[..., tuple[tf.Tensor, tf.Tensor]]:
        """One document's (vectors [N, D], words, words in each sentence, count) to indices and scores [N]."""
        model, ctx, blocked = self.task.model, Context(), decode.no_repeat_ngram_size or 0

        def choose(
            vectors: tf.Tensor, flat_words: tf.Tensor, lengths: tf.Tensor, count: tf.Tensor
        ) -> tuple[tf.Tensor, tf.Tensor]:
            first, iterative = model.logits(vectors[None], ctx)[0], self.task.options.head == "iterative"

            def rescore(chosen: tf.Tensor, overlaps: tf.Tensor) -> tf.Tensor:
                return (
                    model.logits(vectors[None], ctx, chosen[None], overlaps[None])[0] if iterative else first
                )

            by_sentence = tf.RaggedTensor.from_row_lengths(flat_words, lengths, validate=False)
            return select(rescore, by_sentence, count, blocked, OVERLAPS), tf.nn.softmax(
                first
            ) if iterative else tf.sigmoid(first)

        if blocked not in self._choosers:
            specs = [
                ([None, model.width], tf.float32),
                ([None], tf.string),
                ([None], tf.int64),
                ([], tf.int32),
            ]
            self._choosers[blocked] = tf.function(
                choose, input_signature=[tf.TensorSpec(*spec) for spec in specs], autograph=False
            )
        return self._choosers[blocked]

    def _windows(self, document: Document, decode: Decode) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each window's ids, and which of its sentences it speaks for."""
        if document.fitting == len(document.rows) or decode.long_documents == "truncate":
            yield document.window(0, document.fitting), np.arange(document.fitting)
            return
        lengths = tf.constant([len(row) for row in document.rows])
        firsts, lasts, owners = (
            each.numpy() for each in windows(lengths, self.task.source_length - len(document.request))
        )
        for number, (first, last) in enumerate(zip(firsts, lasts, strict=True)):
            yield document.window(first, last), np.flatnonzero(owners[first:last] == number)

    def draft(self, prompts: Sequence[Prompt], decode: Decode, on_progress: OnProgress) -> list[list[Draft]]:
        drafts = []
        for chunk in chunks(prompts, _DOCUMENTS_AT_ONCE):
            documents = [self.task.document(prompt.record) for prompt in chunk]
            rows = zip(chunk, documents, self._vectors(documents, decode, on_progress), strict=True)
            drafts += [[self._extract(*row, decode)] for row in rows]
            on_progress(len(chunk))
        return drafts

    def _vectors(
        self, documents: Sequence[Document], decode: Decode, on_progress: OnProgress
    ) -> list[np.ndarray]:
        """For each document, the vectors [N, D] of the sentences that are read."""
        spans = [
            (owner, *window) for owner, each in enumerate(documents) for window in self._windows(each, decode)
        ]
        batches = by_length([len(span[1]) for span in spans], decode.batch_size, _TOKENS_AT_ONCE)
        found: dict[int, np.ndarray] = {}
        read = self.read
        with progress_bar(
            "Long documents", len(spans), unit="window", disable=len(spans) == len(documents)
        ) as bar:
            for indices, vectors in on_replicas(
                lambda batch: read(pad([spans[index][1] for index in batch])),
                batches,
                self.task.config.train.replicas,
            ):
                found |= {
                    index: rows[spans[index][2]] for index, rows in zip(indices, vectors.numpy(), strict=True)
                }
                bar.update(len(indices))
                on_progress(0)
        parts: list[list[np.ndarray]] = [[] for _ in documents]
        for index, span in enumerate(spans):
            parts[span[0]].append(found[index])
        return [np.concatenate(own) for own in parts]

    def _extract(self, prompt: Prompt, document: Document, vectors: np.ndarray, decode: Decode) -> Draft:
        count = len(vectors)
        split = [words(sentence, stem=False) for sentence in document.sentences[:count]]
        flat, lengths = (
            tf.constant([word for row in split for word in row], tf.string),
            np.array(list(map(len, split)), np.int64),
        )

        def choose(wanted: int) -> list[list[Any]]:
            return [
                each.numpy().tolist()
                for each in self.chooser(decode)(vectors, flat, lengths, np.int32(wanted))
            ]

        def excess(wanted: int) -> int:
            return sum(count_words(document.sentences[index]) for index in choose(wanted)[0]) - (
                decode.words or 0
            )

        wanted = decode.num_sentences or 1
        if decode.words:  # each further sentence adds to the earlier choice
            wanted = bisect.bisect_left(range(min(count, decode.words)), 0, lo=1, key=excess)
            wanted -= wanted > 1 and -excess(wanted - 1) < excess(wanted)
        indices, scores = choose(wanted)
        sentences = [document.sentences[index] for index in indices]
        details = {
            "unread_tokens": sum(document.tokens) - sum(len(row) - 2 for row in document.rows[:count]),
            "passages": ranges_of(prompt.record["document"], document.sentences, range(count))
            if count < len(document.sentences)
            else None,
            "sentences": sentences,
            "indices": indices,
            "sentence_scores": [round(score, 6) for score in scores]
            + [None] * (len(document.sentences) - count),
        }
        return Draft("\n".join(sentences), details=details)
