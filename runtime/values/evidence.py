"""Evidence is what one conversation offers for each argument: the numbers, marks and choices that were said."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json, Schema, Tool
from agentx.runtime.values.arguments import Path, asked_keys, value_schemas
from agentx.runtime.values.choices import choices_of, implied_values, named_choices, said_choices
from agentx.runtime.values.gaps import Gap
from agentx.runtime.values.marks import ByTool
from agentx.runtime.values.readings import MARKED, candidates
from agentx.runtime.values.sources import Place, Sources

_BEFORE_TIME = (["at"], ["um"], ["@"])

Values = Sequence[tuple[Path, Json]]  # all the single values of a call, as the model wrote them


class ToolSchemas:
    """These say what each tool's arguments take. The requests for one set of tools share them."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self.values = cache(lambda name: value_schemas(tools[name]))
        self.asked = cache(lambda name: asked_keys(tools[name]))


class Evidence:
    """It serves one request, and leaves alone the arguments for which the device has `listed` values."""

    def __init__(
        self,
        tools: Mapping[str, Tool],
        groundings: ByTool,
        sources: Sources,
        listed: Callable[[str, str], object] = lambda *_: None,
        schemas: ToolSchemas | None = None,
    ) -> None:
        schemas = schemas or ToolSchemas(tools)
        self.listed = listed
        self.sources = sources
        self.tools = tools
        self.groundings = groundings
        self.schemas = schemas.values
        self.asked = schemas.asked
        self.candidates = cache(lambda grounding: candidates(grounding, self.schema(grounding), sources))

    def grounding(self, tool: str, path: Path) -> Grounding | None:
        """Returns None for an argument that takes whatever the model writes."""
        found = self.groundings.get(tool, {}).get(path)
        is_free = not found or found.kind == "any" or (found.kind not in MARKED and self.listed(tool, path[0]))
        return None if is_free else found

    def schema(self, grounding: Grounding) -> Schema:
        return self.schemas(grounding.tool).get(grounding.path, {})

    def numbers(self, grounding: Grounding) -> list[Json]:
        """Returns the numbers that an argument may take, each as often as it was said."""
        said = [each.chosen for each in self.candidates(grounding)]
        return [each for each in (*said, *self.unsaid(grounding)) if type(each) in (int, float)]

    def choices(self, grounding: Grounding) -> list[str]:
        """Returns the choices that were said."""
        texts = self.sources.readable(in_context=grounding.in_context)
        return [each for text in texts for each in said_choices(grounding, choices_of(self.schema(grounding)), text)]

    def unused(self, grounding: Grounding, texts: Sequence[str]) -> list[str]:
        """Returns the choices, or the words of the sure marks, that the request says and these texts do not."""
        request = self.sources.texts[0]
        if grounding.kind == "choice":
            named = named_choices(choices_of(self.schema(grounding)), grounding.path[-1], request)
            said = {value: request[start:end] for value, (start, end) in named}
        else:
            sure = (each for each in self.candidates(grounding) if not (each.is_weak or each.place.text))
            said = {(words := self.sources.words(each.place)): words for each in sure if each.chosen is not None}
        return [
            value for value, words in said.items() if not any(value == t or words in t or t in words for t in texts)
        ]

    def names_choice(self, tool: str, key: str) -> bool:
        """Says whether the request names a choice of an argument, or of a value inside it."""
        own = (each for path, each in self.groundings.get(tool, {}).items() if path[0] == key and each.kind == "choice")
        return any(self.unused(each, ()) for each in own)

    def unsaid(self, grounding: Grounding) -> list[Json]:
        """Returns the values that an argument takes without words for them."""
        implied = implied_values(grounding, self.sources.texts[0]) if grounding.kind == "number" else ()
        values = (*grounding.unsaid, *implied, self.schema(grounding).get("default"))
        return [each for each in values if each is not None]

    def follows_at(self, place: Place) -> bool:
        return self.sources.texts[place.text][: place.start].lower().split()[-1:] in _BEFORE_TIME

    def gap(self, grounding: Grounding, said: str = "", *, is_unclear: bool = False) -> Gap:
        return Gap.of(grounding.path[0], self.schema(grounding), said, is_unclear=is_unclear)


def texts_of(values: Values) -> list[str]:
    return [value for _, value in values if isinstance(value, str)]
