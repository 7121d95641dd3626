"""Choosing the keys that a user left unset, from the training data."""

import dataclasses
import logging
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tf_summarizer.config import Config, Decode
from tf_summarizer.config.plain import flatten, with_values
from tf_summarizer.config.schema import Fallback
from tf_summarizer.data.reading import Record
from tf_summarizer.data.vocabulary import missing_characters, shown
from tf_summarizer.families.registry import spec_of
from tf_summarizer.families.spec import Spec
from tf_summarizer.pretrained.description import Pretrained

log = logging.getLogger("tf_summarizer")
Reasons = dict[str, str]  # why each chosen key has its value
Choice = tuple[str, Any, str]  # a key, its value and the reason

_BLOCKABLE = (3, 4, 6, 8, 12, 16, 24, 32)  # n-gram sizes, the strictest first
_RARE = 0.01  # a share of the references that is too small to set a rule by
_ENOUGH_ROWS = 100  # fewer references show their lengths only roughly
_TITLE_TOKENS = 8
_MOST_EPOCHS = 30
_MOST_TARGET_TOKENS = 512
_EVALUATION_GAP = 500


def with_vocabulary(
    config: Config, pretrained: Pretrained, records: Iterable[Record]
) -> tuple[Pretrained, Reasons]:
    """Extend the tokenizers with the characters of the training `records` that they lack."""
    spec = spec_of(config.model)
    if not (config.data.extend_vocabulary and spec.writes_text and config.model.row_kind == "pairs"):
        return pretrained, {}
    read, written, rows = Counter[str](), Counter[str](), 0
    for record in records:
        read.update(set(record["document"]))
        written.update(set(record["summary"]))
        rows += 1
    # A document reads as well with spaces for its line breaks, so only the summaries can ask for those.
    del read["\n"]
    if written["\n"] < _RARE * rows:
        del written["\n"]
    target = pretrained.target
    if target is None or target.tokenizer.fingerprint() == pretrained.tokenizer.fingerprint():
        read = written = read + written
    added = missing_characters(pretrained.tokenizer, read)
    pretrained = pretrained.with_characters(added)
    if target is not None:
        also = missing_characters(target.tokenizer, written)
        pretrained = dataclasses.replace(pretrained, target=target.with_characters(also))
        added = list(dict.fromkeys(added + also))
    if sum(character.isalpha() and read[character] > 0.2 * rows for character in added) > 10:
        log.warning(
            "%s lacks many letters of this language, and must learn them from nothing. "
            "Choose a model.pretrained that knows it.",
            pretrained.label,
        )
    return pretrained, {"vocabulary": f"added what the tokenizer lacks: {shown(added)}"} if added else {}


def is_unset(value: Any) -> bool:
    return value is None or isinstance(value, Fallback)


def choose(
    config: Config, pretrained: Pretrained, sample: Sequence[Record], steps_per_epoch: int
) -> tuple[Config, Reasons]:
    """The whole resolved config of a new run. `sample` is some of its training records."""
    spec, reasons = spec_of(config.model), Reasons()

    def take(choices: Iterable[Choice]) -> None:
        nonlocal config
        given = flatten(config)
        wanted = [choice for choice in choices if is_unset(given[choice[0]])]
        config = with_values(config, {name: value for name, value, _ in wanted})
        reasons.update((name, reason) for name, _, reason in wanted)

    if config.model.row_kind == "pairs":
        inner = spec.unwrapped(pretrained)
        take(_source_length(inner, pretrained, sample))
        if inner.writes_text:
            references = pretrained.writer.tokenizer.split([record["summary"] for record in sample])
            take(_target_length(inner.longest_target(pretrained, config.data.max_source_length), references))
            take(_output_rules(config, references))
            take(_repeat_ban(references))
            take(_title_penalty(config, references))
            take(_search(inner, pretrained))
        if not config.model.rows_by_corpus:
            take(_amount(config, spec.training_need(pretrained), steps_per_epoch))
    rate = spec.resolve(config, pretrained).train.learning_rate
    take(
        [
            (
                "train.learning_rate",
                rate,
                f"suits {'adapters' if config.model.adapter_size else pretrained.label}"
                + " with LoRA" * bool(config.model.lora_rank),
            )
        ]
    )
    if "decode.max_length" in reasons:
        roomy = dataclasses.replace(config, decode=above_minimum(config.decode, pretrained))
        reasons |= {"decode.max_length": "room above your decode.min_length"} if roomy != config else {}
        config = roomy
    # A fallback that stays is now this run's own value.
    settled = {name: int(value) for name, value in flatten(config).items() if isinstance(value, Fallback)}
    return spec.resolve(with_values(config, settled), pretrained), reasons


def above_minimum(decode: Decode, pretrained: Pretrained) -> Decode:
    """For a `max_length` that we chose: it must not cut off the `min_length` that a user asks for."""
    minimum, maximum = decode.min_length or 0, decode.max_length or 0
    if minimum < maximum:
        return decode
    needed = min(math.ceil(1.5 * minimum), pretrained.writer.max_length - 1)
    return dataclasses.replace(decode, max_length=max(maximum, needed))


def _rounded_up(length: float) -> int:
    return 8 * math.ceil(length / 8)


def _source_length(spec: Spec, pretrained: Pretrained, sample: Sequence[Record]) -> Iterator[Choice]:
    """Padding costs nothing here, so there is room for longer documents than training saw."""
    texts = [spec.prefix(pretrained) + record["document"] for record in sample]
    longest, limit = max(map(len, pretrained.tokenizer.split(texts))), spec.longest_source(pretrained)
    if (roomy := max(_rounded_up(2 * longest), 64)) < limit:
        yield "data.max_source_length", roomy, f"room for twice the longest document, of {longest} tokens"
    else:
        yield "data.max_source_length", limit, f"the model's limit; documents run to {longest} tokens"


