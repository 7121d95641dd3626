"""What a run starts from and how it is set, decided before TensorFlow builds anything."""

import dataclasses
import logging
import math
from collections import Counter
from collections.abc import Iterable

from tf_summarizer.checking.comparisons import has_unknown_comparisons
from tf_summarizer.checking.languages import is_english
from tf_summarizer.checking.lexicon import learn_lexicon
from tf_summarizer.config import Config
from tf_summarizer.config.plain import flatten, with_values
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.data.numbers import speaks_figures
from tf_summarizer.data.reading import Record
from tf_summarizer.data.requests import kinds_of
from tf_summarizer.data.vocabulary import missing_characters, shown
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.bertscore import suited_to
from tf_summarizer.fitting.examples import selectors_for, topics_for
from tf_summarizer.fitting.run_directory import RunDirectory
from tf_summarizer.fitting.settings import Reasons, settle
from tf_summarizer.fitting.warm_start import WarmStart, warm_start
from tf_summarizer.passages.learning import Selectors
from tf_summarizer.pretrained.description import Pretrained

log = logging.getLogger("tf_summarizer")
_RARE = 0.01  # a share of the summaries that is too small to add a token for
_NEARLY_ALL = 0.9  # if this share of the rows has a request, the model needs one


@dataclasses.dataclass(frozen=True)
class Plan:
    config: Config  # settled
    start: WarmStart
    chosen: Reasons
    selectors: Selectors | None = None  # if they were just learned


def uses_bertscore(config: Config) -> bool:
    is_reward = flatten(config).get("model.policy_weight") and flatten(config)["model.reward"] == "bertscore"
    return bool(is_reward) or "bertscore" in config.monitor.used_weights()


def with_vocabulary(
    config: Config, pretrained: Pretrained, records: Iterable[Record]
) -> tuple[Pretrained, Reasons]:
    """Extend the tokenizers with the characters of the training `records` that they lack."""
    if not (config.data.extend_vocabulary and config.model.writes_text and config.model.row_kind == "pairs"):
        return pretrained, {}
    read, written, rows = Counter[str](), Counter[str](), 0
    for record in records:
        read.update(set(record["document"] + record.get("request", "")))
        written.update(set(record["summary"]))
        rows += 1
    # A document reads as well with spaces for its line breaks, so only the summaries can ask for those.
    del read["\n"]
    if written["\n"] < _RARE * rows:
        del written["\n"]
    target = pretrained.target
    if target is None or target.tokenizer.fingerprint() == pretrained.tokenizer.fingerprint():
        read = written = read + written
    added = missing_characters(pretrained.tokenizer, read)
    pretrained = pretrained.with_characters(added)
    if target is not None:
        also = missing_characters(target.tokenizer, written)
        pretrained = dataclasses.replace(pretrained, target=target.with_characters(also))
        added = list(dict.fromkeys(added + also))
    if sum(character.isalpha() and read[character] > 0.2 * rows for character in added) > 10:
        log.warning(
            "%s lacks many letters of this language, and must learn them from nothing. "
            "Choose a model.pretrained that knows it.",
            pretrained.label,
        )
    return pretrained, {"vocabulary": f"added what the tokenizer lacks: {shown(added)}"} if added else {}


def plan_new_run(config: Config, corpus: Corpus, update_size: int, start: WarmStart | None = None) -> Plan:
    """`update_size` is the effective batch. `start` replaces what the config says to start from."""
    sample = corpus.sample() or list(corpus.train())
    start = start or warm_start(config, sample, corpus.train())
    pretrained, chosen = with_vocabulary(config, start.pretrained, corpus.train())
    share = corpus.train_scan.requests / len(corpus.train_scan.keys)
    if share >= _NEARLY_ALL and corpus.validation_scan and not corpus.validation_scan.requests:
        raise InputError(
            "The training rows have requests, and no validation row has one. Give both files that column."
        )
    earlier, kinds = (
        pretrained.stats,
        kinds_of(sample),
    )  # a run that goes on from another keeps what that knew
    if earlier.needs_request is not None:
        kinds = earlier.requests and sorted(
            {*earlier.requests, *(each.get("request", "") for each in sample)} - {""}
        )
    pretrained = pretrained.with_stats(
        needs_request=share >= _NEARLY_ALL if share else None, requests=kinds if share else None
    )
    if config.model.summarizes and is_english(sample[0]["document"], config.data.language):
        pretrained = pretrained.with_stats(
            lexicon=(earlier.lexicon or {}) | learn_lexicon(sample, kinds or ())
        )
    writes_summaries = config.model.summarizes and config.model.writes_text
    if writes_summaries and speaks_figures(sample, config.data.language):
        pretrained = pretrained.with_stats(reads_digits=True)
        chosen["figures"] = "spoken numbers are read as digits, since the summaries write them so"
    if writes_summaries and has_unknown_comparisons(sample, config.data.language):
        pretrained = pretrained.with_stats(cuts_comparisons=True)
        chosen["comparisons"] = "those with a figure that the document lacks are not learned"
    if not share and config.data.request_column is None and config.model.row_kind == "pairs":
        config = with_values(config, {"data.request_column": []})
        chosen["data.request_column"] = "no column says what each row asks for"
    if uses_bertscore(config) and config.monitor.bertscore_backend == "native":
        monitor = suited_to(config.monitor, [record["summary"] for record in corpus.validation])
        chosen |= (
            {"monitor.bertscore_model": "the usual one cannot read this text"}
            if monitor != config.monitor
            else {}
        )
        config = dataclasses.replace(config, monitor=monitor)
    config, reasons = settle(config, pretrained, sample, math.ceil(corpus.size / update_size))
    if selectors := selectors_for(config, pretrained, sample):
        pretrained = pretrained.with_stats(selector=dataclasses.asdict(selectors.whole), summary_chances=None)
        reasons["passages"] = "learned from the summaries: which parts of a long document to read"
    if topics := topics_for(config, pretrained, sample):
        pretrained = pretrained.with_stats(topics=dataclasses.asdict(topics))
        reasons["requests"] = "learned from the rows: which part of a document each request is about"
    return Plan(config, dataclasses.replace(start, pretrained=pretrained), chosen | reasons, selectors)


def plan_resume(config: Config, directory: RunDirectory, chosen: Reasons) -> Plan:
    """`config` has the run's own values for the keys in `chosen`."""
    pretrained, ours = directory.backbone(), directory.notes().ours() & chosen.keys()
    with directory.using_assets():
        return Plan(settle(config, pretrained, ours=ours)[0], WarmStart(pretrained), chosen)
