"""The web application joins the protocols' routes, the health check and the metrics to one queue."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException

from agentx.runtime.planner.planner import Planner
from agentx.runtime.server.core.queue import Queue
from agentx.runtime.server.core.responder import Responder
from agentx.runtime.server.core.watch import Reopen, follow_updates, lasting_fault
from agentx.runtime.server.errors import ApiError
from agentx.runtime.server.guard import admit
from agentx.runtime.server.metrics import Metrics
from agentx.runtime.server.openai.responses import error_response, json_response
from agentx.runtime.server.openai.routes import openai_routes


def make_app(
    planner: Planner,
    name: str,
    api_key: str | None,
    waiting: int,
    reopen: Reopen | None = None,
    min_confidence: float = 0.0,
) -> FastAPI:
    """`name` is the model's, though a request may give any. With `reopen`, the server follows its folder's updates."""
    queue = Queue(Responder(planner, min_confidence), waiting)
    metrics = Metrics(queue, lambda: len(queue.responder.planner.toolsets.cached))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        following = asyncio.create_task(follow_updates(queue, reopen)) if reopen else None
        yield
        if following:
            following.cancel()
        queue.close()

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.include_router(openai_routes(queue, metrics, name, api_key))

    @app.exception_handler(ApiError)
    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: ApiError | HTTPException) -> Response:
        return error_response(error if isinstance(error, ApiError) else ApiError(error.status_code, error.detail))

    @app.get("/health")
    async def health() -> Response:
        if cause := await lasting_fault(queue):
            return json_response({"status": "unavailable", "cause": cause}, 503)
        return json_response({"status": "ok"})

    @app.get("/metrics")
    async def scrape(request: Request) -> Response:
        admit(request, api_key)
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return app
