"""A slot holds what the traces and the schema say of one argument's values."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from agentx.artifacts.bundle.manifest import Grounding, Slot
from agentx.artifacts.records import Json, Schema, Tool, Trace
from agentx.artifacts.schemas.structure import Signature, flatten
from agentx.runtime.predictor.format_v1 import CHOICES, NUMBER, OTHER, STRING, VERBATIM
from agentx.runtime.predictor.prior.values import FORMS
from agentx.runtime.values.arguments import asked_keys, value_schemas
from agentx.runtime.values.choices import choices_of
from agentx.runtime.values.marks import ByTool
from agentx.runtime.values.readings import MARKED

_LIMITS = ("type", "enum", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_MAX_USUAL = 24
_MAX_USUAL_CHARACTERS = 80


def find_slots(tools: Sequence[Tool], examples: Sequence[Trace], groundings: ByTool | None = None) -> Iterator[Slot]:
    """Takes the tools as they are defined, and the examples as plans write them."""
    seen: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    forms: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for example in examples:
        for call in example.calls:
            for key, value in call.arguments.items():
                seen[call.name, key][json.dumps(value)] += 1
                forms[call.name, key].update(_forms(value, example.request))
    for tool in tools:
        signature = Signature.of(tool)
        own = (groundings or {}).get(tool.name, {})
        asked = asked_keys(tool) if own else ()
        schemas = value_schemas(tool) if own else {}
        for key, schema in signature.properties.items():
            kind, enum = _kind(schema, signature.schema)
            usual = [text for text, count in seen[tool.name, key].most_common(_MAX_USUAL) if count > 1]
            texts = dict.fromkeys([*["null"] * (key in asked), *usual, *map(json.dumps, enum)])
            values = tuple(json.loads(text) for text in texts if len(text) <= _MAX_USUAL_CHARACTERS)
            grounding = own.get((key,)) if kind != OTHER or enum else None
            kind = grounding.kind if grounding and grounding.kind in MARKED else kind
            form = max(FORMS, key=forms[tool.name, key].__getitem__) if kind == STRING else VERBATIM
            limits = _limits(schemas.get((key,), {})) if grounding else {}
            inside = [] if grounding else [path for path in schemas if path[0] == key and path in own]
            inner = tuple(_inner_slot(own[path], schemas[path], key in signature.required) for path in inside)
            if inside == [(key,)] and (inner[0].kind == STRING or choices_of(inner[0].schema)):
                kind = CHOICES if choices_of(inner[0].schema) else STRING
            values = values[: 4 * _MAX_USUAL]
            yield Slot(tool.name, key, kind, key in signature.required, values, form, grounding, limits, inner)


def _inner_slot(grounding: Grounding, schema: Schema, required: bool) -> Slot:
    kind = _kind(schema, schema)[0]
    return Slot(grounding.tool, grounding.path[-1], kind, required, (), VERBATIM, grounding, _limits(schema))


def _limits(schema: Schema) -> Schema:
    return {word: schema[word] for word in _LIMITS if word in schema}


def _forms(value: Json, request: str) -> list[str]:
    """Returns the forms that turn some of the request into this value."""
    if not isinstance(value, str) or (at := _plain(request).find(_plain(value))) < 0:
        return []
    return [name for name, form in FORMS.items() if form(request[at : at + len(value)]) == value]


def _plain(text: str) -> str:
    return text.lower().replace("_", " ")


def _kind(schema: Json, root: Schema) -> tuple[str, list[Json]]:
    """Returns which kind of span could be the argument's value, and the values that the schema itself lists."""
    flat = flatten(schema, root)
    for branch in [flat, *(flatten(part, root) for part in flat.get("anyOf", []) + flat.get("oneOf", []))]:
        types = [branch["type"]] if isinstance(branch.get("type"), str) else branch.get("type", [])
        if "enum" in branch or "boolean" in types:
            return OTHER, branch.get("enum", [True, False])
        if "string" in types or "number" in types or "integer" in types:
            return (STRING if "string" in types else NUMBER), []
    return OTHER, []
