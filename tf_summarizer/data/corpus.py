"""The training and validation records of a run, streamed so that memory stays flat."""

import functools
import hashlib
import heapq
import itertools
import json
import os
import re
from array import array
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from tf_summarizer.config import Config, Data
from tf_summarizer.data.reading import ReadReport, Record, iter_records
from tf_summarizer.errors import InputError

COLUMN_KEYS = ("source_column", "target_column", "request_column", "id_column")
_RECORD = {"id", "document", "summary", "references"}
_SAMPLE = 1000
_TOKENIZER_SAMPLE = 10_000
_MOST_HELD_OUT = 500
_NOT_WORDS = re.compile(r"[\s!-/:-@\[-`{-~]+")


def document_key(record: Record, seed: int = 0) -> int:
    """A hash that ignores case, spacing and ASCII punctuation, so near-copies of a document share it."""
    text = _NOT_WORDS.sub("", record["document"].casefold())
    return int.from_bytes(hashlib.blake2b(f"{seed} {text}".encode(), digest_size=8).digest(), signed=True)


def stream(
    source: Any,
    config: Config,
    report: ReadReport | None = None,
    need_target: bool = True,
    inherited: Collection[str] = (),
    whole_rows: bool = False,
) -> Iterator[Record]:
    """The `COLUMN_KEYS` that are `inherited` from a run's training need not fit this source."""
    # Records that were already read no longer have their file's column names.
    is_read = isinstance(source, list) and all(
        isinstance(row, Mapping) and row.keys() >= _RECORD for row in source
    )
    data = Data() if is_read else config.data
    return iter_records(
        source,
        source_column=data.source_column,
        target_column=data.target_column,
        request_column=() if config.data.request_column == () else data.request_column,
        id_column=data.id_column,
        encoding=data.encoding,
        summary_list=data.summary_list,
        preferred=[key for key in inherited if need_target or key != "target_column"],
        need_target=need_target,
        report=report,
        kind=config.model.row_kind,
        whole_rows=whole_rows,
    )


def _content(record: Record) -> bytes:
    return json.dumps({**record, "id": None}, sort_keys=True).encode()


class Scan:
    """One pass over a source: its counts, a fingerprint of its records, and a seeded sample of them."""

    def __init__(
        self,
        source: Any,
        config: Config,
        sample_size: int | None,
        by_corpus: bool = False,
        inherited: Collection[str] = (),
    ) -> None:
        """With `by_corpus`, each entry of a list is a corpus, and records say which one they are from."""
        if isinstance(source, str) and source == "-":
            source = stream(source, config, inherited=inherited)
        # `records` reads the source again, which an iterator would not survive.
        self.source = list(source) if isinstance(source, Iterator) else source
        self._by_corpus, self.report = by_corpus, ReadReport()
        self._read = functools.partial(stream, config=config, inherited=inherited)
        self.keys, self._checks = array("q"), array("q")
        # A tf.data pipeline may shuffle or augment anew on each pass, so its first is kept.
        entries = self.source if isinstance(self.source, list | tuple) else [self.source]
        is_pipeline = any(hasattr(entry, "element_spec") for entry in entries)
        self._kept = list(self._stream(self.report)) if is_pipeline else None
        digest, self.requests = hashlib.sha256(), 0  # the second counts the rows that have one
        lowest: list[tuple[int, int, Record]] = []
        for position, record in enumerate(self._kept or self._stream(self.report)):
            digest.update(content := _content(record))
            self._checks.append(hash(content))
            self.requests += "request" in record
            self.keys.append(document_key(record, config.train.seed))
            heapq.heappush(lowest, (-self.keys[-1], position, record))
            if sample_size is not None and len(lowest) > sample_size:
                heapq.heappop(lowest)
        self.fingerprint = digest.hexdigest()
        self._ranked = sorted(lowest, key=lambda entry: (-entry[0], entry[1]))

    def _stream(self, report: ReadReport) -> Iterator[Record]:
        if not self._by_corpus:
            return self._read(self.source, report=report)
        entries = self.source
        is_list = isinstance(entries, list | tuple) and not any(
            isinstance(each, Mapping | tuple) for each in entries
        )
        return (
            record | {"corpus": number}
            for number, entry in enumerate(entries if is_list else [entries])
            for record in self._read(entry, report=report)
        )

    def records(self) -> Iterator[Record]:
        """The very records that the fingerprint stands for. Each is checked before it is handed out."""
        for check, record in itertools.zip_longest(self._checks, self._kept or self._stream(ReadReport())):
            if record is None or hash(_content(record)) != check:
                name = f" in {self.source}" if isinstance(self.source, str | os.PathLike) else ""
                raise InputError(f"The data{name} changed while it was being read. Run the command again.")
            yield record

    def sample(self, size: int | None = None) -> list[Record]:
        """The `size` records with the lowest hashes, in the source's order."""
        return [record for _, _, record in sorted(self._ranked[:size], key=lambda entry: entry[1])]


