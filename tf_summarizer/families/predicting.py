"""What surrounds any model's writing, whichever engine runs it."""

import dataclasses
from collections.abc import Callable, Sequence

from tf_summarizer.config import Config, Decode
from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import without_unfinished_sentence
from tf_summarizer.data.tokenizer import Encoded, Tokenizer
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.unsupported import unsupported
from tf_summarizer.families.extracts import Extractor
from tf_summarizer.families.long_documents import LongDocuments
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.results import OnProgress, Result

Write = Callable[[Sequence[Record], OnProgress], list[Result]]
_HIDDEN = ("summary", "references", "labels")


def for_each_record(
    write: Write,
    records: Sequence[Record],
    decode: Decode,
    tokenizer: Tokenizer | None,
    language: str,
    on_progress: OnProgress,
) -> list[Result]:
    """One result for each record, in order. `write` sees no target and no empty document.

    `tokenizer` is the one that reads the documents, if they are text.
    """
    readable = [
        {name: value for name, value in record.items() if name not in _HIDDEN}
        for record in records
        if record["document"].strip()
    ]
    on_progress(len(records) - len(readable))
    results = (
        dataclasses.replace(
            result,
            unsupported=unsupported(result.summary, record["document"], language)
            if decode.flag_unsupported
            else None,
            unread_characters=(tokenizer and tokenizer.unreadable(record["document"])) or None,
        )
        for result, record in zip(write(readable, on_progress) if readable else [], readable, strict=True)
    )
    return [
        next(results)
        if record["document"].strip()
        else Result(id=record["id"], summary="", stop_reason="empty_document")
        for record in records
    ]


def tokens_added(tokenizer: Tokenizer, sentences: Sequence[str]) -> list[int]:
    """What each sentence adds to a source."""
    return [len(ids) for ids in tokenizer.split([f" {sentence}" for sentence in sentences])]


def extractor_for(
    sources: Callable[[Sequence[Record]], list[Encoded]],
    count_tokens: Callable[[Sequence[str]], list[int]],
    config: Config,
    pretrained: Pretrained,
) -> Extractor:
    room = config.data.max_source_length - len(sources([{"document": ""}])[0].ids)
    return Extractor(count_tokens, room, config.data.language, pretrained.stats.summary_chances)


def check_long_documents(decode: Decode, pretrained: Pretrained) -> None:
    if decode.long_documents == "select" and pretrained.stats.summary_chances is None:
        raise InputError(
            "This model has not learned what to select. Train it with data.long_documents=select, or use "
            "decode.long_documents=extract."
        )


def at_any_length(write: Write, extractor: Callable[[], Extractor], language: str, decode: Decode) -> Write:
    """`write`, with `decode.long_documents` and `decode.whole_sentences` followed."""

    def trimming(records: Sequence[Record], on_progress: OnProgress) -> list[Result]:
        results = write(records, on_progress)
        return [_trimmed(result, language) for result in results] if decode.whole_sentences else results

    if decode.long_documents == "truncate":
        return trimming
    reader = LongDocuments(extractor(), trimming)
    return lambda records, on_progress: reader.summarize(records, str(decode.long_documents), on_progress)


def _trimmed(result: Result, language: str) -> Result:
    if result.stop_reason != "max_length":
        return result
    draft = result.draft and without_unfinished_sentence(result.draft, language)
    return dataclasses.replace(
        result, summary=without_unfinished_sentence(result.summary, language), draft=draft
    )