def _roomy_length(references: Sequence[Sequence[int]]) -> tuple[int, int]:
    """The length that nearly all references fit, and that with a margin for markers and for unseen rows."""
    usual = math.ceil(np.quantile(list(map(len, references)), 1 - _RARE))
    return usual, _rounded_up(usual * (1.25 if len(references) >= _ENOUGH_ROWS else 1.5) + 3)


def _target_length(positions: int, references: Sequence[Sequence[int]]) -> Iterator[Choice]:
    usual, roomy = _roomy_length(references)
    limit = min(roomy, positions, _MOST_TARGET_TOKENS)
    yield "data.max_target_length", limit, f"99% of the summaries have at most {usual} tokens"


def _output_rules(config: Config, references: Sequence[Sequence[int]]) -> Iterator[Choice]:
    """Rules that almost no reference breaks, so they stop only text that is unlike the references."""
    longest = min(_roomy_length(references)[1], config.data.max_target_length) - 1
    yield "decode.max_length", longest, "as long as the summaries that it learns"
    short = int(np.quantile(list(map(len, references)), _RARE, method="lower"))
    minimum = 0 if config.model.translates else min(short * 3 // 4, config.decode.max_length or longest)
    yield "decode.min_length", minimum, f"99% of the summaries have at least {short} tokens"


def _repeats(ids: Sequence[int], size: int) -> int:
    """How many of these tokens a ban on repeated n-grams of this size would block."""
    grams = [tuple(ids[start : start + size]) for start in range(len(ids) - size + 1)]
    return len(grams) - len(set(grams))


def _repeat_ban(references: Sequence[Sequence[int]]) -> Iterator[Choice]:
    """Long references repeat a phrase now and then, but their models loop, so a long ban may break a few.

    A ban misspells a repeated name. So short ones stay strict, as do all if most references repeat trigrams.
    """
    key, tokens = "decode.no_repeat_ngram_size", sum(map(len, references))
    repeats_names = sum(_repeats(ids, 3) > 0 for ids in references) > len(references) / 2
    for size in _BLOCKABLE:
        blocked = [_repeats(ids, size) for ids in references]
        broken = np.count_nonzero(blocked) / len(references)
        is_mild = size >= 6 and not repeats_names and broken <= 0.1 and sum(blocked) <= 0.005 * tokens
        if broken <= _RARE or is_mild:
            share = math.floor(100 * (1 - max(broken, _RARE)))
            yield key, size, f"{share}% of the summaries repeat no {size} tokens in a row"
            return
    yield key, 0, "off, since the summaries repeat long phrases"


def _title_penalty(config: Config, references: Sequence[Sequence[int]]) -> Iterator[Choice]:
    """By its mean score for a token, a sentence copied from the document beats any title of a few words."""
    usual = math.ceil(np.median(list(map(len, references))))
    if usual <= _TITLE_TOKENS and len(references) >= _ENOUGH_ROWS and not config.model.translates:
        yield "decode.length_penalty", 0.0, f"no reward for length: the usual summary has {usual} tokens"


def _search(spec: Spec, pretrained: Pretrained) -> Iterator[Choice]:
    """A published model's own settings suit the task that it was published for, which is often news."""
    own = spec.decode_defaults(dataclasses.replace(pretrained, generation={}))
    reason = "a start for the search after training"
    yield "decode.beam_size", max(own.get("beam_size", 1), 4), reason
    yield "decode.length_penalty", own.get("length_penalty", 1.0), reason
    yield "decode.beam_stop", "likely", "waits for a better text that is still being written"


def _amount(config: Config, need: float, steps_per_epoch: int) -> Iterator[Choice]:
    """Updates grow as the root of the data: about 55 for 50 rows and 250 for 1,000, and at least an epoch."""
    need *= 2 if config.model.adapter_size else 1
    if config.train.max_steps is None:
        epochs = min(max(round(need * math.sqrt(512 / steps_per_epoch)), 1), _MOST_EPOCHS)
        yield "train.epochs", epochs, f"{epochs * steps_per_epoch} updates suit this much data"
    if steps_per_epoch > 1.5 * _EVALUATION_GAP:
        gap = math.ceil(steps_per_epoch / round(steps_per_epoch / _EVALUATION_GAP))
        yield "train.eval_every", gap, "an epoch is too long to wait for a first score"


def keys_set_in(config: Config) -> set[str]:
    """The keys outside `model` that are known to be the user's: neither unset, nor at a plain default."""
    defaults = flatten(Config())
    return {
        name
        for name, value in flatten(config).items()
        if not (name.startswith("model.") or is_unset(value))
        and (value != defaults[name] or is_unset(defaults[name]))
    }


def as_stored(config: Config, stored: Config, chosen: Collection[str]) -> Config:
    """For a resume: what `config` leaves to us keeps the value that the run has."""
    kept, theirs = flatten(stored), keys_set_in(config)
    inherited = [
        name
        for name, value in flatten(config).items()
        if isinstance(value, Fallback)
        or (value is None and (name.startswith("decode.") or name == "train.learning_rate"))
        or (name in chosen and name not in theirs)
    ]
    return with_values(config, {name: kept[name] for name in inherited})


def describe(config: Config, reasons: Mapping[str, str]) -> str:
    values = flatten(config)
    labels = {name: f"{name}={values[name]}" if name in values else name for name in reasons}
    width = max(map(len, labels.values()))
    return "\n".join(f"  {labels[name]:<{width}}  {reason}" for name, reason in reasons.items())
