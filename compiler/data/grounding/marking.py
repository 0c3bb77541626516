"""Puts the words that were said in place of a trace's dates, times and durations."""

from collections.abc import Sequence
from dataclasses import replace

from agentx.artifacts import references
from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Call, Json, Tool, Trace
from agentx.compiler.data.grounding.observations import Observation, observe, sources_of
from agentx.runtime.values.arguments import Path, map_values, value_schemas
from agentx.runtime.values.clock import stated_date, without_clock
from agentx.runtime.values.marks import by_tool
from agentx.runtime.values.readings import MARKED
from agentx.runtime.values.spans import find_spans


class Marker:
    def __init__(self, tools: Sequence[Tool], groundings: Sequence[Grounding]) -> None:
        self._groundings = by_tool(each for each in groundings if each.kind in MARKED)
        self._schemas = {tool.name: value_schemas(tool) for tool in tools if tool.name in self._groundings}

    def mark(self, trace: Trace) -> Trace:
        """Returns the trace with its `marked` calls, if they differ from its own."""
        if not (trace.missing or any(call.name in self._schemas for call in trace.calls)):
            return trace
        blank = Observation(None, sources_of(trace), stated_date(trace.context) is not None)
        if trace.missing:
            given = self._call(trace.as_called().calls[0], 0, blank)
            return replace(trace, marked=(Call(given.name, given.arguments | dict.fromkeys(trace.missing.arguments)),))
        calls = tuple(self._call(call, earlier, blank) for earlier, call in enumerate(trace.calls))
        return trace if calls == trace.calls else replace(trace, marked=calls)

    def _call(self, call: Call, earlier: int, blank: Observation) -> Call:
        def words(path: Path, value: Json) -> Json:
            if not ((grounding := self._groundings.get(call.name, {}).get(path)) and type(value) in (str, int, float)):
                return value
            seen = replace(blank, value=value)
            found = seen.meaning(grounding, self._schemas[call.name].get(path, {}))
            return seen.sources.words(found.place) if found else unsaid_mark(grounding, seen)

        return Call(
            call.name, references.encode(map_values(references.decode(call.arguments, earlier), words), earlier)
        )


def unsaid_mark(grounding: Grounding, seen: Observation) -> str:
    """Returns the mark for a value that no words mean."""
    is_today = grounding.kind == "date" and seen.is_dated and seen.sources.now.strftime(grounding.form) == seen.value
    return "today" if is_today else str(seen.value)


def needs_clock(traces: Sequence[Trace], groundings: Sequence[Grounding]) -> bool:
    """Says whether the model must read the time in a context: for an argument whose figures it has to work out."""
    grounded = {(each.tool, each.path) for each in groundings if each.kind != "any"}
    timed = [trace for trace in traces if without_clock(trace.context) != trace.context.strip()]
    free = (each for argument, seen in observe(timed).items() if argument not in grounded for each in seen)
    return any(
        isinstance(each.value, str)
        and any(map(str.isdigit, each.value))
        and not any(any(find_spans(each.value, text)) for text in each.sources.texts)
        for each in free
    )
