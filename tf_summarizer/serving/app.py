"""The routes."""

import asyncio
from collections.abc import Callable, Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from tf_summarizer.errors import InputError, OutOfMemory
from tf_summarizer.results import Result
from tf_summarizer.serving.batcher import Batcher
from tf_summarizer.serving.protocol import MOST_BYTES, Instance, Refusal, metadata, read_request, response

SECONDS_TO_UPLOAD = 30
MOST_UPLOADING, _SMALL_BYTES = 32 * MOST_BYTES, 2**16
_HEADERS = {429: {"Retry-After": "1"}, 408: {"Connection": "close"}}
_STATUS = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}


class _Uploads:
    """Bounds the memory and the time that unfinished uploads take."""

    def __init__(self) -> None:
        self._bytes = 0

    async def body(self, request: Request) -> bytes:
        too_large = Refusal(413, f"A request may have {MOST_BYTES:,} bytes. Split it.")
        if int(request.headers.get("content-length", 0)) > MOST_BYTES:
            raise too_large
        body = bytearray()
        try:
            async with asyncio.timeout(SECONDS_TO_UPLOAD):
                async for part in request.stream():
                    body += part
                    self._bytes += len(part)
                    if len(body) > MOST_BYTES:
                        raise too_large
                    # A small request gets through, however many large ones have stalled.
                    if self._bytes > MOST_UPLOADING and len(body) > _SMALL_BYTES:
                        raise Refusal(429, "Too many large requests are arriving. Try again later.")
        except TimeoutError:
            raise Refusal(408, f"The body took over {SECONDS_TO_UPLOAD} seconds to arrive.") from None
        finally:
            self._bytes -= len(body)
        return bytes(body)


def _error(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    if isinstance(error, Refusal):
        return JSONResponse({"error": str(error)}, error.status, _HEADERS.get(error.status))
    if isinstance(error, InputError | ClientDisconnect):
        return JSONResponse({"error": str(error)}, 400)
    # The server logs any other error, with its traceback.
    cause = str(error) if isinstance(error, OutOfMemory) else "The model failed. See the server's log."
    return JSONResponse({"error": cause}, 500)


def make_app(
    summarize: Callable[[list[Instance]], Sequence[Result]], name: str, takes_requests: bool = False
) -> Starlette:
    batcher, uploads = Batcher(summarize), _Uploads()

    def check(request: Request) -> None:
        if request.path_params["name"] != name or request.path_params.get("version", 1) != 1:
            raise Refusal(404, f"The only model here is '{name}', at version 1.")

    async def status(request: Request) -> JSONResponse:
        check(request)
        return JSONResponse({"model_version_status": [_STATUS]})

    async def describe(request: Request) -> JSONResponse:
        check(request)
        return JSONResponse(metadata(name, takes_requests))

    async def predict(request: Request) -> JSONResponse:
        check(request)
        documents, as_rows = read_request(await uploads.body(request))
        return JSONResponse(response(await batcher.results(documents), as_rows))

    paths = ("/v1/models/{name}", "/v1/models/{name}/versions/{version:int}")
    routes = [Route(f"{path}:predict", predict, methods=["POST"]) for path in paths]
    routes += [Route(f"{path}/metadata", describe) for path in paths]
    kinds = (HTTPException, Refusal, InputError, ClientDisconnect, Exception)
    return Starlette(
        routes=[*routes, *(Route(path, status) for path in paths)],
        exception_handlers=dict.fromkeys(kinds, _error),
    )
