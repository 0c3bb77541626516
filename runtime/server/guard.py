"""The guards decide who may ask, and how much they may send."""

import asyncio
import hmac
import ipaddress
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.requests import Request

from agentx.artifacts.errors import InputError
from agentx.runtime.server.errors import ApiError

MAX_BODY_BYTES = 4_000_000
_BODY_SECONDS = 60
_ORIGIN = re.compile(r"(([a-z][a-z0-9+.-]*)://(?:[a-z0-9._-]+|\[[0-9a-f:]+\])(?::[0-9]{1,5})?)/?")


class Guard:
    def __init__(self, api_key: str | None = None, origins: Sequence[str] = ()) -> None:
        """`origins` are those of the web pages that may call the server."""
        self._api_key = api_key
        self.origins = list(map(_origin, origins))

    def admit(self, request: Request) -> None:
        """Without a key, no other web page may get in: not from its own origin, nor by a name that it points here."""
        headers = request.headers
        if self._api_key is not None:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            given = [token * (scheme.lower() == "bearer"), headers.get("x-api-key", "")]
            wanted = self._api_key.strip().encode()
            if not any(hmac.compare_digest(each.strip().encode("latin-1"), wanted) for each in given):
                raise ApiError(401, "the API key is missing or wrong. Send it as a bearer token", "invalid_api_key")
        elif not _is_local(f"//{headers.get('host', 'localhost')}"):
            raise ApiError(403, "a request under another name than localhost's needs the server to have an API key")
        elif not all(each in self.origins or _is_local(each) for each in headers.getlist("origin")):
            raise ApiError(403, "a web page can call the server only if --allow-origin names it")


def _origin(text: str) -> str:
    """Returns an origin as a browser writes it."""
    if not (found := _ORIGIN.fullmatch(text.lower())):
        raise InputError(f'--allow-origin takes a scheme and a host, such as https://app.example, not "{text[:80]}"')
    return found[1].removesuffix({"http": ":80", "https": ":443"}.get(found[2], ""))


async def body_of(request: Request) -> bytes:
    too_large = ApiError(413, f"the body has more than {MAX_BODY_BYTES:,} bytes, which is the limit", "body_too_large")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise ApiError(408, f"the body did not arrive in {_BODY_SECONDS} s") from None
    return bytes(body)


def _is_local(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
