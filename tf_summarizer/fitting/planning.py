"""What a new run starts from and how it is set, decided before TensorFlow builds anything."""

import dataclasses
import math

from tf_summarizer.config import Config
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.fitting.data_settings import Reasons, choose, with_vocabulary
from tf_summarizer.fitting.warm_start import WarmStart, warm_start


@dataclasses.dataclass(frozen=True)
class Plan:
    config: Config  # resolved
    start: WarmStart
    chosen: Reasons


def plan_new_run(config: Config, corpus: Corpus, update_size: int, start: WarmStart | None = None) -> Plan:
    """`update_size` is the effective batch. `start` replaces what the config says to start from."""
    sample = corpus.sample() or list(corpus.train())
    start = start or warm_start(config, sample, corpus.train())
    pretrained, added = with_vocabulary(config, start.pretrained, corpus.train())
    config, reasons = choose(config, pretrained, sample, math.ceil(corpus.size / update_size))
    return Plan(config, dataclasses.replace(start, pretrained=pretrained), added | reasons)
