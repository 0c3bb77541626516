"""Cleans a tool's JSON Schema, and finds the arguments that it takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from urllib.parse import quote, unquote

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json, Schema, Tool
from agentx.artifacts.schemas.patterns import portable

_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
_SCHEMA_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_CONDITIONS = ("not", "if", "then", "else")
_UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")
_ADDITIONAL = ("additionalProperties", "additionalItems")
_SCHEMA_VALUES = ("items", "propertyNames", "contains", *_ADDITIONAL, *_CONDITIONS, *_UNEVALUATED)
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
# Go writes a field that was never set as its type's zero value, and PHP and Lua have one value for [] and {}.
# JSON Schema allows none of these.
_UNSET: dict[str, tuple[Json, ...]] = {
    "type": ("", [], [""], {}, "TYPE_UNSPECIFIED"),
    "required": ("", {}),
    "enum": ("", {}),
    "$ref": ("",),
    "multipleOf": (0,),
    **dict.fromkeys(_SCHEMA_LISTS, ([], {})),
    **dict.fromkeys(_SCHEMA_VALUES, ("",)),
}
_DROPPED = ("$schema", "$id", "id", "$vocabulary", "$dynamicRef", "$recursiveRef", "nullable")
_NOTES = ("description", "title", "default", "examples", "example", "$defs", "definitions", "$comment", "deprecated")
CLASHES = "\0clashes"  # of a flattened schema: ["allOf"] where it says less than its parts did
_OTHER_BRANCHES = "\0branches"  # of a flattened schema: those of the parts whose own keyword did not stand
_BRANCHING = ("anyOf", "oneOf", "then", "else", _OTHER_BRANCHES)
_MAX_HOPS = 16


@dataclass(frozen=True)
class Signature:
    """A signature holds a tool's arguments, in the order in which a plan writes them."""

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

    @property
    def shape(self) -> tuple[frozenset[str], frozenset[str], bool]:
        """Returns all that decides how plans write a call."""
        return frozenset(self.properties), self.required, self.open

    def is_within(self, other: "Signature") -> bool:
        """Says whether it has the other's shape, but for some optional arguments that it may lack."""
        has_no_others = self.properties.keys() <= other.properties.keys()
        return has_no_others and (self.required, self.open) == (other.required, other.open)

    @property
    def defaults(self) -> dict[str, Json]:
        schemas = self.properties.items()
        return {key: each["default"] for key, each in schemas if isinstance(each, dict) and "default" in each}


def clean(schema: Json) -> Json:
    """Returns the schema in draft 2020-12, mending OpenAPI's `nullable`, older drafts' keywords and usual slips."""
    cleaned: dict[int, tuple[Json, Json]] = {}  # by the id of each original, which is kept so that its id stays its own
    referring: list[Schema] = []

    def visit(part: Json) -> Json:
        if id(part) not in cleaned:
            cleaned[id(part)] = part, _cleaned(part, visit, referring) if isinstance(part, dict) else part
        return cleaned[id(part)][1]

    root = visit(schema)
    # Cleaning moves and drops parts. A target that is no longer at its pointer gets a place among the definitions.
    moved: dict[int, tuple[str, Json]] = {}
    for holder in referring:  # which grows as targets are visited
        original = _target(holder["$ref"], schema)
        if original is not None and (target := visit(original)) is not _target(holder["$ref"], root):
            name, _ = moved.setdefault(id(target), (f"moved:{len(moved)}", target))
            holder["$ref"] = f"#/$defs/{name}"
    if moved and isinstance(root.get("$defs", {}), dict):
        root["$defs"] = root.get("$defs", {}) | dict(moved.values())
    return root


