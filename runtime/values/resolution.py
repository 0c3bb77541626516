"""Resolution makes a plan's values those that were said, and finds the gaps where none was."""

from collections.abc import Collection, Mapping, Sequence

from agentx.artifacts import references
from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Call, Json
from agentx.artifacts.schemas.structure import Signature
from agentx.runtime.values.arguments import DROPPED, Path, is_array, map_values, values_of
from agentx.runtime.values.choices import choices_of
from agentx.runtime.values.copying import copied_text, is_placeholder
from agentx.runtime.values.evidence import Evidence, Values, texts_of
from agentx.runtime.values.free_values import as_typed, clock_parts, nearest_grounding
from agentx.runtime.values.gaps import Gap, Resolution
from agentx.runtime.values.lists import joined_lists, without_repeats
from agentx.runtime.values.ranges import range_ends
from agentx.runtime.values.readings import MARKED
from agentx.runtime.values.resolved_marks import resolved_mark
from agentx.runtime.values.resolved_numbers import resolved_number
from agentx.runtime.values.spans import shape_spans

# A synthetic example has these values. A model may copy them, and they are nobody's.
SYNTHETIC_WORDS = ("amber", "harbour", "willow", "meadow", "copper")
SYNTHETIC_DATE = "2030-01-15"
SYNTHETIC_EMAIL = "me@example.com"

Usual = Mapping[tuple[str, str], Sequence[Json]]  # for a tool and a key, its choices and the values of several traces


