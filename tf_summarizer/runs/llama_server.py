"""A llama-server of our own, on this machine alone, for as long as a check needs it."""

import contextlib
import http.client
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tf_summarizer.errors import InputError

PROGRAM = "llama-server"
_SECONDS_TO_LOAD = 600


def _is_ready(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:  # it is not listening yet
            return False


@contextlib.contextmanager
def serving(file: Path, context: int, slots: int = 1) -> Iterator[str]:
    """Gives the model's address. `context` counts the tokens of one prompt and its reply."""
    if (program := shutil.which(PROGRAM)) is None:
        raise InputError(f"{PROGRAM} is not on the PATH. Install llama.cpp.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {
        "--model": file,
        "--host": "127.0.0.1",
        "--port": port,
        "--ctx-size": context * slots,
        "--parallel": slots,
    }
    command = [program, "--jinja", *(str(word) for pair in options.items() for word in pair)]
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(command, stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + _SECONDS_TO_LOAD
            while not _is_ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    output.seek(0)
                    last = " ".join(output.read().decode(errors="replace").split())[-400:]
                    raise InputError(f"{PROGRAM} cannot load {file} ({last}). Try a newer llama.cpp.")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1#{file.stem}"
        finally:
            server.kill()
