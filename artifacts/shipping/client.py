"""Requests to one repository of an OCI registry, through oras, with Docker's stored logins."""

import ipaddress
import json
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

import requests
from oras.auth import get_auth_backend
from oras.logger import logger
from oras.provider import Registry

from agentx.artifacts.errors import InputError, TransferError

_NAME = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    r"(?:(?P<scheme>https?|oci)://)?(?P<host>[A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\])(?P<port>:\d{1,5})?"
    rf"/(?P<name>{_NAME}(?:/{_NAME})*)(?::(?P<tag>\w[\w.-]{{0,127}}))?(?:@(?P<digest>sha256:[0-9a-f]{{64}}))?",
    re.ASCII,
)
_TIMEOUTS = (10, 120)  # seconds to connect, and between bytes
_PAUSES = (0.2, 1.0, 3.0)  # between tries
_PASSING = (408, 429, 500, 502, 503, 504)
_HUB = "docker.io"  # whose API and logins go by other names than its references
_Result = TypeVar("_Result")


class MissingError(TransferError):
    """The registry has no such tag."""


class _PassingError(Exception):
    """The same request may work in a moment."""


class Client:
    def __init__(self, reference: str) -> None:
        found = _REFERENCE.fullmatch(reference[:1000])
        if not found or not (found["port"] or found["host"] == "localhost" or {".", "["} & set(found["host"])):
            shown = re.sub(r"[^/]*:[^/]*@(?!sha256:)", "", reference)  # without any password
            raise InputError(f"{shown}: not a reference of the form HOST/NAME:TAG, with the name in lower case")
        self.reference, self.digest, self._host = reference, found["digest"], found["host"] + (found["port"] or "")
        plain = found["scheme"] == "http" or (found["scheme"] != "https" and _is_loopback(found["host"]))
        host = f"registry-1.{_HUB}" if self._host == _HUB else self._host
        self._registry = Registry(host, insecure=plain)
        self._base = f"{self._registry.prefix}://{host}/v2/{found['name']}/"
        self.manifest = f"manifests/{self.digest or found['tag'] or 'latest'}"
        self._authorisation: dict[str, str] = {}
        session = self._registry.session
        session.auth = lambda request: request  # or requests would put a login from .netrc in place of ours
        send = session.send
        session.send = lambda request, **options: send(request, **{**options, "timeout": _TIMEOUTS})
        logger.log_handler = []  # oras would print beside our own errors

    def ask(
        self, method: str, path: str, *, headers: Mapping[str, str] | None = None, data: Any = None, also: int = 0
    ) -> requests.Response:
        """A reply of success or of the status `also`. Call it within `persist`.

        oras's own `do_request` has no timeout, and tries a dead address for minutes.
        """
        url = urljoin(self._base, path)
        own = urlsplit(url)[:2] == urlsplit(self._base)[:2]  # an upload may go to another host, which gets no login
        for last in (False, True):
            sent = {**(headers or {}), **(self._authorisation if own else {})}
            reply: requests.Response = self._registry.session.request(method, url, headers=sent, data=data, stream=True)
            if reply.status_code != 401 or last or not own:
                break
            self._log_in(reply)
            if hasattr(data, "seek"):
                data.seek(0)
        if reply.ok or reply.status_code == also:
            if method != "GET":
                reply.raw.drain_conn()  # which frees the connection for the next request
            return reply
        cause = f"the registry answers {reply.status_code} {reply.reason}{_complaint(reply)}"
        if reply.status_code in _PASSING:
            raise _PassingError(cause)
        if reply.status_code == 404 and path == self.manifest:
            raise MissingError(f"{self.reference}: not found: {cause}. Check the name and the tag")
        if reply.status_code == 404:
            raise TransferError(f"{self.reference}: {path} is missing: {cause}")
        advice = f". Check the name, and run `docker login {self._host}`" * (reply.status_code in (401, 403))
        raise TransferError(f"{self.reference}: {cause}{advice}")

    def persist(self, work: Callable[[], _Result], progress: Callable[[], int] = lambda: 0) -> _Result:
        """Tries again after a failure that may pass, for as long as the tries get further."""
        pauses, reached = list(_PAUSES), progress()
        while True:
            try:
                return work()
            except requests.exceptions.SSLError as error:
                advice = "Name its CA's certificate in REQUESTS_CA_BUNDLE, or if it has no TLS, start with http://"
                raise TransferError(f"{self.reference}: TLS failed ({_root(error)}). {advice}") from None
            except (requests.RequestException, _PassingError) as error:
                if progress() > reached:
                    pauses, reached = list(_PAUSES), progress()
                if not pauses:
                    raise TransferError(f"{self.reference}: {_root(error)}. Try again: what has come is kept") from None
                time.sleep(pauses.pop(0))

    def _log_in(self, reply: requests.Response) -> None:
        basic = reply.headers.get("WWW-Authenticate", "").lower().startswith("basic")
        registry, path = self._registry, Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")
        backend = get_auth_backend("basic" if basic else "token", registry.session, registry.prefix == "http")
        host = self._host
        names = [f"https://index.{_HUB}/v1/"] if host == _HUB else [host, f"https://{host}", f"http://{host}"]
        try:
            # oras's `load_configs` knows neither DOCKER_CONFIG nor logins that are stored under a URL.
            backend._auth_config = json.loads(path.read_bytes()) if path.exists() else {}
            known = any(map(backend._load_auth, names))
        except (OSError, ValueError, AttributeError, KeyError, TypeError):
            raise InputError(f"{path}: Docker's logins cannot be read. Run `docker login {host}` again") from None
        with suppress(AttributeError, ValueError):  # a challenge or a token that is not as the protocol has it
            self._authorisation = backend.authenticate_request(reply, {})[0] if known or not basic else {}
        reply.close()


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


def _complaint(reply: requests.Response) -> str:
    with reply, suppress(ValueError, LookupError, TypeError, RecursionError):
        return f" ({str(json.loads(next(reply.iter_content(10_000), b''))['errors'][0]['message'])[:200]})"
    return ""


def _root(error: BaseException) -> str:
    """The cause under the layers that requests and urllib3 put around it."""
    if isinstance(error, _PassingError):
        return str(error)
    while inner := error.__cause__ or error.__context__:
        error = inner
    return f"the connection failed: {getattr(error, 'strerror', None) or error}"
