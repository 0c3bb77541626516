"""Reads a range, such as "from Friday to Monday": its end by its start, and its length by both."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json
from agentx.runtime.values.choices import name_words
from agentx.runtime.values.evidence import Evidence, Values, texts_of
from agentx.runtime.values.mentions.mention import Mention
from agentx.runtime.values.mentions.times import DAY
from agentx.runtime.values.readings import is_within_bounds, written

_LINK = re.compile(  # which stands before a range's end
    r"(\b(to|till?|until|through|out|leaving|departing|bis)( on| at| zum)?|[-\u2013到至])\s*\Z", re.IGNORECASE
)
_END_WORDS = frozenset({"end", "ends", "until", "out", "checkout", "return", "last"})  # of a key
_LONGEST = timedelta(183)  # past which an end before its start is more likely a slip than a day of the next year


def range_ends(evidence: Evidence, tool: str, values: Values, resolved: Mapping[str, Json]) -> dict[str, Json]:
    """Returns each end of a range whose words have several readings, as the first such day or time from the start.

    Only its key tells an end from a new date, as in "move it from Friday to Thursday".
    """
    own = [each for key in resolved if (each := evidence.grounding(tool, (key,))) and isinstance(resolved[key], str)]
    found: dict[str, Json] = {}
    for kind in ("date", "time"):
        both = sorted((each for each in own if each.kind == kind), key=_is_end)
        if list(map(_is_end, both)) != [False, True]:
            continue
        first, last = both
        mention = _mention_of(evidence, last, str(dict(values).get(last.path)), resolved[last.path[0]])
        with suppress(ValueError):  # from a start that is a constant of the traces, and no date
            start = datetime.strptime(str(resolved[first.path[0]]), first.form)
            if mention and (end := _end_from(start, mention)):
                found[last.path[0]] = written(end, last.form, evidence.sources.now)
    return found


def _is_end(grounding: Grounding) -> bool:
    return not _END_WORDS.isdisjoint(name_words(grounding.path[0]))


def _mention_of(evidence: Evidence, grounding: Grounding, words: str, value: Json) -> Mention | None:
    """Returns the mention that some marked words have been resolved by, if it has other readings too."""
    marked = evidence.sources.places(words, grounding)
    read = [each.place for each in evidence.candidates(grounding) if each.chosen == value and len(each.values) > 1]
    mentions = evidence.sources.mentions(grounding.kind)
    return next((each for place, each in mentions if place in read and any(map(place.overlaps, marked))), None)


def _end_from(start: datetime, mention: Mention) -> date | time | None:
    readings = mention.readings(start)
    if mention.kind == "time":
        times: list[time] = list(readings.values())
        return min(times, key=lambda each: (each <= start.time(), each))
    day: date | None = readings.get("ahead")
    return day if day and day - start.date() < _LONGEST else None


def range_length(evidence: Evidence, grounding: Grounding, values: Values) -> int | None:
    """Returns a required duration if the request has one range of dates or times, and the call takes its start."""
    sources = evidence.sources
    kind = "date" if grounding.unit >= DAY else "time"
    ends = [(place, mention) for place, mention in sources.mentions(kind) if not place.text]
    marks = texts_of([each for each in values if each[0] != grounding.path])
    marked = [place for mark in marks for place in sources.places(mark, grounding)]
    is_range = [any(map(place.overlaps, marked)) for place, _ in ends] == [True, False]
    is_range = is_range and bool(_LINK.search(sources.texts[0], ends[0][0].end, ends[1][0].start))
    if not is_range or grounding.path[0] not in evidence.asked(grounding.tool):
        return None
    spans = (_between_days if kind == "date" else _between_times)(ends[0][1], ends[1][1], sources.now)
    length = min((each.total_seconds() / grounding.unit for each in spans if each > timedelta(0)), default=0)
    return int(length) if not length % 1 and is_within_bounds(length, evidence.schema(grounding)) else None


def _between_days(first: Mention, second: Mention, now: datetime) -> list[timedelta]:
    """A day that comes round, such as "Monday", is the next one from the first."""
    starts = list(first.readings(now).values())[:1]
    if starts and "ahead" in (later := second.readings(datetime.combine(starts[0], time.min))):
        return [later["ahead"] - starts[0]]
    return [stop - start for start in starts for stop in list(second.readings(now).values())[:1]]


def _between_times(first: Mention, second: Mention, now: datetime) -> list[timedelta]:
    starts, stops = ([datetime.combine(date.min, at) for at in each.readings(now).values()] for each in (first, second))
    return [stop - start for start in starts for stop in stops]
