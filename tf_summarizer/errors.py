"""The failures that the commands turn into exit codes."""


class InputError(ValueError):
    """Bad input or config. The message is one line: the cause, then the fix."""


class TrainingFailed(RuntimeError):
    """Training diverged or could not save. The last good checkpoint is intact."""


class OutOfMemory(TrainingFailed):
    """An allocation failed. The message names the key that lowers the need."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training after its state was saved."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number
