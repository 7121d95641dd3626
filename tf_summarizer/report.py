"""Write one HTML page about a run."""

from collections.abc import Sequence

from tf_summarizer.cli.arguments import Parser
from tf_summarizer.cli.running import exit_with


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("report", __doc__)
    parser.add_model("RUN", "a run directory")
    parser.add_argument("--out", metavar="FILE", help="the page (default: report.html in the run directory)")
    parser.add_argument("--data", metavar="FILE", help="rows to score (default: those that the monitor used)")
    options = parser.parse_args(arguments)

    from tf_summarizer.run import load_run

    print(
        load_run(options.model, options.checkpoint, overrides=options.set).report(
            options.out, data=options.data
        )
    )
    return 0


if __name__ == "__main__":
    exit_with(main)
