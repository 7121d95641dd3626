"""From records to what a task trains on."""

import dataclasses
import functools
import inspect
import random
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tf_summarizer.checking.comparisons import without_unknown_comparisons
from tf_summarizer.config import Config
from tf_summarizer.config.plain import to_plain
from tf_summarizer.data.batching import chunks
from tf_summarizer.data.cache import CachedExamples, Example, cached
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.data.prompts import Prompter
from tf_summarizer.data.reading import Record
from tf_summarizer.data.requests import has_one_request_each, joinings, kinds_of, without_request
from tf_summarizer.families.registry import spec_of
from tf_summarizer.passages.excerpts import Excerpter
from tf_summarizer.passages.learning import Selectors, learn_selectors
from tf_summarizer.passages.topics import Topics, learn_topics
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.runtime.console import progress_bar

if TYPE_CHECKING:
    from tf_summarizer.families.task import EvaluationSetup, Task


def _prompter(config: Config, pretrained: Pretrained) -> Prompter:
    spec = spec_of(config.model).unwrapped(pretrained)
    return spec.prompter(pretrained, config.data.max_source_length or 0)


def selectors_for(config: Config, pretrained: Pretrained, sample: Sequence[Record]) -> Selectors | None:
    if config.data.long_documents != "select":
        return None
    excerpter = Excerpter(_prompter(config, pretrained), pretrained.stats, config.data.language)
    return learn_selectors(excerpter, sample)


def topics_for(config: Config, pretrained: Pretrained, sample: Sequence[Record]) -> Topics | None:
    """Only where a document is about its one request. A long one is not, and has the selector."""
    kinds, selects = kinds_of(sample), config.data.long_documents == "select" and config.model.writes_text
    if not (kinds and selects and has_one_request_each(sample)):
        return None
    short = list(filter(_prompter(config, pretrained).fits, sample))
    return learn_topics(short, kinds) if 2 * len(short) > len(sample) else None


def as_trained(task: "Task", records: Sequence[Record], selectors: Selectors | None = None) -> list[Record]:
    """With the part of each long document that training reads. `selectors` are for training rows."""
    stats = dataclasses.replace(task.pretrained.stats, topics=None)  # all of a row is about its own request
    excerpter = Excerpter(task.prompter, stats, task.config.data.language)
    mode = task.config.data.long_documents
    if task.config.data.request_column == ():
        records = list(map(without_request, records))
    read = [
        excerpter.with_digits_if_needed(
            excerpter.excerpt(each, mode, selectors.out_of_fold(each) if selectors else None).record
        )
        for each in records
    ]
    if stats.cuts_comparisons:
        return [without_unknown_comparisons(each, excerpter.language) for each in read]
    return read


def evaluation_setup(
    task: "Task", records: Sequence[Record], support: Sequence[Record] | None = None
) -> "EvaluationSetup":
    return task.for_evaluation(records, support, functools.partial(as_trained, task))


def _outside_code(task: "Task") -> list[Any]:
    """The methods of a user's own family, which may change between two runs."""

    def described(code: Any) -> Any:
        if inspect.iscode(code):
            return [code.co_code.hex(), code.co_names, [described(each) for each in code.co_consts]]
        return sorted(map(repr, code)) if isinstance(code, frozenset) else repr(code)

    own = [
        each for each in type(task).__mro__ if not each.__module__.startswith(("tf_summarizer.", "typing"))
    ]
    return [
        described(method.__code__)
        for each in own
        for method in vars(each).values()
        if inspect.isfunction(method)
    ]


def encoding_key(task: "Task") -> list[Any]:
    """Everything but the records that its examples can depend on."""
    config, pretrained = task.config, task.pretrained
    return [
        to_plain(config.model),
        to_plain(dataclasses.replace(config.data, train=None, validation=None)),
        None if config.model.writes_text else config.decode.num_sentences,
        [pretrained.tokenizer.fingerprint(), pretrained.writer.tokenizer.fingerprint()],
        [pretrained.generation, pretrained.wrapped, dataclasses.asdict(pretrained.stats)],
        _outside_code(task),
    ]


def training_examples(task: "Task", corpus: Corpus, selectors: Selectors | None = None) -> CachedExamples:
    """Where nothing else makes its request matter, a row is also learned with another document joined on."""

    def examples() -> Iterator[Example]:
        sample, draws = corpus.sample() or list(corpus.train()), random.Random(0)
        folds = selectors or (
            selectors_for(task.config, task.pretrained, sample) if task.pretrained.stats.selector else None
        )
        joins = has_one_request_each(sample) and not task.pretrained.stats.topics
        with progress_bar("Tokenizing", corpus.size) as bar:
            for records in chunks(corpus.train(), 256):
                longer = [
                    next(filter(task.prompter.fits, joinings(each, sample, draws)), None)
                    for each in records
                    if joins
                ]
                yield from task.encode(as_trained(task, [*records, *filter(None, longer)], folds))
                bar.update(len(records))

    return cached([corpus.identity()["training data"], task.config.train.seed, encoding_key(task)], examples)
