"""Training a tiny model in several ways that must agree."""

import dataclasses
import functools
import platform
import random
import string
import tempfile
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import tensorflow as tf

from tf_summarizer._version import __version__
from tf_summarizer.config import Config, Data, Decode, Seq2Seq, Size, Train
from tf_summarizer.data.batching import pad
from tf_summarizer.decoding.rules import Settings
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.families.registry import spec_of
from tf_summarizer.fitting.first_weights import initialize, task_on_devices
from tf_summarizer.fitting.settings import settle
from tf_summarizer.models.roles import named_weights
from tf_summarizer.runtime import hardware
from tf_summarizer.runtime.placement import has_gpu
from tf_summarizer.training.checkpoints import Checkpoints
from tf_summarizer.training.devices import Devices
from tf_summarizer.training.spreading import on_replicas
from tf_summarizer.training.stages import Stages

_LIBRARIES = ("tensorflow", "keras", "transformers", "tokenizers", "numpy")
_ROWS = 16
_EXACT, _HALF_PRECISION = 1e-3, 0.2  # of the largest change in a weight, or of the loss


@dataclasses.dataclass(frozen=True)
class Outcome:
    name: str
    status: Literal["passed", "failed", "not run"]
    detail: str


class _NotRun(Exception):
    """This machine has nothing to compare."""


def facts() -> dict[str, str]:
    build = tf.sysconfig.get_build_info()
    cuda = f"CUDA {build.get('cuda_version')}, cuDNN {build.get('cudnn_version')}"
    return {
        "tf-summarizer": __version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: metadata.version(name) for name in _LIBRARIES},
        "tensorflow was built for": cuda if build.get("is_cuda_build") else "no CUDA",
        "devices": hardware.describe_devices(),
    }


def _records() -> list[dict[str, Any]]:
    letters = random.Random(0)
    texts = ([*letters.choices(string.ascii_lowercase, k=4 + row)] for row in range(_ROWS))
    return [{"id": "", "document": " ".join(text), "summary": " ".join(text[:3])} for text in texts]


