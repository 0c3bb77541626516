"""This writes replies as OpenAI's completions, whole or in chunks, and errors in OpenAI's shape."""

import json
import logging
import secrets
import time
from collections.abc import Iterator

import msgspec
from fastapi import Response

from agentx.artifacts.errors import InputError, NoRoomError, PlanError
from agentx.artifacts.records import Call, Json
from agentx.runtime.server.core.exchange import InvalidSchemaError, InvalidToolsError, Reply
from agentx.runtime.server.core.queue import QueueFullError
from agentx.runtime.server.errors import ApiError

_log = logging.getLogger("agentx")
CALL_PREFIX = "call_"
_DONE = b"data: [DONE]\n\n"
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
# Each kind of error has a status, a code and a parameter. The first that fits counts.
_ERRORS: dict[type[Exception], tuple[int, str | None, str | None]] = {
    NoRoomError: (400, "context_length_exceeded", "messages"),
    PlanError: (422, "no_valid_plan", None),  # not 500, which clients try again in vain
    QueueFullError: (429, "queue_full", None),
    InvalidToolsError: (400, None, "tools"),
    InvalidSchemaError: (400, None, "response_format"),
    InputError: (400, None, None),
}


class Completion:
    def __init__(self, model: str, fingerprint: str, with_usage: bool) -> None:
        """`with_usage` says that a stream ends with a chunk of it."""
        identity = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time())}
        self._head = identity | {"model": model, "system_fingerprint": fingerprint}
        self._with_usage = with_usage

    def whole(self, reply: Reply) -> dict[str, Json]:
        calls = {"tool_calls": [_call(*each) for each in reply.calls]} if reply.calls else {}
        message = {
            "role": "assistant",
            "content": reply.text or (None if calls or reply.refusal else ""),
            "refusal": reply.refusal,
            **calls,
        }
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _reason(reply)}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": _usage(reply)} | _plan(reply)

    def chunk(self, delta: dict[str, Json], reason: str | None = None, **extras: Json) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
        return self._event({"choices": [choice]} | ({"usage": None} if self._with_usage else {}) | extras)

    def ending(self, reply: Reply) -> Iterator[bytes]:
        """A call goes out whole, since it is checked first."""
        for index, each in enumerate(reply.calls):
            yield self.chunk({"tool_calls": [{"index": index, **_call(*each)}]})
        if reply.refusal:
            yield self.chunk({"refusal": reply.refusal})
        yield self.chunk({}, _reason(reply), **_plan(reply))
        if self._with_usage:
            yield self._event({"choices": [], "usage": _usage(reply)} | _plan(reply))
        yield _DONE

    def _event(self, part: dict[str, Json]) -> bytes:
        return event(self._head | {"object": "chat.completion.chunk"} | part)


def api_error(error: BaseException) -> ApiError:
    if isinstance(error, ApiError):
        return error
    for kind, (status, code, param) in _ERRORS.items():
        if isinstance(error, kind):
            return ApiError(status, f"{param}: {error}" if kind is InvalidSchemaError else str(error), code, param)
    _log.error("a request failed: %s: %s", type(error).__name__, error)
    return ApiError(500, "the server failed at this request. Its log says why")


def error_json(error: ApiError) -> dict[str, Json]:
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error")
    message = str(error).encode(errors="replace").decode()
    return {"error": {"message": message, "type": kind, "param": error.param, "code": error.code}}


def error_response(error: ApiError) -> Response:
    return json_response(error_json(error), error.status)


def json_response(value: Json, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, _HEADERS.get(status), "application/json")


def event(value: Json) -> bytes:
    """Writes a server-sent event. It is in ASCII, since some clients also end a line at Unicode's separators."""
    return b"data: " + json.dumps(value, separators=(",", ":")).encode() + b"\n\n"


def _call(identity: str, call: Call) -> dict[str, Json]:
    function = {"name": call.name, "arguments": msgspec.json.encode(call.arguments).decode()}
    return {"id": CALL_PREFIX + identity, "type": "function", "function": function}


def _reason(reply: Reply) -> str:
    return "tool_calls" if reply.calls else "length" if reply.unfinished else "stop"


def _plan(reply: Reply) -> dict[str, Json]:
    """These keys are agentx's own. They stand outside the message, which clients send back."""
    confidence = {} if reply.confidence is None else {"confidence": round(reply.confidence, 4)}
    return confidence | ({"missing": reply.missing.to_json()} if reply.missing else {})


def _usage(reply: Reply) -> dict[str, Json]:
    return {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.prompt_tokens + reply.output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
