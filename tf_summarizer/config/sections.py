"""The sections that all families share."""

import dataclasses
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from tf_summarizer.config.family import SMALL_ENCODER, Family
from tf_summarizer.config.schema import Section, key
from tf_summarizer.config.summarizers import Seq2Seq
from tf_summarizer.errors import InputError

Schedule = Literal["linear", "noam", "constant"]
TEXT_SCORES = ("rouge", "rouge1", "rouge2", "rougeL", "rougeLsum", "bertscore", "bleu")
_LOWER_IS_BETTER = ("reconstruction", "kl", "iw_perplexity", "perplexity", "response_nll")


@dataclass(frozen=True, kw_only=True)
class Data(Section):
    """Where the examples are, and how much of each is read."""

    _prefix: ClassVar[str] = "data."

    train: str | tuple[str, ...] | None = key(
        None, "A path, glob or folder, or a list of them.", resumable=True, location=True
    )
    validation: str | tuple[str, ...] | None = key(
        None, "The same. Unset: a seeded slice of `train`.", resumable=True, location=True
    )
    source_column: str | tuple[str, ...] | None = key(
        None, "The documents' column, or a list of columns to join. Unset: found by its name.", resumable=True
    )
    target_column: str | None = key(None, "The summaries' column. Unset: found by its name.", resumable=True)
    request_column: str | tuple[str, ...] | None = key(
        None,
        "The column, or columns, that say what to write for each row. Unset: found by its name. `[]`: none.",
        resumable=True,
    )
    id_column: str | None = key(
        None, "The ids' column. Unset: found by its name, or else rows are numbered.", resumable=True
    )
    summary_list: Literal["sentences", "references"] | None = key(
        None, "What a list in the summaries' column holds. Unset: judged from the first rows.", resumable=True
    )
    encoding: str | None = key(
        None, "The encoding of text that is not UTF-8, such as `cp1250`. Unset: guessed.", resumable=True
    )
    language: str = key("en", "The text's ISO 639 code, such as `de`, for splitting sentences and stemming.")
    max_source_length: int | None = key(
        None, "Tokens read at once, markers included. Unset: from the data.", least=4
    )
    max_target_length: int | None = key(
        None, "Tokens learned of a summary, markers included. Unset: from the data.", least=3
    )
    long_documents: Literal["truncate", "extract", "select"] | None = key(
        None,
        "What training reads of a longer document: its start, central sentences, or, if unset, the best.",
    )
    extend_vocabulary: bool = key(
        True, "Add tokens for the training data's characters that the model lacks.", resumable=True
    )

    def _check(self) -> None:
        if not re.fullmatch(r"[A-Za-z]{2,3}([-_]\w+)*", self.language):
            raise InputError(f"data.language must be a code such as en, de or pt-BR, not {self.language!r}.")
        try:
            b"text".decode("utf-8" if self.encoding is None else self.encoding, "replace")
        except (LookupError, ValueError):
            raise InputError(
                f"data.encoding must be an encoding such as cp1250 or shift_jis, not {self.encoding!r}."
            ) from None


@dataclass(frozen=True, kw_only=True)
class Group(Section):
    """Optimizer settings for one group of variables. Unset keys come from `train`."""

    _prefix: ClassVar[str] = "train.groups.NAME."

    learning_rate: float | None = key(None, "This group's peak rate.", above=0)
    schedule: Schedule | None = key(None, "This group's schedule.")
    warmup_steps: int | None = key(None, "This group's warm-up.", least=0)
    weight_decay: float | None = key(None, "This group's decay.", least=0)
    beta1: float | None = key(None, "This group's first-moment decay.", least=0, below=1)
    beta2: float | None = key(None, "This group's second-moment decay.", least=0, below=1)
    epsilon: float | None = key(None, "This group's epsilon.", above=0)


