"""An HTTP request can end in this error. Each protocol gives it its own shape."""

import logging

from agentx.artifacts.errors import InputError, NoRoomError, PlanError
from agentx.runtime.server.core.exchange import InvalidSchemaError, InvalidToolsError
from agentx.runtime.server.core.queue import QueueFullError

_log = logging.getLogger("agentx")
DROPPED = 499  # the status of a request whose client has left
# Each kind of error has a status, a code and a parameter. The first that fits counts.
_ERRORS: dict[type[Exception], tuple[int, str | None, str | None]] = {
    NoRoomError: (400, "context_length_exceeded", "messages"),
    PlanError: (422, "no_valid_plan", None),  # not 500, which clients try again in vain
    QueueFullError: (429, "queue_full", None),
    InvalidToolsError: (400, None, "tools"),
    InvalidSchemaError: (400, None, "response_format"),
    InputError: (400, None, None),
}


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.message = message.encode(errors="replace").decode()
        self.status = status
        self.code = code
        self.param = param


def api_error(error: BaseException) -> ApiError:
    if isinstance(error, ApiError):
        return error
    for kind, (status, code, param) in _ERRORS.items():
        if isinstance(error, kind):
            return ApiError(status, f"{param}: {error}" if kind is InvalidSchemaError else str(error), code, param)
    _log.error("a request failed: %s: %s", type(error).__name__, error)
    return ApiError(500, "the server failed at this request. Its log says why")
