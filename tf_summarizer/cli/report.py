"""Write one HTML page about a run."""

from collections.abc import Sequence

from tf_summarizer.cli.arguments import Parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("report", __doc__)
    parser.add_model("RUN", "a run directory")
    parser.add_argument("--out", metavar="FILE", help="the page (default: report.html in the run directory)")
    parser.add_argument("--data", metavar="FILE", help="rows to score (default: those that the monitor used)")
    options = parser.parse_args(arguments)

    from tf_summarizer.runs.api import load_run

    print(
        load_run(options.model, options.checkpoint, overrides=options.set).report(
            options.out, data=options.data
        )
    )
    return 0
