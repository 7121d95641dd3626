"""The server, on loopback, with a model whose pace the test controls."""

import asyncio
import contextlib
import http.client
import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import uvicorn

import tf_summarizer as tfs
from tests import support
from tf_summarizer.cli import serve
from tf_summarizer.serving.app import make_app
from tf_summarizer.serving.batcher import MOST_WAITING, Batcher
from tf_summarizer.serving.protocol import MOST_BYTES, MOST_DOCUMENTS, Refusal

PREDICT = "/v1/models/m:predict"


def shout(instances):
    texts = [instance["document"] for instance in instances]
    if "poison" in texts:
        raise RuntimeError("secret")
    return [tfs.Result(id="", summary=text.upper(), stop_reason="end") for text in texts]


def ask(port, body=None, path=PREDICT, **options):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        data = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, data, **options)
        answer = connection.getresponse()
        return answer.status, json.load(answer)


@pytest.fixture(scope="module")
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(make_app(shout, "m"), log_level="critical"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield listener.getsockname()[1]
        server.should_exit = True
        thread.join()


def test_it_speaks_tensorflow_servings_row_and_column_forms(port):
    rows = [{"summary": text, "stop_reason": "end", "unread_tokens": 0} for text in "ABC"]
    request = {"signature_name": "serving_default", "instances": ["a", {"text": "b"}, {"b64": "Yw=="}]}
    assert ask(port, request) == (200, {"predictions": rows})
    columns = {"summary": ["A"], "stop_reason": ["end"], "unread_tokens": [0]}
    for inputs in (["a"], {"text": ["a"]}):
        assert ask(port, {"inputs": inputs}, "/v1/models/m/versions/1:predict") == (200, {"outputs": columns})
    (version,) = ask(port, path="/v1/models/m")[1]["model_version_status"]
    assert (version["version"], version["state"], version["status"]["error_code"]) == ("1", "AVAILABLE", "OK")


@pytest.mark.parametrize(
    ("body", "path", "status", "cause"),
    [
        ('{"instances": [', PREDICT, 400, "line 1 column 16"),
        pytest.param("[" * 100_000, PREDICT, 400, "not JSON", id="deep"),
        (b"\xff\xfe\xfd", PREDICT, 400, "not JSON"),
        (["a"], PREDICT, 400, "instances"),
        ({"instances": []}, PREDICT, 400, "one or more"),
        ({"instances": ["a", 7]}, PREDICT, 400, "Document 2 is not text"),
        ({"instances": [{"b64": "!"}]}, PREDICT, 400, "base64"),
        ({"instances": ["a"], "signature_name": "other"}, PREDICT, 400, "serving_default"),
        ({"instances": ["a"] * (MOST_DOCUMENTS + 1)}, PREDICT, 413, "Split it"),
        ({"instances": ["a"]}, "/v1/models/other:predict", 404, "'m'"),
        (None, "/v1/models/m/versions/2", 404, "version 1"),
        (None, "/", 404, "Not Found"),
        ({"instances": ["poison"]}, PREDICT, 500, "See the server's log"),
    ],
)
def test_a_bad_request_gets_its_cause(body, path, status, cause, port):
    found, answer = ask(port, body, path)
    assert found == status and cause in answer["error"]


def test_a_large_body_is_refused_unread_or_as_soon_as_it_passes_the_limit(port):
    assert ask(port, b"", headers={"Content-Length": str(10**12)})[0] == 413
    assert ask(port, iter([b" " * MOST_BYTES, b"1"]))[0] == 413


def test_waiting_requests_share_a_batch_a_full_queue_refuses_and_a_failure_stays_alone():
    batches, release = [], threading.Event()

    def slow(texts):
        batches.append(len(texts))
        release.wait(60)
        return shout(texts)

    async def clients():
        batcher = Batcher(slow)
        first = asyncio.create_task(batcher.results([{"document": "first"}]))
        while not batches:
            await asyncio.sleep(0.01)
        texts = [f"t{number}" for number in range(MOST_WAITING - 1)] + ["poison"]
        others = [asyncio.create_task(batcher.results([{"document": text}])) for text in texts]
        await asyncio.sleep(0)
        with pytest.raises(Refusal) as refusal:
            await batcher.results([{"document": "one more"}])
        release.set()
        *answers, failure = await asyncio.gather(first, *others, return_exceptions=True)
        assert [each[0].summary for each in answers] == [text.upper() for text in ["first", *texts[:-1]]]
        assert refusal.value.status == 429 and isinstance(failure, RuntimeError)

    asyncio.run(clients())
    assert batches[:5] == [1, *[MOST_DOCUMENTS] * 4]


def test_a_port_in_use_is_one_line(trained, port, call):
    code, _, message = call(serve, trained[1].path, "--port", port)
    assert code == 2 and "Choose another --host or --port" in message


@pytest.mark.slow
def test_the_command_serves_a_run_and_finishes_its_requests_on_sigterm(trained):
    command = [sys.executable, "-m", "tf_summarizer.serve", trained[1].path, "--port", "0", "--name", "m"]
    texts = [row["document"] for row in support.rows(8)] + ["", "red \ud83d"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(server.stdout.readline().strip())
            assert address.hostname == "127.0.0.1"
            with ThreadPoolExecutor(10) as pool:
                answers = list(pool.map(lambda text: ask(address.port, {"instances": [text]})[1], texts))
            expected = [trained[1].summarize(text)[0].summary for text in texts]
            assert [answer["predictions"][0]["summary"] for answer in answers] == expected

            body = json.dumps({"instances": texts[:1]}).encode()
            with socket.create_connection(("127.0.0.1", address.port), timeout=60) as client:
                head = f"POST {PREDICT} HTTP/1.1\r\nHost: m\r\nContent-Length: {len(body)}\r\n"
                client.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
                assert b" 100 " in client.recv(999)  # so the request has begun
                server.send_signal(signal.SIGTERM)
                client.sendall(body)
                assert b" 200 " in client.recv(999)
            assert server.wait(60) == 0 and "no authentication" in server.stderr.read()
        finally:
            server.kill()
