"""A free value is the model's own. It is put right only where it is plainly a miscopy of what the request says."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json
from agentx.runtime.values.arguments import Path
from agentx.runtime.values.sources import Sources
from agentx.runtime.values.spans import find_spans, folded, is_boundary, quotations, whole_span

_SINGLE_QUOTED = re.compile(r"(?<!\w)['\u2018](\S.{0,999}?)['\u2019](?!\w)", re.DOTALL)
_ADDRESS = re.compile(r"\S*\w[@/]\w\S*")
_MIN_WORDS = 3  # of a miscopied quotation. Fewer are often a name that the tool spells in its own way
_MIN_ALIKE = 0.8
_MAX_CHARACTERS = 4000  # of a request, and of a value


def nearest_grounding(groundings: Mapping[Path, Grounding], path: Path) -> Grounding | None:
    """A value in an object whose schema names no keys goes by that object's grounding."""
    return next((groundings[path[:end]] for end in range(len(path), 0, -1) if path[:end] in groundings), None)


def as_typed(value: str, others: Sequence[str], request: str) -> str:
    """Returns the address or the quotation that a text is a miscopy of, or else the text. `others` are its call's."""
    request = request[:_MAX_CHARACTERS]
    spans = list(find_spans(value, request, in_words=True))
    if _ADDRESS.fullmatch(value):
        is_cut = spans and not any(is_boundary(request, start) and is_boundary(request, end) for start, end in spans)
        return request[slice(*whole_span(request, spans[0]))] if is_cut else value
    if len(value.split()) < _MIN_WORDS or len(value) > _MAX_CHARACTERS:
        return value
    quoted = [*quotations(request), *(found.span(1) for found in _SINGLE_QUOTED.finditer(request))]
    if any(request[start:end] == value for start, end in quoted):
        return value
    for start, end in quoted:
        is_inside = all(start <= first and last <= end for first, last in spans)
        if is_inside and request[start:end] not in others and _is_alike(folded(value), folded(request[start:end])):
            return request[start:end]
    return value


def _is_alike(value: str, quotation: str) -> bool:
    matcher = SequenceMatcher(None, value, quotation)
    return quotation.startswith(value) or (matcher.real_quick_ratio() >= _MIN_ALIKE and matcher.ratio() >= _MIN_ALIKE)


def clock_parts(
    groundings: Mapping[Path, Grounding], arguments: Mapping[str, Json], sources: Sources
) -> dict[str, int]:
    """Returns the hour and the minute of the request's one time, for a call that has another in two arguments."""
    keys = {each.follows: path[0] for path, each in groundings.items() if each.follows in ("hour", "minute")}
    if len(keys) < 2 or any(not place.text for place, _ in sources.mentions("duration")):
        return {}
    hour = arguments.get(keys["hour"])
    minute = arguments.get(keys["minute"], 0)
    times = [mention for place, mention in sources.mentions("time") if not place.text]
    said = [(each.hour, each.minute) for mention in times for each in mention.readings(sources.now).values()]
    sure = [mention.readings(sources.now) for mention in times if not mention.is_weak]
    if not isinstance(hour, int) or (hour, minute) in said or len(sure) != 1 or not sure[0]:
        return {}
    nearest = min(sure[0].values(), key=lambda each: abs(each.hour - hour))
    return {keys["hour"]: nearest.hour, keys["minute"]: nearest.minute}
