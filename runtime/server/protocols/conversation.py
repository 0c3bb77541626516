"""Each adapter turns its protocol's conversation into these messages, from which the core's request is read."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice, takewhile
from typing import Any, Literal

import msgspec
from msgspec import Struct

from agentx.artifacts.json_text import read_result
from agentx.artifacts.records import Json, Request, Turn, dump
from agentx.artifacts.turns import joined_turns
from agentx.runtime.agent.steps import Status, Step
from agentx.runtime.planner.requests import check_text
from agentx.runtime.server.core.exchange import Conversation
from agentx.runtime.server.core.history import calls_made
from agentx.runtime.server.core.system_prompt import split_clock
from agentx.runtime.server.errors import ApiError

_TEXTS = ("text", "input_text", "output_text", "refusal")
_MEDIA = ("image_url", "input_audio", "file", "source", "file_id", "file_data", "file_url")  # the keys that hold some
_MAX_EARLIER_RESULT = 600  # characters, in a prompt that shows no calls


class _Part(Struct):
    type: str
    text: str = ""
    refusal: str = ""


class Called(Struct):
    name: str
    arguments: str | dict[str, Any] | None = None


class ToolCall(Struct):
    function: Called
    id: str | None = None


class Message(Struct, omit_defaults=True):
    """A message has the shape that Chat Completions gives it."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Any = None  # text or a list of parts, except that a tool's result may be any value
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    # That protocol lacks these, but some clients send them with a tool's result.
    name: str | None = None
    tool_name: str | None = None
    is_error: Any = None
    status: Any = None


def text_of(content: Json, param: str, *, is_result: bool = False) -> str:
    """Joins the parts of a message. A result that is some other value becomes JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    try:
        parts = msgspec.convert(content, list[_Part])
    except msgspec.ValidationError as error:
        if not is_result:
            raise ApiError(400, f"{param} must be text or a list of parts: {error}"[:500], param=param) from None
        return dump(content).decode()
    other = [part for part in content if part["type"] not in _TEXTS]
    if other and (not is_result or any(map(_is_media, other))):
        raise ApiError(400, f'{param}: only text is read, not "{other[0]["type"][:40]}"', param=param)
    return dump(content).decode() if other else "\n".join(part.text or part.refusal for part in parts)


def _is_media(part: Json) -> bool:
    is_named = part["type"] in ("image", "document", "input_image", "input_file")
    return any(key in part and (is_named or key == part["type"]) for key in _MEDIA)


def read_conversation(
    messages: Sequence[Message], instructions: str, call_prefix: str | None, param: str = "messages"
) -> Conversation:
    """`instructions` are the bundle's, which a system prompt need not repeat.

    The protocol's ids of calls start with `call_prefix`, unless it has none. `param` is its name for the messages.
    """
    texts = [
        text_of(message.content, f"{param}[{number}].content", is_result=message.role == "tool")
        for number, message in enumerate(messages)
    ]
    calls = [dump(msgspec.to_builtins(call.function)).decode() for each in messages for call in each.tool_calls or ()]
    check_text([*texts, *calls])
    asked = [number for number, message in enumerate(messages) if message.role == "user"]
    if not asked or not texts[asked[-1]].strip():
        raise ApiError(400, "the last message of the user must have text", param=param)
    final = max(at for at, each in enumerate(messages) if each.role in ("user", "tool") or each.tool_calls)
    for number in range(final + 1, len(messages)):
        if messages[number].role == "assistant" and texts[number].strip():
            cause = "the last message is the assistant's, and the server cannot continue a reply"
            place = f"{param}[{number}]" if param == "messages" else param
            raise ApiError(400, f"{cause}. End with a user's message or a tool's result", param=place)
    history: list[Turn] = []
    volatile: list[str] = []
    last = asked[-1]
    earlier = ""  # the request that `replies` are to
    replies: list[tuple[Message, str]] = []
    for number, (message, text) in enumerate(zip(messages, texts, strict=True)):
        if message.role in ("system", "developer"):
            lasting, clock = split_clock(text.replace(instructions, "") if instructions else text)
            history += _assistant_turns(earlier, replies) + [Turn("system", lasting)] * bool(lasting.strip())
            replies = []
            volatile += clock
        elif message.role == "user":
            history += _assistant_turns(earlier, replies) + [Turn("user", text)] * bool(number < last and text.strip())
            replies = []
            earlier = text
        elif number < last:
            replies.append((message, text))
    made = [call for message in messages[last:] for call in message.tool_calls or ()]
    steps = _steps(messages[last:])
    request = Request(texts[last], tuple(history), "\n".join(volatile))
    last_id = (made[-1].id or "") if made else ""
    return Conversation(request, steps, None if call_prefix is None else last_id.removeprefix(call_prefix))


def _assistant_turns(request: str, replies: Sequence[tuple[Message, str]]) -> list[Turn]:
    """Joins the replies to an earlier request. The turn's text is what the assistant said after its last call."""
    steps = iter(_steps([message for message, _ in replies], strict=False))
    rounds = [list(islice(steps, len(message.tool_calls))) for message, _ in replies if message.tool_calls]
    closing = takewhile(lambda reply: reply[0].role == "assistant" and not reply[0].tool_calls, reversed(replies))
    answer = "\n".join([text for _, text in closing][::-1])
    spoken = []
    for message, text in replies:
        is_long = message.role == "tool" and len(text) > _MAX_EARLIER_RESULT
        spoken.append(Turn(message.role, f"{text[:_MAX_EARLIER_RESULT]} [cut]" if is_long else text))
    return joined_turns(spoken, answer, calls_made(request, rounds))


