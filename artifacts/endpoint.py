"""An endpoint is an OpenAI-compatible server that the user has named, as a teacher or as a fallback."""

import ssl
from contextlib import closing
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
import urllib3

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json

_MAX_REPLY_BYTES = 16_000_000
_MAX_ERROR_BYTES = 10_000
_REFUSED = (400, 422, 500, 501)  # how servers say that they cannot take a setting

_Reply = TypeVar("_Reply")


class NoAnswerError(InputError):
    """The server has failed at one prompt, and may do better at another."""


class BadSettingError(NoAnswerError):
    """The server does not take the request as it is."""


class Endpoint:
    def __init__(
        self, url: str, flag: str, key: str | None, key_advice: str, seconds: float, retry: urllib3.Retry | int = 0
    ) -> None:
        """Errors name the `flag` that gave the URL. `seconds` is the longest that the server may be silent."""
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise InputError(
                f"{flag} must be an http or https address without a login, such as http://localhost:8080/v1"
            )
        if key is not None and not (key.isascii() and key.isprintable()):
            raise InputError("the API key has characters that no key has. Look for a line break at its end")
        path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self.url = f"{parts.scheme}://{parts.netloc}{path}"
        self._parts = parts
        self._key = key
        self._key_advice = key_advice
        self._seconds = seconds
        self._retry = retry

    def fetch(self, route: str, body: Json, kind: type[_Reply]) -> _Reply:
        """Posts the body, or gets the route if that is None."""
        url = f"{self.url}/{route}"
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
        advice = f". {self._key_advice}" if status in (401, 403) else ""
        raise (BadSettingError if status in _REFUSED else InputError)(f"{url}: status {status}: {said}{advice}")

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
            closing(requests.adapters.HTTPAdapter(max_retries=self._retry)) as adapter,
            adapter.send(request, stream=True, timeout=self._seconds, verify=verify, proxies=proxies) as reply,
        ):
            return reply.status_code, reply.raw.read(_MAX_REPLY_BYTES if reply.status_code < 300 else _MAX_ERROR_BYTES)


def _root_cause(error: BaseException) -> BaseException:
    """Returns the innermost error. Those around it repeat the URL with its query, which may hold a secret."""
    inner = error.__cause__ or error.__context__
    return _root_cause(inner) if inner else error
