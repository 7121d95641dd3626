"""Tuning a loaded model to a few examples, as a short run on the one trainer."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tf_summarizer.config import Config, Train
from tf_summarizer.config.changes import check_same_shape
from tf_summarizer.config.overrides import override
from tf_summarizer.config.plain import flatten, with_values
from tf_summarizer.evaluation.user_metrics import built_in_scores
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.fitting.settings import settle
from tf_summarizer.fitting.warm_start import WarmStart

if TYPE_CHECKING:
    from tf_summarizer.families.task import Task

_EPOCHS = 5
_FROM_THE_DATA = (
    *("data.max_source_length", "data.max_target_length", "decode.min_length", "decode.max_length"),
    *("decode.no_repeat_ngram_size", "decode.length_penalty", "decode.beam_stop"),
    *("data.request_column", "decode.temperature", "decode.top_k", "decode.top_p"),
)


def _without_earlier_choices(task: "Task", config: Config, directory: RunDirectory | None) -> Config:
    """Settings that came from other data, or with a published model, are left to be chosen again."""
    config = dataclasses.replace(config, model=task.for_evaluation().task.options)
    if directory is None:
        ours, before = set(_FROM_THE_DATA), settle(Config(model=config.model), task.pretrained)[0]
    else:
        ours, before = directory.notes().ours() & set(_FROM_THE_DATA), directory.config()
    return with_values(
        config, {name: None for name in ours if flatten(config)[name] == flatten(before)[name]}
    )


def adaptation_config(
    task: "Task", config: Config, label: str, overrides: Sequence[str], directory: RunDirectory | None
) -> Config:
    """Adam at a constant rate, with one evaluation at the end. `config` is the loaded model's."""
    config = _without_earlier_choices(task, config, directory)
    train = Train(
        **task.spec.adaptation(config.train),
        epochs=_EPOCHS,
        schedule="constant",
        warmup_steps=0,
        group_by_length=False,
        label_smoothing=config.train.label_smoothing,
        seed=config.train.seed,
        precision=config.train.precision,
        deterministic=config.train.deterministic,
        replicas=1,
        max_batch_tokens=config.train.max_batch_tokens,
        gradient_checkpointing=config.train.gradient_checkpointing,
        init_from=label,
        eval_every=10**9,  # so only at the end
    )
    data = dataclasses.replace(config.data, train=None, validation=None, summary_list=None)
    monitor = dataclasses.replace(
        config.monitor.limited_to(built_in_scores(config)),
        min_train_loss=None,
        start_when_loss_below=None,
        keep_best=1,
    )
    decode = dataclasses.replace(
        config.decode, candidates=1
    )  # a few examples leave none for a ranker to learn from
    adapted = override(
        dataclasses.replace(config, data=data, train=train, monitor=monitor, decode=decode), overrides
    )
    check_same_shape(config.model, adapted.model, label)
    return adapted


def as_warm_start(task: "Task", directory: RunDirectory | None) -> WarmStart:
    """A copy of the task's weights as they are now."""
    from tf_summarizer.models.roles import named_weights

    arrays = {name: variable.numpy() for name, variable in named_weights(task.model).items()}
    return WarmStart(
        dataclasses.replace(task.pretrained, trained=True),
        lambda: arrays,
        directory.trained_keys() if directory else (),
    )
