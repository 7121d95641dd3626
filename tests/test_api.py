"""A model behind an API, here a mock on this machine. test_llama_cpp.py has a real server."""

import csv
import http.server
import json
import threading

import pytest

import tf_summarizer as tfs
from tests import support
from tf_summarizer.cli import compare, summarize
from tf_summarizer.config import Config
from tf_summarizer.data.corpus import Scan

openai = pytest.importorskip("openai")
KEY = "sk-made-up-for-this-test"


def reply(content, finish_reason="stop", **message):
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content} | message,
    }
    body = {"id": "1", "object": "chat.completion", "created": 0, "model": "big", "choices": [choice]}
    openai.types.chat.ChatCompletion.model_validate(body)  # the mock keeps to the specification
    return 200, body, {}


def failure(status, message, headers=None, **error):
    return status, {"error": {"message": message} | error}, headers or {}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append((self.path, self.headers, body))
        status, answer, headers = self.server.answer(body["messages"][0]["content"].split("\n\n")[1], body)
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        return


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("TF_SUMMARIZER_API_KEY", KEY)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.answer = [], lambda document, _: reply(" ".join(document.split()[:3]))
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.model = f"{server.url}/v1#big"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_it_sends_what_the_specification_has_and_only_our_key(api, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "another")
    monkeypatch.setenv("OPENAI_ORG_ID", "another")
    for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(name, f"{api.url}/elsewhere")
    (result,) = tfs.load_pretrained(api.model).summarize("The fee rose in May.", words=5, max_length=40)
    ((path, headers, body),) = api.seen
    assert (result.summary, result.doubts, path) == ("The fee rose", [], "/v1/chat/completions")
    assert headers["authorization"] == f"Bearer {KEY}" and "another" not in str(headers)
    assert (
        body.keys()
        <= openai.types.chat.completion_create_params.CompletionCreateParamsBase.__annotations__.keys()
    )
    assert (body["model"], body["max_tokens"], body["temperature"]) == ("big", 40, 0)
    assert body["messages"][0]["content"].endswith("May.\n\nWrite about 5 words.")


