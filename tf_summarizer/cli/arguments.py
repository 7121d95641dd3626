"""The arguments that the commands share."""

import argparse
from typing import NoReturn

from tf_summarizer.errors import InputError


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None, takes_settings: bool = True) -> None:
        super().__init__(prog=f"tf-summarizer {command}", description=description, allow_abbrev=False)
        if takes_settings:
            self.add_argument(
                "--set",
                action="append",
                default=[],
                metavar="KEY=VALUE",
                help="override a config key, such as decode.beam_size=4",
            )

    def add_model(
        self,
        name: str = "MODEL",
        meaning: str = "a run directory, a Hugging Face name, a model folder or an API's address",
    ) -> None:
        self.add_argument("model", metavar=name, help=meaning)
        self.add_argument(
            "--checkpoint", type=checkpoint_choice, default="best", help="best (default), latest or a step"
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def checkpoint_choice(text: str) -> str | int:
    return int(text) if text.isdigit() else text
