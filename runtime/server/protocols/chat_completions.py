"""These types describe a request for a chat completion as it is sent. Keys that are not named here are ignored."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from agentx.artifacts.errors import InputError
from agentx.artifacts.json_text import decode_line, parse_json
from agentx.runtime.server.errors import ApiError

_Count = Annotated[int, Meta(ge=1)]
_Limit = int | float | Literal["inf", "Infinity"]  # of tokens. Clients write "no limit" as -1, 0 or "inf"
_Penalty = Annotated[float, Meta(ge=-2, le=2)]
_Stop = Annotated[str, Meta(max_length=200)]


class Part(Struct):
    type: str
    text: str = ""
    refusal: str = ""


class Called(Struct):
    name: str
    arguments: str | dict[str, Any] | None = None


class ToolCall(Struct):
    function: Called
    id: str | None = None


class Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Any = None  # text or a list of parts, except that a tool's result may be any value
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    # The protocol lacks these, but some clients send them with a tool's result.
    name: str | None = None
    tool_name: str | None = None
    is_error: Any = None
    status: Any = None


class Named(Struct):
    name: str


class Listed(Struct):
    function: Named


class Allowed(Struct):
    mode: Literal["auto", "required"]
    tools: list[Listed]


class OneTool(Struct, tag="function"):
    function: Named


class SomeTools(Struct, tag="allowed_tools"):
    allowed_tools: Allowed


class NamedSchema(Struct):
    schema: dict[str, Any] | None = None


class Format(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StreamOptions(Struct):
    include_usage: bool | None = None


class Body(Struct):
    messages: Annotated[list[Message], Meta(min_length=1, max_length=10_000)]
    tools: Annotated[list[dict[str, Any]], Meta(max_length=2000)] | None = None
    tool_choice: Literal["none", "auto", "required"] | OneTool | SomeTools | None = None
    parallel_tool_calls: bool | None = None
    response_format: Format | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: _Limit | None = None
    max_completion_tokens: _Limit | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    frequency_penalty: _Penalty | None = None
    presence_penalty: _Penalty | None = None
    logit_bias: dict[Annotated[int, Meta(ge=0, lt=2**31)], Annotated[float, Meta(ge=-100, le=100)]] | None = None
    seed: int | None = None
    stop: _Stop | Annotated[list[_Stop], Meta(max_length=16)] | None = None
    n: _Count | None = None
    logprobs: bool | None = None
    functions: list[Any] | None = None


def read_body(data: bytes) -> Body:
    try:
        text = data.decode("utf-8-sig")
        body = msgspec.convert(decode_line(text) or parse_json(text), Body, str_keys=True)
    except UnicodeDecodeError:
        raise ApiError(400, "the body is not UTF-8 text") from None
    except InputError as error:
        raise ApiError(400, f"the body cannot be read: {error}") from None
    except msgspec.ValidationError as error:
        place = re.search(r"at `\$\.(.*)`$", str(error)) or re.search(r"field `(.*)`$", str(error))
        raise ApiError(400, str(error).replace("`$.", "`")[:500], param=place[1] if place else None) from None
    unsupported = {
        "n": (body.n not in (None, 1), "a request gets one choice"),
        "logprobs": (body.logprobs, "log-probabilities are not given"),
        "functions": (body.functions, "send them as tools"),
    }
    for param, (given, cause) in unsupported.items():
        if given:
            raise ApiError(400, f"{param} is not supported: {cause}", "unsupported_parameter", param)
    return body
