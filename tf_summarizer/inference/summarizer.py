"""The one way from a record to its result. Validation, the commands and the server all use it."""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tf_summarizer.checking.checker import Checker
from tf_summarizer.config import Config, Decode
from tf_summarizer.data.prompts import Prompt, Prompter
from tf_summarizer.data.reading import Record
from tf_summarizer.data.requests import with_requests
from tf_summarizer.data.sentences import without_unfinished_sentence
from tf_summarizer.decoding.drafts import Drafts
from tf_summarizer.evaluation.faithfulness import checked
from tf_summarizer.inference.chunks import condensed
from tf_summarizer.inference.engine import Draft, Engine
from tf_summarizer.inference.lengths import of_length
from tf_summarizer.inference.repeats import without_repeats
from tf_summarizer.passages.excerpts import Excerpt, Excerpter
from tf_summarizer.pretrained.description import DataStats
from tf_summarizer.results import OnProgress, Result, no_progress
from tf_summarizer.runtime.console import progress_bar
from tf_summarizer.runtime.memory import FOR_DECODING, needing_memory

if TYPE_CHECKING:
    from tf_summarizer.decoding.ranking import Ranker

_TARGETS = ("summary", "references", "labels")


def for_ranker(prompt: Prompt, drafts: Sequence[Draft]) -> Drafts:
    return Drafts(
        prompt.record["document"].encode(errors="replace"),
        [draft.text.encode(errors="replace") for draft in drafts],
        [draft.likelihood for draft in drafts],
        [draft.stop_reason == "max_length" for draft in drafts],
    )