class Corpus:
    def __init__(
        self,
        config: Config,
        train: Any = None,
        validation: Any = None,
        inherited: Collection[str] = (),
        drops_repeats: bool = True,
    ) -> None:
        """`inherited` is as for `stream`. With `drops_repeats`, no training document is validated on."""
        seed = config.train.seed
        train = config.data.train if train is None else train
        validation = config.data.validation if validation is None else validation
        if train is None:
            raise InputError("There is no training data. Give a file with --set data.train=FILE.")
        sample_size = _TOKENIZER_SAMPLE if config.model.pretrained is None else _SAMPLE
        self.train_scan = Scan(train, config, sample_size, config.model.rows_by_corpus, inherited)
        self._seed = seed
        self.validation_scan = None
        self._held_out: set[int] = set()
        self.repeats, self.validates_on_training = 0, False  # the first counts dropped validation rows
        limit = config.monitor.max_examples
        if validation is None:
            size = max(
                1 + config.model.rows_by_corpus,
                min(len(self.train_scan.keys) // 10, _MOST_HELD_OUT, limit or _MOST_HELD_OUT),
            )
            self.validation = self.train_scan.sample(size)
            # Copies of a held-out document leave with it.
            self._held_out = {document_key(record, seed) for record in self.validation}
        else:
            self.validation_scan = Scan(validation, config, limit, inherited=inherited)
            self.validation = self.validation_scan.sample()
            repeats = int(np.isin(self.validation_scan.keys, self.train_scan.keys).sum())
            self.validates_on_training = repeats == len(self.validation_scan.keys)
            if repeats and drops_repeats and not self.validates_on_training:
                self.validation, self.repeats = self.unseen(limit or len(self.validation_scan.keys)), repeats
        self.size = sum(key not in self._held_out for key in self.train_scan.keys)
        if not self.size:
            raise InputError(
                "Holding out validation data leaves nothing to train on. Add rows, or set data.validation."
            )

    def train(self) -> Iterator[Record]:
        pairs = zip(self.train_scan.keys, self.train_scan.records(), strict=True)
        return (record for key, record in pairs if key not in self._held_out)

    def unseen(self, most: int) -> list[Record]:
        """Validation records, beyond the monitor's sample if there are more, that training never saw."""
        if self.validation_scan is None:
            return self.validation
        trained = set(self.train_scan.keys)
        pairs = zip(self.validation_scan.keys, self.validation_scan.records(), strict=True)
        unseen = ((key, record) for key, record in pairs if key not in trained)
        return [record for _, record in heapq.nsmallest(most, unseen, key=lambda pair: pair[0])]

    def sample(self) -> list[Record]:
        """A seeded sample of the training records."""
        sample = self.train_scan.sample()
        return [record for record in sample if document_key(record, self._seed) not in self._held_out]

    @property
    def guessed(self) -> set[str]:
        """The `data` keys whose values the reader had to guess."""
        scans = (self.train_scan, self.validation_scan)
        return {key for scan in scans if scan for key in scan.report.guessed}

    def other_readings(self) -> str:
        """Advice for a run whose files are unchanged, but were read otherwise when it began."""
        advice = {
            "encoding": "data.encoding to the encoding that the run's train.log names",
            "summary_list": "data.summary_list as it was",
        }
        keys = ", or ".join(advice[key] for key in sorted(self.guessed))
        return keys and f" If the files are the same, they are now read another way: set {keys}."

    def identity(self) -> dict[str, str]:
        """What must stay the same for a run to resume, in words fit for a message."""
        train = hashlib.sha256(f"{self.train_scan.fingerprint} {sorted(self._held_out)}".encode()).hexdigest()
        validation = [[record["document"], record["references"]] for record in self.validation]
        digest = hashlib.sha256(json.dumps(validation).encode()).hexdigest()
        return {
            "training data": f"{self.size} rows, hash {train[:16]}",
            "validation data": f"{len(validation)} rows, hash {digest[:16]}",
        }
