"""Finds the single values in a call's arguments, and their schemas. A path has the keys to one, and skips arrays."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from agentx.artifacts.records import Json, Schema, Tool
from agentx.artifacts.schemas.structure import Signature, flatten

Path = tuple[str, ...]
DROPPED = object()  # in place of a value that is to be left out

_MAX_DEPTH = 8  # of objects, arrays and alternatives
_MAX_VISITS = 2000  # of one tool's schemas
_BRANCHING = ("anyOf", "oneOf")


def values_of(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from values_of(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from values_of(item, path)
    else:
        yield path, value


def map_values(value: Json, change: Callable[[Path, Json], Json], path: Path = ()) -> Json:
    """Changes each single value. An array that loses all its items is left out too."""
    if isinstance(value, dict):
        changed = {key: map_values(item, change, (*path, key)) for key, item in value.items()}
        return {key: item for key, item in changed.items() if item is not DROPPED}
    if isinstance(value, list):
        items = [item for item in (map_values(each, change, path) for each in value) if item is not DROPPED]
        return items if items or not value else DROPPED
    return change(path, value)


def value_schemas(tool: Tool) -> dict[Path, Schema]:
    """Returns the flat schema of each value that has just one, besides null."""
    found = defaultdict[Path, list[Schema]](list)

    def note(path: Path, schema: Schema) -> Schema:
        found[path] += [schema] * (schema not in found[path])
        return schema

    map_schemas(Signature.of(tool).schema, note)
    return {path: schemas[0] for path, schemas in found.items() if len(schemas) == 1}


def asked_keys(tool: Tool) -> frozenset[str]:
    """Returns the arguments that are required and cannot be null. For these, a plan's null asks the user."""
    signature = Signature.of(tool)
    return frozenset(key for key in signature.required if not _is_nullable(signature.properties.get(key), signature))


def is_array(tool: Tool, key: str) -> bool:
    signature = Signature.of(tool)
    flat = flatten(signature.properties.get(key), signature.schema)
    return any("array" in types_of(flatten(each, signature.schema)) for each in [flat, *flat.get("anyOf", ())])


def _is_nullable(schema: Json, signature: Signature, depth: int = 0) -> bool:
    flat = flatten(schema, signature.schema)
    if "const" in flat or "enum" in flat:
        return None in flat.get("enum", [flat.get("const")])
    if "type" in flat or depth > _MAX_DEPTH:
        return "null" in flat.get("type", ())
    branches = [branch for key in _BRANCHING for branch in flat.get(key, ())]
    return not branches or any(_is_nullable(each, signature, depth + 1) for each in branches)


def map_schemas(root: Schema, change: Callable[[Path, Schema], Schema]) -> Schema:
    """Changes the schemas of single values. All that has no change inside stays as it is, with its `$ref`s."""
    visits = iter(range(_MAX_VISITS))

    def visit(schema: Json, path: Path, depth: int, notes: Schema) -> Json:
        if depth > _MAX_DEPTH or not isinstance(schema, dict) or next(visits, None) is None:
            return schema
        flat = flatten(schema, root)
        notes = notes | {key: flat[key] for key in ("description", "default") if key in flat}
        inner: Schema = {}
        for key in filter(flat.get, _BRANCHING):
            inner[key] = [visit(branch, path, depth + 1, notes) for branch in flat[key]]
        if "properties" in flat:
            properties = flat["properties"].items()
            inner["properties"] = {key: visit(each, (*path, key), depth + 1, {}) for key, each in properties}
        if "items" in flat and "prefixItems" not in flat:
            inner["items"] = visit(flat["items"], path, depth + 1, notes)
        if inner or not path or flat.get("type") == "null":
            return schema if all(flat[key] == each for key, each in inner.items()) else flat | inner
        return schema if (changed := change(path, notes | flat)) == notes | flat else changed

    return dict(visit(root, (), 0, {}))


def types_of(schema: Schema) -> set[str]:
    """Returns the types of a flat schema, besides null."""
    given = schema.get("type", [])
    return {*([given] if isinstance(given, str) else given)} - {"null"}
