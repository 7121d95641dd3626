"""Learning which pieces of a document matter, from its summary alone."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tf_summarizer.data.corpus import document_key
from tf_summarizer.data.pieces import pieces_of, stems_of
from tf_summarizer.data.reading import Record
from tf_summarizer.passages.excerpts import Excerpter
from tf_summarizer.passages.selector import FEATURES, FEWEST_DOCUMENTS, Analysis, Selector
from tf_summarizer.runtime.console import progress_bar

FEWEST_ROWS, _MOST_ROWS = 20, 1000  # long ones
_FOLDS = 4
_OTHER_PIECES = 60  # negative samples for each document
_MOST_TERMS = 10_000
_FEATURE_SCALE = 3.0  # so that the penalty falls on the terms
_FIGURE = re.compile(r"[0-9]+(?:[.,][0-9]+)*")


@dataclasses.dataclass(frozen=True)
class Selectors:
    whole: Selector  # learned from all rows
    folds: list[Selector]  # each without a share of them

    def out_of_fold(self, record: Record) -> Selector:
        """One that never saw the row, so that its summary cannot leak into the writer's input."""
        return self.folds[document_key(record) % _FOLDS]


def oracle_labels(pieces: Sequence[str], stems: Sequence[Sequence[str]], summary: str) -> np.ndarray:
    """[N]: true for the piece that best matches each sentence of the summary. Figures count three times."""
    inverted_index: dict[str, list[int]] = {}
    for index, (piece, own) in enumerate(zip(pieces, stems, strict=True)):
        for word in {*own, *_FIGURE.findall(piece)}:
            inverted_index.setdefault(word, []).append(index)
    labels = np.zeros(len(pieces), bool)
    for sentence in pieces_of(summary):
        overlaps = np.zeros(len(pieces))
        for word in sorted({*stems_of(sentence), *_FIGURE.findall(sentence)} & inverted_index.keys()):
            rarity = math.log((1 + len(pieces)) / len(inverted_index[word]))
            overlaps[inverted_index[word]] += rarity * (3 if word[0].isdigit() else 1)
        labels[overlaps.argmax()] |= overlaps.max() > 0
    return labels


def learn_selectors(excerpter: Excerpter, sample: Sequence[Record]) -> Selectors | None:
    """None if too few of the `sample` of training records are longer than the model's window."""
    records = [record for record in sample if not excerpter.prompter.fits(record)][:_MOST_ROWS]
    if len(records) < FEWEST_ROWS:
        return None
    asked = Counter(" ".join(stems_of(record.get("request", ""))) for record in records)
    usual = sorted(request for request, count in asked.items() if request and count >= FEWEST_ROWS)
    random, features, terms, labels, folds = np.random.RandomState(0), [], [], [], []
    documents: dict[int, set[str]] = {}
    with progress_bar("Learning which passages matter", len(records)) as bar:
        for record in records:
            pieces, _, analysis = excerpter.analyse(record)
            wanted, key = oracle_labels(pieces, analysis.stems, record["summary"]), document_key(record)
            rows = np.flatnonzero(wanted | (random.rand(len(pieces)) < _OTHER_PIECES / len(pieces)))
            own = Analysis([analysis.stems[row] for row in rows], analysis.features[rows], analysis.request)
            terms += (found := own.terms(analysis.request in usual))
            documents.setdefault(key, set()).update(*found)
            features.append(own.features)
            labels += wanted[rows].tolist()
            folds += [key % _FOLDS] * len(rows)
            bar.update()
    document_frequency = Counter(term for own in documents.values() for term in own)
    common = sorted(
        (term for term in document_frequency if document_frequency[term] >= FEWEST_DOCUMENTS),
        key=lambda term: (-document_frequency[term], term),
    )
    return _fitted(
        np.concatenate(features), terms, common[:_MOST_TERMS], np.array(labels), np.array(folds), usual
    )


def _fitted(
    features: np.ndarray,
    terms: Sequence[Sequence[str]],
    known: Sequence[str],
    labels: np.ndarray,
    folds: np.ndarray,
    requests: Sequence[str],
) -> Selectors | None:
    """Logistic regressions on M pieces: `features` [M, F], terms, `labels` [M] and `folds` [M]."""
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    if len(set(labels)) < 2:  # such as summaries in another language
        return None
    columns = {term: column for column, term in enumerate(known)}
    rows = [[columns[term] for term in own if term in columns] for own in terms]
    sizes = list(map(len, rows))
    values = np.repeat([(len(own) + 1) ** -0.5 for own in terms], sizes)
    counts = sparse.csr_matrix(
        (values, np.concatenate(rows), np.cumsum([0, *sizes])), (len(rows), len(known))
    )
    inputs = sparse.hstack([features * _FEATURE_SCALE, counts], "csr")
    inputs.sum_duplicates()

    def fit(chosen: np.ndarray) -> Selector:
        chosen |= len(set(labels[chosen])) < 2  # one long document may be all that there is
        (weights,) = LogisticRegression(C=2.0, solver="liblinear").fit(inputs[chosen], labels[chosen]).coef_
        weights[: len(FEATURES)] *= _FEATURE_SCALE
        rounded = iter(weights.round(4).tolist())
        return Selector(
            dict(zip(FEATURES, rounded, strict=False)), dict(zip(known, rounded, strict=True)), requests
        )

    return Selectors(fit(folds >= 0), [fit(folds != fold) for fold in range(_FOLDS)])
