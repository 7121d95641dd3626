"""A CTranslate2 export, which summarizes and is scored as a run is."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, cast

from tf_summarizer.config.overrides import override
from tf_summarizer.config.plain import to_plain
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.scoring import Evaluation, evaluate
from tf_summarizer.exporting.int8_model import Int8Model, stored_config
from tf_summarizer.runs.run import Run

if TYPE_CHECKING:
    from tf_summarizer.families.task import Task


class Int8Run(Run):
    def __init__(self, folder: Path, overrides: Sequence[str]) -> None:
        self._int8 = Int8Model(folder, override(stored_config(folder), overrides))
        super().__init__(cast("Task", self._int8))

    def evaluate(self, data: Any = None, *, adapt_on: Any = None, **decode: Any) -> Evaluation:
        if adapt_on is not None:
            self._refuse()
        records, settings = (
            self._validation_records() if data is None else self._read(data),
            self._decode(decode),
        )
        config = dataclasses.replace(self.config, decode=settings)
        described = {"model": self._int8.pretrained.label, "decode": to_plain(settings)}
        return evaluate(records, self._predict(records, settings), self._scorer, config, settings=described)

    def _fingerprint(self) -> str:
        return self._int8.fingerprint()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError("A CTranslate2 export only summarizes. Use the run that it came from.")

    adapt = export = _refuse
    model = property(_refuse)  # type: ignore[assignment]
