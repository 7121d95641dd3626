"""Putting data, task and trainer together for a run."""

import contextlib
import dataclasses
import inspect
import json
import logging
import math
import zlib
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tf_summarizer.config import Config
from tf_summarizer.config.changes import Change, check_same_shape, config_changes
from tf_summarizer.config.plain import flatten, keys_marked, to_plain
from tf_summarizer.data.batching import chunks
from tf_summarizer.data.cache import CachedExamples, Example, cached
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.errors import InputError, TrainingFailed
from tf_summarizer.evaluation.bertscore import BertScorer, fetch_scorer
from tf_summarizer.families.registry import spec_of
from tf_summarizer.families.task import Task
from tf_summarizer.fitting import data_check
from tf_summarizer.fitting.conclusion import conclude, score_start
from tf_summarizer.fitting.data_settings import above_minimum, as_stored, describe, keys_set_in
from tf_summarizer.fitting.decoding_trials import rank_again
from tf_summarizer.fitting.first_weights import initialize, task_on_devices
from tf_summarizer.fitting.job import Job
from tf_summarizer.fitting.planning import Plan, plan_new_run
from tf_summarizer.fitting.run_directory import Notes, RunDirectory
from tf_summarizer.fitting.validation import Validation
from tf_summarizer.fitting.warm_start import WarmStart
from tf_summarizer.models.roles import named_weights, role_of
from tf_summarizer.pretrained.description import Pretrained
from tf_summarizer.runtime.console import counted, in_file, progress_bar
from tf_summarizer.runtime.memory import FOR_TRAINING, needing_memory
from tf_summarizer.training.checkpoints import Checkpoints
from tf_summarizer.training.devices import Devices, announce
from tf_summarizer.training.feed import update_size
from tf_summarizer.training.loop import Loop
from tf_summarizer.training.monitor import Progress
from tf_summarizer.training.stages import Stages

log = logging.getLogger("tf_summarizer")


def _check_resume(directory: RunDirectory, config: Config, identity: dict[str, Any], corpus: Corpus) -> None:
    before = directory.identity()
    changes = config_changes(directory.config(), config)
    changes += [
        Change(name, before.get(name), value, False)
        for name, value in identity.items()
        if before.get(name) != value
    ]
    refused = [str(change) for change in changes if not change.accepted]
    if refused:
        data_changed = any(before.get(name) != value for name, value in corpus.identity().items())
        raise InputError(
            f"{directory.path} cannot resume, because these changed: {'; '.join(refused)}. Undo that, "
            f"or use a new --run-dir, with --set train.init_from={directory.path} to keep the weights."
            + (corpus.other_readings() if data_changed else "")
        )
    for change in changes:
        log.info("Changed since the last start: %s", change)


def _check_workers_agree(devices: Devices, config: Config, identity: dict[str, Any]) -> None:
    settings = {
        name: value for name, value in flatten(config).items() if name not in keys_marked(config, "location")
    }
    own = zlib.crc32(json.dumps([settings, identity], sort_keys=True).encode())
    if any(other != [own] for other in devices.exchange([own])):
        raise InputError(
            "The workers have different data or settings. Give them all the same files and command."
        )


def _outside_code(task: Task) -> list[Any]:
    """The options and methods of a user's own family, which may change between two runs."""
    classes = [each for each in type(task).__mro__ if issubclass(each, Task)]
    own = [each for each in classes if not each.__module__.startswith("tf_summarizer.")]

    def described(code: Any) -> Any:
        if inspect.iscode(code):
            return [code.co_code.hex(), code.co_names, [described(each) for each in code.co_consts]]
        return sorted(map(repr, code)) if isinstance(code, frozenset) else repr(code)

    methods = [method for each in own for method in vars(each).values() if inspect.isfunction(method)]
    return [to_plain(task.config.model), [described(method.__code__) for method in methods]] if own else []


def _encode(task: Task, corpus: Corpus) -> CachedExamples:
    def examples() -> Iterator[Example]:
        with progress_bar("Tokenizing", corpus.size) as bar:
            for records in chunks(corpus.train(), 256):
                yield from task.encode(records)
                bar.update(len(records))

    return cached([corpus.identity()["training data"], task.encoding_key(), _outside_code(task)], examples)


def _describe_data(task: Task, corpus: Corpus) -> None:
    config, train = task.config, corpus.train_scan
    for label, scan in (("Training", train), ("Validation", corpus.validation_scan)):
        if scan is None:
            log.info(
                "Validation data: none given, so a seeded slice of %s is held out.",
                counted(len(corpus.validation), "training row"),
            )
            continue
        if scan.fingerprint == train.fingerprint and scan is not train:
            log.info("Validation data: the training data itself, so its scores flatter the model.")
            continue
        findings = data_check.inspect(
            scan, scan.sample(1000), config, task.pretrained, None if scan is train else train
        )
        log.info("%s data: %s", label, "\n".join(data_check.describe(findings)))
        for warning in findings["warnings"]:
            log.warning("%s data: %s", label, warning)


def _describe_training(task: Task, corpus: Corpus, devices: Devices, stages: Stages) -> None:
    train = task.config.train
    start = train.init_from or task.config.model.pretrained or task.pretrained.label
    log.info(
        f"Model: {task.spec.name} from {start}, {task.model.count_params():,} parameters, "
        f"{stages.trained_parameters():,} trained"
    )
    log.info(f"Examples: {corpus.size:,} for training, {len(corpus.validation):,} for validation")
    size, at_once = update_size(train, devices), train.batch_size * devices.replicas
    log.info(
        f"Effective batch: {size} {'in' if size % at_once else '='} batch {train.batch_size} x accumulation "
        f"{math.ceil(size / at_once)} x replicas {devices.replicas}; "
        f"{counted(stages.total_steps, 'step')} at a peak rate of {train.learning_rate:g}"
    )
    if train.effective_batch_size and train.gradient_accumulation_steps > 1:
        log.warning("train.gradient_accumulation_steps is not used, since train.effective_batch_size is set.")