@dataclasses.dataclass(frozen=True)
class Summarizer:
    config: Config  # with no key left unset
    prompter: Prompter
    engine: Engine
    stats: DataStats  # what the model learned from its data, beside its weights
    ranker: "Ranker | None" = None

    def with_decode(self, decode: Decode) -> "Summarizer":
        return dataclasses.replace(self, config=dataclasses.replace(self.config, decode=decode))

    @property
    def active_ranker(self) -> "Ranker | None":
        """The ranker, if it is on and has learned something."""
        return (
            self.ranker if self.ranker and self.ranker.weights and self.config.decode.candidates > 1 else None
        )

    @property
    def checker(self) -> Checker | None:
        return Checker.of(self.config, self.stats)

    @property
    def _excerpter(self) -> Excerpter:
        return Excerpter(self.prompter, self.stats, self.config.data.language)

    def with_requests(self, records: Iterable[Record], request: str | None = None) -> Iterator[Record]:
        """A user's records, with any `request`. One that lacks a request is refused, if it needs one."""
        is_read = self.config.data.request_column != () and self.config.model.row_kind == "pairs"
        return with_requests(records, request, bool(self.stats.needs_request), is_read)

    def fingerprint(self) -> str:
        """A hash of the weights, the tokenizer, the statistics and the ranker."""
        tokenizer = self.prompter.tokenizer
        parts = (self.engine.fingerprint(), tokenizer and tokenizer.fingerprint(), self.stats, self.ranker)
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    @needing_memory("summarizing", FOR_DECODING)
    def summarize(
        self, records: Sequence[Record], on_progress: OnProgress = no_progress, attention: bool = False
    ) -> list[Result]:
        """One result for each record, in order. No step sees a reference or an empty document."""
        hidden = (*_TARGETS, *["request"] * (self.config.data.request_column == ()))
        inputs = [
            {name: value for name, value in record.items() if name not in hidden}
            for record in records
            if record["document"].strip()
        ]
        on_progress(len(records) - len(inputs))
        written = self._select_and_generate(inputs, on_progress, attention)
        if (words := self.config.decode.words) and not self.engine.counts_words:
            resized = of_length(
                words,
                inputs,
                written,
                self.checker or Checker(self.config.data.language),
                lambda rest: self._select_and_generate(rest, lambda _: on_progress(0)),
            )
            written = list(map(self._with_unread_recounted, inputs, written, resized))
        if self.config.decode.correct_age_and_sex and self.checker:
            written = list(map(self.checker.corrected, inputs, written))
        results = iter(self.check(inputs, written, on_progress))
        return [
            next(results)
            if record["document"].strip()
            else Result(id=record["id"], summary="", stop_reason="empty_document")
            for record in records
        ]

    def _select_and_generate(
        self, records: Sequence[Record], on_progress: OnProgress, attention: bool = False
    ) -> list[Result]:
        written = self._generate(self.choose_passages(records, on_progress), on_progress, attention)
        return list(map(self._with_truncation_info, records, written))

    def choose_passages(
        self, records: Sequence[Record], on_progress: OnProgress = no_progress
    ) -> list[Excerpt]:
        """What the model will read of each document."""
        mode = self.config.decode.long_documents if self.config.model.writes_text else None
        excerpter = self._excerpter
        if mode != "chunk":
            return [excerpter.excerpt(record, mode) for record in records]

        def summarize_chunks(chunks: list[Record]) -> list[Result]:
            with progress_bar("Long document", len(chunks), unit="chunk") as bar:
                return self._generate(
                    list(map(Excerpt, chunks)), lambda count: (bar.update(count), on_progress(0))
                )

        return [condensed(record, excerpter.extractor(record), summarize_chunks) for record in records]

    def _generate(
        self, excerpts: Sequence[Excerpt], on_progress: OnProgress, attention: bool = False
    ) -> list[Result]:
        """Build the prompts, draft, choose a draft, refine it and tidy it."""
        ranker = self.active_ranker
        decode = self.config.decode if ranker else self.config.decode.unranked()
        prompts = self.prompter.prompts(
            [self._excerpter.with_digits_if_needed(excerpt.record) for excerpt in excerpts]
        )
        drafts = self.engine.draft(prompts, decode, on_progress) if prompts else []
        choices = [
            ranker.best_of(for_ranker(*pair)) if ranker else (0, None)
            for pair in zip(prompts, drafts, strict=True)
        ]
        chosen = [own[best] for own, (best, _) in zip(drafts, choices, strict=True)]
        refined = self.engine.refine(prompts, chosen, decode, on_progress)
        results = []
        for index, (prompt, final) in enumerate(zip(prompts, refined or chosen, strict=True)):
            stages = {"draft": drafts[index][0]} if ranker or refined else {}
            stages["refine" if refined else "summary"] = final
            fields: dict[str, Any] = {
                "summary": self._postprocess(final),
                "stop_reason": final.stop_reason,
                "unread_tokens": excerpts[index].unread + prompt.unread,
                "passages": excerpts[index].ranges,
                "draft": self._postprocess(stages["draft"]) if "draft" in stages else None,
                "reasons": choices[index][1],
            }
            if attention:
                fields["attention"] = {
                    name: self.engine.attention(prompt, own, name) for name, own in stages.items()
                }
            results.append(Result(id=prompt.record["id"], **fields | dict(final.details)))
        return results

    def _postprocess(self, draft: Draft) -> str:
        decode, text = self.config.decode, draft.text
        if decode.whole_sentences and draft.stop_reason == "max_length":
            text = without_unfinished_sentence(text, self.config.data.language)
        return without_repeats(text) if decode.no_repeat_sentences else text

    def _truncated_span(self, record: Record, result: Result) -> list[list[int]] | None:
        is_cut = (
            result.unread_tokens
            and self.config.model.writes_text
            and self.config.decode.long_documents != "chunk"
        )
        return (
            [[0, self.prompter.characters_read(record)]]
            if is_cut and self.config.model.row_kind == "pairs"
            else None
        )

    def _with_truncation_info(self, record: Record, result: Result) -> Result:
        tokenizer = None if self.config.model.row_kind == "reviews" else self.prompter.tokenizer
        return dataclasses.replace(
            result,
            passages=result.passages or self._truncated_span(record, result),
            unread_characters=(tokenizer and tokenizer.unreadable(record["document"])) or None,
        )

    def _with_unread_recounted(self, record: Record, before: Result, after: Result) -> Result:
        """A summary that grew has read more of its document."""
        if not after.passages or after.passages == before.passages:
            return after
        edges = [0, *itertools.chain(*after.passages), None]
        gaps = (
            record["document"][start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True)
        )
        return dataclasses.replace(
            after, unread_tokens=sum(self.prompter.token_counts(list(filter(None, gaps))))
        )

    def check(
        self, records: Sequence[Record], results: Sequence[Result], on_progress: OnProgress = no_progress
    ) -> list[Result]:
        """Each result, with what it rests on and any reason to doubt it."""
        checker = self.checker
        return checked(records, results, checker, self.config, on_progress) if checker else list(results)
