"""What an export keeps of its run, so that this package asks it in the same way again."""

import dataclasses
from collections.abc import Collection
from typing import Any

from tf_summarizer.config import Config, Train
from tf_summarizer.config.migrations import FORMAT_VERSION
from tf_summarizer.config.plain import to_plain
from tf_summarizer.families.task import Task


def stored_config(config: Config) -> dict[str, Any]:
    """Without the training's settings, its files and its ranker."""
    data = dataclasses.replace(config.data, train=None, validation=None)
    config = dataclasses.replace(config, data=data, train=Train(), decode=config.decode.unranked())
    return {"format_version": FORMAT_VERSION, **to_plain(config)}


def notes_of(task: Task, config: Config, ours: Collection[str]) -> dict[str, Any]:
    """The contents of `summarizer.json`."""
    chat, facts = task.tokenizer.chat, dataclasses.asdict(task.pretrained.stats)
    return {
        "prompt": task.prompter.template,
        "config": stored_config(config),
        "chosen": sorted(ours),
        "facts": {name: value for name, value in facts.items() if value is not None},
    } | ({} if chat is None else {"chat": dataclasses.asdict(chat)})
