"""Shortening a long document by summarizing its parts, again and again until it fits."""

from collections.abc import Callable

from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import sentences_of, split_sentences
from tf_summarizer.passages.excerpts import Excerpt
from tf_summarizer.passages.extracts import Extractor, total_tokens
from tf_summarizer.results import Result

_SHRINKAGE = 0.8  # if a round keeps more than this share, the rounds might never end


def condensed(
    record: Record, extractor: Extractor, summarize: Callable[[list[Record]], list[Result]]
) -> Excerpt:
    pieces, unread = list(extractor.pieces(sentences_of(record, extractor.language))), 0
    if total_tokens(pieces) <= extractor.room:
        return Excerpt(record)
    while total_tokens(pieces) > extractor.room:
        results = summarize([Excerpt.of(record, text, 0).record for text in extractor.chunks(pieces)])
        unread += sum(result.unread_tokens for result in results)
        sentences = (
            each for result in results for each in split_sentences(result.summary, extractor.language)
        )
        before, pieces = pieces, list(extractor.pieces(list(dict.fromkeys(sentences))))
        if not pieces or total_tokens(pieces) > max(_SHRINKAGE * total_tokens(before), extractor.room):
            _, text, missed = extractor.extract(pieces or before)
            return Excerpt.of(record, text, unread + missed)
    return Excerpt.of(record, " ".join(text for text, _ in pieces), unread)