def without_zero_values(schema: Schema) -> Schema:
    """Returns a copy in which this schema's own keywords are free of what other languages write for nothing."""
    result = {key: value for key, value in schema.items() if value not in _UNSET.get(key, ())}
    if result.get("enum") == [] and "type" in schema:  # without a type it is no struct's field, and says nothing fits
        del result["enum"]
    for key, value in result.items():
        if key in (*_SCHEMA_MAPS, *_SCHEMA_VALUES, "dependentRequired") and key != "items" and value in ([], ""):
            result[key] = {}
        elif key in _SCHEMA_MAPS and key != "dependencies" and isinstance(value, dict):
            result[key] = {name: {} if inner == [] else inner for name, inner in value.items() if inner is not None}
        elif key in _SCHEMA_LISTS and isinstance(value, list):
            result[key] = [{} if inner == [] else inner for inner in value]
        elif key in ("required", "enum") and isinstance(value, dict) and all(map(str.isdecimal, value)):
            result[key] = list(value.values())  # PHP writes a list with gaps as an object
        elif key in _COUNTS and isinstance(value, str) and value.isdecimal() and len(value) < 20:
            result[key] = int(value)  # Gemini writes 64-bit integers as strings
    return result


def _target(pointer: str, root: Schema) -> Json:
    try:
        return resolve(pointer, root)
    except InputError:
        return None


def _cleaned(schema: Schema, visit: Callable[[Json], Json], referring: list[Schema]) -> Schema:
    """Cleans one schema, and those inside it through `visit`. Adds it to `referring` if it has a `$ref`."""
    given = without_zero_values(schema).items()
    result = {k: v for k, v in given if k not in _DROPPED and (v is not None or k in ("const", "default"))}
    _update_draft(result)
    _mend_required(result)
    if isinstance(result.get("pattern"), str):
        result["pattern"] = portable(result["pattern"])
    if isinstance(patterns := result.get("patternProperties"), dict):
        result["patternProperties"] = {portable(pattern): inner for pattern, inner in patterns.items()}
    if isinstance(result.get("$ref"), str):
        result["$ref"] = quote(unquote(result["$ref"]), safe="#/$~:")
    for note, kind in (("examples", list), ("description", str), ("title", str)):
        if not isinstance(result.get(note, kind()), kind):
            del result[note]
    result = map_subschemas(result, visit)
    if isinstance(result.get("$ref"), str):
        referring.append(result)
    if schema.get("nullable") is not True:
        return result
    # Pointers start at the root, so its definitions stay there.
    kept: Schema = {key: result.pop(key) for key in ("$defs", "definitions") if key in result}
    kept |= {"description": result["description"]} if "description" in result else {}
    return {"anyOf": [result, {"type": "null"}], **kept}


def _update_draft(schema: Schema) -> None:
    if isinstance(schema.get("items"), list):
        if schema["items"]:
            schema["prefixItems"] = schema["items"]
        schema["items"] = schema.pop("additionalItems", True)
    schema.pop("additionalItems", None)  # it means nothing without a tuple
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if isinstance(needs := schema.pop("dependencies", None), dict):
        for keyword, lists in (("dependentRequired", True), ("dependentSchemas", False)):
            if found := {name: need for name, need in needs.items() if isinstance(need, list) == lists}:
                schema[keyword] = found


def _mend_required(schema: Schema) -> None:
    """Draft 3 marks the property itself, and many hand-written schemas still do."""
    properties = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    marked = [name for name, inner in properties.items() if isinstance(inner, dict) and inner.get("required") is True]
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    names = schema.get("required", [])
    if isinstance(names, list) and all(isinstance(name, str) for name in names) and (names or marked):
        schema["required"] = list(dict.fromkeys(names + marked))


def map_subschemas(schema: Schema, change: Callable[[Json], Json]) -> Schema:
    """Returns a copy in which each schema right inside this one is changed. The schema need not be valid."""
    result = dict(schema)
    for key, value in schema.items():
        if key in _SCHEMA_MAPS and isinstance(value, dict):
            result[key] = {name: change(item) for name, item in value.items()}
        elif key in (*_SCHEMA_LISTS, "items") and isinstance(value, list):
            result[key] = [change(item) for item in value]
        elif key in _SCHEMA_VALUES:
            result[key] = change(value)
    return result


def subschemas(schema: Json) -> Iterator[Schema]:
    """Yields a schema and every schema inside it. The schema need not be valid."""
    if isinstance(schema, dict):
        yield schema
        inner: list[Json] = []
        map_subschemas(schema, inner.append)
        for item in inner:
            yield from subschemas(item)


