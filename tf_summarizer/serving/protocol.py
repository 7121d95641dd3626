"""TensorFlow Serving's JSON for a prediction, as it would be for our SavedModel."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

from tf_summarizer.results import Result

MOST_BYTES, MOST_DOCUMENTS = 4 * 2**20, 64
_OUTPUTS = ("summary", "stop_reason", "unread_tokens")


Instance = dict[str, str]  # a `document`, and perhaps a `request`


class Refusal(Exception):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def _text(value: Any, what: str) -> str:
    if isinstance(value, dict) and value.keys() == {"b64"}:
        try:
            return base64.b64decode(value["b64"], validate=True).decode(errors="replace")
        except (ValueError, TypeError):
            raise Refusal(400, f"{what} is not valid base64.") from None
    if not isinstance(value, str):
        raise Refusal(400, f'{what} is not text. Give a string, or {{"document": "...", "request": "..."}}.')
    return value


def _check_fields(fields: Mapping[str, Any], known: Sequence[str], where: str) -> None:
    if unknown := sorted(fields.keys() - set(known)):
        raise Refusal(
            400, f"{where} has a field {unknown[0][:40]!r}, which would be ignored. Use {', '.join(known)}."
        )


def _instance(value: Any, number: int) -> Instance:
    """`text` is the name of the document in our SavedModel."""
    if not isinstance(value, dict) or "b64" in value:
        value = {"document": value}
    _check_fields(value, ("text" if "text" in value else "document", "request"), f"Document {number}")
    instance = {"document": _text(value.get("text", value.get("document")), f"Document {number}")}
    return instance | (
        {"request": _text(value["request"], f"Request {number}")} if "request" in value else {}
    )


def _rows(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    if not all(isinstance(own, list) for own in columns.values()) or len(set(map(len, columns.values()))) > 1:
        raise Refusal(400, "Give each of the inputs as a list, and all of one length.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def read_request(body: bytes) -> tuple[list[Instance], bool]:
    """The documents, and whether they came as rows (`instances`) and not as a column (`inputs`)."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is not JSON: {error}") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise Refusal(400, 'Give a JSON object with either "instances" or "inputs".')
    _check_fields(request, ("instances", "inputs", "signature_name"), "The body")
    if request.get("signature_name", "") not in ("", "serving_default"):
        raise Refusal(400, 'The only signature_name is "serving_default".')
    as_rows = "instances" in request
    values = request["instances" if as_rows else "inputs"]
    if not as_rows and isinstance(values, dict):
        values = _rows(values)
    if not isinstance(values, list) or not values:
        raise Refusal(400, "Give the documents as a list of one or more strings.")
    if len(values) > MOST_DOCUMENTS:
        raise Refusal(413, f"A request may hold {MOST_DOCUMENTS} documents, and not {len(values)}. Split it.")
    return [_instance(value, number) for number, value in enumerate(values, 1)], as_rows


def response(results: Sequence[Result], as_rows: bool) -> dict[str, Any]:
    optional = ("passages", "support", "doubts", "unread_characters")
    names = [
        *_OUTPUTS,
        *(name for name in optional if any(getattr(each, name) is not None for each in results)),
    ]
    if as_rows:
        return {"predictions": [{name: getattr(result, name) for name in names} for result in results]}
    return {"outputs": {name: [getattr(result, name) for result in results] for name in names}}


def metadata(name: str, takes_requests: bool) -> dict[str, Any]:
    def tensor(label: str, dtype: str = "DT_STRING") -> dict[str, Any]:
        return {
            "dtype": dtype,
            "tensor_shape": {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False},
            "name": label,
        }

    signature = {
        "inputs": {
            each: tensor(f"serving_default_{each}:0") for each in ("text", "request")[: 1 + takes_requests]
        },
        "outputs": {
            each: tensor(
                f"StatefulPartitionedCall:{number}", "DT_INT32" if each == "unread_tokens" else "DT_STRING"
            )
            for number, each in enumerate(sorted(_OUTPUTS))
        },
        "method_name": "tensorflow/serving/predict",
    }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": "1"},
        "metadata": {"signature_def": {"signature_def": {"serving_default": signature}}},
    }
