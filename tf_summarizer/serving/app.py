"""The routes."""

from collections.abc import Callable, Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from tf_summarizer.errors import InputError, OutOfMemory
from tf_summarizer.results import Result
from tf_summarizer.serving.batcher import Batcher
from tf_summarizer.serving.protocol import MOST_BYTES, Refusal, read_request, response

_STATUS = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}


async def _body(request: Request) -> bytes:
    too_large = Refusal(413, f"A request may have {MOST_BYTES:,} bytes. Split it.")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MOST_BYTES:
            raise too_large
    return bytes(body)


def _error(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    if isinstance(error, Refusal):
        return JSONResponse(
            {"error": str(error)}, error.status, {"Retry-After": "1"} if error.status == 429 else None
        )
    if isinstance(error, InputError | ClientDisconnect):
        return JSONResponse({"error": str(error)}, 400)
    # The server logs any other error, with its traceback.
    cause = str(error) if isinstance(error, OutOfMemory) else "The model failed. See the server's log."
    return JSONResponse({"error": cause}, 500)


def make_app(summarize: Callable[[list[str]], Sequence[Result]], name: str) -> Starlette:
    batcher = Batcher(summarize)

    def check(request: Request) -> None:
        if request.path_params["name"] != name or request.path_params.get("version", 1) != 1:
            raise Refusal(404, f"The only model here is '{name}', at version 1.")

    async def status(request: Request) -> JSONResponse:
        check(request)
        return JSONResponse({"model_version_status": [_STATUS]})

    async def predict(request: Request) -> JSONResponse:
        check(request)
        documents, as_rows = read_request(await _body(request))
        return JSONResponse(response(await batcher.results(documents), as_rows))

    paths = ("/v1/models/{name}", "/v1/models/{name}/versions/{version:int}")
    routes = [Route(f"{path}:predict", predict, methods=["POST"]) for path in paths]
    kinds = (HTTPException, Refusal, InputError, ClientDisconnect, Exception)
    return Starlette(
        routes=[*routes, *(Route(path, status) for path in paths)],
        exception_handlers=dict.fromkeys(kinds, _error),
    )