class Resolver(Evidence):
    def resolve(self, calls: Sequence[Call], earlier: int = 0) -> Resolution:
        if len(calls) > 1 and not earlier:
            calls = joined_lists(without_repeats(calls, self.groundings, self.sources), self.groundings)
        if len(calls) == 1 and not earlier and (more := self.overlooked(calls[0])):
            calls = [Call(calls[0].name, calls[0].arguments | references.encode(more, 0))]
        resolved = [self._call(call, before) for before, call in enumerate(calls, earlier)]
        return Resolution([call for call, _ in resolved], [gaps for _, gaps in resolved])

    def without_guesses(self, calls: Sequence[Call], guessed: Collection[tuple[int, str]], usual: Usual) -> list[Call]:
        """Puts null for each guess that the user can be asked for, and that no later step can put right.

        A value that was said, and that is a usual one of its argument, is no guess however unsure the model is.
        """

        def kept(at: int, tool: str, key: str, value: Json) -> Json:
            own = self.groundings.get(tool, {}).get((key,)) if (at, key) in guessed else None
            if not own or (value in usual.get((tool, key), ()) and self.sources.places(str(value), own)):
                return value
            can_answer = own.kind == "text" or (own.kind == "any" and choices_of(self.schema(own)))
            return None if can_answer and key in self.asked(tool) and not self.listed(tool, key) else value

        return [
            Call(call.name, {key: kept(at, call.name, key, value) for key, value in call.arguments.items()})
            for at, call in enumerate(calls)
        ]

    def overlooked(self, call: Call) -> dict[str, Json]:
        """Returns the words for each optional argument that the request says beyond doubt, and that the call lacks."""
        own = self.groundings.get(call.name, {}).values()
        lacking = [each for each in own if each.when_said and each.path[0] not in call.arguments]
        values = list(values_of(call.arguments))
        times = [(path, value) for path, value in values if any(e.path == path and e.kind == "time" for e in own)]
        texts = texts_of([each for each in values if each not in times])  # since "9 tonight" leaves its day to take
        found: dict[str, Json] = {}
        for grounding in lacking:
            said = self.unused(grounding, texts + texts_of(times) * (grounding.kind != "date"))
            rivals = [each for each in lacking if each.kind == grounding.kind and self.unused(each, texts) == said]
            is_list = is_array(self.tools[call.name], grounding.path[0])
            if (
                len(rivals) == 1
                and (len(said) == 1 or (said and is_list))
                and not self.listed(call.name, grounding.path[0])
            ):
                found[grounding.path[0]] = said if is_list else said[0]
        return found

    def free_value(self, tool: str, path: Path, value: Json, values: Values) -> Json:
        """Returns a value that need not have been said. Only a miscopy changes."""
        own = nearest_grounding(self.groundings.get(tool, {}), path)
        if not (isinstance(value, str) and own and own.follows == "text") or self.listed(tool, path[0]):
            return value
        return as_typed(value, texts_of(values), self.sources.texts[0])

    def _call(self, call: Call, earlier: int) -> tuple[Call, tuple[Gap, ...]]:
        arguments = references.decode(call.arguments, earlier)
        values = list(values_of(arguments))
        gaps: dict[str, Gap] = {}

        def resolved(path: Path, value: Json) -> Json:
            found = self._value(call.name, path, value, values)
            if not isinstance(found, Gap):
                return found
            is_usual = (grounding := self.grounding(call.name, path)) and grounding.is_usual
            if found.said or is_usual or path[0] in Signature.of(self.tools[call.name]).required:
                gaps.setdefault(path[0], found)
            return DROPPED

        kept = {key: value for key, value in map_values(arguments, resolved).items() if key not in gaps}
        kept |= range_ends(self, call.name, values, kept)
        kept |= clock_parts(self.groundings.get(call.name, {}), kept, self.sources)
        return Call(call.name, references.encode(kept, earlier)), tuple(gaps.values())

    def _value(self, tool: str, path: Path, value: Json, values: Values) -> Json:
        """Returns the value that was said, or a `Gap`."""
        grounding = self.grounding(tool, path)
        if value is None and not (len(path) == 1 and tool in self.groundings and path[0] in self.asked(tool)):
            return None
        if value is not None and type(value) not in (str, int, float):
            return value
        if not grounding:
            if value is None or self._is_synthetic(tool, path, value):
                return Gap.of(path[0], self.schemas(tool).get(path, {}))
            return self.free_value(tool, path, value, values)
        if grounding.kind in MARKED:
            found = resolved_mark(self, grounding, "" if value is None else str(value), values)
        elif grounding.kind == "number":
            found = resolved_number(self, grounding, value, values)
        elif value is None:
            found = None
        elif value in self.unsaid(grounding):
            found = value
        elif grounding.kind == "choice":
            found = self._choice(grounding, value, values)
        else:
            found = self._text(grounding, str(value), values)
        return self.gap(grounding) if found is None else found

    def _is_synthetic(self, tool: str, path: Path, value: Json) -> bool:
        made_up = (*SYNTHETIC_WORDS, SYNTHETIC_DATE, SYNTHETIC_EMAIL)
        return isinstance(value, str) and any(
            not any(each in text.lower() for text in (*self.sources.texts, str(self.schemas(tool).get(path))))
            for each in made_up
            if value.lower() == each or (each == SYNTHETIC_DATE and value.startswith(each))
        )

    def _text(self, grounding: Grounding, value: str, values: Values) -> str | None:
        if not (text := copied_text(grounding, value, texts_of(values), self.sources)):
            return None
        if grounding.shape == "code" and not shape_spans("code", text):
            return None
        is_needed = grounding.path[0] in self.asked(grounding.tool) and " " in self.sources.texts[0]
        is_no_value = is_placeholder(text, grounding, self.sources.texts[0]) or self._is_another(
            grounding, text, values
        )
        return None if is_needed and is_no_value else text

    def _is_another(self, grounding: Grounding, text: str, values: Values) -> bool:
        """Says whether a text only repeats the call's date, time or choice, or another text where a name is due."""
        for path, value in values:
            if path[0] != grounding.path[0] and (other := self.grounding(grounding.tool, path)) and value == text:
                is_no_name = grounding.shape == "name" and shape_spans("name", text) != [(0, len(text))]
                if other.kind != "text" or is_no_name:
                    return True
        return False

    def _choice(self, grounding: Grounding, value: Json, values: Values) -> Json:
        """A choice that was not said gives way to the only one that the request says and the call lacks."""
        choices = choices_of(self.schema(grounding))
        if value not in choices or value in self.choices(grounding):
            return value
        unused = self.unused(grounding, texts_of(values))
        return unused[0] if len(unused) == 1 else None
