"""Settling a config: giving each unset key its value, and refusing what the model cannot do."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from tf_summarizer.config import Config, Decode
from tf_summarizer.config.families import BUILT_IN
from tf_summarizer.config.plain import flatten, with_values
from tf_summarizer.data.reading import Record
from tf_summarizer.errors import InputError
from tf_summarizer.families.registry import spec_of
from tf_summarizer.families.spec import Spec
from tf_summarizer.fitting.data_rules import Choice, rules
from tf_summarizer.pretrained.description import Pretrained

Reasons = dict[str, str]  # why each chosen key has its value
_ADAPTER_RATE = 1e-3
_GREEDY = {
    **{"beam_size": 1, "min_length": 0, "length_penalty": 1.0, "length_form": "power", "beam_stop": "likely"},
    **{"no_repeat_ngram_size": 0, "temperature": 0.0, "top_k": 0, "top_p": 1.0},
}
_ALWAYS_SETTLED = ("data.max_", "data.long_documents", "train.epochs", "train.learning_rate", "train.xla")


def settle(
    config: Config,
    pretrained: Pretrained,
    sample: Sequence[Record] = (),
    steps_per_epoch: int = 1,
    ours: Collection[str] = (),
) -> tuple[Config, Reasons]:
    """Unset keys come from a `sample` of the training data, if there is one, and else from the family.

    `ours` are keys that have a value which we chose earlier, and so may change.
    """
    spec, reasons = spec_of(config.model), Reasons()
    inner = spec.unwrapped(pretrained)

    def take(choices: Iterable[Choice]) -> None:
        nonlocal config
        given = flatten(config)
        wanted = [choice for choice in choices if given[choice[0]] is None]
        config = with_values(config, {name: value for name, value, _ in wanted})
        reasons.update((name, reason) for name, _, reason in wanted if reason)

    for rule in (
        rules(spec, pretrained, sample, steps_per_epoch)
        if sample and config.model.row_kind == "pairs"
        else ()
    ):
        take(rule(config))
    take(_training_defaults(config, inner, pretrained))
    take(_decoding_defaults(config, inner, pretrained))
    if (
        "decode.max_length" in (*reasons, *ours)
        and (roomy := _above_minimum(config.decode, pretrained)) != config.decode
    ):
        config, reasons["decode.max_length"] = (
            dataclasses.replace(config, decode=roomy),
            "room above your decode.min_length",
        )
    _check(config, inner, pretrained)
    return config, reasons


def _training_defaults(config: Config, spec: Spec, pretrained: Pretrained) -> Iterator[Choice]:
    options, source = config.model, spec.longest_source(pretrained)
    source = config.data.max_source_length or (source if options.row_kind == "pairs" else min(source, 512))
    yield "data.max_source_length", source, ""
    yield "data.max_target_length", max(min(spec.positions(pretrained, source)[1] or 128, 128), 3), ""
    yield "train.epochs", 3, ""
    if type(options) not in BUILT_IN:  # on a GPU, some stock layers use kernels that XLA cannot compile
        yield from ((f"{section}.xla", False, "") for section in ("train", "decode"))
    if options.writes_text and options.summarizes:
        yield "data.long_documents", "select", "every sentence of a longer document gets its chance"
    else:
        yield "data.long_documents", "truncate", ""
    rate = _ADAPTER_RATE if options.adapter_size else spec.learning_rate(pretrained)
    reason = f"suits {'adapters' if options.adapter_size else pretrained.label}"
    if options.lora_rank:
        rate, reason = min(10 * rate, _ADAPTER_RATE), f"{reason} with LoRA"
    yield "train.learning_rate", rate, reason


def _decoding_defaults(config: Config, spec: Spec, pretrained: Pretrained) -> Iterator[Choice]:
    as_trained = {
        "max_length": (config.data.max_target_length or 0) - 1,
        "long_documents": config.data.long_documents,
        "no_repeat_sentences": config.model.summarizes,
        "correct_age_and_sex": False,
    }
    defaults = (_GREEDY | as_trained if config.model.writes_text else {}) | spec.decode_defaults(pretrained)
    return ((f"decode.{name}", value, "") for name, value in defaults.items())


def _above_minimum(decode: Decode, pretrained: Pretrained) -> Decode:
    """For a `max_length` that we chose: it must not cut off the `min_length` that a user asks for."""
    minimum, maximum = decode.min_length or 0, decode.max_length or 0
    if minimum < maximum:
        return decode
    needed = min(math.ceil(1.5 * minimum), pretrained.writer.max_length - 1)
    return dataclasses.replace(decode, max_length=max(maximum, needed))


def _check(config: Config, spec: Spec, pretrained: Pretrained) -> None:
    data, decode, options = config.data, config.decode, config.model
    sources, targets = spec.positions(pretrained, data.max_source_length or 0)
    for name, length, positions in (
        ("data.max_source_length", data.max_source_length, sources),
        ("data.max_target_length", data.max_target_length, targets),
        ("decode.max_length", decode.max_length, targets),
    ):
        if length and positions is not None and length > positions:
            is_shared = (
                pretrained.is_causal and options.row_kind == "pairs" and name != "data.max_source_length"
            )
            raise InputError(
                f"{name} is {length}, but data.max_source_length leaves only {positions} of the model's "
                f"{sources} positions. Lower one of them."
                if is_shared
                else f"{name} is {length} but the model ({pretrained.label}) has only {positions} "
                "positions. Lower it."
            )
    writes_summaries = options.writes_text and options.summarizes
    for is_refused, fix in (
        (data.long_documents != "truncate" and not writes_summaries, "data.long_documents=truncate"),
        (decode.long_documents != "truncate" and not options.summarizes, "decode.long_documents=truncate"),
        (
            decode.candidates > 1 and not (options.writes_text and options.row_kind == "pairs"),
            "decode.candidates=1",
        ),
    ):
        if is_refused:
            raise InputError(f"This {type(options).__name__} writes no summary of a document. Set {fix}.")


def keys_set_in(config: Config) -> set[str]:
    """The keys outside `model` that are known to be the user's: neither unset, nor at a plain default."""
    defaults = flatten(Config())
    return {
        name
        for name, value in flatten(config).items()
        if not (name.startswith("model.") or value is None) and value != defaults[name]
    }


def as_stored(config: Config, stored: Config, chosen: Collection[str]) -> Config:
    """For a resume: what `config` leaves to us keeps the value that the run has."""
    kept, theirs = flatten(stored), keys_set_in(config)
    inherited = [
        name
        for name, value in flatten(config).items()
        if (value is None and name.startswith(("decode.", *_ALWAYS_SETTLED)))
        or (name in chosen and name not in theirs and (value is None or not name.startswith("model.")))
    ]
    return with_values(config, {name: kept[name] for name in inherited})


def describe(config: Config, reasons: Mapping[str, str]) -> str:
    values = flatten(config)
    labels = {name: f"{name}={values[name]}" if name in values else name for name in reasons}
    width = max(map(len, labels.values()))
    return "\n".join(f"  {labels[name]:<{width}}  {reason}" for name, reason in reasons.items())