def _steps(messages: Sequence[Message], *, strict: bool = True) -> list[Step]:
    """Pairs each call with the message that has its result. Unless `strict` is set, either may be missing."""
    made: list[ToolCall] = []
    waiting: dict[int, ToolCall] = {}
    results: dict[int, Message] = {}
    named = {message.tool_call_id for message in messages if message.tool_call_id}
    for message in messages:
        waiting |= enumerate(message.tool_calls or (), len(made))
        made += message.tool_calls or ()
        if message.role == "tool":
            try:
                at = _answered(message, waiting, named)
            except ApiError:
                if strict:
                    raise
                continue
            results[at] = message
            del waiting[at]
    steps: list[Step] = []
    for at, call in enumerate(made):
        if strict and at not in results:
            name = call.id or call.function.name
            raise ApiError(400, f'no tool message answers the call "{name[:80]}"', param="messages")
        result = results.get(at) or Message(role="tool")
        arguments = read_result(given) if isinstance(given := call.function.arguments, str) else given
        arguments = arguments if isinstance(arguments, dict) else {}
        status: Status = "failed" if result.is_error is True or result.status == "error" else "done"
        steps.append(Step(name=call.function.name, arguments=arguments, status=status, result=result.content))
    return steps


def _answered(result: Message, waiting: Mapping[int, ToolCall], named: Collection[str]) -> int:
    """Finds a result's call by its id, or else by its tool's name. Calls without ids are answered in their order."""
    if identity := result.tool_call_id:
        found = [at for at, call in waiting.items() if call.id == identity]
        found = found or [at for at, call in waiting.items() if not call.id]
    else:
        found = [at for at, call in waiting.items() if call.id not in named]
    found = [at for at in found if waiting[at].function.name == (result.name or result.tool_name)] or found
    if not found:
        what = f'"{identity[:80]}", which is no open call' if identity else "no open call"
        raise ApiError(400, f"a tool message answers {what}", param="messages")
    if len({waiting[at].id or None for at in found}) > 1:
        raise ApiError(400, f"a tool message needs tool_call_id, since {len(found)} calls are open", param="messages")
    return found[0]
