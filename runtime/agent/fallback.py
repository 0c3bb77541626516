"""The fallback is a larger model behind an OpenAI-compatible server. It plans where the bundle's model is unsure."""

import logging
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from agentx.artifacts import references
from agentx.artifacts.completions import Completion, model_name
from agentx.artifacts.errors import InputError
from agentx.artifacts.json_text import structured
from agentx.artifacts.links import Sources
from agentx.artifacts.records import Call, Json, Request, Tool, dump, expect, without_results
from agentx.runtime.agent.call_log import resolve
from agentx.runtime.planner.planner import Planner
from agentx.runtime.planner.toolsets import Toolset
from agentx.runtime.replies.wording import QUESTION_MARKS
from agentx.runtime.values.clock import now_in

_log = logging.getLogger("agentx")
KEY_VARIABLE = "AGENTX_FALLBACK_KEY"
# Calibrated plans from this confidence on are right about nine times in ten. The threshold that a build recommends for
# asking back can rise as the model learns, and more requests would then leave the device.
_THRESHOLD = 0.8
_MAX_CALLS = 40  # of one reply
_TASK = (
    "Carry out the user's last request by calling tools. Pass only the values that the user has given or that a result "
    "holds. If a required value is missing, ask for it, and end with a question mark. If no tool fits, or all is done, "
    "say so in a sentence or two, and ask nothing."
)


@dataclass(frozen=True)
class FallbackPlan:
    calls: Sequence[Call]  # that follow those which the request has made
    text: str
    model: str

    @property
    def is_question(self) -> bool:
        return not self.calls and self.text.endswith(QUESTION_MARKS)


def threshold_for(given: float, fallback: "Fallback | None") -> float:
    """Returns the least confidence to act on. With a fallback, 0 stands for the usual one."""
    return _THRESHOLD if fallback and not given else given


class Fallback:
    def __init__(self, url: str, model: str | None = None, timeout: float = 10.0) -> None:
        """Nothing is sent before the first request that is handed over."""
        if not 0 < timeout <= threading.TIMEOUT_MAX:
            raise InputError(f"the fallback's timeout must be a number of seconds over 0, not {timeout}")
        from agentx.artifacts.endpoint import Endpoint  # whose libraries would slow every start

        key = os.environ.get(KEY_VARIABLE) or None
        self._endpoint = Endpoint(url, "--fallback", key, f"Put your key in {KEY_VARIABLE}", timeout)
        self._model = model
        self._timeout = timeout

    def plan(
        self, planner: Planner, request: Request, toolset: Toolset, *, required: bool = False
    ) -> FallbackPlan | None:
        """Returns the next calls. If the server fails, is slow or breaks a schema, this warns and returns None."""
        tools = list(map(_definition, toolset.tools.values()))
        body: dict[str, Json] = {"messages": list(_messages(planner, request)), "tools": tools}
        body |= ({"model": self._model} if self._model else {}) | ({"tool_choice": "required"} if required else {})
        try:
            return self._read(self._complete(body), request, toolset)
        except TimeoutError:
            _log.warning("the fallback gave no plan in %g s", self._timeout)
        except InputError as error:
            _log.warning("the fallback gave no plan: %s", error)
        return None

    def _complete(self, body: Json) -> Completion:
        """Asks in a thread, since a socket's timeout does not bound a reply that trickles in."""
        reply: Future[Completion] = Future()

        def ask() -> None:
            try:
                reply.set_result(self._endpoint.fetch("chat/completions", body, Completion))
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=ask, name="agentx-fallback", daemon=True).start()
        return reply.result(self._timeout)

    def _read(self, completion: Completion, request: Request, toolset: Toolset) -> FallbackPlan:
        named = completion.functions
        text = completion.text.strip()
        if completion.is_cut_off or len(named) > _MAX_CALLS:
            raise InputError("its reply is cut off, or too long")
        if not (named or text or request.made):
            raise InputError("its reply is empty")
        sources = Sources(request.text)
        for number, call in enumerate(request.made, 1):
            sources.add(number, call)
        calls: list[Call] = []
        for function in named:
            earlier = len(request.made) + len(calls)
            arguments = expect(structured(function.arguments, "arguments") or {}, dict, "a call's arguments")
            linked = sources.link(references.decode(arguments, earlier, partial(_unless_said, request.text)))
            call = toolset.complete(Call(function.name, references.encode(linked, earlier)))
            if call not in without_results(request.made):
                calls.append(call)
        if fault := toolset.checker.fault(calls, len(request.made)):
            raise InputError(fault)
        return FallbackPlan(calls, text, model_name(self._model or completion.model or "fallback"))


def open_fallback(url: str | None, model: str | None, timeout: float) -> Fallback | None:
    if url is None and model is not None:
        raise InputError("--fallback-model names a model of the fallback, so it needs --fallback")
    return None if url is None else Fallback(url, model, timeout)


def _unless_said(request: str, reference: references.Reference) -> Json:
    """Only a model that was trained on plans writes references. A "$5" that the user has said is a price."""
    return repr(reference) if repr(reference) in request else reference


def _definition(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _messages(planner: Planner, request: Request) -> Iterator[Json]:
    now = now_in(request.context, planner.facts.now)
    instructions = planner.session.bundle.manifest.prompt_format.instructions
    given = [turn.content for turn in request.history if turn.role == "system"]
    system = [_TASK, instructions, planner.facts.text, *given, f"It is {now:%A, %Y-%m-%d %H:%M}.", request.context]
    yield {"role": "system", "content": "\n".join(filter(None, system))}
    for number, turn in enumerate(request.history):
        yield from _rounds(turn.calls, number)
        if turn.content and turn.role != "system":
            yield {"role": "assistant" if turn.role == "assistant" else "user", "content": turn.content}
    yield {"role": "user", "content": request.text}
    yield from _rounds(request.made, len(request.history))


def _rounds(calls: Sequence[Call], turn: int) -> Iterator[Json]:
    """Yields each call, with the values that its references stood for, and its result."""
    for number, call in enumerate(calls):
        arguments = resolve(call, [each.result for each in calls[:number]]).arguments
        identity = f"{turn:05}{number:04}"  # some servers take only nine letters or digits
        function = {"name": call.name, "arguments": dump(arguments).decode()}
        yield {"role": "assistant", "tool_calls": [{"id": identity, "type": "function", "function": function}]}
        result = call.result if isinstance(call.result, str) else dump(call.result).decode()
        yield {"role": "tool", "tool_call_id": identity, "content": "done" if call.result is None else result}
