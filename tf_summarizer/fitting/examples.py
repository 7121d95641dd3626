"""From records to what a task trains on."""

import dataclasses
import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tf_summarizer.config.plain import to_plain
from tf_summarizer.data.batching import chunks
from tf_summarizer.data.cache import CachedExamples, Example, cached
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.data.reading import Record
from tf_summarizer.passages.excerpts import Excerpter
from tf_summarizer.runtime.console import progress_bar

if TYPE_CHECKING:
    from tf_summarizer.families.task import EvaluationSetup, Task


def as_trained(task: "Task", records: Sequence[Record]) -> list[Record]:
    """With the part of each long document that training reads."""
    excerpter = Excerpter(task.prompter, task.pretrained.stats, task.config.data.language)
    return [excerpter.excerpt(record, task.config.data.long_documents).record for record in records]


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


def training_examples(task: "Task", corpus: Corpus) -> CachedExamples:
    def examples() -> Iterator[Example]:
        with progress_bar("Tokenizing", corpus.size) as bar:
            for records in chunks(corpus.train(), 256):
                yield from task.encode(as_trained(task, records))
                bar.update(len(records))

    return cached([corpus.identity()["training data"], encoding_key(task)], examples)
