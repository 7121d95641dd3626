"""Stand-ins for all that TensorFlow would trace, so that a whole run takes a fraction of a second.

Each one's output depends on everything that the real one's does, so a wrong input shows as a wrong result.
"""

import json
import random
import zlib

import numpy as np

from tests import support
from tf_summarizer.display import markup, plots
from tf_summarizer.evaluation import bertscore
from tf_summarizer.evaluation.scoring import Evaluation
from tf_summarizer.families.draft_refine.engine import DraftRefineEngine
from tf_summarizer.inference.engine import Draft
from tf_summarizer.inference.tensorflow_engine import TensorFlowEngine
from tf_summarizer.runs import report
from tf_summarizer.runs.run import Run
from tf_summarizer.training.feed import Feed
from tf_summarizer.training.meter import LossMeter
from tf_summarizer.training.step import TrainStep


def digest(task):
    weights = b"".join(variable.numpy().tobytes() for variable in task.model.weights)
    return zlib.crc32(weights + repr([task.tokenizer.fingerprint(), task.pretrained.architecture]).encode())


def _update(self, batches, step):
    rate, random = max(self.optimizer.rates(step + 1).values()), np.random.default_rng(step)
    for weight in self.optimizer.weights.values():
        weight.assign_add(np.float32(rate * random.standard_normal(weight.shape)))
    return {"tokens": 1.0, "finite": 1.0, "loss": 1 / (step + 1)}


def _draft(self, prompts, decode, on_progress):
    seed = f"{digest(self.task)} {decode}"
    draws = (random.Random(f"{seed} {prompt.ids.tolist()}") for prompt in prompts)
    on_progress(len(prompts))
    return [
        [Draft(" ".join(own.choices(support.WORDS, k=6))) for _ in range(decode.candidates)] for own in draws
    ]


def _bertscore(self, candidates, references, idf, on_progress):
    model = self.pretrained
    seed = repr([model.architecture, model.tokenizer.fingerprint()]).encode()
    seed += b"".join(file.read_bytes() for file in model.weight_files)
    return [zlib.crc32(seed + text.encode()) / 2**32 for text in candidates]


def _page(page):
    shown = json.dumps([page.step, page.history, page.rows, page.config], default=str)
    return markup.page(page.title, [shown])


def install(monkeypatch):
    monkeypatch.setattr(TrainStep, "__call__", _update)
    monkeypatch.setattr(Feed, "from_step", lambda self, step: iter(lambda: (), None))
    monkeypatch.setattr(LossMeter, "measure", lambda *_: {"loss": 1.0})
    monkeypatch.setattr(TensorFlowEngine, "draft", _draft)
    monkeypatch.setattr(DraftRefineEngine, "refine", lambda self, prompts, drafts, *_: list(drafts))
    monkeypatch.setattr(bertscore._Native, "score", _bertscore)
    monkeypatch.setattr(Evaluation, "plot", lambda self: None)
    monkeypatch.setattr(Run, "_pictures", lambda *_: {})
    monkeypatch.setattr(plots, "plot_history", lambda rows, _: [[row["step"], row["loss"]] for row in rows])
    monkeypatch.setattr(plots, "plot_lengths", lambda _: None)
    monkeypatch.setattr(report, "render", _page)
