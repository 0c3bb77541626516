"""Finds where each value of a plan came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Call, Json
from agentx.artifacts.references import Reference, decode
from agentx.runtime.values.arguments import Path, values_of
from agentx.runtime.values.choices import choices_of, named_choices
from agentx.runtime.values.evidence import Evidence
from agentx.runtime.values.readings import MARKED
from agentx.runtime.values.sources import Place

REQUEST = "request"
HISTORY = "history"
CONTEXT = "context"
RESULT = "result"
DEFAULT = "default"  # the schema's
TRACES = "traces"  # which have it without words for it
MODEL = "model"


@dataclass(frozen=True)
class Provenance:
    call: int  # counted from 1
    argument: str  # the keys down to the value
    value: Json
    source: str
    words: str = ""  # that say it
    place: Place | None = None


def provenances(calls: Sequence[Call], evidence: Evidence) -> Iterator[Provenance]:
    sources = evidence.sources
    used: list[Place] = []
    for earlier, call in enumerate(calls):
        for path, value in values_of(decode(call.arguments, earlier)):
            start = (earlier + 1, ".".join(path))
            if isinstance(value, Reference):
                yield Provenance(*start, repr(value), RESULT)
            elif places := _places(evidence, call.name, path, value):
                used.append(place := min(places, key=lambda each: (each.text, each in used)))
                source = REQUEST if not place.text else HISTORY if place.text < sources.spoken else CONTEXT
                yield Provenance(*start, value, source, sources.words(place), place)
            else:
                yield Provenance(*start, value, _without_words(evidence, call.name, path, value))


def _places(evidence: Evidence, tool: str, path: Path, value: Json) -> list[Place]:
    if type(value) not in (str, int, float):
        return []
    schema = evidence.schemas(tool).get(path, {})
    plain = Grounding(tool, path, "text" if isinstance(value, str) else "number", in_context=True)
    grounding = evidence.grounding(tool, path) or plain
    if choices := choices_of(schema):
        named = ((at, named_choices(choices, path[-1], text)) for at, text in enumerate(evidence.sources.texts))
        return [Place(at, *span) for at, found in named for choice, span in found if choice == value]
    if grounding.kind in (*MARKED, "number"):
        return [each.place for each in evidence.candidates(grounding) if value in each.values.values()]
    spellings = dict.fromkeys([str(value), str(value).replace("_", " ")])
    return [place for each in spellings for place in evidence.sources.places(each, grounding)]


def _without_words(evidence: Evidence, tool: str, path: Path, value: Json) -> str:
    if value is not None and evidence.schemas(tool).get(path, {}).get("default") == value:
        return DEFAULT
    grounding = evidence.grounding(tool, path)
    return TRACES if grounding and {value, str(value)} & {*evidence.unsaid(grounding)} else MODEL
