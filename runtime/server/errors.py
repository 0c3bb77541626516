"""Errors in OpenAI's shape."""

import logging

from agentx.artifacts.errors import InputError, NoRoomError, PlanError
from agentx.artifacts.records import Json

_log = logging.getLogger("agentx")
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error"}


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    @classmethod
    def of(cls, error: BaseException) -> "ApiError":
        if isinstance(error, ApiError):
            return error
        if isinstance(error, NoRoomError):
            return cls(400, str(error), "context_length_exceeded", "messages")
        if isinstance(error, PlanError):  # not 500, which clients try again in vain
            return cls(422, str(error), "no_valid_plan")
        if isinstance(error, InputError):
            return cls(400, str(error))
        _log.error("a request failed: %s: %s", type(error).__name__, error)
        return cls(500, "the server failed at this request. Its log says why")

    def to_json(self) -> dict[str, Json]:
        kind, message = _TYPES.get(self.status, "invalid_request_error"), str(self).encode(errors="replace").decode()
        return {"error": {"message": message, "type": kind, "param": self.param, "code": self.code}}
