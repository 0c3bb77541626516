"""Finds which of a model's slips code may mend: those that no trace shows to be right."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Tool, Trace
from agentx.artifacts.schemas.structure import Signature
from agentx.compiler.data.grounding.marking import Marker
from agentx.compiler.data.grounding.observations import sources_of
from agentx.runtime.values.arguments import Path
from agentx.runtime.values.lists import split_list
from agentx.runtime.values.marks import by_tool
from agentx.runtime.values.readings import MARKED
from agentx.runtime.values.resolution import Resolver

_MAX_TRACES = 3000


def with_when_said(tools: Sequence[Tool], traces: Sequence[Trace], groundings: list[Grounding]) -> list[Grounding]:
    """An optional mark or choice is taken whenever it is said, unless some trace leaves one that is."""
    kinds = (*MARKED, "choice")
    hoped = [replace(each, when_said=each.kind in kinds and len(each.path) == 1) for each in groundings]
    named = {tool.name: tool for tool in tools}
    every = by_tool(hoped)
    mark = Marker(tools, hoped).mark
    left = set[tuple[str, Path]]()
    for trace in traces[:: len(traces) // _MAX_TRACES + 1]:
        if len(trace.calls) == 1:
            [call] = mark(trace).as_marked().calls
            left.update((call.name, (key,)) for key in Resolver(named, every, sources_of(trace)).overlooked(call))
    required = {(tool.name, (key,)) for tool in tools for key in Signature.of(tool).required}
    return [replace(each, when_said=False) if (each.tool, each.path) in left | required else each for each in hoped]


def with_one_list(traces: Sequence[Trace], groundings: list[Grounding]) -> list[Grounding]:
    calls = [call for trace in traces for call in trace.calls]
    long = {
        (c.name, key) for c in calls for key, value in c.arguments.items() if isinstance(value, list) and len(value) > 1
    }
    split = {(first.name, split_list(first, second)) for trace in traces for first, second in pairwise(trace.calls)}
    return [replace(each, is_one_list=(each.tool, each.path[0]) in long - split) for each in groundings]


def with_once(traces: Sequence[Trace], groundings: list[Grounding]) -> list[Grounding]:
    called = {call.name for trace in traces for call in trace.calls}
    repeated = {call.name for trace in traces for at, call in enumerate(trace.calls) if call in trace.calls[:at]}
    return [replace(each, is_once=each.tool in called - repeated) for each in groundings]
