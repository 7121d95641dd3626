"""Running some of a run's validation rows through what was just exported."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from tf_summarizer.data.reading import Record
from tf_summarizer.evaluation.rouge import rouge
from tf_summarizer.inference.summarizer import Summarizer
from tf_summarizer.results import Result
from tf_summarizer.runs import llama_server
from tf_summarizer.runs.loading import open_published
from tf_summarizer.runtime.console import progress_bar

log = logging.getLogger("tf_summarizer")
_MOST_ROWS = 20


def _from_savedmodel(path: Path, records: Sequence[Record]) -> list[Result]:
    import tensorflow as tf

    model = tf.saved_model.load(str(path))
    serve = model.signatures["serving_default"]
    columns = {"text": "document", "request": "request"}
    found = serve(
        **{
            name: tf.constant([record.get(columns[name], "") for record in records])
            for name in serve.structured_input_signature[1]
        }
    )
    rows = zip(records, found["summary"].numpy(), found["stop_reason"].numpy(), strict=True)
    return [
        Result(id=record["id"], summary=text.decode(), stop_reason=why.decode()) for record, text, why in rows
    ]


def _from_llama_cpp(summarizer: Summarizer, path: Path, records: Sequence[Record]) -> list[Result]:
    longest = summarizer.config.decode.max_length or 0
    overrides = [f"model.prompt={summarizer.prompter.template}", f"decode.max_length={longest}"]
    with llama_server.serving(path, summarizer.prompter.limit + longest + 8) as address:
        excerpts = summarizer.choose_passages(records)
        return open_published(address, overrides).summarizer.summarize([each.record for each in excerpts])


def check_export(summarizer: Summarizer, records: Sequence[Record], kind: str, path: Path) -> None:
    """Log how many texts are the same, and how ROUGE and the doubts change."""
    records = [each for each in records if "request" in each or not summarizer.stats.needs_request][
        :_MOST_ROWS
    ]
    if not records:
        log.info("The export is not checked, since this model has no validation rows.")
        return
    if kind == "gguf" and shutil.which(llama_server.PROGRAM) is None:
        log.warning("The export is not checked, since %s is not on the PATH.", llama_server.PROGRAM)
        return
    with progress_bar("Checking the export", 2 * len(records)) as bar:
        ours = summarizer.summarize(records, bar.update)
        if kind == "savedmodel":
            theirs = _from_savedmodel(path, records)
        elif kind == "gguf":
            theirs = _from_llama_cpp(summarizer, path, records)
        else:
            theirs = open_published(str(path)).summarizer.summarize(records, bar.update)
    both, language = (ours, summarizer.check(records, theirs)), summarizer.config.data.language
    scores = [
        fmean(
            rouge(result.summary, record["references"], language)["rouge1"]
            for result, record in zip(own, records, strict=True)
        )
        for own in both
    ]
    same = sum(first.summary == second.summary for first, second in zip(*both, strict=True))
    log.info(
        "Checked on %d validation rows%s: %d texts are the same. ROUGE-1 goes from %.1f to %.1f, and "
        "doubted summaries from %d to %d.",
        len(records),
        ", as this package reads the folder" if kind in ("transformers", "peft") else "",
        *(same, *scores, *(sum(bool(result.doubts) for result in own) for own in both)),
    )
