"""What a tool's JSON Schema means: its cleaned form and the arguments that it takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json, Schema, Tool

_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_SCHEMA_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_SCHEMA_VALUES = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
_MAX_HOPS = 16


@dataclass(frozen=True)
class Signature:
    """A tool's arguments, in the order in which a plan writes them."""

    schema: Schema
    properties: dict[str, Json]
    required: frozenset[str]
    open: bool  # whether it takes arguments that it does not name

    @classmethod
    def of(cls, tool: Tool) -> "Signature":
        schema = clean(tool.parameters)
        top = flatten(schema, schema)
        # JSON Schema allows unnamed arguments by default, but a tool that does not ask for them means to take none.
        is_open = top.get("additionalProperties", False) is not False or bool(top.get("patternProperties"))
        return cls(schema, named_properties(top, schema), frozenset(top.get("required", [])), is_open)


def clean(schema: Json) -> Json:
    """The schema in draft 2020-12's words: OpenAPI's `nullable` and older drafts' spellings are rewritten."""
    if not isinstance(schema, dict):
        return schema
    result = {key: value for key, value in schema.items() if key not in ("$schema", "$id", "nullable")}
    if isinstance(result.get("items"), list):
        result["prefixItems"], result["items"] = result["items"], result.pop("additionalItems", True)
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(result.get(exclusive), bool) and result.pop(exclusive) and bound in result:
            result[exclusive] = result.pop(bound)
    for key, value in result.items():
        if key in _SCHEMA_MAPS and isinstance(value, dict):
            result[key] = {name: clean(item) for name, item in value.items()}
        elif key in _SCHEMA_LISTS and isinstance(value, list):
            result[key] = [clean(item) for item in value]
        elif key in _SCHEMA_VALUES:
            result[key] = clean(value)
    return {"anyOf": [result, {"type": "null"}]} if schema.get("nullable") is True else result


def subschemas(schema: Json) -> Iterator[Schema]:
    """A valid schema and every schema inside it."""
    if isinstance(schema, dict):
        yield schema
        inner = [item for key in _SCHEMA_MAPS for item in schema.get(key, {}).values()]
        inner += [item for key in _SCHEMA_LISTS for item in schema.get(key, [])]
        for item in inner + [schema[key] for key in _SCHEMA_VALUES if key in schema]:
            yield from subschemas(item)


def resolve(pointer: str, root: Schema) -> Json:
    """The target of a `$ref`, which must lie inside the same schema."""
    if pointer != "#" and not pointer.startswith("#/"):
        raise InputError(f'$ref "{pointer}" is not a pointer into this schema; copy its target under "$defs"')
    target: Json = root
    try:
        for step in unquote(pointer).split("/")[1:]:
            target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        target = None
    if not isinstance(target, dict | bool):
        raise InputError(f'$ref "{pointer}" points at no schema')
    return target


def flatten(schema: Json, root: Schema, hops: int = 0) -> Schema:
    """The schema with its own `$ref` and `allOf` merged in. Where two parts set one keyword, the first stands."""
    if hops > _MAX_HOPS:
        raise InputError(f"$ref and allOf go round in a circle, or more than {_MAX_HOPS} deep")
    if not isinstance(schema, dict):
        return {}
    merged = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
    parts = ([resolve(schema["$ref"], root)] if "$ref" in schema else []) + schema.get("allOf", [])
    for part in (flatten(part, root, hops + 1) for part in parts):
        for key, value in part.items():
            if key == "properties":
                ours = merged.get(key, {})
                merged[key] = ours | {n: {"allOf": [ours[n], s]} if n in ours else s for n, s in value.items()}
            elif key == "required":
                merged[key] = list(dict.fromkeys([*merged.get(key, []), *value]))
            else:
                merged.setdefault(key, value)
    return merged


def named_properties(flat: Schema, root: Schema) -> dict[str, Json]:
    """Every property that a flattened schema or one of its branches names, in the order in which plans write them."""
    own = flat.get("properties", {})
    properties = dict(own)
    for branch in _branches(flat, root):
        for name, value in branch.get("properties", {}).items():
            if name not in own:
                properties[name] = {"anyOf": [properties[name], value]} if name in properties else value
    return properties | {name: {} for name in flat.get("required", []) if name not in properties}


def arrange(value: Json, schema: Json, root: Schema) -> Json:
    """The value with its objects' keys in the order of the schema's properties, and unnamed ones last."""
    if not isinstance(value, dict | list):
        return value
    flat = flatten(schema, root)
    if isinstance(value, dict):
        properties = named_properties(flat, root)
        ordered = {key: arrange(value[key], inner, root) for key, inner in properties.items() if key in value}
        rest = flat.get("additionalProperties")
        return ordered | {key: arrange(item, rest, root) for key, item in value.items() if key not in properties}
    flat = next((b for b in [flat, *_branches(flat, root)] if "items" in b or "prefixItems" in b), flat)
    first = flat.get("prefixItems", [])
    return [arrange(item, first[i] if i < len(first) else flat.get("items"), root) for i, item in enumerate(value)]


def _branches(top: Schema, root: Schema) -> list[Schema]:
    conditional = [top[key] for key in ("then", "else") if key in top]
    return [flatten(branch, root) for branch in [*top.get("anyOf", []), *top.get("oneOf", []), *conditional]]
