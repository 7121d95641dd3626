"""What taking sentences from the document would score: the first ones, and the best ones."""

from collections.abc import Sequence
from statistics import fmean

from tf_summarizer.data.reading import Record
from tf_summarizer.data.sentences import sentences_of, split_sentences, without_markers
from tf_summarizer.evaluation.oracle import oracle_indices
from tf_summarizer.evaluation.rouge import rouge1


def usual_sentence_count(records: Sequence[Record], language: str = "en") -> int:
    """As many sentences as the references have, but at most the customary three."""
    counts = (len(split_sentences(without_markers(record["summary"]), language)) for record in records)
    return min(3, max(1, round(fmean(counts))))


def _oracle(sentences: Sequence[str], references: Sequence[str], count: int, language: str) -> str:
    extracts = []
    for reference in map(without_markers, references):
        indices = oracle_indices(sentences, reference, count, stem=True, language=language)
        extracts.append(("\n".join(sentences[index] for index in sorted(indices)), reference))
    return max(extracts, key=lambda pair: rouge1(pair[0], pair[1], language))[0]


def baseline_texts(records: Sequence[Record], count: int, language: str = "en") -> dict[str, list[str]]:
    split = [list(map(without_markers, sentences_of(record, language))) for record in records]
    return {
        "lead": ["\n".join(sentences[:count]) for sentences in split],
        "oracle": [
            _oracle(sentences, record["references"], count, language)
            for sentences, record in zip(split, records, strict=True)
        ],
    }
