"""The words that a run's summaries add to their documents, such as "hypertension" for "blood pressure"."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from tf_summarizer.checking.words import stems_in
from tf_summarizer.data.reading import Record

# stem -> cue -> the chance that a summary adds the stem, if its document has the cue. "" is any document.
Lexicon = Mapping[str, Mapping[str, float]]
_FEWEST_DOCUMENTS, _FEWEST_TOGETHER = 5, 3  # rarer words would give away a training row
_MOST_CUES = 12
_MOST_CHARACTERS = 4000  # a longer document has nearly every cue


def request_term(request: str) -> str:
    return f"?{request}"


def learn_lexicon(records: Sequence[Record], requests: Collection[str] = ()) -> dict[str, dict[str, float]]:
    """The usual `requests` are learned too, as words that every summary of theirs adds."""
    documents, additions = [], dict[str, list[int]]()
    for index, record in enumerate(records):
        own = stems_in(record["document"])
        documents.append(own if len(record["document"]) <= _MOST_CHARACTERS else set())
        asked = [request_term(record["request"])] if record.get("request") in requests else []
        for stem in (*stems_in(record["summary"]) - own, *asked):
            additions.setdefault(stem, []).append(index)
    document_frequency, lexicon = Counter(stem for own in documents for stem in own), {}
    for stem, rows in sorted(additions.items()):
        if len(rows) >= _FEWEST_DOCUMENTS:
            usual = len(rows) / (len(records) - document_frequency[stem] + 1)
            together = Counter(cue for index in rows for cue in documents[index])
            chances = {
                cue: count / (document_frequency[cue] + 2)
                for cue, count in together.items()
                if count >= _FEWEST_TOGETHER and document_frequency[cue] >= _FEWEST_DOCUMENTS
            }
            best = sorted(
                (cue for cue in chances if chances[cue] > 2 * usual), key=lambda cue: (-chances[cue], cue)
            )
            most = _MOST_CUES * (8 if stem.startswith("?") else 1)
            lexicon[stem] = {"": round(usual, 3)} | {cue: round(chances[cue], 3) for cue in best[:most]}
    return lexicon


def chance_of(stem: str, lexicon: Lexicon, present: Collection[str]) -> float:
    """That a summary adds this stem, to a document that has those that are `present`."""
    return max(
        (chance for cue, chance in lexicon.get(stem, {}).items() if not cue or cue in present), default=0.0
    )
