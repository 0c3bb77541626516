"""This adapter speaks Anthropic's Messages."""

import secrets
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from agentx.artifacts.records import Call, Json, dump
from agentx.runtime.server.core.exchange import Question, Reply
from agentx.runtime.server.errors import ApiError
from agentx.runtime.server.protocols import adapter
from agentx.runtime.server.protocols.adapter import Exchange, Served, converted
from agentx.runtime.server.protocols.conversation import Called, Message, ToolCall, read_conversation, text_of

_CALL_PREFIX = "toolu_"
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
}


class _Said(Struct):
    role: Literal["system", "user", "assistant"]
    content: str | list[dict[str, Any]]


class _Use(Struct):
    id: str
    name: str
    input: dict[str, Any] | None = None


class _Result(Struct):
    tool_use_id: str
    content: Any = None
    is_error: bool | None = None


class _Choice(Struct):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class _Format(Struct):
    schema: dict[str, Any]


class _OutputConfig(Struct):
    format: _Format | None = None


class _Body(Struct):
    messages: Annotated[list[_Said], Meta(min_length=1, max_length=adapter.MAX_MESSAGES)]
    system: Any = None
    tools: adapter.Definitions | None = None
    tool_choice: _Choice | None = None
    output_config: _OutputConfig | None = None
    stream: bool | None = None
    max_tokens: int | None = None
    temperature: adapter.Temperature | None = None
    top_p: adapter.Probability | None = None
    stop_sequences: adapter.Stops | None = None


def read(data: bytes, served: Served) -> Exchange:
    body = adapter.read_body(data, _Body)
    messages = [Message("system", text_of(body.system, "system"))]
    for number, said in enumerate(body.messages):
        messages += _messages(said, f"messages[{number}].content")
    choice = body.tool_choice or _Choice()
    required = choice.type in ("any", "tool")
    names = {"tool": [choice.name], "none": []}.get(choice.type)
    wanted = body.output_config.format if body.output_config else None
    question = Question(
        conversation=read_conversation(messages, served.instructions, _CALL_PREFIX),
        tools=adapter.offered_tools(body.tools, names, required=required),
        required=required,
        single=choice.type == "tool",
        max_calls=1 if choice.disable_parallel_tool_use else None,
        schema=wanted.schema if wanted else None,
        sampling=adapter.sampling_of(body.temperature, body.top_p),
        stops=body.stop_sequences or [],
        max_tokens=adapter.token_limit(body.max_tokens),
    )
    return Exchange(question, _Writer(served), bool(body.stream))


def _messages(said: _Said, param: str) -> Iterator[Message]:
    """A message's results come before its text, which is then a new request."""
    parts: list[Json] = []
    calls: list[ToolCall] = []
    blocks: list[Json] = [{"type": "text", "text": said.content}] if isinstance(said.content, str) else said.content
    for number, block in enumerate(blocks):
        place = f"{param}[{number}]"
        match block.get("type"), said.role:
            case "tool_use", "assistant":
                use = converted(block, _Use, place)
                calls.append(ToolCall(Called(use.name, use.input), use.id))
            case "tool_result", "user":
                result = converted(block, _Result, place)
                text = text_of(result.content, f"{place}.content", is_result=True)
                yield Message("tool", text, tool_call_id=result.tool_use_id, is_error=result.is_error)
            case "thinking" | "redacted_thinking", _:
                pass
            case _:
                parts.append(block)
    if parts or calls:
        yield Message(said.role, text_of(parts, param), calls)


def error_json(error: ApiError) -> Json:
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": error.message}}


class _Writer:
    stream_type = adapter.EVENTS

    def __init__(self, served: Served) -> None:
        self._head = {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": served.name,
        }
        self._is_speaking = False

    def whole(self, reply: Reply) -> Json:
        text = [{"type": "text", "text": reply.words}] if reply.words else []
        content = [*text, *(_call(*each) for each in reply.calls)]
        return self._head | {"content": content, "usage": _usage(reply)} | _stop(reply) | adapter.own_keys(reply)

    def opening(self, first: str | Reply) -> bytes:
        return _event("message_start", message=self.whole(Reply()) | {"stop_reason": None})

    def text(self, text: str) -> bytes:
        delta = _event("content_block_delta", index=0, delta={"type": "text_delta", "text": text})
        if self._is_speaking:
            return delta
        self._is_speaking = True
        return _event("content_block_start", index=0, content_block={"type": "text", "text": ""}) + delta

    def ending(self, reply: Reply) -> bytes:
        data = self.text(reply.refusal) if reply.refusal else b""
        data += _event("content_block_stop", index=0) if self._is_speaking else b""
        for index, (identity, call) in enumerate(reply.calls, int(self._is_speaking)):
            delta = {"type": "input_json_delta", "partial_json": dump(call.arguments).decode()}
            data += _event("content_block_start", index=index, content_block=_call(identity, Call(call.name)))
            data += _event("content_block_delta", index=index, delta=delta) + _event("content_block_stop", index=index)
        data += _event("message_delta", delta=_stop(reply), usage=_usage(reply), **adapter.own_keys(reply))
        return data + _event("message_stop")

    def failure(self, error: ApiError) -> bytes:
        return adapter.event(error_json(error))


def _event(kind: str, **keys: Json) -> bytes:
    return adapter.event({"type": kind, **keys})


def _call(identity: str, call: Call) -> Json:
    return {"type": "tool_use", "id": _CALL_PREFIX + identity, "name": call.name, "input": call.arguments}


def _stop(reply: Reply) -> dict[str, Json]:
    ending = "max_tokens" if reply.unfinished else "refusal" if reply.refusal else "end_turn"
    return {"stop_reason": "tool_use" if reply.calls else ending, "stop_sequence": None}


def _usage(reply: Reply) -> Json:
    """Here, the input's tokens are those besides the cached ones."""
    return {
        "input_tokens": reply.prompt_tokens - reply.cached_tokens,
        "cache_read_input_tokens": reply.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": reply.output_tokens,
    }
