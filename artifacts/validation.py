"""Checks of schemas, and of calls against them, through jsonschema."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from agentx.artifacts import references
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Call, Json, Tool
from agentx.artifacts.schemas import Signature, clean, flatten, subschemas

_Keyword = Callable[[Any, Json, Json, Json], Any]
_MAX_MESSAGE = 200


def _passing_references(name: str) -> _Keyword:
    keywords = Draft202012Validator.VALIDATORS

    def check(validator: Any, value: Json, instance: Json, schema: Json) -> Any:
        if isinstance(instance, references.Reference):
            return ()
        # A value that holds a reference may fit several branches until it is resolved.
        undecided = name == "oneOf" and any(references.references(instance))
        return keywords["anyOf" if undecided else name](validator, value, instance, schema)

    return check


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {name: _passing_references(name) for name in Draft202012Validator.VALIDATORS}
)
_META = Draft202012Validator(Draft202012Validator.META_SCHEMA, format_checker=Draft202012Validator.FORMAT_CHECKER)


def check_tool(tool: Tool) -> None:
    """Raise `InputError` unless the tool's parameters are a usable schema of an object."""
    schema = clean(tool.parameters)
    if error := best_match(_META.iter_errors(schema)):
        place = ".".join(["parameters", *map(str, error.absolute_path)])
        raise InputError(f'tool "{tool.name}": {place} is not valid JSON Schema: {error.message[:_MAX_MESSAGE]}')
    try:
        for inner in subschemas(schema):
            flatten(inner, schema)
    except InputError as problem:
        raise InputError(f'tool "{tool.name}": {problem}') from None
    kind = flatten(schema, schema).get("type", "object")
    if "object" not in (kind if isinstance(kind, list) else [kind]):
        raise InputError(f'tool "{tool.name}": parameters must have the type "object", not "{kind}"')


class CallChecker:
    """Checks plans against the full schemas. A reference fits any schema."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self._signatures = {tool.name: Signature.of(tool) for tool in tools}
        # An empty registry keeps a $ref from being fetched.
        self._validators = {name: _Validator(s.schema, registry=Registry()) for name, s in self._signatures.items()}

    def fault(self, calls: Sequence[Call]) -> str | None:
        """What is wrong with the first invalid call, if there is one."""
        for index, call in enumerate(calls):
            if fault := self._fault(call, index):
                return f"call {index + 1} ({call.name[:80]}): {fault[:_MAX_MESSAGE]}"
        return None

    def _fault(self, call: Call, earlier: int) -> str | None:
        signature = self._signatures.get(call.name)
        if signature is None:
            return "there is no tool of this name"
        if not signature.open and (unknown := [name for name in call.arguments if name not in signature.properties]):
            return f'the tool has no argument "{unknown[0]}"'
        try:
            error = best_match(self._validators[call.name].iter_errors(references.decode(call.arguments, earlier)))
        except (RecursionError, Unresolvable):
            return "the tool's schema has a $ref that leads nowhere or back to itself"
        if error is None:
            return None
        place = ".".join(map(str, error.absolute_path))
        return f"{place}: {error.message}" if place else str(error.message)
