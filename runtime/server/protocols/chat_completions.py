"""This adapter speaks OpenAI's Chat Completions."""

import secrets
import time
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from agentx.artifacts.records import Call, Json, Schema, dump
from agentx.runtime.server.core.exchange import Question, Reply
from agentx.runtime.server.errors import ApiError
from agentx.runtime.server.protocols import adapter
from agentx.runtime.server.protocols.adapter import Exchange, Served, event, own_keys
from agentx.runtime.server.protocols.conversation import Message, read_conversation
from agentx.runtime.server.protocols.openai import CALL_PREFIX, error_json

_Limit = int | float | Literal["inf", "Infinity"]
_DONE = b"data: [DONE]\n\n"


class _Named(Struct):
    name: str


class _Listed(Struct):
    function: _Named


class _Allowed(Struct):
    mode: Literal["auto", "required"]
    tools: list[_Listed]


class _OneTool(Struct, tag="function"):
    function: _Named


class _SomeTools(Struct, tag="allowed_tools"):
    allowed_tools: _Allowed


class _NamedSchema(Struct):
    schema: dict[str, Any] | None = None


class _Format(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _NamedSchema | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _Body(Struct):
    messages: Annotated[list[Message], Meta(min_length=1, max_length=adapter.MAX_MESSAGES)]
    tools: adapter.Definitions | None = None
    tool_choice: Literal["none", "auto", "required"] | _OneTool | _SomeTools | None = None
    parallel_tool_calls: bool | None = None
    response_format: _Format | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    max_tokens: _Limit | None = None
    max_completion_tokens: _Limit | None = None
    temperature: adapter.Temperature | None = None
    top_p: adapter.Probability | None = None
    frequency_penalty: adapter.Penalty | None = None
    presence_penalty: adapter.Penalty | None = None
    logit_bias: dict[Annotated[int, Meta(ge=0, lt=2**31)], Annotated[float, Meta(ge=-100, le=100)]] | None = None
    seed: int | None = None
    stop: adapter.Stop | adapter.Stops | None = None
    n: Annotated[int, Meta(ge=1)] | None = None
    logprobs: bool | None = None
    functions: list[Any] | None = None


def read(data: bytes, served: Served) -> Exchange:
    body = adapter.read_body(data, _Body)
    adapter.refuse_unsupported(
        n=(body.n not in (None, 1), "a request gets one choice"),
        logprobs=(body.logprobs, "log-probabilities are not given"),
        functions=(body.functions, "send them as tools"),
    )
    conversation = read_conversation(body.messages, served.instructions, CALL_PREFIX)
    names, required = _choice(body)
    question = Question(
        conversation=conversation,
        tools=adapter.offered_tools(body.tools, names, required=required),
        required=required,
        single=isinstance(body.tool_choice, _OneTool),
        max_calls=1 if body.parallel_tool_calls is False else None,
        schema=_schema(body.response_format),
        sampling=adapter.sampling_of(
            body.temperature, body.top_p, body.seed, body.frequency_penalty, body.presence_penalty, body.logit_bias
        ),
        stops=[body.stop] if isinstance(body.stop, str) else body.stop or [],
        max_tokens=adapter.token_limit(body.max_completion_tokens, body.max_tokens),
    )
    with_usage = bool(body.stream_options and body.stream_options.include_usage)
    return Exchange(question, _Writer(served, with_usage=with_usage), bool(body.stream))


def _choice(body: _Body) -> tuple[list[str] | None, bool]:
    """Returns the names of the tools that may be called, unless all may, and whether one must be."""
    match body.tool_choice:
        case _OneTool(function=function):
            return [function.name], True
        case _SomeTools(allowed_tools=allowed):
            return [each.function.name for each in allowed.tools], allowed.mode == "required"
        case choice:
            return [] if choice == "none" else None, choice == "required"


def _schema(wanted: _Format | None) -> Schema | None:
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_schema" and wanted.json_schema is None:
        raise ApiError(400, "response_format of this type needs json_schema", param="response_format")
    given = wanted.json_schema.schema if wanted.type == "json_schema" and wanted.json_schema else None
    return given or {"type": "object"}


class _Writer:
    stream_type = adapter.EVENTS

    def __init__(self, served: Served, *, with_usage: bool) -> None:
        """`with_usage` says that a stream ends with a chunk of it."""
        identity = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time())}
        self._head = identity | {"model": served.name, "system_fingerprint": served.bundle.id[7:23]}
        self._with_usage = with_usage

    def whole(self, reply: Reply) -> Json:
        calls = {"tool_calls": [_call(*each) for each in reply.calls]} if reply.calls else {}
        message = {
            "role": "assistant",
            "content": reply.text or (None if calls or reply.refusal else ""),
            "refusal": reply.refusal,
            **calls,
        }
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _reason(reply)}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": _usage(reply)} | own_keys(reply)

    def opening(self, first: str | Reply) -> bytes:
        return self._chunk({"role": "assistant", "content": None if isinstance(first, Reply) and first.calls else ""})

    def text(self, text: str) -> bytes:
        return self._chunk({"content": text})

    def ending(self, reply: Reply) -> bytes:
        chunks = [self._chunk({"tool_calls": [{"index": at, **_call(*each)}]}) for at, each in enumerate(reply.calls)]
        if reply.refusal:
            chunks.append(self._chunk({"refusal": reply.refusal}))
        chunks.append(self._chunk({}, _reason(reply), **own_keys(reply)))
        if self._with_usage:
            chunks.append(self._event({"choices": [], "usage": _usage(reply)} | own_keys(reply)))
        return b"".join(chunks) + _DONE

    def failure(self, error: ApiError) -> bytes:
        return event(error_json(error))

    def _chunk(self, delta: dict[str, Json], reason: str | None = None, **extras: Json) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
        return self._event({"choices": [choice]} | ({"usage": None} if self._with_usage else {}) | extras)

    def _event(self, part: dict[str, Json]) -> bytes:
        return event(self._head | {"object": "chat.completion.chunk"} | part)


def _call(identity: str, call: Call) -> dict[str, Json]:
    function = {"name": call.name, "arguments": dump(call.arguments).decode()}
    return {"id": CALL_PREFIX + identity, "type": "function", "function": function}


def _reason(reply: Reply) -> str:
    return "tool_calls" if reply.calls else "length" if reply.unfinished else "stop"


def _usage(reply: Reply) -> dict[str, Json]:
    return {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.prompt_tokens + reply.output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
