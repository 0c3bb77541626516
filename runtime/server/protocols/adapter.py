"""An adapter joins one protocol to the core. These are its shape, and the parts that all adapters use."""

import json
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, TypeVar

import msgspec
from msgspec import Meta

from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import InputError
from agentx.artifacts.json_text import decode_line, parse_json
from agentx.artifacts.records import Json, Tool
from agentx.artifacts.schemas.definitions import read_definition
from agentx.runtime.decoding.sampler import SamplingParams
from agentx.runtime.planner.memo import Memo
from agentx.runtime.server.core.exchange import Question, Reply
from agentx.runtime.server.errors import ApiError

EVENTS = "text/event-stream"
MAX_MESSAGES = 10_000
Definitions = Annotated[list[dict[str, Any]], Meta(max_length=2000)]
Temperature = Annotated[float, Meta(ge=0, le=2)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]
Stop = Annotated[str, Meta(max_length=200)]
Stops = Annotated[list[Stop], Meta(max_length=16)]

_Value = TypeVar("_Value")
_read_tools = Memo[dict[str, Tool]](32)  # since a client sends the same ones with every request


class Writer(Protocol):
    """A writer gives one reply its protocol's form: whole, or as a stream of an opening, texts and an ending."""

    stream_type: str

    def whole(self, reply: Reply) -> Json: ...

    def opening(self, first: str | Reply) -> bytes: ...

    def text(self, text: str) -> bytes: ...

    def ending(self, reply: Reply) -> bytes:
        """Writes all but the text. A call goes out whole, since it is checked first."""

    def failure(self, error: ApiError) -> bytes:
        """Ends a stream that has begun."""


@dataclass(frozen=True)
class Exchange:
    question: Question
    writer: Writer
    stream: bool


@dataclass(frozen=True)
class Served:
    """This is what an adapter knows of the model."""

    name: str
    bundle: Bundle
    since: int  # the server's start, in seconds since 1970

    @property
    def instructions(self) -> str:
        return self.bundle.manifest.prompt_format.instructions


Read = Callable[[bytes, Served], Exchange]
ErrorShape = Callable[[ApiError], Json]


def read_body(data: bytes, kind: type[_Value]) -> _Value:
    """Keys that the type does not name are ignored."""
    try:
        text = data.decode("utf-8-sig")
        return converted(decode_line(text) or parse_json(text), kind)
    except UnicodeDecodeError:
        raise ApiError(400, "the body is not UTF-8 text") from None
    except InputError as error:
        raise ApiError(400, f"the body cannot be read: {error}") from None


def converted(value: Json, kind: type[_Value], param: str | None = None) -> _Value:
    """Checks a body, or its part `param`, against a type."""
    try:
        return msgspec.convert(value, kind, str_keys=True)
    except msgspec.ValidationError as error:
        place = re.search(r"at `\$\.(.*)`$", str(error)) or re.search(r"field `(.*)`$", str(error))
        message = f"{param}: " * bool(param) + str(error).replace("`$.", "`")
        raise ApiError(400, message[:500], param=param or (place[1] if place else None)) from None


def refuse_unsupported(**params: tuple[object, str]) -> None:
    """Each parameter comes with whether it is given, and why it cannot be."""
    for param, (given, cause) in params.items():
        if given:
            raise ApiError(400, f"{param} is not supported: {cause}", "unsupported_parameter", param)


def offered_tools(definitions: Sequence[Json] | None, names: Sequence[str] | None, *, required: bool) -> list[Tool]:
    """Returns the tools with these names, or all. `required` says that the reply must call one."""
    tools = _read_tools.get(definitions, lambda: _tools_by_name(definitions or ()))
    names = list(tools) if names is None else names
    if unknown := [name for name in names if name not in tools]:
        raise ApiError(400, f'tool_choice names "{unknown[0][:80]}", which tools lacks', param="tool_choice")
    if required and not names:
        raise ApiError(400, "tool_choice asks for a call, and there are no tools", param="tool_choice")
    return [tools[name] for name in dict.fromkeys(names)]


def _tools_by_name(definitions: Sequence[Json]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for number, offered in enumerate(definitions):
        try:
            kinds = (None, "function", "custom") if "input_schema" in offered else (None, "function")
            if offered.get("type") not in kinds or (tool := read_definition(offered)) is None:
                raise InputError("a tool must be a function with a schema, which the client runs")
            if tool != tools.setdefault(tool.name, tool):
                raise InputError(f'two tools have the name "{tool.name}"')
        except InputError as error:
            raise ApiError(400, f"tools[{number}]: {error}", param=f"tools[{number}]") from None
    return tools


def sampling_of(
    temperature: float | None,
    top_p: float | None,
    seed: int | None = None,
    frequency_penalty: float | None = None,
    presence_penalty: float | None = None,
    logit_bias: dict[int, float] | None = None,
) -> SamplingParams | None:
    """Without a temperature, decoding is greedy."""
    if not (temperature or frequency_penalty or presence_penalty or logit_bias):
        return None
    return SamplingParams(
        seed=secrets.randbits(63) if seed is None else seed,
        temperature=temperature or 0.0,
        top_p=1.0 if top_p is None else top_p,
        frequency_penalty=frequency_penalty or 0.0,
        presence_penalty=presence_penalty or 0.0,
        logit_bias=logit_bias or {},
    )


def token_limit(*limits: object) -> int | None:
    """Returns the first that is one. Clients write "no limit" as -1, 0 or "inf"."""
    return next((int(each) for each in limits if isinstance(each, int | float) and each >= 1), None)


def own_keys(reply: Reply) -> dict[str, Json]:
    """These keys are agentx's own. They stand outside the message, which clients send back."""
    confidence = {} if reply.confidence is None else {"confidence": round(reply.confidence, 4)}
    missing = {"missing": reply.missing.to_json()} if reply.missing else {}
    return confidence | missing | ({"generated_by": reply.generated_by} if reply.generated_by else {})


def line(value: Json) -> bytes:
    """Writes a line of JSON. It is in ASCII, since some clients also end a line at Unicode's separators."""
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def event(value: Json) -> bytes:
    """Writes a server-sent event, which is named by the value's type if that has one."""
    name = f"event: {value['type']}\n".encode() if "type" in value else b""
    return name + b"data: " + line(value) + b"\n"
