"""What the families that write text share: their examples, and batches through the one search."""

import dataclasses
import functools
import gc
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Config, Decode
from tf_summarizer.config.summarizers import Rewarded
from tf_summarizer.data.batching import bucket, by_length, overlapped, pad
from tf_summarizer.data.cache import Example
from tf_summarizer.data.reading import Record
from tf_summarizer.data.tokenizer import Encoded
from tf_summarizer.decoding.ranking import Drafts
from tf_summarizer.decoding.rules import Settings, SpecialTokens
from tf_summarizer.decoding.search import Found, cache_slots, search
from tf_summarizer.decoding.uncached import Uncached
from tf_summarizer.errors import InputError
from tf_summarizer.families.drafting import Sources, draw_drafts, explained, unpadded
from tf_summarizer.families.extracts import Extractor
from tf_summarizer.families.predicting import at_any_length, check_long_documents, extractor_for, tokens_added
from tf_summarizer.families.spec import Options, Spec
from tf_summarizer.families.task import Model, Task
from tf_summarizer.models.precision import search_context
from tf_summarizer.objectives.likelihood import Likelihood, count_rows, count_tokens, left_to_right
from tf_summarizer.objectives.outputs import Objective, Outputs
from tf_summarizer.objectives.self_critical import (
    Proposal,
    Reward,
    SelfCritical,
    text_reward,
    with_limit_penalty,
)
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.results import OnProgress, Result
from tf_summarizer.runtime.context import Context
from tf_summarizer.runtime.hardware import compute_dtype, unscaled_dtype
from tf_summarizer.runtime.placement import has_gpu, integers_on_host
from tf_summarizer.runtime.startup import without_collection
from tf_summarizer.training.loss import Batch
from tf_summarizer.training.spreading import on_replicas

# An array with a row for each document, for each pass: "summary", or "draft" and "refine".
ByPass = dict[str, Any]
IDS = tf.TensorSpec([None, None], tf.int32)
PER_ROW = tf.TensorSpec([None], tf.int32)
_TOKENS_PER_ROW = 256  # longer sources get smaller batches, which bounds memory
_SEARCHES_KEPT = 8  # each is a graph of the whole model
Value = TypeVar("Value")


class Written(NamedTuple):
    passes: ByPass  # ids [B, L]; the last pass's are the summary
    capped: tf.Tensor  # [B]
    leads: tf.Tensor | None = None  # [B, len(REASONS)]: the chosen draft's over the first


def seed_of(values: np.ndarray, seed: int) -> int:
    """A seed that depends on an input alone, and not on its place in a batch."""
    return zlib.crc32(values.tobytes(), seed) >> 1


