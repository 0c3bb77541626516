"""Holds a plan's number to those that were said."""

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json
from agentx.runtime.values.evidence import Evidence, Values
from agentx.runtime.values.readings import Candidate, is_within_bounds


def resolved_number(evidence: Evidence, grounding: Grounding, value: Json, values: Values) -> Json:
    """A number that the request says and the call does not use is a required one's, or else beyond its range."""
    schema = evidence.schema(grounding)
    found = evidence.candidates(grounding)
    places = [each for each in found if each.chosen == value and value is not None]
    if len(places) > 1 or (places and not _is_taken(evidence, grounding, places[0], values)):
        return value
    if len(grounding.path) == 1 and grounding.path[0] in evidence.asked(grounding.tool):
        sure = (each for each in found if not (each.is_weak or each.place.text or each.chosen is None))
        unused = [each for each in sure if not _is_used(evidence, each, values)]
        fitting = [each.chosen for each in unused if is_within_bounds(each.chosen, schema)]
        if unused and not fitting:
            return evidence.gap(grounding, evidence.sources.words(unused[0].place))
        if value is None and len(unused) == len(fitting) == 1:
            return fitting[0]
    return value if value in evidence.unsaid(grounding) else None


def _is_taken(evidence: Evidence, grounding: Grounding, number: Candidate, values: Values) -> bool:
    """Says whether a number that was said once is another argument's: an earlier one's, or a time's."""
    if len(grounding.path) > 1 or number.is_weak:
        return False
    is_earlier = True
    for path, value in values:
        is_earlier = is_earlier and path != grounding.path
        if len(path) == 1 and path != grounding.path and (other := evidence.grounding(grounding.tool, path)):
            if other.kind == "number" and is_earlier and value == number.chosen:
                return value not in evidence.unsaid(other)
            if other.kind == "time" and value == evidence.sources.words(number.place):
                return evidence.follows_at(number.place)
    return False


def _is_used(evidence: Evidence, number: Candidate, values: Values) -> bool:
    words = evidence.sources.words(number.place)
    return any(value in number.values.values() or words in str(value) for _, value in values)