@dataclass(frozen=True, kw_only=True)
class Train(Section):
    """How the weights are updated. A step is one optimizer update."""

    _prefix: ClassVar[str] = "train."

    batch_size: int = key(8, "Examples for each replica and micro-batch.", least=1, resumable=True)
    gradient_accumulation_steps: int = key(1, "Micro-batches in an update.", least=1, resumable=True)
    effective_batch_size: int | None = key(
        None,
        "Examples in an update, on any number of devices. Wins over `gradient_accumulation_steps`.",
        least=1,
        resumable=True,
    )
    max_batch_tokens: int | None = key(
        None,
        "Split a micro-batch with more padded tokens. Unset: 1,536 for a large Seq2Seq on a CPU.",
        least=1,
        resumable=True,
    )
    group_by_length: bool = key(True, "Put examples of like length in the same update.")
    epochs: int | None = key(None, "Passes over the data. Unset: from its size.", least=1, resumable=True)
    max_steps: int | None = key(None, "Updates to make. Wins over `epochs`.", least=1, resumable=True)
    learning_rate: float | None = key(None, "The peak rate. Unset: one that suits the model.", above=0)
    schedule: Schedule = key("linear", "After warm-up: fall to zero, fall as 1/sqrt(step), or stay.")
    warmup_steps: int | None = key(None, "Updates of linear warm-up. Unset: 5% of the run.", least=0)
    weight_decay: float = key(0.0, "AdamW's decay. Biases and norms never decay.", least=0)
    pull_to_start: float = key(0.0, "A decay of every weight toward its value at step 0.", least=0)
    beta1: float = key(0.9, "Adam's first-moment decay.", least=0, below=1)
    beta2: float = key(0.999, "Adam's second-moment decay.", least=0, below=1)
    epsilon: float = key(1e-8, "Adam's epsilon.", above=0)
    groups: Mapping[str, Group] = key(
        {}, "Settings for the groups of variables, such as `encoder` and `decoder`."
    )
    clip_norm: float | None = key(1.0, "Limit on the whole gradient's norm; none for no limit.", above=0)
    label_smoothing: float = key(0.0, "Probability spread evenly over the vocabulary.", least=0, below=1)
    seed: int = key(0, "Fixes new weights, data order and dropout.", least=0, below=2**31)
    precision: Literal["auto", "float32", "bfloat16", "float16"] = key(
        "auto", "Type of the training arithmetic. `auto` is bfloat16 on hardware that has it.", resumable=True
    )
    deterministic: bool = key(
        False, "Make results repeat bit for bit, at some cost in speed.", resumable=True
    )
    replicas: int | None = key(
        None, "Devices on this machine. Unset: all GPUs, or one CPU.", least=1, resumable=True
    )
    xla: bool | None = key(None, "Compile the update with XLA. Unset: on a GPU only.", resumable=True)
    gradient_checkpointing: bool = key(
        False, "Recompute each layer in the backward pass to save memory.", resumable=True
    )
    init_from: str | None = key(
        None, "A run whose best weights start this one, at step 0.", resumable=True, location=True
    )
    init_part: Literal["encoder", "decoder"] | None = key(
        None, "Take only this part. Unset: all that fits.", resumable=True
    )
    log_every: int = key(10, "Updates between rows of `metrics.jsonl`.", least=1, resumable=True)
    eval_every: int | None = key(
        None,
        "Updates between evaluations. Unset: each epoch, or about 500 in a longer one.",
        least=1,
        resumable=True,
    )
    save_every: int | None = key(
        None, "Updates between saves. Unset: ten minutes' worth.", least=1, resumable=True
    )
    mlflow_uri: str | None = key(
        None, "An MLflow tracking URI to log to. Needs the `mlflow` extra.", resumable=True
    )

    def update_size(self, replicas: int) -> int:
        return self.effective_batch_size or self.batch_size * self.gradient_accumulation_steps * replicas


