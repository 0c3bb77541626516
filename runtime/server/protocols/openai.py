"""OpenAI's two protocols share the shape of errors and of models."""

from datetime import UTC, datetime

from agentx.artifacts.records import Json
from agentx.runtime.server.errors import ApiError
from agentx.runtime.server.protocols.adapter import Served

CALL_PREFIX = "call_"
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error"}


def error_json(error: ApiError) -> dict[str, Json]:
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error")
    return {"error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}}


def model(served: Served) -> dict[str, Json]:
    """Anthropic's clients ask the same route, so the model has their keys too."""
    created = datetime.fromtimestamp(served.since, UTC).isoformat()
    theirs = {"type": "model", "display_name": served.name, "created_at": created}
    return {"id": served.name, "object": "model", "created": served.since, "owned_by": "agentx"} | theirs


def models(served: Served) -> dict[str, Json]:
    pages = {"has_more": False, "first_id": served.name, "last_id": served.name}
    return {"object": "list", "data": [model(served)]} | pages
