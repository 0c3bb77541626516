"""Finds which of a model's slips code may mend: those that no trace shows to be right."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from msgspec.structs import replace

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Schema, Tool, Trace
from agentx.artifacts.schemas.structure import Signature
from agentx.compiler.data.grounding.marking import Marker
from agentx.compiler.data.grounding.observations import sources_of
from agentx.runtime.values.arguments import Path, types_of, value_schemas, values_of
from agentx.runtime.values.choices import name_words
from agentx.runtime.values.free_values import clock_parts, nearest_grounding
from agentx.runtime.values.lists import split_list
from agentx.runtime.values.marks import by_tool
from agentx.runtime.values.readings import MARKED, is_within_bounds
from agentx.runtime.values.resolution import Resolver

_MAX_TRACES = 3000
_LIMITS = frozenset({"enum", "const", "pattern", "maxLength"})  # of a schema, which a mended value might break
_LAST_HOUR = 23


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


def with_follows(tools: Sequence[Tool], traces: Sequence[Trace], groundings: list[Grounding]) -> list[Grounding]:
    """A free value follows the request as its schema suggests, unless that would change some trace."""
    named = {tool.name: tool for tool in tools}
    schemas = {tool.name: value_schemas(tool) for tool in tools}
    hoped = [replace(each, follows=_followed(each, schemas[each.tool].get(each.path, {}))) for each in groundings]
    every = by_tool(hoped)
    changed = set[Grounding | None]()
    for trace in traces[:: len(traces) // _MAX_TRACES + 1]:
        resolver = Resolver(named, every, sources_of(trace))
        for call in trace.calls:
            own = every.get(call.name, {})
            values = list(values_of(call.arguments))
            paths = [path for path, value in values if resolver.free_value(call.name, path, value, values) != value]
            paths += [(key,) for key in clock_parts(own, call.arguments, resolver.sources)]
            changed.update(nearest_grounding(own, path) for path in paths)
    return [replace(each, follows="") if each in changed else each for each in hoped]


def _followed(grounding: Grounding, schema: Schema) -> Literal["", "text", "hour", "minute"]:
    if grounding.kind != "any" or not _LIMITS.isdisjoint(schema):
        return ""
    if "integer" not in types_of(schema):
        return "text" if types_of(schema) & {"string", "object"} else ""
    words = name_words(grounding.path[0]) if len(grounding.path) == 1 else []
    if "hour" in words and is_within_bounds(_LAST_HOUR, schema):
        return "hour"
    return "minute" if "minute" in words or "minutes" in words else ""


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