def test_a_model_that_refuses_max_tokens_gets_the_limit_by_its_newer_name(api):
    refusal = failure(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.", param="max_tokens")
    api.answer = lambda document, body: refusal if "max_tokens" in body else reply(document)
    teacher = tfs.load_pretrained(api.model)
    assert [teacher.summarize(each, max_length=40)[0].summary for each in "ab"] == ["a", "b"]
    assert [body.get("max_completion_tokens") for *_, body in api.seen] == [None, 40, 40]


def test_requests_run_together_and_a_busy_server_is_waited_for(api, monkeypatch):
    together, waits = threading.Barrier(4, timeout=30), []
    monkeypatch.setattr("time.sleep", waits.append)

    def answer(document, _):
        if len(api.seen) > 4:
            return reply(document)
        together.wait()
        return failure(429, "Slow down", {"Retry-After": "17"})

    api.answer = answer
    assert [each.summary for each in tfs.load_pretrained(api.model).summarize(list("abcd"))] == list("abcd")
    assert waits.count(17) == 4


@pytest.mark.parametrize("ending", ["csv", "jsonl", "xlsx", "parquet"])
def test_a_failed_or_doubted_row_says_why_and_is_never_learned(ending, api, call, tmp_path):
    answers = {
        "good": reply("<think>Let me see.</think>\ngood"),
        "false": reply("false 77"),
        "refused": reply(None, refusal="I cannot."),
        "filtered": reply("filtered", "content_filter"),
        "empty": reply(" "),
        "cut": reply("cut", "length"),
        "long": failure(400, f"This model's maximum context length is 8 tokens, {KEY}."),
        "odd": failure(400, "Something else"),
    }
    api.answer = lambda document, _: answers[document]
    rows, out = (
        support.write_rows(tmp_path / "in.jsonl", [{"document": each} for each in answers]),
        tmp_path / f"o.{ending}",
    )
    assert call(summarize, api.model, rows, "--out", out)[0] == 0
    reasons = [row["document"] for row in tfs.read_records(out, source_column="stop_reason")]
    assert reasons == ["end", "end", "refused", "refused", "empty_reply", "max_length", "too_long", "error"]
    scan = Scan(str(out), Config(), 10)
    assert [record["summary"] for record in scan.records()] == [
        "good"
    ] and KEY.encode() not in out.read_bytes()
    assert "7 skipped, 2 of them for their doubts" in scan.report.describe()


def test_a_corrected_row_is_learned_and_peoples_summaries_are_never_skipped(api, call, tmp_path):
    api.answer = lambda document, _: reply(f"{document} 77")
    rows = [{"document": "red"}, {"document": "blue"}]
    call(
        summarize,
        api.model,
        support.write_rows(tmp_path / "in.jsonl", rows),
        "--out",
        out := tmp_path / "o.csv",
    )
    with open(out, encoding="utf-8-sig") as file:
        written = list(csv.DictReader(file))
    assert written[0]["doubts"] == 'The document lacks the figure 77: "red 77"'
    fixed = support.write_rows(
        tmp_path / "fixed.jsonl", [written[0] | {"summary": "red", "doubts": ""}, written[1]]
    )
    assert [record["summary"] for record in Scan(fixed, Config(), 10).records()] == ["red"]
    pairs = support.write_rows(tmp_path / "pairs.jsonl", [row | {"summary": "mine"} for row in rows])
    call(summarize, api.model, pairs, "--out", both := tmp_path / "both.csv")
    assert [record["summary"] for record in Scan(str(both), Config(), 10).records()] == ["mine", "mine"]


def test_no_row_is_paid_for_twice_and_the_key_is_never_shown(api, call, tmp_path):
    rows = support.write_rows(tmp_path / "in.jsonl", [{"document": f"row {number}"} for number in range(30)])
    command, paid = (summarize, api.model, rows, "--out", tmp_path / "out.jsonl"), []

    def answer(document, _):
        if document == "row 20" and is_broken:
            return failure(401, f"Wrong key {KEY}")
        paid.append(document)
        return reply(document)

    api.answer, is_broken = answer, True
    code, _, messages = call(*command)
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert code == 2 and "TF_SUMMARIZER_API_KEY" in messages and KEY not in messages + stored.decode()
    is_broken = False
    assert call(*command)[0] == 0 and sorted(paid) == sorted(f"row {number}" for number in range(30))


def test_a_redirect_is_not_followed(api):
    api.answer = lambda *_: failure(307, "Moved", {"Location": f"{api.url}/elsewhere"})
    with pytest.raises(tfs.InputError, match="answered 307"):
        tfs.load_pretrained(api.model).summarize("red")
    assert [path for path, *_ in api.seen] == ["/v1/chat/completions"]


def test_a_model_with_a_fixed_temperature_is_asked_without_one(api):
    api.answer = lambda document, body: (
        failure(400, "Unsupported value", param="temperature") if "temperature" in body else reply(document)
    )
    assert tfs.load_pretrained(api.model).summarize("red")[0].summary == "red"


def test_bad_addresses_and_settings_get_one_line_and_send_nothing(api):
    for address in (f"{api.url}/v1", api.model.replace("//", "//me:secret@"), f"{api.url}/v1?key=secret#big"):
        with pytest.raises(tfs.InputError, match="Give an API as") as error:
            tfs.load_pretrained(address)
        assert "secret" not in str(error.value)
    with pytest.raises(tfs.InputError, match=r"no decode\.beam_size"):
        tfs.load_pretrained(api.model).summarize("red", beam_size=4)
    assert not api.seen


def test_it_stands_in_one_table_with_a_run(api, untraced, trained, files, call):
    _, out, _ = call(compare, trained[1].path, api.model, "--data", files["validation"], "--json")
    ours, theirs = json.loads(out)["systems"]
    rows = support.rows(5, seed=1)
    expected = tfs.score(
        [" ".join(row["document"].split()[:3]) for row in rows], [row["summary"] for row in rows], None
    )
    assert theirs["scores"]["rouge1"] == pytest.approx(expected["rouge1"]) and theirs["doubted"] == 0
    assert theirs["paired"]["rouge1"]["difference"] == pytest.approx(
        expected["rouge1"] - ours["scores"]["rouge1"]
    )