@dataclass(frozen=True, kw_only=True)
class Monitor(Section):
    """How checkpoints are scored, and when training stops early."""

    _prefix: ClassVar[str] = "monitor."

    weights: Mapping[str, float] = key(
        {"bertscore": 0.8, "rouge": 0.2}, "The mix that ranks checkpoints. `rouge` is the mean of 1, 2 and L."
    )
    patience: int | None = key(
        7, "Stop after this many evaluations in a row with no new best.", least=1, resumable=True
    )
    min_train_loss: float | None = key(
        None, "Stop when the logged training loss falls below this.", resumable=True
    )
    start_when_loss_below: float | None = key(
        None, "Skip evaluations until the logged loss is below this.", resumable=True
    )
    max_examples: int | None = key(200, "Size of the seeded validation sample; none for all.", least=1)
    keep_best: int = key(1, "Best checkpoints to keep.", least=1, resumable=True)
    bertscore_model: str | None = key(SMALL_ENCODER, "BERTScore's encoder; none turns BERTScore off.")
    bertscore_layer: int | None = key(None, "Its layer. Unset: the usual one, or else the last.", least=0)
    bertscore_idf: bool = key(False, "Weight tokens by their rarity in the references.")
    bertscore_rescale: bool = key(False, "Stretch scores so that unrelated text gets about 0.")
    bertscore_baseline: float | None = key(None, "Unrelated text's F1, for rescaling. Unset: known.", below=1)
    bertscore_backend: Literal["native", "bert-score"] = key("native", "Our encoder, or the PyTorch package.")
    faithfulness_model: str | None = key(
        None, "An MNLI BART, such as `facebook/bart-large-mnli`, which turns on the `faithfulness` score."
    )
    capacity_examples: int = key(4, "Examples that the capacity check overfits.", least=2, resumable=True)
    capacity_steps: int = key(300, "Most updates in the capacity check.", least=1, resumable=True)
    capacity_loss: float = key(
        0.1, "The loss that the capacity check must get below.", above=0, resumable=True
    )

    def _check(self) -> None:
        if not any(self.weights.values()) or min(self.weights.values()) < 0:
            raise InputError(
                'monitor.weights needs a positive weight and no negative one, as in {"rouge": 1}.'
            )
        if self.bertscore_model is None and not self.used_weights():
            raise InputError("monitor.weights has only bertscore, which is off. Set monitor.bertscore_model.")

    def used_weights(self) -> dict[str, float]:
        used = {name: weight for name, weight in self.weights.items() if weight}
        if self.bertscore_model is None:
            used.pop("bertscore", None)
        return used

    def limited_to(self, names: Collection[str]) -> "Monitor":
        """Without the weights of other scores, such as a user's metric whose code is not here."""
        kept = {name: weight for name, weight in self.used_weights().items() if name in (*names, "rouge")}
        return dataclasses.replace(self, weights=kept or {"rouge": 1.0})

    def mix(self, scores: Mapping[str, float]) -> float:
        """The monitored scores' weighted mean. Losses count negatively, and absent scores not at all."""
        scores = {name: -value if name in _LOWER_IS_BETTER else value for name, value in scores.items()}
        scores = {**scores, "rouge": (scores["rouge1"] + scores["rouge2"] + scores["rougeL"]) / 3}
        weights = self.limited_to(scores).used_weights()
        return sum(weight * scores[name] for name, weight in weights.items()) / sum(weights.values())


# The first four size the search's arrays before it writes a token. The others must fit 32 bits.
_MOST_IN_A_SEARCH = {
    "max_length": 100_000,
    "beam_size": 1000,
    "no_repeat_ngram_size": 1000,
    "num_responses": 10_000,
    **dict.fromkeys(("min_length", "top_k", "num_sentences"), 10**9),
}