class _Trial:
    """A model from one seed, and its trainer."""

    def __init__(self, devices: Devices, **train: Any) -> None:
        records = _records()
        # With so large an epsilon, Adam's change is nearly the gradient times a constant.
        settings = {"precision": "float32", "epsilon": 1.0, "learning_rate": 0.1, "max_steps": 4, **train}
        config = Config(
            model=Seq2Seq(pretrained=None, size=Size(width=32, layers=1, vocabulary=300), dropout=0.0),
            data=Data(max_source_length=32, max_target_length=8),
            train=Train(batch_size=_ROWS // devices.replicas or 1, effective_batch_size=_ROWS, **settings),
            decode=Decode(beam_size=1, min_length=0, max_length=6, no_repeat_ngram_size=0),
        )
        backbone = spec_of(config.model).backbone(records)
        config, _ = settle(config, backbone)
        self.task = cast(GeneratingTask, task_on_devices(config, backbone, devices))
        initialize(self.task)
        self.examples = self.task.encode(records)
        self.stages = Stages(self.task.stages(self.examples, np.ones(_ROWS), _ROWS), devices)

    def weights(self) -> np.ndarray:
        return np.concatenate([variable.numpy().ravel() for variable in self.task.model.weights])

    def update(self, step: int = 0) -> tuple[float, np.ndarray]:
        """The loss, and the change in the weights."""
        before = self.weights()
        loss = float(self.stages.update(next(self.stages.batches_from(step)), step)["loss"])
        return loss, self.weights() - before


def _gap(first: tuple[float, np.ndarray], second: tuple[float, np.ndarray]) -> float:
    """The larger of the two relative differences. It is NaN if either is."""
    (loss, change), (other_loss, other_change) = first, second
    return float(
        np.max([abs(other_loss / loss - 1), np.abs(other_change - change).max() / np.abs(change).max()])
    )


class _Checks:
    """Each gives a difference, and how large it may be."""

    def __init__(self) -> None:
        self.all = Devices(None if has_gpu() else 2)
        self.one = Devices(1)

    @functools.cached_property
    def plain(self) -> tuple[_Trial, tuple[float, np.ndarray]]:
        trial = _Trial(self.one)
        return trial, trial.update()

    def against_the_cpu(self) -> tuple[float, float]:
        if not has_gpu():
            raise _NotRun("there is no GPU")
        with tf.device("/CPU:0"):
            expected = _Trial(Devices(on_cpu=True), xla=False).update()
        return _gap(expected, self.plain[1]), _EXACT

    def one_replica_against_all(self) -> tuple[float, float]:
        if self.all.replicas == 1:
            raise _NotRun("there is one GPU")
        return _gap(self.plain[1], _Trial(self.all).update()), _EXACT

    def mixed_precision(self) -> tuple[float, float]:
        if not (hardware.has_bfloat16() or has_gpu()):
            raise _NotRun("this processor has no bfloat16")
        trial = _Trial(self.all, precision="bfloat16" if hardware.has_bfloat16() else "float16")
        # float16 may skip updates until it has found its loss scale.
        updates = (trial.update() for _ in range(16))
        return _gap(self.plain[1], next(each for each in updates if each[1].any())), _HALF_PRECISION

    def xla(self) -> tuple[float, float]:
        return _gap(*(_Trial(self.one, xla=xla).update() for xla in (False, True))), _EXACT

    def save_and_resume(self) -> tuple[float, float]:
        first, second = self.plain[0], _Trial(self.all)
        with tempfile.TemporaryDirectory() as run:
            saver, loader = (
                Checkpoints(Path(run), named_weights(each.task.model), each.stages.variables())
                for each in (first, second)
            )
            saver.save(1, {})
            loader.restore()
        return _gap(first.update(1), second.update(1)), _EXACT

    def search(self) -> tuple[float, float]:
        """On each device, the cached search must score its text as one pass over the whole text does."""
        trial = self.plain[0]
        task, source = trial.task, pad([example["source"] for example in trial.examples])
        search, zeros = task.searcher.traced(Settings.of(task.config.decode)), np.zeros(_ROWS, np.int32)
        gaps = []
        for _, found in on_replicas(
            lambda _: search(source, zeros, zeros), range(self.all.replicas), self.all.replicas
        ):
            tokens = found.tokens.numpy()
            chances = tf.nn.log_softmax(task.model({"source": source, "target": tokens[:, :-1]})).numpy()
            own = np.take_along_axis(chances, np.maximum(tokens[:, 1:, None], 0), 2)[..., 0]
            is_real = tokens[:, 1:] >= 0
            expected = (own * is_real).sum(1) / is_real.sum(1) ** (task.config.decode.length_penalty or 0)
            gaps.append(np.abs(found.score.numpy() / expected - 1).max())
        return float(np.max(gaps)), _EXACT


def _outcome(name: str, check: Callable[[], tuple[float, float]]) -> Outcome:
    try:
        gap, limit = check()
    except _NotRun as reason:
        return Outcome(name, "not run", str(reason))
    except Exception as error:  # noqa: BLE001  (whatever a device raises is the finding)
        return Outcome(name, "failed", f"{type(error).__name__}: {' '.join(str(error).split())[-400:]}")
    return Outcome(
        name, "passed" if gap <= limit else "failed", f"differs by {gap:.1e}, of {limit:g} allowed"
    )


def run_checks() -> Iterator[Outcome]:
    if warning := hardware.unused_gpu_warning():
        yield Outcome("the NVIDIA card", "failed", warning)
    checks = _Checks()
    for name, check in {
        "the GPU against the CPU": checks.against_the_cpu,
        "one replica against all": checks.one_replica_against_all,
        "mixed precision": checks.mixed_precision,
        "XLA": checks.xla,
        "save and resume": checks.save_and_resume,
        "search": checks.search,
    }.items():
        yield _outcome(name, check)
