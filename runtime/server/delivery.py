"""These routes serve OpenAI's API, and deliver each completion."""

import asyncio
import time

from fastapi import APIRouter, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from agentx.artifacts.errors import AgentxError
from agentx.runtime.server.core.exchange import Reply
from agentx.runtime.server.core.queue import Job, Queue
from agentx.runtime.server.errors import DROPPED, ApiError
from agentx.runtime.server.guard import admit, body_of
from agentx.runtime.server.metrics import Metrics
from agentx.runtime.server.openai.requests import read_question
from agentx.runtime.server.openai.responses import (
    Completion,
    api_error,
    error_json,
    error_response,
    event,
    json_response,
)
from agentx.runtime.server.openai.schema import read_body

_STREAM = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]


def openai_routes(queue: Queue, metrics: Metrics, name: str, api_key: str | None) -> APIRouter:
    router = APIRouter()
    model = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "agentx"}

    @router.post("/v1/chat/completions")
    async def complete(request: Request) -> Response:
        try:
            admit(request, api_key)
            body = read_body(await body_of(request))
            bundle = queue.responder.planner.session.bundle
            job = queue.submit(read_question(body, bundle.manifest.prompt_format.instructions), bool(body.stream))
        except (ApiError, AgentxError, ClientDisconnect) as error:
            refusal = ApiError(DROPPED, "dropped") if isinstance(error, ClientDisconnect) else api_error(error)
            metrics.failed(refusal.status)
            return error_response(refusal)
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        return _Delivery(job, Completion(name, bundle.id[7:23], with_usage), bool(body.stream), metrics)

    @router.get("/v1/models")
    async def models(request: Request) -> Response:
        admit(request, api_key)
        return json_response({"object": "list", "data": [model]})

    @router.get("/v1/models/{wanted:path}")
    async def one_model(request: Request, wanted: str) -> Response:
        admit(request, api_key)
        if wanted != name:
            raise ApiError(404, f'the only model is "{name}"', "model_not_found", "model")
        return json_response(model)

    return router


class _Delivery(Response):
    """A delivery sends a job's reply. Nothing is sent before its first event, so an error still has its status."""

    def __init__(self, job: Job, completion: Completion, stream: bool, metrics: Metrics) -> None:
        super().__init__()
        self._job = job
        self._completion = completion
        self._stream = stream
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
        completion = self._completion
        got = await self._next()
        if isinstance(got, ApiError):
            return await error_response(got)(scope, receive, send)
        if isinstance(got, Reply) and not self._stream:
            return await json_response(completion.whole(got))(scope, receive, send)
        await send({"type": "http.response.start", "status": 200, "headers": _STREAM})
        data = completion.chunk({"role": "assistant", "content": None if isinstance(got, Reply) and got.calls else ""})
        while isinstance(got, str):
            await send(
                {"type": "http.response.body", "body": data + completion.chunk({"content": got}), "more_body": True}
            )
            data = b""
            got = await self._next()
        data += event(error_json(got)) if isinstance(got, ApiError) else b"".join(completion.ending(got))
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
