"""Summarize each row of a file, in order."""

import argparse
import itertools
import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tf_summarizer.cli.arguments import Parser
from tf_summarizer.errors import InputError
from tf_summarizer.results import Result
from tf_summarizer.runtime.privacy import as_private_as

if TYPE_CHECKING:
    from tf_summarizer.cli.model_argument import ModelSource

log = logging.getLogger("tf_summarizer")
_ROWS_AT_ONCE = 1024


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("summarize", __doc__)
    parser.add_model()
    parser.add_argument(
        "file", metavar="FILE", nargs="?", default="-", help="the documents (default: standard input)"
    )
    parser.add_argument("--request", metavar="TEXT", help="what to write for every row, such as a question")
    parser.add_argument("--json", action="store_true", help="print JSON Lines with ids and stop reasons")
    parser.add_argument(
        "--consensus", action="store_true", help="with a VAE run: one sentence for all the rows"
    )
    parser.add_argument(
        "--out", metavar="FILE", help="write the rows and their summaries as .csv, .jsonl, .xlsx or .parquet"
    )
    options = parser.parse_intermixed_args(arguments)
    if options.out and (options.json or options.consensus):
        parser.error("--out cannot go with --json or --consensus")

    from tf_summarizer.cli.model_argument import ModelSource
    from tf_summarizer.data.batching import chunks
    from tf_summarizer.runs.latent_run import LatentRun

    source = ModelSource(options.model, options.set)
    if options.out:
        with as_private_as(options.out, options.file):
            _tell_of(_to_file(source, options), "")
        print(options.out)
        return 0
    batches = chunks(source.read(options.file, need_target=False), _ROWS_AT_ONCE)
    first = next(batches)  # a bad file is refused before the model loads
    run = source.open(options.checkpoint)
    if options.consensus:
        if not isinstance(run, LatentRun):
            parser.error("--consensus needs a VAE run")
        result = run.consensus([record["document"] for rows in (first, *batches) for record in rows])
        print(json.dumps(result.to_dict(), ensure_ascii=False) if options.json else result.summary)
        return 0

    def printed() -> Iterator[Result]:
        for records in itertools.chain([first], batches):
            for result in run.summarize(records, request=options.request):
                line = " ".join(result.summary.splitlines())
                print(json.dumps(result.to_dict(), ensure_ascii=False) if options.json else line)
                yield result

    _tell_of(printed(), "" if options.json else " --json says {}.")
    return 0


def _to_file(source: "ModelSource", options: argparse.Namespace) -> Iterator[Result]:
    from tf_summarizer.data.reading import ReadReport
    from tf_summarizer.runs.whole_files import WholeFile

    if options.file == "-" or Path(options.file).is_fifo():
        raise InputError("--out reads its input more than once, which a pipe does not allow. Give a file.")
    reports = itertools.chain([None], iter(ReadReport, None))  # only the first pass remarks on the file
    job = WholeFile(
        lambda: source.read(options.file, False, report=next(reports), whole_rows=True), options.out
    )
    return job.summarize(source.open(options.checkpoint), options.request)


def _tell_of(results: Iterable[Result], hint: str) -> None:
    """Warn of what the user could miss among many results."""
    from tf_summarizer.data.vocabulary import shown

    failed = empty = cut = capped = unknown = doubted = 0
    unread: Counter[str] = Counter()
    for result in results:
        empty += result.stop_reason == "empty_document"
        failed += result.stop_reason not in ("end", "max_length", "empty_document")
        capped += result.stop_reason == "max_length"
        cut += result.unread_tokens > 0
        unknown += bool(result.unknown)
        doubted += bool(result.doubts)
        unread.update(result.unread_characters or ())
    if unread:
        log.warning(
            "The model could not read these characters, so the summaries may be wrong where they matter: %s."
            " Training on text that has them adds them.%s",
            shown([character for character, _ in unread.most_common()]),
            hint.format("where"),
        )
    for count, what in (
        (failed, "Rows for which the API wrote no summary"),
        (empty, "Empty documents, which got empty summaries"),
        (cut, "Documents of which the model read only a part"),
        (unknown, "Rows with an unknown user or item, which got the average one"),
        (doubted, "Summaries with doubts, for a person to check"),
        (
            capped,
            "Summaries cut at decode.max_length (--set decode.whole_sentences=true drops their last part)",
        ),
    ):
        if count:
            log.warning("%s: %d.%s", what, count, hint.format("which"))
