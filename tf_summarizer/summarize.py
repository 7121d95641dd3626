"""Summarize each row of a file, in order."""

import itertools
import json
import logging
from collections import Counter
from collections.abc import Sequence

from tf_summarizer.cli.arguments import Parser
from tf_summarizer.cli.running import exit_with

log = logging.getLogger("tf_summarizer")
_ROWS_AT_ONCE = 1024


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("summarize", __doc__)
    parser.add_model()
    parser.add_argument(
        "file", metavar="FILE", nargs="?", default="-", help="the documents (default: standard input)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON Lines with ids and stop reasons")
    parser.add_argument(
        "--consensus", action="store_true", help="with a VAE run: one sentence for all the rows"
    )
    options = parser.parse_intermixed_args(arguments)

    from tf_summarizer.cli.model_argument import ModelSource
    from tf_summarizer.data.batching import chunks
    from tf_summarizer.data.vocabulary import shown
    from tf_summarizer.workflows.latent_run import LatentRun

    source = ModelSource(options.model, options.set)
    batches = chunks(source.read(options.file, need_target=False), _ROWS_AT_ONCE)
    first = next(batches)  # a bad file is refused before the model loads
    run = source.open(options.checkpoint)
    if options.consensus:
        if not isinstance(run, LatentRun):
            parser.error("--consensus needs a VAE run")
        result = run.consensus([record["document"] for rows in (first, *batches) for record in rows])
        print(json.dumps(result.to_dict(), ensure_ascii=False) if options.json else result.summary)
        return 0
    empty = cut = capped = unknown = unsupported = 0
    unread: Counter[str] = Counter()
    for records in itertools.chain([first], batches):
        for result in run.summarize(records):
            print(
                json.dumps(result.to_dict(), ensure_ascii=False)
                if options.json
                else " ".join(result.summary.splitlines())
            )
            empty += result.stop_reason == "empty_document"
            capped += result.stop_reason == "max_length"
            cut += result.unread_tokens > 0
            unknown += bool(result.unknown)
            unsupported += bool(result.unsupported)
            unread.update(result.unread_characters or ())
    if unread:
        log.warning(
            "The model could not read these characters, so the summaries may be wrong where they matter: %s."
            " Training on text that has them adds them.%s",
            shown([character for character, _ in unread.most_common()]),
            "" if options.json else " --json says where.",
        )
    for count, what in (
        (empty, "Empty documents, which got empty summaries"),
        (cut, "Documents with unread tokens (--set decode.long_documents=chunk reads them whole)"),
        (unknown, "Rows with an unknown user or item, which got the average one"),
        (unsupported, "Summaries with a name or number that their source seems to lack"),
        (
            capped,
            "Summaries cut at decode.max_length (--set decode.whole_sentences=true drops their last part)",
        ),
    ):
        if count:
            log.warning("%s: %d.%s", what, count, "" if options.json else " --json says which.")
    return 0


if __name__ == "__main__":
    exit_with(main)
