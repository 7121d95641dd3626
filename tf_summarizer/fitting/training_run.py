"""Putting data, task and trainer together for a run."""

import contextlib
import dataclasses
import json
import logging
import math
import zlib
from typing import Any

import numpy as np
import tensorflow as tf

from tf_summarizer.config import Config
from tf_summarizer.config.changes import Change, config_changes
from tf_summarizer.config.plain import flatten, keys_marked, shareable
from tf_summarizer.config.summarizers import Rewarded
from tf_summarizer.data.corpus import Corpus, document_key
from tf_summarizer.errors import InputError, TrainingFailed
from tf_summarizer.evaluation.bertscore import scorer_for
from tf_summarizer.families.registry import make_summarizer
from tf_summarizer.families.task import Task
from tf_summarizer.fitting import data_check
from tf_summarizer.fitting.conclusion import conclude, score_start
from tf_summarizer.fitting.decoding_trials import rank_again
from tf_summarizer.fitting.examples import training_examples
from tf_summarizer.fitting.first_weights import initialize, task_on_devices
from tf_summarizer.fitting.job import Job
from tf_summarizer.fitting.open_run import OpenRun
from tf_summarizer.fitting.planning import plan_new_run, plan_resume, uses_bertscore
from tf_summarizer.fitting.rewards import text_reward
from tf_summarizer.fitting.run_directory import Notes, RunDirectory
from tf_summarizer.fitting.settings import describe
from tf_summarizer.fitting.validation import Validation
from tf_summarizer.models.roles import named_weights, role_of
from tf_summarizer.runtime.console import counted, in_file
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
    changes = config_changes(directory.config(), shareable(config))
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


def _describe_data(task: Task, corpus: Corpus) -> None:
    config, train = task.config, corpus.train_scan
    for label, scan in (("Training", train), ("Validation", corpus.validation_scan)):
        if scan is None:
            log.info(
                "Validation data: none given, so a seeded slice of %s is held out.",
                counted(len(corpus.validation), "training row"),
            )
            continue
        if corpus.validates_on_training and scan is not train:
            log.info("Validation data: the training data itself, so its scores flatter the model.")
            continue
        findings = data_check.inspect(scan, scan.sample(1000), config, task.pretrained)
        log.info("%s data: %s", label, "\n".join(data_check.describe(findings)))
        for warning in findings["warnings"]:
            log.warning("%s data: %s", label, warning)
    if corpus.repeats:
        log.info(
            "Left out of validation: %s whose document is also in training.", counted(corpus.repeats, "row")
        )


def _describe_training(task: Task, corpus: Corpus, examples: int, devices: Devices, stages: Stages) -> None:
    train = task.config.train
    start = train.init_from or task.config.model.pretrained or task.pretrained.label
    log.info(
        f"Model: {task.spec.name} from {start}, {task.model.count_params():,} parameters, "
        f"{stages.trained_parameters():,} trained"
    )
    log.info(f"Examples: {corpus.size:,} for training, {len(corpus.validation):,} for validation")
    if joined := examples - corpus.size:
        log.info(
            "So that requests matter, %s also learned with another document joined on.",
            counted(joined, "row"),
        )
    size, at_once = update_size(train, devices), train.batch_size * devices.replicas
    log.info(
        f"Effective batch: {size} {'in' if size % at_once else '='} batch {train.batch_size} x accumulation "
        f"{math.ceil(size / at_once)} x replicas {devices.replicas}; "
        f"{counted(stages.total_steps, 'step')} at a peak rate of {train.learning_rate:g}"
    )
    if train.effective_batch_size and train.gradient_accumulation_steps > 1:
        log.warning("train.gradient_accumulation_steps is not used, since train.effective_batch_size is set.")


def train(job: Job, directory: RunDirectory) -> bool:
    """Train or resume. It is false on a worker that is not the chief."""
    devices = Devices(job.config.train.replicas)
    with contextlib.ExitStack() as stack:
        if devices.is_chief:
            stack.enter_context(directory.claimed())
            stack.enter_context(in_file(directory.path / "train.log"))
        announce(devices, job.config.train.precision)
        try:
            with needing_memory("training", FOR_TRAINING):
                _train(job, directory, devices)
        except (InputError, TrainingFailed, KeyboardInterrupt) as error:
            log.error(str(error) or "Interrupted.")
            raise
        except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
            if devices.workers == 1:
                raise
            raise TrainingFailed(
                "Another worker was lost. Run the same command on every worker to resume."
            ) from error
    return devices.is_chief


def _open(job: Job, task: Task, directory: RunDirectory, resuming: bool, is_chief: bool) -> OpenRun:
    """The monitor and the policy gradient share one BERTScore encoder."""
    config, scorer = task.config, None
    is_rewarded = isinstance(config.model, Rewarded) and config.model.policy_weight > 0
    if uses_bertscore(config) and (is_chief or is_rewarded):
        own = directory.scorer(config.monitor.bertscore_model) if resuming else None
        scorer = scorer_for(config.monitor, [record["summary"] for record in job.corpus.validation], own)
    if is_rewarded:
        decode = task.pretrained.writer.tokenizer.decode
        task.reward = text_reward(task.options.reward, decode, scorer, config.data.language)
    monitored = scorer if "bertscore" in config.monitor.used_weights() else None
    return OpenRun(task, make_summarizer(task), directory, monitored, job.metrics)


def _with_current_scores(run: OpenRun, progress: Progress, steps: int) -> Notes:
    """Scores under other decoding settings cannot be compared, with each other or with those to come."""
    notes, decode = run.directory.notes(), run.config.decode.shaping_text()
    matters = len(progress.best) > 1 or progress.stop_reason(run.config.monitor, steps) is None
    if notes.ranked_with != decode and matters:
        rescored = rank_again(run) if progress.best else {}
        notes = dataclasses.replace(notes, rescored=rescored, ranked_with=decode)
    progress.rescore({int(step): score for step, score in notes.rescored.items()})
    return notes


def _train(job: Job, directory: RunDirectory, devices: Devices) -> None:
    corpus, resuming = job.corpus, directory.has_checkpoints()
    batch = update_size(job.config.train, devices)
    plan = (
        plan_resume(job.config, directory, job.chosen)
        if resuming
        else plan_new_run(job.config, corpus, batch, job.start)
    )
    chosen = job.chosen | plan.chosen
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
    run = _open(job, task, directory, resuming, devices.is_chief)
    validation, examples = Validation(run, corpus.validation), training_examples(task, corpus, plan.selectors)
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
        if chosen:
            log.info("Chosen for this run (--set overrides any of them):\n%s", describe(config, chosen))
        _describe_training(task, corpus, len(examples), devices, stages)
        if resuming:
            directory.repair_validation(corpus.validation)
            notes = _with_current_scores(run, progress, stages.total_steps)
            directory.write_config(config, identity, dataclasses.replace(notes, chosen=chosen))
        else:
            notes = Notes(chosen, config.decode.shaping_text())
            trained = np.unique(
                np.fromiter([*plan.start.trained_keys, *map(document_key, corpus.train())], np.int64)
            )
            encoder = run.scorer.pretrained if run.scorer else None
            directory.begin(
                config, identity, notes, plan.start.pretrained, encoder, corpus.validation, trained
            )
            score_start(run, corpus)
    Loop(directory.path, config, devices, stages, store, validation, progress, job.callbacks).train()
    if devices.is_chief:
        conclude(run, corpus, progress.step)
    devices.exchange([0])  # a worker that left now would look to the chief like a lost one
