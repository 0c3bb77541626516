"""A mark is the words that a plan has in place of a date, a time or a duration, such as "next Tuesday"."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json, Schema, Tool
from agentx.artifacts.schemas.structure import Signature, flatten
from agentx.runtime.values.arguments import Path, asked_keys, map_schemas
from agentx.runtime.values.readings import MARKED

ByTool = Mapping[str, Mapping[Path, Grounding]]


def by_tool(groundings: Iterable[Grounding]) -> ByTool:
    found = defaultdict[str, dict[Path, Grounding]](dict)
    for each in groundings:
        found[each.tool][each.path] = each
    return dict(found)


def marked_tool(tool: Tool, groundings: ByTool) -> Tool:
    """Returns the tool as plans call it: with text for each mark, and with null for a value that was not said."""
    if not (own := groundings.get(tool.name)):
        return tool

    def marked(path: Path, schema: Schema) -> Schema:
        text = {"type": ["string", "null"] if "null" in schema.get("type", ()) else "string"}
        return text if path in own and own[path].kind in MARKED else schema

    root = map_schemas(Signature.of(tool).schema, marked)
    top = flatten(root, root)
    asked = asked_keys(tool)
    nullable = {key: _or_null(each, root) for key, each in top.get("properties", {}).items() if key in asked}
    return replace(tool, parameters=top | {"properties": top["properties"] | nullable} if nullable else root)


def _or_null(schema: Json, root: Schema) -> Schema:
    flat = flatten(schema, root)
    notes = {key: flat[key] for key in ("description", "title") if key in flat}
    branches = flat["anyOf"] if flat.keys() - notes.keys() == {"anyOf"} else [schema]
    return notes | {"anyOf": [*branches, {"type": "null"}]}
