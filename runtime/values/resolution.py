"""Resolution makes a plan's values those that were said, and finds the gaps where none was."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache

from agentx.artifacts import references
from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Call, Json, Schema, Tool
from agentx.artifacts.schemas.structure import Signature
from agentx.runtime.values.arguments import DROPPED, Path, asked_keys, is_array, map_values, value_schemas, values_of
from agentx.runtime.values.choices import choices_of, implied_values, named_choices, said_choices
from agentx.runtime.values.copying import copied_text, is_placeholder
from agentx.runtime.values.gaps import Gap, Resolution
from agentx.runtime.values.lists import joined_lists
from agentx.runtime.values.marks import ByTool
from agentx.runtime.values.mentions import is_filler
from agentx.runtime.values.readings import MARKED, Candidate, candidates, is_within_bounds
from agentx.runtime.values.sources import Place, Sources
from agentx.runtime.values.spans import shape_spans

# A synthetic example has these values. A model may copy them, and they are nobody's.
SYNTHETIC_WORDS = ("amber", "harbour", "willow", "meadow", "copper")
SYNTHETIC_DATE = "2030-01-15"
SYNTHETIC_EMAIL = "me@example.com"
_MAX_UNKNOWN = 4  # words
_BEFORE_MARK = {"on", "at", "by", "until", "till", "since", "after", "before", "due", "next", "am", "um", "bis", "an"}
_BEFORE_TIME = (["at"], ["um"], ["@"])

Values = Sequence[tuple[Path, Json]]  # all the single values of a call, as the model wrote them


class Resolver:
    """A resolver serves one request. It leaves alone the arguments for which the device has `listed` values."""

    def __init__(
        self,
        tools: Mapping[str, Tool],
        groundings: ByTool,
        sources: Sources,
        listed: Callable[[str, str], object] = lambda *_: None,
    ) -> None:
        self._listed = listed
        self.sources = sources
        self.tools = tools
        self.groundings = groundings
        self.schemas = cache(lambda name: value_schemas(tools[name]))
        self._asked = cache(lambda name: asked_keys(tools[name]))
        self.candidates = cache(lambda grounding: candidates(grounding, self.schema(grounding), sources))

    def grounding(self, tool: str, path: Path) -> Grounding | None:
        """Returns None for an argument that takes whatever the model writes."""
        found = self.groundings.get(tool, {}).get(path)
        is_free = not found or found.kind == "any" or (found.kind not in MARKED and self._listed(tool, path[0]))
        return None if is_free else found

    def schema(self, grounding: Grounding) -> Schema:
        return self.schemas(grounding.tool).get(grounding.path, {})

    def numbers(self, grounding: Grounding) -> list[Json]:
        """Returns the numbers that an argument may take, each as often as it was said."""
        said = [each.chosen for each in self.candidates(grounding)]
        return [each for each in (*said, *self._unsaid(grounding)) if type(each) in (int, float)]

    def choices(self, grounding: Grounding) -> list[str]:
        """Returns the choices that were said."""
        texts = self.sources.readable(in_context=grounding.in_context)
        return [each for text in texts for each in said_choices(grounding, choices_of(self.schema(grounding)), text)]

    def resolve(self, calls: Sequence[Call], earlier: int = 0) -> Resolution:
        calls = calls if earlier else joined_lists(calls, self.groundings)
        if len(calls) == 1 and not earlier and (more := self.overlooked(calls[0])):
            calls = [Call(calls[0].name, calls[0].arguments | references.encode(more, 0))]
        resolved = [self._call(call, before) for before, call in enumerate(calls, earlier)]
        return Resolution([call for call, _ in resolved], [gaps for _, gaps in resolved])

    def overlooked(self, call: Call) -> dict[str, Json]:
        """Returns the words for each optional argument that the request says beyond doubt, and that the call lacks."""
        own = self.groundings.get(call.name, {}).values()
        lacking = [each for each in own if each.when_said and each.path[0] not in call.arguments]
        values = list(values_of(call.arguments))
        times = [(path, value) for path, value in values if any(e.path == path and e.kind == "time" for e in own)]
        texts = _texts([each for each in values if each not in times])  # since "9 tonight" leaves its day to take
        found: dict[str, Json] = {}
        for grounding in lacking:
            said = self.unused(grounding, texts + _texts(times) * (grounding.kind != "date"))
            rivals = [each for each in lacking if each.kind == grounding.kind and self.unused(each, texts) == said]
            is_list = is_array(self.tools[call.name], grounding.path[0])
            if (
                len(rivals) == 1
                and (len(said) == 1 or (said and is_list))
                and not self._listed(call.name, grounding.path[0])
            ):
                found[grounding.path[0]] = said if is_list else said[0]
        return found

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
        return Call(call.name, references.encode(kept, earlier)), tuple(gaps.values())

    def _value(self, tool: str, path: Path, value: Json, values: Values) -> Json:
        """Returns the value that was said, or a `Gap`."""
        grounding = self.grounding(tool, path)
        if value is None and not (len(path) == 1 and tool in self.groundings and path[0] in self._asked(tool)):
            return None
        if value is not None and type(value) not in (str, int, float):
            return value
        if not grounding:
            is_lacking = value is None or self._is_synthetic(tool, path, value)
            return Gap.of(path[0], self.schemas(tool).get(path, {})) if is_lacking else value
        if grounding.kind in MARKED:
            found = self._marked(grounding, "" if value is None else str(value), values)
        elif grounding.kind == "number":
            found = self._number(grounding, value, values)
        elif value is None:
            found = None
        elif value in self._unsaid(grounding):
            found = value
        elif grounding.kind == "choice":
            found = self._choice(grounding, value, values)
        else:
            found = self._text(grounding, str(value), values)
        return self._gap(grounding) if found is None else found

    def _is_synthetic(self, tool: str, path: Path, value: Json) -> bool:
        made_up = (*SYNTHETIC_WORDS, SYNTHETIC_DATE, SYNTHETIC_EMAIL)
        return isinstance(value, str) and any(
            not any(each in text.lower() for text in (*self.sources.texts, str(self.schemas(tool).get(path))))
            for each in made_up
            if value.lower() == each or (each == SYNTHETIC_DATE and value.startswith(each))
        )

    def _text(self, grounding: Grounding, value: str, values: Values) -> str | None:
        if not (text := copied_text(grounding, value, _texts(values), self.sources)):
            return None
        if grounding.shape == "code" and not shape_spans("code", text):
            return None
        is_needed = grounding.path[0] in self._asked(grounding.tool) and " " in self.sources.texts[0]
        return None if is_needed and is_placeholder(text, grounding.tool, self.sources.texts[0]) else text

    def _choice(self, grounding: Grounding, value: Json, values: Values) -> Json:
        """A choice that was not said gives way to the only one that the request says and the call lacks."""
        choices = choices_of(self.schema(grounding))
        if value not in choices or value in self.choices(grounding):
            return value
        unused = self.unused(grounding, _texts(values))
        return unused[0] if len(unused) == 1 else None

    def _number(self, grounding: Grounding, value: Json, values: Values) -> Json:
        """A number that the request says and the call does not use is a required one's, or else beyond its range."""
        schema = self.schema(grounding)
        found = self.candidates(grounding)
        places = [each for each in found if each.chosen == value and value is not None]
        if len(places) > 1 or (places and not self._is_taken(grounding, places[0], values)):
            return value
        if len(grounding.path) == 1 and grounding.path[0] in self._asked(grounding.tool):
            sure = (each for each in found if not (each.is_weak or each.place.text or each.chosen is None))
            unused = [each for each in sure if not self._is_used(each, values)]
            fitting = [each.chosen for each in unused if is_within_bounds(each.chosen, schema)]
            if unused and not fitting:
                return self._gap(grounding, self.sources.words(unused[0].place))
            if value is None and len(unused) == len(fitting) == 1:
                return fitting[0]
        return value if value in self._unsaid(grounding) else None

    def _is_taken(self, grounding: Grounding, number: Candidate, values: Values) -> bool:
        """Says whether a number that was said once is another argument's: an earlier one's, or a time's."""
        if len(grounding.path) > 1 or number.is_weak:
            return False
        is_earlier = True
        for path, value in values:
            is_earlier = is_earlier and path != grounding.path
            if len(path) == 1 and path != grounding.path and (other := self.grounding(grounding.tool, path)):
                if other.kind == "number" and is_earlier and value == number.chosen:
                    return value not in self._unsaid(other)
                if other.kind == "time" and value == self.sources.words(number.place):
                    return self._follows_at(number.place)
        return False

    def _is_used(self, number: Candidate, values: Values) -> bool:
        words = self.sources.words(number.place)
        return any(value in number.values.values() or words in str(value) for _, value in values)

    def _follows_at(self, place: Place) -> bool:
        return self.sources.texts[place.text][: place.start].lower().split()[-1:] in _BEFORE_TIME

    def _marked(self, grounding: Grounding, words: str, values: Values) -> Json:
        """Words that touch a mention stand for all of it, as "Tuesday" does for "next Tuesday"."""
        found = self.candidates(grounding)
        if grounding.kind == "date-time" and self._takes_from_history(grounding.tool, values):
            found = candidates(grounding, self.schema(grounding), replace(self.sources, goes_on=True))
        places = self.sources.places(words, grounding)
        if touched := [(each, place) for place in places for each in found if each.place.overlaps(place)]:
            best, place = min(touched, key=lambda pair: (pair[0].place != pair[1], pair[0].is_weak))
            if len(touched) > 1 or not self._is_counted(grounding, best, values):
                is_whole = self._is_whole(place, best)
                return self._read(grounding, best) if is_whole else self._unclear(grounding, words, best)
        elif words in grounding.unsaid:
            return self._constant(grounding, words)
        texts = _texts(values)
        is_used = sum(words in text or text in words for text in texts) > 1
        others = self.sources.mentions("number", "duration", "date", "time")
        is_unknown = places and not is_used and not any(place.overlaps(places[0]) for place, _ in others)
        if is_unknown and self._may_tell_when(places[0]):
            return self._gap(grounding, words, is_unclear=True)
        sure = [each for each in found if not each.is_weak and not each.place.text]
        said = self.sources.words(sure[0].place) if len(sure) == 1 else ""
        is_taken = any(text != words and text in said for text in texts)
        return self._read(grounding, sure[0]) if said and not is_taken else None

    def _takes_from_history(self, tool: str, values: Values) -> bool:
        texts = [(own, value) for path, value in values if (own := self.grounding(tool, path)) and own.kind == "text"]
        places = [self.sources.places(value, own) for own, value in texts if isinstance(value, str)]
        return any(0 < each[0].text < self.sources.spoken for each in places if each)

    def _may_tell_when(self, place: Place) -> bool:
        """Says whether words that are not understood look like a date or a time, as "at Michaelmas" does."""
        words = self.sources.words(place)
        before = self.sources.texts[place.text][: place.start].split()[-1:]
        has_lead = bool(before) and before[0].lower() in _BEFORE_MARK
        return words.count(" ") < _MAX_UNKNOWN and (has_lead or not words.isascii() or any(map(str.isdigit, words)))

    def _is_counted(self, grounding: Grounding, mark: Candidate, values: Values) -> bool:
        """Says whether a mark is a bare number that the call also has as a number, as in "a table for 4"."""
        if not mark.is_weak or self._follows_at(mark.place):
            return False
        for path, value in values:
            if (other := self.grounding(grounding.tool, path)) and other.kind == "number":
                places = [each.place for each in self.candidates(other) if each.chosen == value]
                if places == [mark.place] and value not in self._unsaid(other):
                    return True
        return False

    def _read(self, grounding: Grounding, mention: Candidate) -> Json:
        if mention.chosen is None:
            return self._unclear(grounding, "", mention)
        is_beyond = grounding.kind == "duration" and not is_within_bounds(mention.chosen, self.schema(grounding))
        return self._gap(grounding, self.sources.words(mention.place)) if is_beyond else mention.chosen

    def _is_whole(self, mark: Place, read: Candidate) -> bool:
        """Says whether a mark has no words besides those that were read, a date's time and a time's date."""
        rest = list(self.sources.words(mark))
        beside = [place for place, each in self.sources.mentions("date", "time") if each.readings(self.sources.now)]
        for place in filter(mark.overlaps, [read.place, *beside]):
            for at in range(max(place.start, mark.start), min(place.end, mark.end)):
                rest[at - mark.start] = " "
        return is_filler("".join(rest))

    def _constant(self, grounding: Grounding, words: str) -> Json:
        with suppress(ValueError):
            return datetime.strptime(words, grounding.form) and words
        found = candidates(grounding, self.schema(grounding), replace(self.sources, texts=(words,), spoken=1))
        return found[0].chosen if found else None

    def _unsaid(self, grounding: Grounding) -> list[Json]:
        """Returns the values that an argument takes without words for them."""
        implied = implied_values(grounding, self.sources.texts[0]) if grounding.kind == "number" else ()
        values = (*grounding.unsaid, *implied, self.schema(grounding).get("default"))
        return [each for each in values if each is not None]

    def _unclear(self, grounding: Grounding, words: str, mention: Candidate) -> Gap:
        return self._gap(grounding, max(words, self.sources.words(mention.place), key=len), is_unclear=True)

    def _gap(self, grounding: Grounding, said: str = "", *, is_unclear: bool = False) -> Gap:
        return Gap.of(grounding.path[0], self.schema(grounding), said, is_unclear=is_unclear)


def _texts(values: Values) -> list[str]:
    return [value for _, value in values if isinstance(value, str)]
