"""Choose a run's decoding settings on validation data, and store them."""

import json
from collections.abc import Sequence

from tf_summarizer.cli.arguments import Parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("tune", f"{__doc__} With --set decode.KEY=VALUE, store those instead.")
    parser.add_argument("run", metavar="RUN", help="a run directory")
    parser.add_argument(
        "--data", metavar="FILE", help="validation data (default: the rows that the monitor used)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)

    from tf_summarizer.config.overrides import override
    from tf_summarizer.fitting.run_directory import RunDirectory
    from tf_summarizer.runs.api import load_run

    names = [assignment.partition("=")[0].strip() for assignment in options.set]
    wanted = override(RunDirectory(options.run).config(), options.set).decode
    keys = [name.removeprefix("decode.") for name in names if name.startswith("decode.")]
    if keys and options.data and wanted.candidates == 1:
        parser.error("--set decode.* stores your values with no search, so leave out --data")
    run = load_run(
        options.run, overrides=[each for each in options.set if not each.strip().startswith("decode.")]
    )
    trials = run.tune(options.data, **{key: getattr(wanted, key) for key in keys})
    decode = run.config.decode.shaping_text() | {
        key: getattr(run.config.decode, key) for key in ("candidates", *keys)
    }
    if options.json:
        print(json.dumps({"decode": decode, "trials": trials}))
    else:
        searched = ["beam_size", "length_penalty", "min_length"] if decode["beam_size"] else ["num_sentences"]
        print(" ".join(f"decode.{key}={json.dumps(decode[key])}" for key in keys or searched))
    return 0
