"""Train a summarizer. The same command again resumes."""

from collections.abc import Sequence
from pathlib import Path

from tf_summarizer.cli.arguments import Parser
from tf_summarizer.config import load_config


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("train", __doc__)
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--config", metavar="FILE", help="a Python file that defines `config`, or a name that `init` lists"
    )
    start.add_argument(
        "--demo", action="store_true", help="fine-tune t5-small on 100 papers, in a few minutes"
    )
    parser.add_argument(
        "--run-dir", metavar="DIR", help="where the run is kept (default: runs/ and the config's name)"
    )
    parser.add_argument(
        "--check-model-capacity", action="store_true", help="overfit a few examples, then pass or fail"
    )
    options = parser.parse_args(arguments)
    name = "demo" if options.demo else Path(options.config or "default").stem
    run_dir = Path(options.run_dir or Path("runs") / name)

    if options.demo:
        from tf_summarizer.cli import demo

        config = demo.config(options.set)
    else:
        config = load_config(options.config, options.set)

    from tf_summarizer.runs import api

    if options.check_model_capacity:
        outcome = api.check_model_capacity(config)
        print(outcome)
        return 0 if outcome else 1
    if options.demo:
        demo.run(config, run_dir)
    elif api.train_and_compare(config, run_dir):
        print(run_dir)
    return 0
