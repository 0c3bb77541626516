"""A delivery sends a job's reply to its client, and cancels the job if the client leaves."""

import asyncio
import time

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agentx.artifacts.records import Json
from agentx.runtime.server.core.exchange import Reply
from agentx.runtime.server.core.queue import Job
from agentx.runtime.server.errors import DROPPED, ApiError, api_error
from agentx.runtime.server.metrics import Metrics
from agentx.runtime.server.protocols.adapter import ErrorShape, Exchange

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


def json_response(value: Json, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, _HEADERS.get(status), "application/json")


class Delivery(Response):
    """Nothing is sent before the job's first event, so an error still has its status."""

    def __init__(self, job: Job, exchange: Exchange, error_json: ErrorShape, metrics: Metrics) -> None:
        super().__init__()
        self._job = job
        self._exchange = exchange
        self._error_json = error_json
        self._metrics = metrics
        self._began = time.perf_counter()
        self._counted = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending = asyncio.create_task(self._deliver(scope, receive, send))
        leaving = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._job.cancel()
            sending.cancel()
            leaving.cancel()
            if not self._counted:
                self._metrics.failed(DROPPED)

    async def _deliver(self, scope: Scope, receive: Receive, send: Send) -> None:
        writer = self._exchange.writer
        got = await self._next()
        if isinstance(got, ApiError):
            return await json_response(self._error_json(got), got.status)(scope, receive, send)
        if isinstance(got, Reply) and not self._exchange.stream:
            return await json_response(writer.whole(got))(scope, receive, send)
        headers = [(b"content-type", writer.stream_type.encode()), (b"cache-control", b"no-cache")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        data = writer.opening(got)
        while isinstance(got, str):
            await send({"type": "http.response.body", "body": data + writer.text(got), "more_body": True})
            data = b""
            got = await self._next()
        data += writer.failure(got) if isinstance(got, ApiError) else writer.ending(got)
        return await send({"type": "http.response.body", "body": data})

    async def _next(self) -> str | Reply | ApiError:
        got = await self._job.events.get()
        if isinstance(got, Reply):
            self._metrics.replied(got, time.perf_counter() - self._began)
        elif isinstance(got, BaseException):
            got = api_error(got)
            self._metrics.failed(got.status)
        self._counted = not isinstance(got, str)
        return got
