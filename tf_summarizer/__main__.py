"""`tf-summarizer COMMAND`, which is the same as `python -m tf_summarizer.COMMAND`."""

import importlib
import sys

from tf_summarizer._version import __version__
from tf_summarizer.cli.running import exit_with

_COMMANDS = (
    "train",
    "evaluate",
    "summarize",
    "check_data",
    "init",
    "tune",
    "adapt",
    "rank",
    "export",
    "report",
    "compare",
    "serve",
    "doctor",
)


def main() -> None:
    word = sys.argv[1] if len(sys.argv) > 1 else "--help"
    modules = {name: importlib.import_module(f"tf_summarizer.cli.{name}") for name in _COMMANDS}
    if word.replace("-", "_") in modules:
        exit_with(modules[word.replace("-", "_")].main, sys.argv[2:])
    elif word == "--version":
        print(__version__)
    elif word in ("-h", "--help"):
        print("usage: tf-summarizer COMMAND [--help]\n")
        for name, module in modules.items():
            print(f"  {name:<13} {module.__doc__}")
    else:
        print(f"Error: there is no command '{word}'. Choose from: {', '.join(_COMMANDS)}.", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
