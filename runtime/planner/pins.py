"""A pin is a trace whose request always gets its plan, whatever the model would write."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from agentx.artifacts import references
from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Call, Json, Request, Schema, Tool, Trace
from agentx.runtime.planner.follow_ups import questioned
from agentx.runtime.planner.toolsets import Toolset
from agentx.runtime.values.arguments import Path, map_values, value_schemas
from agentx.runtime.values.clock import now_in, stated_date, without_clock
from agentx.runtime.values.gaps import Gap, Resolution
from agentx.runtime.values.marks import ByTool
from agentx.runtime.values.readings import MARKED, candidates
from agentx.runtime.values.sources import Sources

_STOPS = " .?!\u3002\uff1f\uff01"


def request_key(request: Request) -> str:
    """Requests have the same key if they differ only in case, spacing, a last stop, the time and system messages."""
    spoken = [turn.content for turn in request.history if turn.role in ("user", "assistant")]
    texts = (without_clock(request.context), *spoken, request.text)
    return "\n".join(" ".join(text.casefold().split()).rstrip(_STOPS) for text in texts)


class Pins:
    def __init__(self, traces: Sequence[Trace]) -> None:
        self._traces = {request_key(trace.to_request()): trace for trace in traces}

    def find(self, request: Request) -> Trace | None:
        return self._traces.get(request_key(request)) if self._traces else None

    def serving(self, request: Request) -> Trace | None:
        """A pin with calls that needs no history and no context holds under any, except as an answer to a question."""
        if exact := self.find(request):
            return exact
        general = None if questioned(request) else self.find(Request(request.text))
        return general if general and general.calls else None


def pinned_plan(pin: Trace, request: Request, toolset: Toolset, now: datetime) -> Resolution | None:
    """Returns what is left of a pin's plan after the calls that were made, or None if these tools cannot serve it."""
    if any(each and each.name not in toolset.tools for each in (*pin.calls, pin.missing)):
        return None
    if toolset.checker.diagnose_trace(pin):
        return None
    calls = calls_at(now, pin, toolset.tools, toolset.groundings)
    if pin.missing:
        schemas = value_schemas(toolset.tools[pin.missing.name])
        gaps = tuple(Gap.of(key, schemas.get((key,), {})) for key in pin.missing.arguments)
        return None if request.made else Resolution(calls, [gaps])
    made = len(request.made)
    if [call.name for call in request.made] != [call.name for call in calls[:made]]:
        return None
    return None if toolset.required and not calls[made:] else Resolution(calls[made:], [()] * len(calls[made:]))


def calls_at(now: datetime, pin: Trace, tools: Mapping[str, Tool], groundings: ByTool) -> list[Call]:
    """Returns a pin's calls, with the dates and times that were said moved from its own "now" to this one."""
    calls = list(pin.as_called().calls)
    if not stated_date(pin.context):
        return calls
    then = Sources.of(pin.to_request(), now_in(pin.context, now))
    return [_call_at(now, call, at, then, tools[call.name], groundings) for at, call in enumerate(calls)]


def _call_at(now: datetime, call: Call, earlier: int, then: Sources, tool: Tool, groundings: ByTool) -> Call:
    own = {path: each for path, each in groundings.get(call.name, {}).items() if each.kind in MARKED}
    schemas = value_schemas(tool)

    def moved(path: Path, value: Json) -> Json:
        return _moved(value, own[path], schemas.get(path, {}), then, now) if path in own else value

    return Call(call.name, references.encode(map_values(references.decode(call.arguments, earlier), moved), earlier))


def _moved(value: Json, grounding: Grounding, schema: Schema, then: Sources, now: datetime) -> Json:
    """Reads the value's words again, in the reading that the pin has for them. A value without words stays."""
    before, after = (candidates(grounding, schema, each) for each in (then, replace(then, now=now)))
    for old in sorted(before, key=lambda each: each.is_weak):
        for reading in (name for name, each in old.values.items() if each == value):
            for new in (each for each in after if each.place == old.place):
                return new.values.get(reading, new.chosen) or value
    is_today = grounding.kind == "date" and value == then.now.strftime(grounding.form)
    return now.strftime(grounding.form) if is_today else value
