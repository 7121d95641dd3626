"""Answer HTTP requests for summaries, as TensorFlow Serving would."""

import contextlib
import functools
import logging
import re
import socket
from collections.abc import Sequence
from pathlib import Path

from tf_summarizer.cli.arguments import Parser
from tf_summarizer.errors import InputError, Interrupted
from tf_summarizer.runtime.extras import import_extra

log = logging.getLogger("tf_summarizer")
_SECONDS_TO_FINISH = 120  # after a signal; a client that never ends its request must not keep the server up


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host} port {port} ({error}). Choose another --host or --port."
        ) from error


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("serve", __doc__)
    parser.add_model()
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default: this machine alone)"
    )
    parser.add_argument("--port", type=int, default=8501, help="default: 8501; 0 takes any free one")
    parser.add_argument("--name", help="the model's name in the routes (default: its folder's)")
    options = parser.parse_args(arguments)
    name = options.name or re.sub(r"[^\w.-]", "_", Path(options.model).resolve().name, flags=re.ASCII)
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        parser.error("--name takes only letters, digits, dots, dashes and underscores")
    uvicorn, _ = (import_extra(module, "serve") for module in ("uvicorn", "starlette"))

    from tf_summarizer.cli.model_argument import ModelSource
    from tf_summarizer.serving.answering import answer
    from tf_summarizer.serving.app import make_app

    source = ModelSource(options.model, options.set)
    if source.config.model.row_kind == "reviews":
        raise InputError("This model reads a user and an item, and a request holds only text. Use summarize.")
    with _listen(options.host, options.port) as listener:
        summarizer = source.open(options.checkpoint).ready()
        summarizer.summarize(
            [{"id": "", "document": "The first request should not wait for the model to be traced."}]
        )
        host, port = listener.getsockname()[:2]
        log.warning("There is no authentication: anyone who can reach %s can use the model.", host)
        print(f"http://{f'[{host}]' if ':' in host else host}:{port}/v1/models/{name}:predict", flush=True)
        app = make_app(
            functools.partial(answer, summarizer), name, summarizer.stats.needs_request is not None
        )
        settings = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=_SECONDS_TO_FINISH)
        # The server finishes its requests and then raises the signal again. That is its usual end.
        with contextlib.suppress(Interrupted, KeyboardInterrupt):
            uvicorn.Server(settings).run([listener])
    return 0
