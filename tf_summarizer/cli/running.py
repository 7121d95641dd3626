"""Running a command: exit codes, one-line errors and signals."""

import contextlib
import io
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from typing import NoReturn

from tf_summarizer.errors import InputError, Interrupted, TrainingFailed


def run_command(
    command: Callable[[Sequence[str] | None], int], arguments: Sequence[str] | None = None
) -> int:
    from tf_summarizer.cli.output import Output
    from tf_summarizer.runtime.console import harmless, on_screen
    from tf_summarizer.runtime.memory import needing_memory
    from tf_summarizer.runtime.privacy import without_passwords

    try:
        with (
            on_screen(),
            contextlib.redirect_stdout(Output(sys.stdout)),
            needing_memory("running the command", "Free some, or give fewer rows at a time."),
        ):
            code = command(arguments)
            sys.stdout.flush()
            return code
    except (InputError, TrainingFailed) as error:
        print("Error:", harmless(without_passwords(" ".join(str(error).splitlines()))), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT


def exit_with(
    command: Callable[[Sequence[str] | None], int], arguments: Sequence[str] | None = None
) -> NoReturn:
    """Run a command as the whole of this process."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # For odd file names.
    # A worker that waits for the others is inside TensorFlow, where a Python handler would never run.
    if "TF_CONFIG" not in os.environ:
        signal.signal(signal.SIGTERM, _terminate)
    threading.Thread(target=_exit_on_second_interrupt, args=_signal_sockets(), daemon=True).start()
    try:
        code = run_command(command, arguments)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os._exit(141)
    try:
        sys.stdout.flush()
    except OSError:  # the command has given its error, and Python would add another as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(code)


def _terminate(number: int, _: object) -> NoReturn:
    raise Interrupted(number, "Terminated.")


def _signal_sockets() -> tuple[socket.socket, socket.socket]:
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno())
    return reader, writer


def _exit_on_second_interrupt(reader: socket.socket, _writer: socket.socket) -> None:
    # Python's own handlers wait for the running TensorFlow call, which can take minutes.
    interrupts = 0
    while interrupts < 2:
        interrupts += reader.recv(1)[0] == signal.SIGINT
    os.write(2, b"\nInterrupted twice: leaving without saving.\n")
    os._exit(128 + signal.SIGINT)
