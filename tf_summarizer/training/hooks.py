"""Calling users' callbacks so that an error in one costs no training."""

from collections.abc import Sequence
from typing import Any

from tf_summarizer.callbacks import Callback


class Hooks:
    """The first error is held in `error`, for the loop to raise once it has saved."""

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        self._callbacks = callbacks
        self.error: Exception | None = None
        for callback in callbacks:
            callback.stop_training = False  # it may have stopped an earlier call

    @property
    def wants_stop(self) -> bool:
        return any(callback.stop_training for callback in self._callbacks)

    def call(self, event: str, *arguments: Any) -> None:
        if self.error is None:
            try:
                for callback in self._callbacks:
                    getattr(callback, event)(*arguments)
            except Exception as error:  # noqa: BLE001  (the loop raises it)
                self.error = error
