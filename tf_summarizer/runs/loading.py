"""Opening a run's checkpoint, a published model, an int8 export or an API."""

import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from tf_summarizer.config import CausalLM, Config, Decode, Seq2Seq
from tf_summarizer.config.changes import check_same_shape
from tf_summarizer.config.overrides import override
from tf_summarizer.config.plain import from_stored
from tf_summarizer.data.corpus import COLUMN_KEYS
from tf_summarizer.data.prompts import UNLIMITED
from tf_summarizer.errors import InputError
from tf_summarizer.families.causal_lm.spec import CHAT_PROMPT
from tf_summarizer.families.registry import make_summarizer, make_task, spec_of
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.fitting.settings import settle
from tf_summarizer.inference.api_engine import ApiEngine, WholeText, is_address
from tf_summarizer.inference.ctranslate2_engine import SETTINGS, TOKENIZER, CTranslate2Engine, check_decode
from tf_summarizer.inference.summarizer import Summarizer
from tf_summarizer.pretrained.description import DataStats, Pretrained
from tf_summarizer.pretrained.fetching import export_notes, kind_of
from tf_summarizer.runtime.startup import start_tensorflow

if TYPE_CHECKING:
    from tf_summarizer.families.task import Task


@dataclasses.dataclass(frozen=True)
class Loaded:
    summarizer: Summarizer
    label: str  # the model's name, folder or address
    pretrained: Pretrained | None = None  # unless it is behind an API
    task: "Task | None" = None  # where TensorFlow runs the model
    directory: RunDirectory | None = None
    step: int | None = None


def inherited_columns(overrides: Sequence[str]) -> list[str]:
    """Columns that a model stored are only tried first. Those that were just typed must be there."""
    typed = {assignment.partition("=")[0].strip() for assignment in overrides}
    return [key for key in COLUMN_KEYS if f"data.{key}" not in typed]


def open_checkpoint(
    directory: RunDirectory, checkpoint: str | int = "best", overrides: Sequence[str] = ()
) -> Loaded:
    stored, pretrained, notes = directory.config(), directory.backbone(), directory.notes()
    config = override(stored, overrides)
    check_same_shape(stored.model, config.model, str(directory.path))
    ours = notes.ours() if config.decode.max_length == stored.decode.max_length else ()
    start_tensorflow()
    from tf_summarizer.decoding.ranking import Ranker
    from tf_summarizer.models.roles import named_weights
    from tf_summarizer.training.checkpoints import load_weights

    with directory.using_assets():
        task = make_task(settle(config, pretrained, ours=ours)[0], pretrained)
    step = load_weights(directory.path, checkpoint, named_weights(task.model), directory.rescored())
    ranker = None if notes.ranker is None else Ranker(**notes.ranker)
    return Loaded(
        dataclasses.replace(make_summarizer(task), ranker=ranker),
        pretrained.label,
        pretrained,
        task,
        directory,
        step,
    )


def is_int8(folder: str | os.PathLike) -> bool:
    return os.path.isfile(os.path.join(folder, SETTINGS))


def published_config(name: str) -> Config:
    """How a model that is no run is asked: as its export says, or else as its family's defaults do."""
    if is_address(name):
        return Config(model=CausalLM(pretrained=name), decode=Decode(no_repeat_sentences=False))
    if is_int8(name):
        try:
            return from_stored(json.loads(Path(name, SETTINGS).read_bytes())["config"], name)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{Path(name, SETTINGS)} cannot be read ({error}). Export it again.") from error
    notes, family = export_notes(name), CausalLM if kind_of(name) in ("causal", "decoder") else Seq2Seq
    config = from_stored(notes["config"], name) if "config" in notes else Config()
    return dataclasses.replace(config, model=family(pretrained=name))


def _open_int8(folder: Path, config: Config) -> Loaded:
    pretrained = dataclasses.replace(Pretrained.load(folder / TOKENIZER), label=str(folder))
    config, spec = settle(config, pretrained)[0], spec_of(config.model)
    check_decode(config.decode, pretrained.is_causal)
    engine = CTranslate2Engine(folder, pretrained, spec.special_tokens(pretrained))
    prompter = spec.prompter(pretrained, config.data.max_source_length or 0)
    return Loaded(Summarizer(config, prompter, engine, pretrained.stats), str(folder), pretrained)


def open_published(name: str, overrides: Sequence[str] = ()) -> Loaded:
    own = published_config(name)
    config = override(own, overrides)
    if is_int8(name):
        return _open_int8(Path(name), config)
    if is_address(name):
        template = getattr(config.model, "prompt", None) or CHAT_PROMPT
        prompter = WholeText(cast(Any, None), UNLIMITED, template)
        return Loaded(Summarizer(config, prompter, ApiEngine(name, template), DataStats()), name)
    if (type(config.model), config.model.pretrained) != (type(own.model), name):
        raise InputError(
            f"{name} is no run, and only a model that already writes works without training. Leave model and "
            "model.pretrained unset, or train first."
        )
    pretrained = spec_of(config.model).backbone()
    config, _ = settle(config, pretrained)
    start_tensorflow()
    from tf_summarizer.fitting.first_weights import initialize

    task = make_task(config, pretrained)
    initialize(task)
    return Loaded(make_summarizer(task), name, pretrained, task)