def resolve(pointer: str, root: Schema) -> Json:
    """Returns the target of a `$ref`, which must lie inside the same schema."""
    if pointer != "#" and not pointer.startswith("#/"):
        raise InputError(f'$ref "{pointer[:200]}" is not a pointer into this schema; copy its target under "$defs"')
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
    """Returns the schema with its own `$ref` and `allOf` merged in."""
    if hops > _MAX_HOPS:
        raise InputError(f"$ref and allOf go round in a circle, or more than {_MAX_HOPS} deep")
    if not isinstance(schema, dict):
        return {}
    merged = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
    parts = ([resolve(schema["$ref"], root)] if "$ref" in schema else []) + schema.get("allOf", [])
    parts = [flatten(part, root, hops + 1) for part in parts]
    for part in parts:
        for key, value in part.items():
            if key == "properties":
                ours = merged.get(key, {})
                merged[key] = ours | {n: {"allOf": [ours[n], s]} if n in ours else s for n, s in value.items()}
            elif key == "required":
                merged[key] = list(dict.fromkeys([*merged.get(key, []), *value]))
            elif key in _BRANCHING and key in merged:
                branches = value if isinstance(value, list) else [value]
                merged[_OTHER_BRANCHES] = [*merged.get(_OTHER_BRANCHES, []), *branches]
                merged[CLASHES] = ["allOf"]
            elif merged.setdefault(key, value) != value:
                _tighten(merged, key, value)
    for part in [schema, *parts] if parts else ():  # one that limits other properties does so to its neighbours' too
        closed = part.get("additionalProperties", True) is not True
        if closed and merged.get("properties", {}).keys() - part.get("properties", {}):
            merged[CLASHES] = ["allOf"]
    return merged


def _tighten(merged: Schema, key: str, value: Json) -> None:
    """Keeps the tighter of two bounds, and what two lists share. Otherwise the first value stands."""
    ours = merged[key]
    if key.lower().replace("exclusive", "").startswith(("min", "max")) and {type(ours), type(value)} <= {int, float}:
        merged[key] = max(ours, value) if "min" in key.lower() else min(ours, value)
    elif key == "items":
        merged[key] = {"allOf": [ours, value]}
    elif key in ("enum", "type") and (shared := _shared(ours, value, key)):
        merged[key] = shared
    elif key not in _NOTES:
        merged[CLASHES] = ["allOf"]


def _shared(first: Json, second: Json, key: str) -> list[Json]:
    first, second = ([each] if isinstance(each, str) else each for each in (first, second))
    whole = ["integer"] * (key == "type" and all({"integer", "number"} & set(each) for each in (first, second)))
    shared = [each for each in first if each in second]
    return shared + whole * (not any(kind in shared for kind in ("integer", "number")))


def named_properties(flat: Schema, root: Schema) -> dict[str, Json]:
    """Returns the properties that a flattened schema or its branches name, in the order that plans write them."""
    own = flat.get("properties", {})
    branches = _branches(flat, root)
    properties = dict(own)
    for branch in branches:
        for name, value in branch.get("properties", {}).items():
            if name not in own and value is not False:
                properties[name] = {"anyOf": [properties[name], value]} if name in properties else value
    needed = [name for part in (flat, *branches) for name in part.get("required", [])]
    needed += [name for names in flat.get("dependentRequired", {}).values() for name in names]
    properties |= {name: {} for name in needed if name not in properties}
    return {name: value for name, value in properties.items() if value is not False}


def arrange(value: Json, schema: Json, root: Schema) -> Json:
    """Returns the value with its objects' keys in the order of the schema's properties, and unnamed ones last."""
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


def _branches(top: Schema, root: Schema, hops: int = 0) -> list[Schema]:
    """Returns the schemas that may apply to the same value, also inside each other and the parts of an `allOf`."""
    parts = [*top.get("anyOf", []), *top.get("oneOf", []), *top.get(_OTHER_BRANCHES, [])]
    parts += [top[key] for key in ("then", "else") if key in top] + [*top.get("dependentSchemas", {}).values()]
    flat = [flatten(part, root) for part in parts] if hops < _MAX_HOPS else []
    return [inner for branch in flat for inner in (branch, *_branches(branch, root, hops + 1))]
