"""Coverage counts the traces by tool, by argument and by kind, and names what none of them shows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from agentx.artifacts.records import Json, Tool, Trace
from agentx.artifacts.schemas.structure import Signature
from agentx.runtime.values.arguments import types_of, value_schemas, values_of

_MAX_CHOICES = 40  # of an enum. A model cannot be shown each of more


@dataclass(frozen=True)
class Coverage:
    tools: dict[str, int]  # the traces that call each, or lack a value for it
    arguments: dict[str, dict[str, int]]  # for each tool, the calls that have each argument
    kinds: dict[str, int]
    unseen: list[str]  # the arguments, choices and truth values that no call has

    @classmethod
    def of(cls, tools: Sequence[Tool], traces: Sequence[Trace]) -> "Coverage":
        calls = [call for trace in traces for call in trace.calls]
        names = Counter(name for t in traces for name in {each.name for each in (*t.calls, t.missing) if each})
        keys = Counter((call.name, key) for call in calls for key in call.arguments)
        values = {(call.name, path, repr(value)) for call in calls for path, value in values_of(call.arguments)}
        arguments = {tool.name: {k: keys[tool.name, k] for k in Signature.of(tool).properties} for tool in tools}
        unseen = [f"{name}.{key}" for name, own in arguments.items() for key, count in own.items() if not count]
        unseen += [
            f"{tool.name}.{'.'.join(path)}={str(value).lower() if isinstance(value, bool) else value}"
            for tool in tools
            for path, schema in value_schemas(tool).items()
            for value in _choices(schema)
            if keys[tool.name, path[0]] and (tool.name, path, repr(value)) not in values
        ]
        kinds = Counter(str(trace.labels.get("kind", "other")) for trace in traces)
        return cls({tool.name: names[tool.name] for tool in tools}, arguments, dict(kinds.most_common()), unseen)


def _choices(schema: Json) -> list[Json]:
    listed = [True, False] if types_of(schema) == {"boolean"} else schema.get("enum", [])
    return [each for each in listed if each is not None] if len(listed) <= _MAX_CHOICES else []
