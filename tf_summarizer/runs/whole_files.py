"""Summarizing every row of a file into another, in a way that survives a kill."""

import contextlib
import hashlib
import itertools
import json
import logging
import os
from collections.abc import Callable, Iterator
from typing import Any

import filelock

from tf_summarizer.config.changes import Change
from tf_summarizer.config.plain import flatten
from tf_summarizer.data import writing
from tf_summarizer.data.batching import chunks
from tf_summarizer.data.reading import Record
from tf_summarizer.data.reading.columns import simplify
from tf_summarizer.data.reading.output import UNFINISHED
from tf_summarizer.errors import InputError
from tf_summarizer.results import Result
from tf_summarizer.runs.run import Run
from tf_summarizer.runtime import checksums
from tf_summarizer.runtime.console import counted, progress_bar
from tf_summarizer.runtime.storage import flush_to_disk, local_path, remove_abandoned, replace_file, staging

log = logging.getLogger("tf_summarizer")
# Each call reads the file again. A record has its row's own `fields`, and any `problem` with it.
Reader = Callable[[], Iterator[Record]]
_ROWS_AT_ONCE = 256  # the same rows always share a batch, so a resume gives the same text
_MAY_CHANGE = ("decode.batch_size",)  # so that a job that ran out of memory can go on


