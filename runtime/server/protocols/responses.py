"""This adapter speaks OpenAI's Responses."""

import secrets
import time
from collections.abc import Iterator
from itertools import count
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, to_builtins

from agentx.artifacts.records import Call, Json, dump
from agentx.runtime.server.core.exchange import Question, Reply
from agentx.runtime.server.errors import ApiError
from agentx.runtime.server.protocols import adapter
from agentx.runtime.server.protocols.adapter import Exchange, Served, converted
from agentx.runtime.server.protocols.conversation import Called, Message, ToolCall, read_conversation, text_of
from agentx.runtime.server.protocols.openai import CALL_PREFIX, error_json
from agentx.runtime.server.protocols.response_store import ResponseStore

_ECHOED = ("instructions", "previous_response_id", "temperature", "top_p", "max_output_tokens", "metadata")


class _Said(Struct):
    role: Literal["system", "developer", "user", "assistant"]
    content: Any


class _Call(Struct):
    call_id: str
    name: str
    arguments: str | dict[str, Any] | None = None


class _Output(Struct):
    call_id: str
    output: Any = None


class _OneTool(Struct, tag="function"):
    name: str


class _SomeTools(Struct, tag="allowed_tools"):
    mode: Literal["auto", "required"]
    tools: list[_OneTool]


class _Format(Struct):
    type: Literal["text", "json_object", "json_schema"] = "text"
    schema: dict[str, Any] | None = None


class _Text(Struct):
    format: _Format | None = None


class _Body(Struct):
    input: str | Annotated[list[dict[str, Any]], Meta(max_length=adapter.MAX_MESSAGES)]
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    tools: adapter.Definitions | None = None
    tool_choice: Literal["none", "auto", "required"] | _OneTool | _SomeTools | None = None
    parallel_tool_calls: bool | None = None
    text: _Text | None = None
    stream: bool | None = None
    max_output_tokens: int | None = None
    temperature: adapter.Temperature | None = None
    top_p: adapter.Probability | None = None
    metadata: dict[str, Any] | None = None
    conversation: Any = None
    prompt: Any = None
    background: bool | None = None


def read(data: bytes, served: Served, store: ResponseStore) -> Exchange:
    body = adapter.read_body(data, _Body)
    adapter.refuse_unsupported(
        conversation=(body.conversation, "use previous_response_id"),
        prompt=(body.prompt, "send its text as instructions"),
        background=(body.background, "a request is answered at once"),
    )
    messages = _messages(body, store.messages(body.previous_response_id) if body.previous_response_id else [])
    # As with OpenAI, a later response does not inherit the instructions.
    instructed = [Message("system", body.instructions), *messages]
    names, required = _choice(body)
    wanted = (body.text and body.text.format) or _Format()
    question = Question(
        conversation=read_conversation(instructed, served.instructions, CALL_PREFIX, "input"),
        tools=adapter.offered_tools(body.tools, names, required=required),
        required=required,
        single=isinstance(body.tool_choice, _OneTool),
        max_calls=1 if body.parallel_tool_calls is False else None,
        schema=None if wanted.type == "text" else wanted.schema or {"type": "object"},
        sampling=adapter.sampling_of(body.temperature, body.top_p),
        max_tokens=adapter.token_limit(body.max_output_tokens),
    )
    return Exchange(question, _Writer(body, served, messages, store), bool(body.stream))


def _messages(body: _Body, earlier: list[Message]) -> list[Message]:
    messages = list(earlier)
    items = [{"role": "user", "content": body.input}] if isinstance(body.input, str) else body.input
    for number, item in enumerate(items):
        param = f"input[{number}]"
        match item.get("type") or "message":
            case "message":
                said = converted(item, _Said, param)
                messages.append(Message(said.role, text_of(said.content, f"{param}.content")))
            case "function_call":
                call = converted(item, _Call, param)
                if not (messages and messages[-1].tool_calls):  # calls in a row are those of one reply
                    messages.append(Message("assistant"))
                made = ToolCall(Called(call.name, call.arguments), call.call_id)
                messages[-1].tool_calls = [*(messages[-1].tool_calls or ()), made]
            case "function_call_output":
                output = converted(item, _Output, param)
                result = text_of(output.output, f"{param}.output", is_result=True)
                messages.append(Message("tool", result, tool_call_id=output.call_id))
            case "reasoning":
                pass
            case other:
                cause = f'only messages, calls and their outputs are read, not "{str(other)[:40]}"'
                raise ApiError(400, f"{param}: {cause}", param=param)
    if len(messages) > adapter.MAX_MESSAGES:
        raise ApiError(400, f"the conversation has over {adapter.MAX_MESSAGES:,} messages", param="input")
    return messages


