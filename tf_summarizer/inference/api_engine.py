"""Drafting with a model behind an OpenAI-compatible API. Text goes to the given address, and to no other."""

import hashlib
import json
import os
import re
import ssl
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from tf_summarizer.config import Decode
from tf_summarizer.config.summarizers import DOCUMENT
from tf_summarizer.data.prompts import Prompt, Prompter, with_request
from tf_summarizer.data.tokenizer import Encoded
from tf_summarizer.errors import InputError
from tf_summarizer.inference.engine import Draft, Engine
from tf_summarizer.results import OnProgress
from tf_summarizer.runtime.extras import import_extra

KEY_VARIABLE = "TF_SUMMARIZER_API_KEY"
_AT_ONCE, _RETRIES = 8, 6
_REPLY_SECONDS = 3600  # a laptop's server queues the requests, and one that is sent again waits again
_MOST_TOKENS = 2048  # unless asked for another limit; a model that reasons first needs the room
_OWN_HEADERS = {
    "host",
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "user-agent",
}
_THINKING = re.compile(r"(?s)\A.*</think>|<think>.*\Z")
_TOO_LONG = re.compile(r"(?i)context[ _](length|size|window)|too (long|large|many tokens)")
_UNSUPPORTED = {
    "beam_size": 1,
    "min_length": 0,
    "no_repeat_ngram_size": 0,
    "top_k": 0,
    "candidates": 1,
    "long_documents": "truncate",
}


def is_address(name: str | os.PathLike) -> bool:
    return os.fspath(name).startswith(("http://", "https://"))


def check_decode(decode: Decode) -> None:
    for name, neutral in _UNSUPPORTED.items():
        if getattr(decode, name) not in (None, neutral):
            raise InputError(f"An API has no decode.{name}. Leave it out.")


class WholeText(Prompter):
    """The server has the tokenizer, and refuses a document that is too long for it."""

    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        return [Encoded(np.zeros(0, np.int32), 0) for _ in texts]


class ApiEngine(Engine):
    counts_words = True

    def __init__(self, address: str, template: str) -> None:
        """`address` is `http://HOST:PORT/v1#NAME`, and `template` the user's turn around `{document}`."""
        self._url, _, self._name = address.partition("#")
        try:
            parts = urlsplit(self._url)
            is_sound = bool(parts.hostname and self._name and parts.port != 0)
        except ValueError:
            is_sound = False
        if not is_sound or "@" in parts.netloc or parts.query:
            raise InputError(f"Give an API as http://HOST:PORT/v1#NAME, and any key in {KEY_VARIABLE}.")
        self._template, self._key = template, os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds characters that no key has. Copy it again.")
        self._openai = openai = import_extra("openai", "api")
        # No redirect or proxy may take the text elsewhere.
        transport = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=False,
            verify=ssl.create_default_context(),
            event_hooks={"request": [self._set_headers]},
        )
        self._client = openai.OpenAI(
            base_url=self._url,
            api_key="unused",
            max_retries=_RETRIES,
            timeout=openai.Timeout(_REPLY_SECONDS, connect=5),
            http_client=transport,
        )
        self._takes_temperature = True
        self._limit_name = "max_tokens"  # Ollama ignores its successor, and reasoning models refuse this one
        self._replies: dict[str, list[Any]] = {}
        self._journal: Path | None = None
        self._writing = threading.Lock()

    def _set_headers(self, request: Any) -> None:
        """The client adds what it finds in OpenAI's own variables, which are not meant for this address."""
        for name in set(request.headers) - _OWN_HEADERS:
            del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def fingerprint(self) -> str:
        return f"{self._url}#{self._name}"

    def keep_drafts_in(self, file: Path) -> None:
        lines = file.read_bytes().split(b"\n")[:-1] if file.exists() else []  # a kill may have cut the last
        file.write_bytes(b"".join(line + b"\n" for line in lines))
        self._replies, self._journal = dict(map(json.loads, lines)), file

    def _cause(self, error: Exception) -> str:
        body = getattr(error, "body", None)
        text = " ".join(str(body.get("message", body) if isinstance(body, dict) else error).split())
        return (text.replace(self._key, "***") if self._key else text)[:300].rstrip(".")

    def _ask(self, message: str, decode: Decode) -> list[Any]:
        """The text, the stop reason and any error. A fault that is not this row's own is raised."""
        settings: dict[str, Any] = {
            self._limit_name: decode.max_length or _MOST_TOKENS,
            "temperature": decode.temperature or float(decode.samples),
            "top_p": None if decode.top_p == 1 else decode.top_p,
            "seed": decode.seed,
        }
        sent = {name: value for name, value in settings.items() if value is not None}
        if not self._takes_temperature:
            del sent["temperature"]
        try:
            (choice,) = self._client.chat.completions.create(
                model=self._name,
                messages=[{"role": "user", "content": message}],
                **sent,
            ).choices
            text, refusal = _THINKING.sub("", choice.message.content or "").strip(), choice.message.refusal
        except self._openai.APIStatusError as error:
            if error.param == "temperature" and "temperature" in sent and decode.temperature is None:
                self._takes_temperature = False
                return self._ask(message, decode)
            if "max_tokens" in sent and "max_completion_tokens" in error.message:
                self._limit_name = "max_completion_tokens"
                return self._ask(message, decode)
            if error.status_code in (400, 413, 422):
                is_too_long = error.status_code == 413 or _TOO_LONG.search(str(error))
                return ["", "too_long" if is_too_long else "error", self._cause(error)]
            fix = (
                f"Check {KEY_VARIABLE}."
                if error.status_code in (401, 403)
                else "Check the address, or try later."
            )
            raise InputError(
                f"{self._url} answered {error.status_code} ({self._cause(error)}). {fix}"
            ) from None
        except self._openai.APIError as error:
            raise InputError(
                f"{self._url} cannot be reached ({self._cause(error)}). Check the address."
            ) from None
        except (AttributeError, TypeError, ValueError):
            raise InputError(f"{self._url} does not answer as a chat API does. Check the address.") from None
        if refusal or choice.finish_reason == "content_filter":
            return ["", "refused", refusal or "The server's filter withheld the reply."]
        if choice.finish_reason == "length":
            return [text, "max_length", None]
        return [text, "end", None] if text else ["", "empty_reply", None]

    def _reply(self, prompt: Prompt, decode: Decode) -> Draft:
        message = self._template.replace(DOCUMENT, with_request(prompt.record))
        message += f"\n\nWrite about {decode.words} words." if decode.words else ""
        key = hashlib.sha256(message.encode(errors="replace")).hexdigest()
        if (reply := self._replies.get(key)) is None:
            reply = self._ask(message, decode)
            if self._journal:
                with self._writing, open(self._journal, "a") as file:
                    print(json.dumps([key, reply]), file=file)
        return Draft(reply[0], reply[1], details={"error": reply[2]})

    def draft(self, prompts: Sequence[Prompt], decode: Decode, on_progress: OnProgress) -> list[list[Draft]]:
        check_decode(decode)
        pool, drafts = ThreadPoolExecutor(min(decode.batch_size, _AT_ONCE)), []
        try:
            for draft in pool.map(lambda prompt: self._reply(prompt, decode), prompts):
                drafts.append([draft])
                on_progress(1)
        finally:
            pool.shutdown(cancel_futures=True)  # those under way are paid for, so they are waited for
        return drafts