class GeneratingTask(Task[Options, Model]):
    """A family that writes text. An example is `source` ids, and `target` ids that open with a start marker.

    A subclass needs only `build`, if its model maps {"source": [B, S], "target": [B, T]}, padded with -1,
    to each next token's logits [B, T, V]. A model with `start` and `step` is decoded faster, with a cache.
    """

    def __init__(self, config: Config, pretrained: Pretrained, spec: Spec) -> None:
        self.target_tokenizer = pretrained.writer.tokenizer
        self._searches: dict[Settings, Callable[..., Found]] = {}
        self._tracing = threading.Lock()  # two batches run at once, and must not trace a search twice
        super().__init__(config, pretrained, spec)
        self._check_length("data.max_target_length", config.data.max_target_length, self._target_positions())

    @property
    def vocabulary(self) -> int:
        """V: the logits that the model gives for each token. Its table may be longer than the tokenizer."""
        return self.pretrained.writer.architecture["vocab_size"]

    @functools.cached_property
    def special_tokens(self) -> SpecialTokens:
        tokenizer, architecture = self.target_tokenizer, self.pretrained.writer.architecture
        # GPT-2's tokenizer puts no markers around a text.
        start = tokenizer.opening[0] if tokenizer.opening else architecture["bos_token_id"]
        end = tokenizer.closing[-1] if tokenizer.closing else architecture["eos_token_id"]
        return SpecialTokens(start, end, tuple(sorted(tokenizer.reserved(self.vocabulary) - {end})))

    def _target_positions(self) -> int | None:
        return getattr(self.model, "max_length", None)

    def _attention(self, source: np.ndarray, texts: ByPass) -> ByPass:
        """Each pass's attention [B, T, S] as it wrote the T tokens after the start marker."""
        raise NotImplementedError

    def rewrite(self, source: Any, tokens: Any, decode: Decode) -> ByPass:
        """Each pass's ids [B, L], from the search's. The last pass's are the summary."""
        return {"summary": tokens}

    def check_decode(self, decode: Decode) -> None:
        self._check_length("decode.max_length", decode.max_length or 0, self._target_positions())
        if decode.long_documents != "truncate" and not self.options.summarizes:
            raise InputError(
                f"decode.long_documents={decode.long_documents} is for summarizers. Use truncate."
            )
        check_long_documents(decode, self.pretrained)

    def _sources(self, records: Sequence[Record]) -> list[Encoded]:
        texts = [self.prefix + record["document"] for record in records]
        return self.tokenizer.encode(texts, self.config.data.max_source_length)

    def _targets(self, records: Sequence[Record]) -> list[np.ndarray]:
        special = self.special_tokens
        opening = [special.start] + ([] if special.forced_first is None else [special.forced_first])
        room = max(self.config.data.max_target_length - len(opening) - 1, 1)
        rows = self.target_tokenizer.split([record["summary"] for record in records])
        return [np.array([*opening, *ids[:room], special.end], np.int32) for ids in rows]

    def _extractor(self) -> Extractor:
        return extractor_for(self._sources, self._count_tokens, self.config, self.pretrained)

    def _extracts(self, records: Sequence[Record], mode: str | None) -> Sequence[Record]:
        """What a mode that keeps some sentences leaves of them. Truncation is left to `_sources`."""
        if mode not in ("extract", "select"):
            return records
        extractor = self._extractor()
        return [
            extractor.shorten(record, functools.partial(extractor.extract, mode=mode))[0]
            for record in records
        ]

    def encode(self, records: Sequence[Record]) -> list[Example]:
        sources = self._sources(self._extracts(records, self.config.data.long_documents))
        pairs = zip(sources, self._targets(records), strict=True)
        return [{"source": source.ids, "target": target} for source, target in pairs]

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
        return self._decoder_objectives(training, self._texts_to_reward)

    def _decoder_objectives(
        self, training: bool, propose: Proposal, output: str = "decoder", prefix: str = ""
    ) -> list[Objective]:
        """Likelihood, and in training the policy gradient, if the options have one and give it weight."""
        options, train = self.options, self.config.train
        if not (training and isinstance(options, Rewarded) and options.policy_weight):
            return [Likelihood(train.label_smoothing, 1.0, output, prefix)]
        reward = self._reward(options.reward)
        if output == "decoder":  # a refined text has its reference's length
            reward = with_limit_penalty(reward, self._longest_sample(), options.policy_limit_penalty)
        weight, width = options.policy_weight, self.config.data.max_target_length
        return [
            Likelihood(train.label_smoothing, 1 - weight, output, prefix),
            SelfCritical(
                propose,
                reward,
                weight,
                train.batch_size,
                width,
                output,
                prefix,
                options.policy_samples,
                options.policy_temperature,
            ),
        ]

    def _reward(self, name: str) -> Reward:
        return text_reward(
            name, self.target_tokenizer.decode, lambda: self.bertscorer, self.config.data.language
        )

    def _longest_sample(self) -> int:
        return min(self.config.decode.max_length or 0, self.config.data.max_target_length - 1)

    def _texts_to_reward(self, rows: dict[str, np.ndarray]) -> list[tf.Tensor]:
        """The policy gradient's texts for each row, from the one search, with no rules to help."""
        source, config, options = rows["source"], self.config, cast(Rewarded, self.options)
        precision = unscaled_dtype(config.train.precision).name
        greedy = dataclasses.replace(
            config.decode.greedy(), max_length=self._longest_sample(), xla=False, precision=precision
        )
        sampling = dataclasses.replace(Settings.of(greedy), temperature=options.policy_temperature)
        lengths = (source >= 0).sum(1, dtype=np.int32)

        def run(search: Callable[..., Found]) -> tf.Tensor:
            return search(source, lengths, rows["seed"]).tokens

        if (count := options.policy_samples) > 1:
            together = self._traced_search(dataclasses.replace(sampling, drafts=count, seed=None))
            return tf.unstack(run(together), count, 1)
        searches = [self._traced_search(sampling), self.search(greedy)]
        return list(map(run, searches)) if has_gpu() else [tokens for _, tokens in overlapped(run, searches)]

    def perfect_output(self, record: Record) -> str | None:
        (target,), tokenizer = self._targets([record]), self.target_tokenizer
        return None if tokenizer.unknown in target[1:-1] else tokenizer.decode(target, record["document"])

    def _search_input(self) -> tf.TensorSpec:
        """What the model's `start` takes."""
        return IDS

    def search(self, decode: Decode) -> Callable[..., Found]:
        """(inputs, source lengths, seeds) to what was found. It is traced once for all sizes."""
        return self._traced_search(Settings.of(decode))

    def _traced_search(self, settings: Settings) -> Callable[..., Found]:
        model = self.model if hasattr(self.model, "step") else Uncached(self.model, self.vocabulary)
        special = self.special_tokens

        def run(source: tf.Tensor, lengths: tf.Tensor, seeds: tf.Tensor) -> Found:
            ctx = search_context(self.model.weights, compute_dtype(settings.precision), settings.xla)
            with integers_on_host(settings.xla):
                cache = model.start(source, settings.beams, cache_slots(settings), ctx)
                if not self.options.summarizes:  # a short input is then no reason to waive the minimum
                    lengths = tf.maximum(lengths, settings.min_length)
                return search(
                    functools.partial(model.step, ctx=ctx), cache, lengths, seeds, special, settings
                )

        with self._tracing:
            traced = self._searches.pop(settings, None)
            if traced is None:
                if len(self._searches) >= _SEARCHES_KEPT:
                    del self._searches[next(iter(self._searches))]  # the one unused for longest
                    gc.collect()  # a graph is full of cycles
                function = tf.function(run, autograph=False, jit_compile=settings.xla)
                with without_collection():
                    traced = function.get_concrete_function(self._search_input(), PER_ROW, PER_ROW)
            self._searches[settings] = traced
        return traced

    def generate(
        self, records: Sequence[Record], decode: Decode, on_progress: OnProgress, attention: bool
    ) -> list[Result]:
        def write(records: Sequence[Record], on_progress: OnProgress) -> list[Result]:
            found = dict(self._write(records, decode, on_progress, attention))
            return [found[index] for index in range(len(records))]

        return at_any_length(write, self._extractor, self.config.data.language, decode)(records, on_progress)

    def _count_tokens(self, sentences: Sequence[str]) -> list[int]:
        return tokens_added(self.tokenizer, sentences)

    def drafts(self, sources: Sources, decode: Decode) -> tuple[tf.Tensor, Drafts]:
        return draw_drafts(self._traced_search, sources, decode)

    def write_batch(self, sources: Sources, decode: Decode) -> Written:
        """Search, choose and rewrite, in a graph or outside one."""
        if decode.candidates == 1 or not (self.ranker and self.ranker.weights):
            found = self.search(decode)(sources.ids, sources.lengths, sources.seeds)
            return Written(self.rewrite(sources.ids, unpadded(found.tokens), decode), found.capped)
        tokens, drafts = self.drafts(sources, decode)
        best, leads = self.ranker.choose(drafts)
        chosen, capped = (tf.gather(each, best, batch_dims=1) for each in (tokens, drafts.capped))
        *_, last = self.rewrite(sources.ids, unpadded(chosen), decode).items()
        return Written(dict([("draft", unpadded(tokens[:, 0])), last]), capped, leads)

    def _spell(self, ids: tf.Tensor, documents: tf.Tensor) -> list[str]:
        pairs = zip(ids.numpy(), documents.numpy(), strict=True)
        return [self.target_tokenizer.decode(row, document.decode()) for row, document in pairs]

    def in_batches(
        self,
        records: Sequence[Record],
        encoded: Sequence[Encoded],
        decode: Decode,
        work: Callable[[Sources, Decode], Value],
    ) -> Iterator[tuple[list[int], Value]]:
        """The indices of each batch of records, and what `work` makes of it."""
        widths = [bucket(len(source.ids)) if decode.xla else len(source.ids) for source in encoded]

        def run(indices: list[int]) -> Value:
            if decode.xla:  # each batch size would be one more shape to compile
                indices = indices + indices[-1:] * ((1 << (len(indices) - 1).bit_length()) - len(indices))
            rows = [encoded[index].ids for index in indices]
            sources = Sources(
                pad(rows, widths[indices[0]]),
                np.array([len(ids) for ids in rows], np.int32),
                np.array([seed_of(ids, decode.seed) for ids in rows], np.int32),
                [records[index]["document"].encode(errors="replace") for index in indices],
                self._spell,
            )
            return work(sources, decode)

        batches = by_length(widths, decode.batch_size, decode.batch_size * _TOKENS_PER_ROW)
        return on_replicas(run, batches, self.config.train.replicas)

    def _write(
        self, records: Sequence[Record], decode: Decode, on_progress: OnProgress, attention: bool
    ) -> Iterator[tuple[int, Result]]:
        """Each record's index and result, in any order."""
        sources = self._sources(records)

        def generate(batch: Sources, decode: Decode) -> tuple[Written, ByPass]:
            written = self.write_batch(batch, decode)
            written = written._replace(passes={name: np.asarray(ids) for name, ids in written.passes.items()})
            return written, self._attention(batch.ids, written.passes) if attention else {}

        for indices, ((texts, capped, leads), maps) in self.in_batches(records, sources, decode, generate):
            for row, index in enumerate(indices):
                record = records[index]
                passes = {
                    name: self.target_tokenizer.decode(ids[row], record["document"])
                    for name, ids in texts.items()
                }
                labelled = {
                    name: self._label(maps[name][row], sources[index].ids, texts[name][row]) for name in maps
                }
                yield (
                    index,
                    Result(
                        id=record["id"],
                        summary=list(passes.values())[-1],
                        draft=passes.get("draft"),
                        reasons=None if leads is None else explained(leads[row].numpy()),
                        stop_reason="max_length" if capped[row] else "end",
                        unread_tokens=sources[index].unread,
                        attention=labelled or None,
                    ),
                )
            on_progress(len(indices))

    def _label(self, weights: np.ndarray, source: np.ndarray, text: np.ndarray) -> dict[str, Any]:
        written = self.target_tokenizer.pieces(text[1:])
        return {
            "source_tokens": self.tokenizer.pieces(source),
            "tokens": written,
            "weights": weights[: len(written), : len(source)],
        }
