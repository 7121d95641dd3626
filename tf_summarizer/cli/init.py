"""Write a shipped config to edit, or list them."""

import os
from collections.abc import Sequence
from pathlib import Path

from tf_summarizer.cli.arguments import Parser
from tf_summarizer.config.schema import unknown
from tf_summarizer.config.shipped import purpose, shipped_configs
from tf_summarizer.display.tables import text_table
from tf_summarizer.errors import InputError
from tf_summarizer.runtime.storage import replace_file


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("init", __doc__, takes_settings=False)
    parser.add_argument(
        "name", metavar="NAME", nargs="?", help="such as draft_refine; leave it out for a list"
    )
    parser.add_argument(
        "--out", metavar="FILE", default="config.py", help="the file to write (default: config.py)"
    )
    options, shipped = parser.parse_args(arguments), shipped_configs()
    if options.name is None:
        print(text_table([{"name": name, "for": purpose(file)} for name, file in shipped.items()]))
        return 0
    if options.name not in shipped:
        raise unknown("config", options.name, shipped)
    out = Path(options.out)
    # The command in the docstring should run the copy.
    text = (
        shipped[options.name].read_text("utf-8").replace(f"--config {options.name} ", f"--config {out.name} ")
    )
    if os.path.lexists(out):
        raise InputError(f"{out} already exists. Choose a new file with --out.")
    try:
        replace_file(out, text)
    except OSError as error:
        raise InputError(
            f"{out} cannot be written ({error.strerror}). Choose a new file with --out."
        ) from error
    print(out)
    return 0
