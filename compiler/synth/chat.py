"""The teacher is a model behind an OpenAI-compatible `/chat/completions`, and this is its client."""

import ssl
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
import urllib3

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json, Turn

_REPLY_SECONDS = 900
_MAX_REPLY_BYTES = 16_000_000
_MAX_ERROR_BYTES = 10_000
_REFUSED = (400, 422, 500, 501)  # how servers say that they cannot take a setting
_TEMPERATURE = 0.9
# A server that is busy or still loads its model gets about a minute. A failed connection is reported at once.
_RETRY = urllib3.Retry(
    total=6,
    connect=0,
    read=0,
    other=0,
    status_forcelist=(429, 502, 503, 504),
    allowed_methods=("GET", "POST"),
    backoff_factor=1,
    raise_on_status=False,
    respect_retry_after_header=False,  # a spent quota would have the command wait for hours without a word
)

_Reply = TypeVar("_Reply")


class _Message(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    completion_tokens: int | None = None


@dataclass(frozen=True)
class Reply:
    text: str
    model: str
    is_cut_off: bool = False
    tokens: int = 0  # if the server states them


class Completion(msgspec.Struct):
    choices: list[_Choice]
    model: str | None = None
    usage: _Usage | None = None

    def reply(self, model: str) -> Reply:
        [choice, *_] = self.choices or [_Choice(_Message())]
        name = Path(model).name if model.endswith(".gguf") else model  # a server may give its file's path
        is_cut_off = choice.finish_reason in ("length", "content_filter")
        return Reply(choice.message.content or "", name, is_cut_off, (self.usage or _Usage()).completion_tokens or 0)


class _Model(msgspec.Struct):
    id: str


class _Models(msgspec.Struct):
    data: list[_Model]


class NoAnswerError(InputError):
    """The server has failed at one prompt, and may do better at another."""


class _RefusedError(NoAnswerError):
    pass


class Chat:
    def __init__(self, url: str, model: str | None, key: str | None) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise InputError("--url must be an http or https address without a login, such as http://localhost:8080/v1")
        if key is not None and not (key.isascii() and key.isprintable()):
            raise InputError("the API key has characters that no key has. Look for a line break at its end")
        path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._url = f"{parts.scheme}://{parts.netloc}{path}"
        self._parts = parts
        self._key = key
        self.model = model or self._only_model()

    def ask(self, messages: Sequence[Turn], max_tokens: int, seed: int) -> Reply:
        plain = {"model": self.model, "messages": [message.to_json() for message in messages]}
        with suppress(_RefusedError):
            return self._complete(plain | {"temperature": _TEMPERATURE, "max_tokens": max_tokens, "seed": seed})
        return self._complete(plain)

    def _complete(self, body: Json) -> Reply:
        return self._fetch("chat/completions", body, Completion).reply(self.model)

    def _only_model(self) -> str:
        names = [model.id for model in self._fetch("models", None, _Models).data]
        if len(names) != 1:
            listed = f": {', '.join(names[:8])}" if names else ""
            raise InputError(f"{self._url} has {len(names)} models{listed}. Name one with --model")
        return names[0]

    def _fetch(self, route: str, body: Json, kind: type[_Reply]) -> _Reply:
        url = f"{self._url}/{route}"
        try:
            status, data = self._send(url, body)
            if status < 300:
                return msgspec.json.decode(data, type=kind)
        except msgspec.DecodeError as error:
            raise NoAnswerError(f"{url}: the reply is not that of an OpenAI-compatible server: {error}") from None
        except (requests.ReadTimeout, urllib3.exceptions.ReadTimeoutError, urllib3.exceptions.ProtocolError) as error:
            raise NoAnswerError(f"{url}: the reply did not come whole: {_root_cause(error)}") from None
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise InputError(f"{url}: no server answers there: {_root_cause(error)}") from None
        text = data.decode(errors="replace")
        said = " ".join((text.replace(self._key, "(the key)") if self._key else text).split())[:300]
        advice = ". Name the variable that holds your key with --key-variable" if status in (401, 403) else ""
        raise (_RefusedError if status in _REFUSED else InputError)(f"{url}: status {status}: {said}{advice}")

    def _send(self, url: str, body: Json) -> tuple[int, bytes]:
        """Returns the reply's status and body.

        Unlike a session, a bare adapter follows no redirect and reads no .netrc. So the tools and the key go to the
        address that the user named, and to no other.
        """
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        method = "GET" if body is None else "POST"
        request = requests.Request(method, url, headers, json=body, params=self._parts.query).prepare()
        is_local = self._parts.hostname in ("localhost", "127.0.0.1", "::1")
        proxy = None if is_local else requests.utils.get_environ_proxies(url).get(self._parts.scheme)
        proxies = {self._parts.scheme: proxy} if proxy else {}
        system = ssl.get_default_verify_paths()  # which, unlike the list of requests, has a company's own authority
        verify = system.cafile or system.capath or True
        with (
            closing(requests.adapters.HTTPAdapter(max_retries=_RETRY)) as adapter,
            adapter.send(request, stream=True, timeout=_REPLY_SECONDS, verify=verify, proxies=proxies) as reply,
        ):
            return reply.status_code, reply.raw.read(_MAX_REPLY_BYTES if reply.status_code < 300 else _MAX_ERROR_BYTES)


def _root_cause(error: BaseException) -> BaseException:
    """Returns the innermost error. Those around it repeat the URL with its query, which may hold a secret."""
    inner = error.__cause__ or error.__context__
    return _root_cause(inner) if inner else error