def _choice(body: _Body) -> tuple[list[str] | None, bool]:
    """Returns the names of the tools that may be called, unless all may, and whether one must be."""
    match body.tool_choice:
        case _OneTool(name=name):
            return [name], True
        case _SomeTools(mode=mode, tools=tools):
            return [each.name for each in tools], mode == "required"
        case choice:
            return [] if choice == "none" else None, choice == "required"


class _Writer:
    stream_type = adapter.EVENTS

    def __init__(self, body: _Body, served: Served, messages: list[Message], store: ResponseStore) -> None:
        self._store = None if body.store is False else store
        self._messages = messages
        self._id = f"resp_{secrets.token_hex(16)}"
        self._message = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
        self._head: dict[str, Json] = {key: getattr(body, key) for key in _ECHOED} | {
            "id": self._id,
            "object": "response",
            "created_at": int(time.time()),
            "model": served.name,
            "status": "in_progress",
            "output": [],
            "error": None,
            "incomplete_details": None,
            "tools": body.tools or [],
            "tool_choice": to_builtins(body.tool_choice or "auto"),
            "parallel_tool_calls": body.parallel_tool_calls is not False,
        }
        self._numbers = count()
        self._is_speaking = False

    def whole(self, reply: Reply) -> Json:
        if self._store:
            calls = [ToolCall(Called(call.name, call.arguments), CALL_PREFIX + key) for key, call in reply.calls]
            self._store.keep(self._id, [*self._messages, Message("assistant", reply.words, calls)])
        status = "incomplete" if reply.unfinished and not reply.calls else "completed"
        has_message = self._is_speaking or reply.words or not reply.calls
        message = [self._message | {"status": status, "content": [_part(reply)]}] if has_message else []
        return (
            self._head
            | {"status": status, "output": [*message, *(_call(*each) for each in reply.calls)], "usage": _usage(reply)}
            | {"incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None}
            | adapter.own_keys(reply)
        )

    def opening(self, first: str | Reply) -> bytes:
        return self._event("created", response=self._head) + self._event("in_progress", response=self._head)

    def text(self, text: str) -> bytes:
        return self._begin(_part(Reply())) + self._of_part("output_text.delta", delta=text, logprobs=[])

    def ending(self, reply: Reply) -> bytes:
        response = self.whole(reply)
        items = [data for index, item in enumerate(response["output"]) for data in self._item_events(index, item)]
        return b"".join([*items, self._event(response["status"], response=response)])

    def failure(self, error: ApiError) -> bytes:
        """OpenAI's client raises for an event that has the key `error`."""
        details = error_json(error)["error"]
        return adapter.event(details | {"type": "error", "sequence_number": next(self._numbers), "error": details})

    def _item_events(self, index: int, item: dict[str, Json]) -> Iterator[bytes]:
        if item["type"] == "function_call":
            place = {"item_id": item["id"], "output_index": index}
            begun = item | {"status": "in_progress", "arguments": ""}
            yield self._event("output_item.added", output_index=index, item=begun)
            yield self._event("function_call_arguments.delta", delta=item["arguments"], **place)
            yield self._event("function_call_arguments.done", name=item["name"], arguments=item["arguments"], **place)
        else:
            [part] = item["content"]
            if part["type"] == "refusal":
                yield self._begin(part | {"refusal": ""})
                yield self._of_part("refusal.delta", delta=part["refusal"])
                yield self._of_part("refusal.done", refusal=part["refusal"])
            else:
                yield self._begin(part | {"text": ""})
                yield self._of_part("output_text.done", text=part["text"], logprobs=[])
            yield self._of_part("content_part.done", part=part)
        yield self._event("output_item.done", output_index=index, item=item)

    def _begin(self, part: Json) -> bytes:
        """Opens the message, unless it is open."""
        if self._is_speaking:
            return b""
        self._is_speaking = True
        item = self._message | {"status": "in_progress", "content": []}
        added = self._event("output_item.added", output_index=0, item=item)
        return added + self._of_part("content_part.added", part=part)

    def _of_part(self, kind: str, **keys: Json) -> bytes:
        return self._event(kind, item_id=self._message["id"], output_index=0, content_index=0, **keys)

    def _event(self, kind: str, **keys: Json) -> bytes:
        return adapter.event({"type": f"response.{kind}", "sequence_number": next(self._numbers), **keys})


def _part(reply: Reply) -> dict[str, Json]:
    if reply.refusal:
        return {"type": "refusal", "refusal": reply.refusal}
    return {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}


def _call(identity: str, call: Call) -> dict[str, Json]:
    ids = {"id": f"fc_{identity}", "call_id": CALL_PREFIX + identity}
    arguments = dump(call.arguments).decode()
    return ids | {"type": "function_call", "name": call.name, "arguments": arguments, "status": "completed"}


def _usage(reply: Reply) -> dict[str, Json]:
    return {
        "input_tokens": reply.prompt_tokens,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": reply.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": reply.prompt_tokens + reply.output_tokens,
    }
