"""Finds a duration that is said by its ends, as the nights of "from Friday to Monday" are."""

import re
from datetime import date, datetime, time, timedelta

from agentx.artifacts.bundle.manifest import Grounding
from agentx.runtime.values.evidence import Evidence, Values, texts_of
from agentx.runtime.values.mentions.mention import Mention
from agentx.runtime.values.mentions.times import DAY
from agentx.runtime.values.readings import is_within_bounds

_LINK = re.compile(  # which stands before a range's end
    r"(\b(to|till?|until|through|out|leaving|departing|bis)( on| at| zum)?|[-\u2013到至])\s*\Z", re.IGNORECASE
)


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
