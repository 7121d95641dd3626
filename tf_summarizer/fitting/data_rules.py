"""The rules by which the training data chooses lengths, decoding settings and the amount of training."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tf_summarizer.checking.evidence import is_dialogue
from tf_summarizer.checking.languages import is_english
from tf_summarizer.config import Config
from tf_summarizer.data.prompts import UNLIMITED
from tf_summarizer.data.reading import Record
from tf_summarizer.families.spec import Spec
from tf_summarizer.inference.repeats import without_repeats
from tf_summarizer.pretrained.description import Pretrained

Choice = tuple[str, Any, str]  # a key, its value and the reason

_BLOCKABLE = (3, 4, 6, 8, 12, 16, 24, 32)  # n-gram sizes, the strictest first
_RARE = 0.01  # a share of the references that is too small to set a rule by
_ENOUGH_ROWS = 100  # fewer references show their lengths only roughly
_TITLE_TOKENS = 8
_MOST_EPOCHS = 30
_MOST_TARGET_TOKENS = 512
_EVALUATION_GAP = 500


def _rounded_up(length: float) -> int:
    return 8 * math.ceil(length / 8)


def _source_length(spec: Spec, pretrained: Pretrained, sample: Sequence[Record]) -> Iterator[Choice]:
    """Padding costs nothing here, so there is room for longer documents than training saw."""
    longest = max(len(prompt.ids) for prompt in spec.prompter(pretrained, UNLIMITED).prompts(sample))
    limit = spec.longest_source(pretrained)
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
    longest = min(_roomy_length(references)[1], config.data.max_target_length or 0) - 1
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


def _sentence_ban(config: Config, sample: Sequence[Record]) -> Iterator[Choice]:
    share = np.mean([without_repeats(record["summary"]) != record["summary"] for record in sample])
    if config.model.summarizes and share > 5 * _RARE:
        yield "decode.no_repeat_sentences", False, f"{share:.0%} of the summaries repeat a sentence"


def _corrections(config: Config, sample: Sequence[Record]) -> Iterator[Choice]:
    documents = [record["document"] for record in sample[:_ENOUGH_ROWS]]
    dialogues = sum(is_dialogue(each) and is_english(each, config.data.language) for each in documents)
    if config.model.summarizes and 2 * dialogues > len(documents):
        yield "decode.correct_age_and_sex", True, "the documents are dialogues, where a model guesses both"


def _title_penalty(config: Config, references: Sequence[Sequence[int]]) -> Iterator[Choice]:
    """By its mean score for a token, a sentence copied from the document beats any title of a few words."""
    usual = math.ceil(np.median(list(map(len, references))))
    if usual <= _TITLE_TOKENS and len(references) >= _ENOUGH_ROWS and not config.model.translates:
        yield "decode.length_penalty", 0.0, f"no reward for length: the usual summary has {usual} tokens"


def _search(config: Config, spec: Spec, pretrained: Pretrained) -> Iterator[Choice]:
    """A published model's own settings suit the task that it was published for, which is often news."""
    own = spec.decode_defaults(dataclasses.replace(pretrained, generation={}))
    reason = "a start for the search after training"
    yield "decode.beam_size", max(own.get("beam_size", 1), 4), reason
    yield "decode.length_penalty", own.get("length_penalty", 1.0), reason
    yield "decode.beam_stop", "likely", "waits for a better text that is still being written"
    if pretrained.generation.get("do_sample") and not config.decode.samples:
        for name, value in (("temperature", 0.0), ("top_k", 0), ("top_p", 1.0)):
            yield f"decode.{name}", value, "a trained model searches, where the published one sampled"


def _amount(config: Config, spec: Spec, pretrained: Pretrained, steps_per_epoch: int) -> Iterator[Choice]:
    """Updates grow as the root of the data: about 55 for 50 rows and 250 for 1,000, and at least an epoch."""
    need = 1 if pretrained.trained else 10 if pretrained.is_random else 3 if spec.has_new_decoder else 1
    need *= 2 if config.model.adapter_size else 1
    if config.train.max_steps is None:
        epochs = min(max(round(need * math.sqrt(512 / steps_per_epoch)), 1), _MOST_EPOCHS)
        yield "train.epochs", epochs, "suits this much data"
    if steps_per_epoch > 1.5 * _EVALUATION_GAP:
        gap = math.ceil(steps_per_epoch / round(steps_per_epoch / _EVALUATION_GAP))
        yield "train.eval_every", gap, "an epoch is too long to wait for a first score"


Rule = Callable[[Config], Iterable[Choice]]  # it is given the config as the rules before it left it


def rules(
    spec: Spec, pretrained: Pretrained, sample: Sequence[Record], steps_per_epoch: int
) -> Iterator[Rule]:
    """For a family that reads documents and summaries. `sample` is some of its training records."""
    inner = spec.unwrapped(pretrained)
    yield lambda _: _source_length(inner, pretrained, sample)
    if inner.options.writes_text:
        references = pretrained.writer.tokenizer.split([record["summary"] for record in sample])
        yield lambda config: _target_length(
            inner.positions(pretrained, config.data.max_source_length or 0)[1]
            or pretrained.writer.max_length,
            references,
        )
        yield lambda config: [
            *_output_rules(config, references),
            *(() if pretrained.is_causal else _repeat_ban(references)),  # no export of one could follow it
            *_sentence_ban(config, sample),
            *_corrections(config, sample),
            *_title_penalty(config, references),
        ]
        yield lambda config: _search(config, inner, pretrained)
    if not spec.options.rows_by_corpus:
        yield lambda config: _amount(config, spec, pretrained, steps_per_epoch)
