"""Checks schemas, and calls against them, through jsonschema-rs."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import jsonschema_rs
from jsonschema_rs import ValidationErrorKind as _Kind

from agentx.artifacts import references
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Call, Json, Schema, Tool, Trace
from agentx.artifacts.schemas.structure import Signature, clean, flatten, resolve, subschemas
from agentx.artifacts.schemas.times import TIME_PATTERNS

MAX_BRANCHES = 5_000  # schemas that apply to one value, through $ref, allOf, anyOf and the like
_MAX_CHAIN = 32  # of those, inside each other
_MAX_MESSAGE = 200
_PENDING = "\0unresolved "  # starts the text that stands in for a reference
# Whether these hold depends on every part of a value, so on each reference in it.
_HOLISTIC = ("oneOf", "not", "enum", "const", "contains")
_is_date = jsonschema_rs.Draft202012Validator({"format": "date"}, validate_formats=True).is_valid
_FORMATS: dict[str, Callable[[str], bool]] = {
    "time": lambda text: bool(re.fullmatch(TIME_PATTERNS["time"], text)),
    "date-time": lambda text: bool(re.fullmatch(TIME_PATTERNS["date-time"], text)) and _is_date(text[:10]),
}


class Fault(NamedTuple):
    cause: str  # the same for all faults of a kind
    message: str
    call: int = 0  # its index in the plan
    missing: str | None = None  # the argument that it lacks


def check_tool(tool: Tool) -> None:
    """Raises `InputError` unless the tool's parameters are a usable schema of an object."""
    try:
        check_schema(schema := clean(tool.parameters), "parameters")
        kind = flatten(schema, schema).get("type", "object")
        if "object" not in (kind if isinstance(kind, list) else [kind]):
            raise InputError(f'parameters must have the type "object", not "{kind}"')
    except InputError as error:
        raise InputError(f'tool "{tool.name}": {error}') from None


def check_schema(schema: Schema, name: str) -> None:
    """Raises `InputError` unless a cleaned schema is valid and can be checked in reasonable time."""
    try:
        jsonschema_rs.meta.validate(schema)
        counts: dict[int, int] = {}
        for inner in list(subschemas(schema)):
            _count_branches(inner, schema, counts, 0)
            flatten(inner, schema)
        _validator(schema)
    except jsonschema_rs.ValidationError as error:
        place = ".".join([name, *map(str, error.instance_path)])
        raise InputError(f"{place} is not valid JSON Schema: {_brief(error.message)}") from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InputError(str(error)) from None


def _count_branches(schema: Json, root: Schema, counts: dict[int, int], depth: int) -> int:
    """Refuses a schema whose validation would never end, or take exponential time."""
    if not isinstance(schema, dict):
        return 1
    if depth > _MAX_CHAIN:
        raise InputError(f"$ref, allOf and anyOf go round in a circle, or more than {_MAX_CHAIN} deep")
    if id(schema) not in counts:
        parts = [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, [])]
        parts += [schema[key] for key in ("not", "if", "then", "else") if key in schema]
        parts += schema.get("dependentSchemas", {}).values()
        if "$ref" in schema:
            parts.append(target := resolve(schema["$ref"], root))
            if id(target) not in counts:
                jsonschema_rs.meta.validate(target)  # it may lie where no keyword marks a schema
        counts[id(schema)] = 1 + sum(_count_branches(part, root, counts, depth + 1) for part in parts)
    if counts[id(schema)] > MAX_BRANCHES:
        raise InputError(f"$ref, allOf and anyOf unfold into more than {MAX_BRANCHES:,} schemas for one value")
    return counts[id(schema)]


