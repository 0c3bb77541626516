"""The web application joins the protocols' routes, the health check and the metrics to one queue."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from agentx.artifacts.errors import AgentxError
from agentx.artifacts.records import Json
from agentx.runtime.planner.planner import Planner
from agentx.runtime.server.core.policy import ServerPolicy
from agentx.runtime.server.core.queue import Queue
from agentx.runtime.server.core.responder import Responder
from agentx.runtime.server.core.watch import Reopen, follow_updates, lasting_fault
from agentx.runtime.server.delivery import Delivery, json_response
from agentx.runtime.server.errors import DROPPED, ApiError, api_error
from agentx.runtime.server.guard import Guard, body_of
from agentx.runtime.server.metrics import Metrics
from agentx.runtime.server.protocols import anthropic, chat_completions, ollama, openai, responses
from agentx.runtime.server.protocols.adapter import ErrorShape, Read, Served
from agentx.runtime.server.protocols.response_store import ResponseStore

_Endpoint = Callable[[Request], Awaitable[Response]]


def make_app(
    planner: Planner, name: str, guard: Guard, waiting: int, policy: ServerPolicy, reopen: Reopen | None = None
) -> Starlette:
    """`name` is the model's, though a request may give any. With `reopen`, the server follows its folder's updates."""
    queue = Queue(Responder(planner, policy), waiting)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        following = asyncio.create_task(follow_updates(queue, reopen)) if reopen else None
        yield
        if following:
            following.cancel()
        queue.close()

    routes = _Endpoints(queue, name, guard).routes()
    known = ", ".join(f"{min(route.methods or ())} {route.path_format}" for route in routes)

    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            cause = f"there is no route {request.method} {request.url.path[:80]}. There are: {known}"
            error = ApiError(error.status_code, cause)
        assert isinstance(error, ApiError)
        return json_response(_error_shape(request)(error), error.status)

    app = Starlette(routes=routes, exception_handlers={ApiError: refuse, HTTPException: refuse}, lifespan=lifespan)
    if guard.origins:
        app.add_middleware(CORSMiddleware, guard.origins, ["GET", "POST"], ["*"], allow_private_network=True)
    return app


def _error_shape(request: Request) -> ErrorShape:
    if request.url.path.startswith("/api/"):
        return ollama.error_json
    is_anthropics = request.url.path.startswith("/v1/messages") or "anthropic-version" in request.headers
    return anthropic.error_json if is_anthropics else openai.error_json


class _Endpoints:
    def __init__(self, queue: Queue, name: str, guard: Guard) -> None:
        self._queue = queue
        self._name = name
        self._guard = guard
        self._since = int(time.time())
        self._metrics = Metrics(queue, lambda: len(queue.responder.planner.toolsets.cached))

    def routes(self) -> list[Route]:
        posted = {
            "/v1/chat/completions": self._answering(chat_completions.read),
            "/v1/responses": self._answering(partial(responses.read, store=ResponseStore())),
            "/v1/messages": self._answering(anthropic.read),
            "/api/chat": self._answering(ollama.read),
            "/api/show": self._describing(ollama.show),
        }
        fetched = {
            "/api/tags": self._describing(ollama.tags),
            "/api/version": self._describing(ollama.version),
            "/v1/models": self._describing(openai.models),
            "/v1/models/{name:path}": self._model,
            "/health": self._health,
            "/metrics": self._scrape,
        }
        tables = {"POST": posted, "GET": fetched}
        return [Route(*each, methods=[method]) for method, table in tables.items() for each in table.items()]

    @property
    def _served(self) -> Served:
        return Served(self._name, self._queue.responder.planner.session.bundle, self._since)

    def _answering(self, read: Read) -> _Endpoint:
        async def answer(request: Request) -> Response:
            try:
                self._guard.admit(request)
                exchange = read(await body_of(request), self._served)
                job = self._queue.submit(exchange.question, exchange.stream)
            except (ApiError, AgentxError, ClientDisconnect) as error:
                refusal = ApiError(DROPPED, "dropped") if isinstance(error, ClientDisconnect) else api_error(error)
                self._metrics.failed(refusal.status)
                raise refusal from None
            return Delivery(job, exchange, _error_shape(request), self._metrics)

        return answer

    def _describing(self, describe: Callable[[Served], Json]) -> _Endpoint:
        async def answer(request: Request) -> Response:
            self._guard.admit(request)
            return json_response(describe(self._served))

        return answer

    async def _model(self, request: Request) -> Response:
        self._guard.admit(request)
        if request.path_params["name"] != self._name:
            raise ApiError(404, f'the only model is "{self._name}"', "model_not_found", "model")
        return json_response(openai.model(self._served))

    async def _health(self, _: Request) -> Response:
        if cause := await lasting_fault(self._queue):
            return json_response({"status": "unavailable", "cause": cause}, 503)
        return json_response({"status": "ok"})

    async def _scrape(self, request: Request) -> Response:
        self._guard.admit(request)
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
