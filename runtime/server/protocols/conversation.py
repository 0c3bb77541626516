"""This reads the request for a chat completion as a question for the core."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from itertools import islice, takewhile

import msgspec

from agentx.artifacts.errors import InputError
from agentx.artifacts.json_text import read_result
from agentx.artifacts.records import Request, Schema, Tool, Turn, dump
from agentx.artifacts.schemas.definitions import read_definition
from agentx.artifacts.turns import joined_turns
from agentx.runtime.agent.steps import Status, Step
from agentx.runtime.decoding.sampler import SamplingParams
from agentx.runtime.planner.requests import check_text
from agentx.runtime.server.core.exchange import Question
from agentx.runtime.server.core.history import calls_made
from agentx.runtime.server.core.system_prompt import split_clock
from agentx.runtime.server.errors import ApiError
from agentx.runtime.server.openai.responses import CALL_PREFIX
from agentx.runtime.server.openai.schema import Body, Message, OneTool, Part, SomeTools, ToolCall

_MEDIA = ("image_url", "input_audio", "file")
_MAX_EARLIER_RESULT = 600  # characters, in a prompt that shows no calls


def read_question(body: Body, instructions: str) -> Question:
    """`instructions` are the bundle's, which a system prompt need not repeat."""
    request, steps, last_call_id = _conversation(body.messages, instructions)
    tools = _tools(body)
    choice = body.tool_choice
    mode = choice.allowed_tools.mode if isinstance(choice, SomeTools) else choice
    named = isinstance(choice, OneTool)
    if (required := named or mode == "required") and not tools:
        raise ApiError(400, "tool_choice asks for a call, and there are no tools", param="tool_choice")
    return Question(
        request=request,
        steps=steps,
        last_call_id=last_call_id,
        tools=tools,
        required=required,
        single=named,
        max_calls=1 if body.parallel_tool_calls is False else None,
        schema=_schema(body),
        sampling=_sampling(body),
        stops=[body.stop] if isinstance(body.stop, str) else body.stop or [],
        max_tokens=_token_limit(body),
    )


def _conversation(messages: Sequence[Message], instructions: str) -> tuple[Request, list[Step], str]:
    """Returns the last request, the calls that the client has made for it, and the id of the last of those."""
    texts = [_text(message, number) for number, message in enumerate(messages)]
    calls = [dump(msgspec.to_builtins(call.function)).decode() for each in messages for call in each.tool_calls or ()]
    check_text([*texts, *calls])
    asked = [number for number, message in enumerate(messages) if message.role == "user"]
    if not asked or not texts[asked[-1]].strip():
        raise ApiError(400, "the last message of the user must have text", param="messages")
    final = max(at for at, each in enumerate(messages) if each.role in ("user", "tool") or each.tool_calls)
    for number in range(final + 1, len(messages)):
        if messages[number].role == "assistant" and texts[number].strip():
            cause = "the last message is the assistant's, and the server cannot continue a reply"
            raise ApiError(400, f"{cause}. End with a user's message or a tool's result", param=f"messages[{number}]")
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
    return request, steps, (made[-1].id or "").removeprefix(CALL_PREFIX) if made else ""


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


def _text(message: Message, number: int) -> str:
    content = message.content
    param = f"messages[{number}].content"
    if content is None or isinstance(content, str):
        return content or ""
    try:
        parts = msgspec.convert(content, list[Part])
    except msgspec.ValidationError as error:
        if message.role != "tool":
            raise ApiError(400, f"{param} must be text or a list of parts: {error}"[:500], param=param) from None
        return dump(content).decode()
    other = [part.type for part in parts if part.type not in ("text", "refusal")]
    if other and (message.role != "tool" or any(part["type"] in _MEDIA and part["type"] in part for part in content)):
        raise ApiError(400, f'only text is read, not "{other[0][:40]}"', param=param)
    return dump(content).decode() if other else "\n".join(part.text or part.refusal for part in parts)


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


def _token_limit(body: Body) -> int | None:
    limits = (body.max_completion_tokens, body.max_tokens)
    return next((int(each) for each in limits if isinstance(each, int | float) and each >= 1), None)


def _tools(body: Body) -> list[Tool]:
    tools: dict[str, Tool] = {}
    for number, offered in enumerate(body.tools or ()):
        try:
            if offered.get("type", "function") != "function" or (tool := read_definition(offered)) is None:
                raise InputError('a tool must have the type "function"')
            if tool != tools.setdefault(tool.name, tool):
                raise InputError(f'two tools have the name "{tool.name}"')
        except InputError as error:
            raise ApiError(400, str(error), param=f"tools[{number}]") from None
    match body.tool_choice:
        case OneTool(function=function):
            names = [function.name]
        case SomeTools(allowed_tools=allowed):
            names = [each.function.name for each in allowed.tools]
        case choice:
            names = [] if choice == "none" else list(tools)
    if unknown := [name for name in names if name not in tools]:
        raise ApiError(400, f'tool_choice names "{unknown[0][:80]}", which tools lacks', param="tool_choice")
    return [tools[name] for name in dict.fromkeys(names)]


def _schema(body: Body) -> Schema | None:
    wanted = body.response_format
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_schema" and wanted.json_schema is None:
        raise ApiError(400, "response_format of this type needs json_schema", param="response_format")
    given = wanted.json_schema.schema if wanted.type == "json_schema" and wanted.json_schema else None
    return given or {"type": "object"}


def _sampling(body: Body) -> SamplingParams | None:
    """Without a temperature, decoding is greedy."""
    if not (body.temperature or body.frequency_penalty or body.presence_penalty or body.logit_bias):
        return None
    return SamplingParams(
        seed=secrets.randbits(63) if body.seed is None else body.seed,
        temperature=body.temperature or 0.0,
        top_p=1.0 if body.top_p is None else body.top_p,
        frequency_penalty=body.frequency_penalty or 0.0,
        presence_penalty=body.presence_penalty or 0.0,
        logit_bias=body.logit_bias or {},
    )
