"""BERTScore (Zhang et al. 2020), on our own frozen encoder or through the `bert-score` package."""

import dataclasses
import functools
import logging
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf_summarizer.checking.languages import is_latin
from tf_summarizer.config import Monitor
from tf_summarizer.config.family import SMALL_ENCODER
from tf_summarizer.data.batching import by_length, overlapped, pad
from tf_summarizer.errors import InputError
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.pretrained.fetching import fetch
from tf_summarizer.runtime.memory import needing_memory
from tf_summarizer.runtime.startup import start_tensorflow

log = logging.getLogger("tf_summarizer")
# For each model, the layer that BERTScore's authors chose and the F1 of unrelated sentences there.
# MiniLM's is its last layer, with the figure from `python -m benchmarks.bertscore_baseline`.
_KNOWN = {
    "all-MiniLM-L6-v2": (6, 0.246),
    "bert-base-uncased": (9, 0.35219112),
    "bert-large-uncased": (18, 0.42646673),
    "bert-base-multilingual-cased": (9, 0.63146895),
    "distilbert-base-uncased": (5, 0.66620487),
    "distilroberta-base": (5, 0.8473319),
    "roberta-base": (10, 0.814463),
    "roberta-large": (17, 0.83122575),
    "xlm-roberta-base": (9, 0.81639785),
    "xlm-roberta-large": (17, 0.8525485),
}
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_UNREAD_SHARE = 0.02
_BATCH_TOKENS = 1024
_CACHED_BYTES = 2**28
_PAIRS_AT_ONCE = 256

Ids = tuple[int, ...]


def fetch_scorer(monitor: Monitor) -> Pretrained:
    advice = " Other encoders need monitor.bertscore_backend=bert-score."
    model = fetch(str(monitor.bertscore_model), "encoder", "BERTScore", advice)
    if model.adapter is not None:  # a run's own copy of the encoder would lack it
        raise InputError(f"BERTScore takes no PEFT folder, such as {model.label}. Merge it first.")
    return model


