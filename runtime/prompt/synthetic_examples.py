"""A tool that has no traces gets a synthetic example, made from its description and schema.

A small model learns the notation from examples alone, and the selector needs a text for every tool.
"""

from collections.abc import Sequence

from agentx.artifacts.records import Call, Json, Schema, Tool, Trace
from agentx.artifacts.schemas.structure import Signature, flatten
from agentx.artifacts.schemas.validation import CallChecker, fits
from agentx.runtime.values.resolution import SYNTHETIC_DATE, SYNTHETIC_EMAIL, SYNTHETIC_WORDS

# A model copies an example's offset into times that the user gave without one, so local times come first.
_FORMATS = {
    "date": [SYNTHETIC_DATE],
    "date-time": [f"{SYNTHETIC_DATE}T09:00:00", f"{SYNTHETIC_DATE}T09:00:00Z"],
    "time": ["09:00:00", "09:00:00Z"],
    "email": [SYNTHETIC_EMAIL],
}
_MAX_DEPTH = 4


def synthetic_examples(tools: Sequence[Tool], traces: Sequence[Trace]) -> list[Trace]:
    traced = {call.name for trace in traces for call in trace.calls}
    checker = CallChecker(tools)
    made = [_synthetic_example(tool, number) for number, tool in enumerate(tools) if tool.name not in traced]
    return [trace for trace in made if not checker.fault(trace.calls)]


def _synthetic_example(tool: Tool, number: int) -> Trace:
    signature = Signature.of(tool)
    keys = [key for key in signature.properties if key in signature.required]
    arguments = {key: _sample(signature.properties[key], signature.schema, number + i) for i, key in enumerate(keys)}
    details = ", ".join(f"{key.replace('_', ' ')} {_say(value)}" for key, value in arguments.items())
    task = tool.summary.rstrip(".") or tool.name.replace("_", " ")
    return Trace(f"{task}: {details}" if details else task, (Call(tool.name, arguments),))


def _sample(schema: Json, root: Schema, number: int, depth: int = 0) -> Json:
    flat = flatten(schema, root)
    given = [flat["const"]] if "const" in flat else flat.get("enum") or flat.get("examples")
    if given or depth > _MAX_DEPTH:
        return given[0] if given else None
    if "type" not in flat and (branches := flat.get("anyOf") or flat.get("oneOf")):
        return _sample(branches[0], root, number, depth + 1)
    match flat["type"][0] if isinstance(flat.get("type"), list) else flat.get("type"):
        case "integer" | "number":
            return min(max(2 + number % 7, flat.get("minimum", 0)), flat.get("maximum", float("inf")))
        case "boolean":
            return True
        case "array":
            return [_sample(flat.get("items"), root, number, depth + 1)]
        case "object":
            inner = flat.get("properties", {})
            return {key: _sample(inner.get(key), root, number, depth + 1) for key in flat.get("required", [])}
    *preferred, last = _FORMATS.get(flat.get("format", ""), [SYNTHETIC_WORDS[number % len(SYNTHETIC_WORDS)]])
    return next((text for text in preferred if fits({"pattern": flat.get("pattern", "")})(text)), last)


def _say(value: Json) -> str:
    if isinstance(value, dict | list):
        return " ".join(map(_say, value.values() if isinstance(value, dict) else value))
    return str(value)