@dataclass(frozen=True, kw_only=True)
class Decode(Section):
    """How text is generated. Training chooses unset keys from the data; an untrained model uses its own."""

    _prefix: ClassVar[str] = "decode."

    beam_size: int | None = key(None, "Beams; 1 is greedy.", least=1)
    min_length: int | None = key(None, "Fewest new tokens. Waived for a source shorter than this.", least=0)
    max_length: int | None = key(
        None, "Most new tokens, with the end marker. Wins over the minimum.", least=1
    )
    words: int | None = key(None, "About how many words to write, in whole sentences.", least=1, most=10_000)
    length_penalty: float | None = key(None, "The exponent a. Higher favours longer text.")
    length_form: Literal["power", "gnmt"] | None = key(None, "Divide scores by n^a, or by ((5+n)/6)^a.")
    beam_stop: Literal["full", "likely", "exact"] | None = key(
        None,
        "Stop when `beam_size` texts have ended, when no better one is likely, or when none is possible.",
    )
    no_repeat_ngram_size: int | None = key(None, "Never repeat this many tokens in a row; 0 is off.", least=0)
    no_repeat_sentences: bool | None = key(
        None, "Never write a sentence twice. Unset: on, unless the references do."
    )
    correct_age_and_sex: bool | None = key(
        None, "Correct what a summary guesses of a speaker. Unset: on, if training was on English dialogues."
    )
    temperature: float | None = key(None, "Above 0, sample instead of searching.", least=0)
    top_k: int | None = key(None, "Above 0, sample from this many likeliest tokens.", least=0)
    top_p: float | None = key(
        None, "Below 1, sample from the likeliest tokens with this mass.", above=0, most=1
    )
    seed: int = key(0, "Fixes sampling, together with the document's own text.", least=0, below=2**31)
    candidates: int = key(1, "Drafts that a learned ranker chooses among; 1 is off.", least=1, most=64)
    refine_margin: float = key(
        0.4, "Probability by which a new token must beat the draft's.", least=0, most=1
    )
    num_sentences: int | None = key(
        None, "Sentences in an extract or a baseline. Unset: as the references, up to 3.", least=1
    )
    num_responses: int = key(10, "Responses that `Dialog` samples for each context.", least=1)
    long_documents: Literal["truncate", "chunk", "extract", "select"] | None = key(
        None,
        "What to do past `data.max_source_length`. Unset: `chunk` for `Extractive`, or else as `data`'s.",
    )
    whole_sentences: bool = key(False, "Drop the unfinished sentence of a text cut at `max_length`.")
    batch_size: int = key(32, "Documents decoded together; fewer when they pass 256 tokens.", least=1)
    precision: Literal["auto", "float32", "bfloat16"] = key(
        "float32", "Type of the search's arithmetic. `auto` is bfloat16 on hardware that has it."
    )
    xla: bool | None = key(None, "Compile the search with XLA. Unset: on a GPU only.")

    def _check(self) -> None:
        for name, most in _MOST_IN_A_SEARCH.items():
            if (value := getattr(self, name)) is not None and value > most:
                raise InputError(f"decode.{name} must be at most {most:,}, not {value:,}. Lower it.")

    @property
    def samples(self) -> bool:
        return bool(self.temperature or self.top_k or self.top_p not in (None, 1))

    def shaping_text(self) -> dict[str, Any]:
        """The keys that can change what the monitor scores."""
        others = ("batch_size", "xla", "candidates", "precision")
        return {name: value for name, value in dataclasses.asdict(self).items() if name not in others}

    def unranked(self) -> "Decode":
        """For comparing checkpoints and settings: the ranker is learned after both are chosen."""
        return dataclasses.replace(self, candidates=1)

    def greedy(self) -> "Decode":
        """The likeliest token each time, with no rule to help."""
        return dataclasses.replace(
            self,
            beam_size=1,
            candidates=1,
            min_length=0,
            words=None,
            no_repeat_ngram_size=0,
            no_repeat_sentences=False,
            correct_age_and_sex=False,
            temperature=0.0,
            top_k=0,
            top_p=1.0,
            whole_sentences=False,
            long_documents="truncate",
        )


@dataclass(frozen=True, kw_only=True)
class Config(Section):
    """Everything that defines a run."""

    model: Family = key(Seq2Seq(), "The family and its options.")
    data: Data = key(Data(), "The examples.")
    train: Train = key(Train(), "The updates.")
    monitor: Monitor = key(Monitor(), "Scoring and stopping.")
    decode: Decode = key(Decode(), "Generation.")

    def _check(self) -> None:
        if self.decode.words and not self.model.summarizes:
            raise InputError("decode.words is for summaries, and this model writes none. Leave it out.")