def can_read(model: Pretrained, texts: Sequence[str]) -> bool:
    """Whether it spells nearly all of them. The default spells other alphabets only letter by letter."""
    unknown, sample = model.tokenizer.unknown, texts[:: len(texts) // 1000 + 1]
    unread = [
        4 * ids.count(unknown) > len(ids) or (model.label == SMALL_ENCODER and not is_latin(text))  # type: ignore[arg-type]
        for text, ids in zip(sample, model.tokenizer.split(sample), strict=True)
    ]
    return sum(unread) <= _UNREAD_SHARE * len(sample)


def suited_to(monitor: Monitor, references: Sequence[str]) -> Monitor:
    """`monitor`, with an encoder of many languages if the default one cannot read the references."""
    if monitor.bertscore_model != SMALL_ENCODER or can_read(fetch_scorer(monitor), references):
        return monitor
    other = dataclasses.replace(monitor, bertscore_model=MULTILINGUAL_ENCODER)
    try:
        fetch_scorer(other)
    except InputError as error:
        log.warning("BERTScore needs an encoder of many languages for this text. %s", error)
        return monitor
    return other


def scorer_for(
    monitor: Monitor, references: Sequence[str], own: Pretrained | None = None
) -> "BertScorer | None":
    """None if BERTScore is off, or if no encoder reads the references. `own` is a run's copy."""
    if monitor.bertscore_model is None:
        return None
    if own is None or not can_read(own, references):
        suited = suited_to(monitor, references)
        monitor, own = suited, own if suited == monitor else None
    scorer = BertScorer(monitor, own)
    if scorer.can_read(references):
        return scorer
    log.warning(
        "BERTScore is left out, because %s cannot read this text. Set monitor.bertscore_model=%s.",
        *(monitor.bertscore_model, MULTILINGUAL_ENCODER),
    )
    return None


class BertScorer:
    """F1 from 0 to 100 against the best reference. An empty candidate scores 0."""

    def __init__(self, monitor: Monitor, pretrained: Pretrained | None = None) -> None:
        self._monitor = monitor
        usual_layer, usual_baseline = _KNOWN.get(
            str(monitor.bertscore_model).rstrip("/").rpartition("/")[2], (None, None)
        )
        self.layer = usual_layer if monitor.bertscore_layer is None else monitor.bertscore_layer
        self.baseline = monitor.bertscore_baseline
        if self.baseline is None and self.layer == usual_layer:
            self.baseline = usual_baseline
        if not monitor.bertscore_rescale:
            self.baseline = 0.0
        self._native = None
        if monitor.bertscore_backend == "native":
            self._native = _Native(pretrained or fetch_scorer(monitor), self.layer)
            self.layer = self._native.layer
            if self.baseline is None:
                raise InputError(
                    f"No rescaling baseline is known for layer {self.layer} of {monitor.bertscore_model}. "
                    "Set monitor.bertscore_baseline to the F1 of unrelated text, from 0 to 1."
                )
        else:
            self._package = self._load_package()
            self.layer = self._package.num_layers

    def _load_package(self) -> Any:
        try:
            import bert_score
            import transformers
        except ImportError as error:
            raise InputError(
                "The bert-score back end is not installed. Run: pip install '.[bert-score]'"
            ) from error
        name = str(self._monitor.bertscore_model)
        try:
            if self.layer is None and name not in bert_score.utils.model2layers:
                self.layer = transformers.AutoConfig.from_pretrained(name).num_hidden_layers
            return bert_score.BERTScorer(
                name, self.layer, lang="en", rescale_with_baseline=self.baseline is None
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"bert-score cannot load {name} ({type(error).__name__}). Check the name."
            ) from error

    @property
    def pretrained(self) -> Pretrained | None:
        """The encoder, for a run to keep. None with `bert-score`, which loads its own."""
        return self._native.pretrained if self._native else None

    def can_read(self, texts: Sequence[str]) -> bool:
        if self._native is not None:
            return can_read(self._native.pretrained, texts)
        import transformers

        tokenizer = transformers.AutoTokenizer.from_pretrained(str(self._monitor.bertscore_model))
        # The package would take two unknown tokens for a match.
        rows = tokenizer(list(texts))["input_ids"]
        return sum(ids.count(tokenizer.unk_token_id) for ids in rows) <= _UNREAD_SHARE * sum(map(len, rows))

    def settings(self) -> dict[str, Any]:
        monitor = self._monitor
        return {
            "model": monitor.bertscore_model,
            "layer": self.layer,
            "idf": monitor.bertscore_idf,
            "rescaled": monitor.bertscore_rescale,
            "backend": monitor.bertscore_backend,
        }

    @needing_memory("computing BERTScore", "Free the device, or choose a smaller monitor.bertscore_model.")
    def score(
        self,
        candidates: Sequence[str],
        references: Sequence[Sequence[str]],
        on_progress: Callable[[int], Any],
        allow_idf: bool = True,
    ) -> list[float]:
        """Each candidate's F1. Rewards turn `allow_idf` off, since one batch is too small to estimate idf."""
        idf = allow_idf and self._monitor.bertscore_idf
        real = [index for index, candidate in enumerate(candidates) if candidate.strip()]
        scores = np.zeros(len(candidates))
        if self._native is not None:
            raw = np.array(self._native.score(candidates, references, idf, on_progress))[real]
        elif real:
            import bert_score

            package = self._package
            if idf:
                package = bert_score.BERTScorer(
                    self._package.model_type,
                    self.layer,
                    lang="en",
                    rescale_with_baseline=self.baseline is None,
                    idf=True,
                    idf_sents=[text for texts in references for text in texts],
                    nthreads=0,
                )
            raw = package.score([candidates[i] for i in real], [list(references[i]) for i in real])[2].numpy()
        if real:
            baseline = self.baseline or 0.0
            scores[real] = 100 * (raw - baseline) / (1 - baseline)
        return scores.tolist()


class _Native:
    def __init__(self, pretrained: Pretrained, layer: int | None) -> None:
        self.pretrained = pretrained
        architecture = pretrained.architecture
        depth = architecture.get("num_hidden_layers") or architecture["n_layers"]
        self.layer = depth if layer is None else layer
        if self.layer > depth:
            raise InputError(
                f"monitor.bertscore_layer is {layer} but {pretrained.label} has {depth} layers. Lower it."
            )
        self._references: dict[Ids, np.ndarray] = {}
        self._cached_bytes = 0

    @functools.cached_property
    def _encoder(self) -> tuple[Callable[[np.ndarray], Any], int]:
        start_tensorflow()
        import tensorflow as tf

        from tf_summarizer.models.backbones.bert import Bert
        from tf_summarizer.models.weights import import_weights
        from tf_summarizer.runtime.context import Context

        pretrained, layer = self.pretrained, self.layer
        encoder = Bert("scorer", pretrained.architecture)
        import_weights(encoder.weights, encoder.naming(), pretrained)
        function = tf.function(
            lambda ids: tf.math.l2_normalize(encoder(ids, ctx=Context(), depth=layer), 1),
            input_signature=[tf.TensorSpec([None, None], tf.int32)],
            autograph=False,
        )
        return function.get_concrete_function(), encoder.max_length

    def _ids(self, texts: Sequence[str]) -> list[Ids]:
        tokenizer = self.pretrained.tokenizer
        rows = tokenizer.split([text.strip() for text in texts])
        return [(*tokenizer.opening, *ids, *tokenizer.closing) for ids in rows]

    def _vectors(
        self, texts: Sequence[Ids], cache: dict[Ids, np.ndarray], on_progress: Callable[[int], Any]
    ) -> dict[Ids, np.ndarray]:
        """Unit vectors [length, D] for each distinct text. An unknown token's is zero, and never matches."""
        encode, room = self._encoder[0], self._encoder[1] - 2
        # A text past the encoder's limit is read in windows, each between the text's own markers.
        windows = {
            text: [
                (text[0], *text[1:-1][start : start + room], text[-1])
                for start in range(0, len(text) - 2 or 1, room)
            ]
            for text in texts
            if text not in cache
        }
        waiting = sorted({window for own in windows.values() for window in own})
        found: dict[tuple, np.ndarray] = {}

        def states_of(indices: list[int]) -> np.ndarray:
            ids = pad([np.array(waiting[index], np.int32) for index in indices])
            return (
                encode(ids).numpy().reshape(*ids.shape, -1)
                * (ids != self.pretrained.tokenizer.unknown)[..., None]
            )

        for indices, states in overlapped(
            states_of, by_length(list(map(len, waiting)), _BATCH_TOKENS, _BATCH_TOKENS)
        ):
            found |= {
                waiting[index]: rows[: len(waiting[index])]
                for index, rows in zip(indices, states, strict=True)
            }
            on_progress(0)
        return {text: cache[text] for text in texts if text in cache} | {
            text: np.concatenate(
                [found[own[0]][:1], *(found[each][1:-1] for each in own), found[own[-1]][-1:]]
            )
            for text, own in windows.items()
        }

    def _weights(self, references: Sequence[Ids], idf: bool) -> Callable[[Ids], np.ndarray]:
        documents = Counter(token for text in references for token in set(text)) if idf else None

        def weights(text: Ids) -> np.ndarray:
            values = np.zeros(len(text))
            if documents is not None:
                values[:] = [math.log((len(references) + 1) / (documents[token] + 1)) for token in text]
            if not values.any():  # without idf, or when every token is in every reference
                values[1:-1] = 1
            return values / max(values.sum(), 1e-12)

        return weights

    def score(
        self,
        candidates: Sequence[str],
        references: Sequence[Sequence[str]],
        idf: bool,
        on_progress: Callable[[int], Any],
    ) -> list[float]:
        candidate_ids, reference_ids = self._ids(candidates), [self._ids(texts) for texts in references]
        weights = self._weights([text for texts in reference_ids for text in texts], idf)
        scores = []
        for start in range(0, len(candidates), _PAIRS_AT_ONCE):
            ours, theirs = (
                candidate_ids[start : start + _PAIRS_AT_ONCE],
                reference_ids[start : start + _PAIRS_AT_ONCE],
            )
            # References get their own batches, so that their vectors are the same whether cached or not.
            known = self._vectors([text for texts in theirs for text in texts], self._references, on_progress)
            if self._cached_bytes < _CACHED_BYTES:
                self._cached_bytes += sum(
                    rows.nbytes for text, rows in known.items() if text not in self._references
                )
                self._references |= known
            vectors = self._vectors(ours, {}, on_progress)
            for candidate, texts in zip(ours, theirs, strict=True):
                options = []
                for reference in texts:
                    similarity = vectors[candidate] @ known[reference].T
                    precision, recall = (
                        similarity.max(1) @ weights(candidate),
                        similarity.max(0) @ weights(reference),
                    )
                    options.append(
                        2 * precision * recall / (precision + recall) if precision * recall > 0 else 0.0
                    )
                scores.append(max(options))
        return scores
