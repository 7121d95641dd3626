"""Score several models or files of predictions on the same rows, each against the first."""

import json
import os
import time
from collections.abc import Sequence

from tf_summarizer.cli.arguments import Parser
from tf_summarizer.config import load_config
from tf_summarizer.display.tables import text_table


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("compare", __doc__)
    parser.add_argument(
        "systems",
        metavar="MODEL",
        nargs="+",
        help="a run, a model's name or folder, or a file of predictions",
    )
    parser.add_argument(
        "--data", metavar="FILE", required=True, help="documents and their reference summaries"
    )
    parser.add_argument("--out", metavar="FILE", help="also write a page with the outputs side by side")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_intermixed_args(arguments)
    if len(options.systems) < 2:
        parser.error("give two or more to compare")

    from tf_summarizer.cli.model_argument import ModelSource
    from tf_summarizer.data.corpus import stream
    from tf_summarizer.display import comparison_page
    from tf_summarizer.evaluation.comparison import Comparison, System
    from tf_summarizer.evaluation.predictions import read_results
    from tf_summarizer.inference.api_engine import is_address
    from tf_summarizer.runs import report

    page = options.out and report.checked_page(options.out)
    models = {name: ModelSource(name, options.set) for name in options.systems if not os.path.isfile(name)}
    # All are scored alike, whatever each run monitored.
    first = next(iter(models.values()), None)
    language = [f"data.language={first.config.data.language}"] if first else []
    config = load_config(
        None, [*language, *(each for each in options.set if not each.strip().startswith("model"))]
    )
    records = list(first.read(options.data) if first else stream(options.data, config))
    systems = {
        name: System(name, read_results(name, records, config))
        for name in options.systems
        if name not in models
    }
    for name, source in models.items():
        run, own = source.open("best"), source.read_like(options.data, records, (first or source).config)
        if not is_address(name):
            run.summarizer.summarize(own[:1])  # tracing is no part of its speed
        started = time.perf_counter()
        results = run.summarize(own)
        systems[name] = System(name, results, (time.perf_counter() - started) / len(own), run.caveat(own))
        del run
    comparison = Comparison(records, [systems[name] for name in options.systems], config)
    table, caveats = comparison.table(), comparison.caveats()
    if page:
        files = [name for name in options.systems if name not in models]
        html = comparison_page.render(table, caveats, comparison.examples(), len(records))
        report.write_page(html, page, options.data, *files)
    print(
        json.dumps(comparison.to_dict(), ensure_ascii=False)
        if options.json
        else "\n".join([text_table(table), *caveats])
    )
    return 0