class CallChecker:
    """Checks plans against the full schemas. A reference fits any schema."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._compiled: dict[str, tuple[Signature, jsonschema_rs.Draft202012Validator]] = {}  # on first use

    def fault(self, calls: Sequence[Call], earlier: int = 0) -> str | None:
        """Says what is wrong with the first invalid call, if there is one. `earlier` calls stand before these."""
        found = self.diagnose(calls, earlier)
        return found.message if found else None

    def diagnose(self, calls: Sequence[Call], earlier: int = 0) -> Fault | None:
        for index, call in enumerate(calls):
            if fault := self.examine(call, earlier + index):
                message = f"call {earlier + index + 1} ({call.name[:80]}): {fault.message}"
                return fault._replace(message=message, call=index)
        return None

    def diagnose_trace(self, trace: Trace) -> Fault | None:
        """Also checks that what a trace calls missing are arguments of a tool."""
        if not trace.missing:
            return self.diagnose(trace.calls)
        if not (tool := self._tools.get(trace.missing.name)):
            return Fault("an unknown tool", f'"missing": there is no tool named "{trace.missing.name[:80]}"')
        if unknown := [key for key in trace.missing.arguments if key not in Signature.of(tool).properties]:
            return Fault("an unknown argument", f'"missing": {tool.name} has no argument "{unknown[0][:80]}"')
        if trace.given is None:
            return None
        fault = CallChecker([_without_required(tool, trace.missing.arguments)]).examine(Call(tool.name, trace.given), 0)
        return fault and fault._replace(message=f'"given": {fault.message}')

    def examine(self, call: Call, earlier: int) -> Fault | None:
        if call.name not in self._tools:
            return Fault("an unknown tool", "there is no tool of this name")
        if call.name not in self._compiled:
            signature = Signature.of(self._tools[call.name])
            self._compiled[call.name] = signature, _validator(signature.schema)
        signature, validator = self._compiled[call.name]
        if not signature.open and (unknown := [name for name in call.arguments if name not in signature.properties]):
            return Fault("an unknown argument", f'the tool has no argument "{unknown[0][:80]}"')
        arguments = references.decode(call.arguments, earlier, lambda reference: f"{_PENDING}{reference!r}")
        if validator.is_valid(arguments):
            return None
        error = next((error for error in validator.iter_errors(arguments) if not _undecided(error)), None)
        if error is None:
            return None
        place = ".".join(map(str, error.instance_path))
        message = _brief(error.message)
        missing = None if place else _missing(error)
        cause = "a value that breaks its schema" if missing is None else "a missing argument"
        return Fault(cause, f"{place[:_MAX_MESSAGE]}: {message}" if place else message, missing=missing)


def _without_required(tool: Tool, keys: Collection[str]) -> Tool:
    """Returns the tool with these arguments made optional."""
    signature = Signature.of(tool)
    rest = {"required": [key for key in signature.required if key not in keys]}
    return replace(tool, parameters=flatten(signature.schema, signature.schema) | rest)


def _missing(error: jsonschema_rs.ValidationError) -> str | None:
    """Returns the missing argument, also where the call has none of several sets that the schema allows."""
    if isinstance(error.kind, _Kind.AnyOf | _Kind.OneOfNotValid):
        found = (_missing(branch[0]) for branch in error.kind.context if branch and not branch[0].instance_path)
        return next((name for name in found if name is not None), None)
    return error.kind.property if isinstance(error.kind, _Kind.Required) else None


def fits(schema: Schema) -> Callable[[Json], bool]:
    return _validator(schema).is_valid


def _validator(schema: Schema) -> jsonschema_rs.Draft202012Validator:
    return jsonschema_rs.Draft202012Validator(schema, formats=_FORMATS, validate_formats=True, offline=True)


def _undecided(error: jsonschema_rs.ValidationError) -> bool:
    """Returns whether the error could go away once the references are resolved."""
    if isinstance(error.instance, str) or not _has_reference(error.instance):
        return _has_reference(error.instance)
    if isinstance(error.kind, _Kind.AnyOf | _Kind.OneOfNotValid):
        return any(all(map(_undecided, branch)) for branch in error.kind.context)
    return error.kind.name in _HOLISTIC


def _has_reference(value: Json) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_reference, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and value.startswith(_PENDING)


def _brief(message: str) -> str:
    """Cuts out a message's middle: it starts with the value, which may be long, and ends with the cause."""
    message = message.replace("\\u0000unresolved ", "")
    half = _MAX_MESSAGE // 2
    return message if len(message) <= _MAX_MESSAGE else f"{message[:half]} ... {message[-half:]}"
