"""This opens the socket, and runs uvicorn on it."""

import ipaddress
import socket
from contextlib import suppress

import uvicorn
from starlette.applications import Starlette

from agentx.artifacts.errors import InputError

_MAX_CONNECTIONS = 512
_SHUTDOWN_SECONDS = 30


def listen(host: str, port: int, api_key: str | None) -> socket.socket:
    """Binds the port before the model loads, so that a port in use is reported at once."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        raise InputError(f'--host: "{host}" is no address of this machine') from None
    if not (api_key or "").strip() and (api_key is not None or not ipaddress.ip_address(address[0]).is_loopback):
        cause = "the API key is empty" if api_key is not None else f"other machines can reach {host}, so it needs a key"
        raise InputError(f"{cause}. Set AGENTX_API_KEY, or pass --api-key")
    listener = socket.socket(family, kind, protocol)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(_MAX_CONNECTIONS)
    except OSError as error:
        listener.close()
        raise InputError(
            f"cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or --host"
        ) from None
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def run_server(app: Starlette, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        server_header=False,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    with suppress(KeyboardInterrupt):  # uvicorn raises it again once it has shut down
        uvicorn.Server(config).run([listener])