def train(job: Job, directory: RunDirectory) -> Task | None:
    """Train or resume. Returns the task or None on a worker that is not the chief."""
    devices = Devices(job.config.train.replicas)
    with contextlib.ExitStack() as stack:
        if devices.is_chief:
            stack.enter_context(directory.claimed())
            stack.enter_context(in_file(directory.path / "train.log"))
        announce(devices, job.config.train.precision)
        try:
            with needing_memory("training", FOR_TRAINING):
                task = _train(job, directory, devices)
        except (InputError, TrainingFailed, KeyboardInterrupt) as error:
            log.error(str(error) or "Interrupted.")
            raise
        except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
            if devices.workers == 1:
                raise
            raise TrainingFailed(
                "Another worker was lost. Run the same command on every worker to resume."
            ) from error
    return task if devices.is_chief else None


def _load_bertscorer(task: Task, directory: RunDirectory | None) -> Pretrained | None:
    """Give the task the encoder that the monitor scores with, and return it for a new run to keep."""
    monitor = task.config.monitor
    if "bertscore" not in monitor.used_weights() or monitor.bertscore_backend != "native":
        return None
    model = fetch_scorer(monitor) if directory is None else directory.scorer(monitor.bertscore_model)
    task.bertscorer = BertScorer(monitor, model)
    return model


def _plan_resume(given: Config, directory: RunDirectory) -> Plan:
    stored, notes, pretrained = directory.config(), directory.notes(), directory.backbone()
    check_same_shape(stored.model, given.model, str(directory.path))
    config = spec_of(given.model).resolve(as_stored(given, stored, notes.chosen), pretrained)
    # A key that the user now sets is theirs from here on.
    chosen = {name: reason for name, reason in notes.chosen.items() if name not in keys_set_in(given)}
    if notes.is_ours("decode.max_length") and "decode.max_length" in chosen:
        config = dataclasses.replace(config, decode=above_minimum(config.decode, pretrained))
    return Plan(config, WarmStart(pretrained), chosen)


def _with_current_scores(
    job: Job, task: Task, directory: RunDirectory, progress: Progress, steps: int
) -> Notes:
    """Scores under other decoding settings cannot be compared, with each other or with those to come."""
    notes, decode = directory.notes(), task.config.decode.shaping_text()
    matters = len(progress.best) > 1 or progress.stop_reason(task.config.monitor, steps) is None
    if notes.ranked_with != decode and matters:
        rescored = rank_again(task, directory, job.metrics) if progress.best else {}
        notes = dataclasses.replace(notes, rescored=rescored, ranked_with=decode)
    progress.rescore({int(step): score for step, score in notes.rescored.items()})
    return notes


def _train(job: Job, directory: RunDirectory, devices: Devices) -> Task:
    corpus, resuming = job.corpus, directory.has_checkpoints()
    batch = update_size(job.config.train, devices)
    plan = (
        _plan_resume(job.config, directory)
        if resuming
        else plan_new_run(job.config, corpus, batch, job.start)
    )
    config, identity = plan.config, corpus.identity() | {"effective batch": batch}
    if resuming:
        _check_resume(directory, config, identity, corpus)
    elif directory.exists() and devices.is_chief:
        log.warning(
            "%s was stopped before its first checkpoint, so it starts again from step 0.", directory.path
        )
    _check_workers_agree(devices, config, identity)

    with directory.using_assets() if resuming else contextlib.nullcontext():
        task = task_on_devices(config, plan.start.pretrained, devices)
    scorer_model = _load_bertscorer(task, directory if resuming else None) if devices.is_chief else None
    validation = Validation(task, corpus.validation, job.metrics)
    examples = _encode(task, corpus)
    stages = Stages(task.stages(examples, examples.lengths(), batch), devices)
    weights = named_weights(task.model)
    base = [name for name, variable in weights.items() if role_of(variable).is_base]
    store = Checkpoints(directory.path, weights, stages.variables(), base)
    if resuming:
        progress = Progress(**store.restore())
        log.info("Resuming %s from step %d.", directory.path, progress.step)
    else:
        progress = Progress()
        initialize(task, plan.start.inherited())

    if devices.is_chief:
        _describe_data(task, corpus)
        if plan.chosen:
            log.info("Chosen for this run (--set overrides any of them):\n%s", describe(config, plan.chosen))
        _describe_training(task, corpus, devices, stages)
        if resuming:
            directory.repair_validation(corpus.validation)
            notes = _with_current_scores(job, task, directory, progress, stages.total_steps)
            directory.write_config(config, identity, dataclasses.replace(notes, chosen=plan.chosen))
        else:
            notes = Notes(plan.chosen, config.decode.shaping_text())
            directory.begin(config, identity, notes, plan.start.pretrained, scorer_model, corpus.validation)
            score_start(task, directory, corpus)
    Loop(directory.path, config, devices, stages, store, validation, progress, job.callbacks).train()
    if devices.is_chief:
        conclude(task, directory, corpus, job.metrics, progress.step)
    devices.exchange([0])  # a worker that left now would look to the chief like a lost one
    return task