class WholeFile:
    """Results gather in `OUT.partial/`, and OUT appears only once it is whole."""

    def __init__(self, read: Reader, out: str) -> None:
        """Reads the input once, so that a bad one is refused before a model loads."""
        self._read, self.out = read, local_path(out)
        writing.check_name(self.out)
        self._folder = self.out.with_name(self.out.name + UNFINISHED)
        self._results, self._job = self._folder / "results.jsonl", self._folder / "job.json"
        self._lock, self._mark = self._folder / "lock", self._folder / "made-by-tf-summarizer"
        self._moved = self._folder / "moved"  # the checksum of OUT, once it is about to appear
        self._drafts = self._folder / "drafts.jsonl"
        self._refuse_to_replace()
        self._columns: dict[str, None] = {}
        self._metadata: dict[bytes, bytes] = {}
        self._has_summaries, self._count, digest = False, 0, hashlib.sha256()
        for self._count, record in enumerate(read(), 1):
            writing.check_row(self.out, self._count, record["fields"])
            self._columns.update(dict.fromkeys(record["fields"]))
            self._metadata = self._metadata or record["metadata"] or {}
            self._has_summaries |= record["has_target"]
            digest.update(_content(record))
        self._digest = digest.hexdigest()

    def _is_written(self) -> bool:
        """Whether OUT is the very file that a job wrote just before it was killed."""
        is_marked = self._mark.exists() and self._moved.is_file() and self.out.is_file()
        return is_marked and self._moved.read_text() == checksums.of_files([self.out])

    def _refuse_to_replace(self) -> None:
        if os.path.lexists(self.out) and not self._is_written():
            raise self._exists()

    def _exists(self) -> InputError:
        return InputError(f"{self.out} already exists, and is never replaced. Choose another --out.")

    def summarize(self, run: Run, request: str | None = None) -> Iterator[Result]:
        """Do what is left, write the file, and then give every readable row's result."""
        if request is not None or run.summarizer.stats.needs_request:
            for _ in run.summarizer.with_requests(self._read(), request):  # refuse before any work
                pass
        try:
            with self._claimed():
                done = self._resume(run, request)
                if not self._is_written():
                    self._predict(run, request, done)
                    self._write()
                yield from (
                    Result(id="", **row) for row in self._stored() if row["stop_reason"] != "unreadable"
                )
                remove_abandoned(self._folder)
                self._drafts.unlink(missing_ok=True)
                for path in (self._moved, self._job, self._results):
                    path.unlink()
            self._lock.unlink(missing_ok=True)
            self._mark.unlink()
            if not any(self._folder.iterdir()):  # what a user put there stays
                self._folder.rmdir()
        except OSError as error:
            raise InputError(
                f"{self.out} cannot be written ({error.strerror or error}). Mend that, and run this again."
            ) from error

    @contextlib.contextmanager
    def _claimed(self) -> Iterator[None]:
        self._folder.mkdir(parents=True, exist_ok=True)
        if any(self._folder.iterdir()) and not self._mark.exists():
            raise InputError(f"{self._folder} holds files that are not ours. Choose another --out.")
        self._mark.touch()
        try:
            with filelock.FileLock(self._lock, timeout=0):
                yield
        except filelock.Timeout:
            raise InputError(f"Another process is writing {self.out}. Wait for it, or stop it.") from None

    def _resume(self, run: Run, request: str | None) -> int:
        """How many rows are done."""
        job = {
            "the input": self._digest[:12],
            "the model": run.summarizer.fingerprint()[:12],
            "--request": request,
        } | {
            name: value
            for name, value in flatten(run.config).items()
            if name.startswith(("decode.", "data.", "model.", "monitor.faith")) and name not in _MAY_CHANGE
        }
        job, fix = json.loads(json.dumps(job)), f"delete {self._folder} to start again"
        if not self._job.exists():
            self._results.write_bytes(b"")
            self._drafts.unlink(missing_ok=True)
            replace_file(self._job, json.dumps(job))
        try:
            before = dict(json.loads(self._job.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"{self._job} is damaged. Please {fix}.") from error
        if changes := [
            Change(name, before[name], job[name], False)
            for name in job
            if before.get(name, job[name]) != job[name]
        ]:
            if self._is_written():
                raise self._exists()
            raise InputError(
                f"{self.out} cannot resume, because these changed: {'; '.join(map(str, changes))}. "
                f"Undo that, or {fix}."
            )
        done = 0
        with open(self._results, "ab+") as file:
            file.seek(0)
            size = 0
            for line in file:
                try:
                    part = checksums.unsealed(line)
                except ValueError:  # a kill cut it short, so it is done again with all that follows
                    break
                if not line.endswith(b"\n") or part["first"] != done:
                    break
                done, size = done + len(part["results"]), size + len(line)
            file.truncate(size)
        if done:
            log.info("Resuming %s after %s.", self.out, counted(done, "row"))
        return done

    def _predict(self, run: Run, request: str | None, done: int) -> None:
        summarizer = run.ready()
        summarizer.engine.keep_drafts_in(self._drafts)
        left = summarizer.with_requests(itertools.islice(self._read(), done, None), request)
        with progress_bar("Summarizing", self._count, initial=done) as bar, open(self._results, "ab") as file:
            for records in chunks(left, _ROWS_AT_ONCE):
                rows = [
                    {
                        "summary": "",
                        "stop_reason": "unreadable",
                        "unread_tokens": None,
                        "error": record["problem"],
                    }
                    if record["problem"]
                    else {name: value for name, value in result.to_dict().items() if name != "id"}
                    for record, result in zip(records, summarizer.summarize(records, bar.update), strict=True)
                ]
                file.write(json.dumps(checksums.sealed({"first": done, "results": rows})).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
                done += len(rows)

    def _stored(self) -> Iterator[dict[str, Any]]:
        with open(self._results, "rb") as file:
            for line in file:
                yield from json.loads(line)["results"]

    def _column(self, field: str) -> str:
        """Beside the input's own summaries, ours are predictions. No input column is overwritten."""
        taken = set(map(simplify, self._columns))
        stem = "prediction" if field == "summary" and (self._has_summaries or field in taken) else field
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        return next(name for name in names if simplify(name) not in taken)

    def _rows(self) -> Iterator[dict[str, Any]]:
        digest, names = hashlib.sha256(), dict[str, str]()
        for record, result in zip(self._read(), self._stored(), strict=False):
            digest.update(_content(record))
            if "doubts" in result and not {".jsonl", ".json", ".parquet"} & {*self.out.suffixes}:
                result["doubts"] = "\n".join(result["doubts"])  # a person reads this cell
            names |= {field: self._column(field) for field in result.keys() - names.keys()}
            yield record["fields"] | {names[field]: value for field, value in result.items()}
        if digest.hexdigest() != self._digest:
            raise InputError(f"The input changed while it was read. Delete {self._folder}, and start again.")

    def _write(self) -> None:
        with staging(self._folder) as scratch:
            scratch.mkdir()
            whole = scratch / self.out.name
            writing.write_rows(whole, self._rows, self._columns, self._metadata)
            flush_to_disk(whole)
            self._refuse_to_replace()
            replace_file(self._moved, checksums.of_files([whole]))
            whole.replace(self.out)
        log.info(
            "Wrote %s, with the summaries in '%s'.", counted(self._count, "row"), self._column("summary")
        )
        if unread := sum("error" in row for row in self._stored()):
            log.warning(
                "Rows that could not be read or summarized: %d. '%s' says why.", unread, self._column("error")
            )


def _content(record: Record) -> bytes:
    """Without the problem's text, which has the path as it was typed."""
    return json.dumps(writing.as_json(record | {"problem": bool(record["problem"])})).encode()
