"""Turns mentions of numbers, durations, dates and times into an argument's type, format and unit."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from fractions import Fraction
from typing import Any, NamedTuple

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json, Schema
from agentx.runtime.values.arguments import types_of
from agentx.runtime.values.mentions.mention import Mention, Readings
from agentx.runtime.values.mentions.times import NEXT_DAY
from agentx.runtime.values.sources import Place, Sources

MARKED = ("duration", "date", "time", "date-time")  # the kinds for which plans have words
_FIRST_OF_MORNING = 7  # o'clock. Where nothing else tells, an earlier hour is of the afternoon
_NEAR = 2  # hours from a traced time, within which a reading is like it
_ADJACENT = 16  # characters between a date and its time
_ADJACENT_WEAK = len(" at ")


class Candidate(NamedTuple):
    """A candidate is some words, with the values that they may mean for one argument."""

    place: Place
    values: dict[str, Json]  # by the names of their readings. It is empty where the words are not understood
    chosen: Json  # the value that is taken, or None
    is_weak: bool


def candidates(grounding: Grounding, schema: Schema, sources: Sources) -> list[Candidate]:
    """Returns what the sources say that is of the argument's kind, with the request's first."""
    if grounding.kind == "date-time":
        return list(_moments(grounding, sources))
    kinds = ("duration", "number") if grounding.kind == "duration" else (grounding.kind,)
    found = list(sources.mentions(*kinds, in_context=grounding.in_context))
    lengths = [place for place, mention in found if mention.kind == "duration"]
    return [
        _candidate(grounding, schema, place, mention, sources.now)
        for place, mention in found
        if mention.kind != "number" or not any(map(place.overlaps, lengths))
    ]


def is_within_bounds(number: float, schema: Schema) -> bool:
    least: Json = schema.get("minimum", schema.get("exclusiveMinimum", number))
    most: Json = schema.get("maximum", schema.get("exclusiveMaximum", number))
    return bool(least <= number <= most)


def _candidate(grounding: Grounding, schema: Schema, place: Place, mention: Mention, now: datetime) -> Candidate:
    readings = mention.readings(now)
    if mention.kind in ("date", "time"):
        texts = {name: written(each, grounding.form, now) for name, each in readings.items()}
        name = _likeliest_time(readings, grounding) if mention.kind == "time" else _preferred(readings, grounding)
        return Candidate(place, texts, texts.get(name), mention.is_weak)
    unit = Fraction(str(grounding.unit)) if mention.kind == "duration" else 1
    numbers = {name: _number(each / unit) for name, each in readings.items()}
    values = {name: each for name, each in numbers.items() if isinstance(each, int) or "number" in types_of(schema)}
    fitting = {name: each for name, each in values.items() if is_within_bounds(each, schema)}
    is_weak = mention.is_weak or mention.kind != grounding.kind
    return Candidate(place, values, values.get(_preferred(fitting or values, grounding)), is_weak)


def _number(value: Fraction) -> int | float:
    return int(value) if value.denominator == 1 else float(value)


def _preferred(readings: Readings, grounding: Grounding) -> Any:
    """Returns the name of a reading, or None. One whose name starts with "?" counts only if the traces have it."""
    names = [*(name for name in grounding.prefers if name in readings), *(n for n in readings if n[:1] != "?")]
    return next(iter(names), None)


def _likeliest_time(readings: Readings, grounding: Grounding, after: time = time.min) -> Any:
    """Tells the morning from the evening: by what is still to come, by the traces, or by the usual waking day."""
    if len(readings) < 2:
        return next(iter(readings), None)
    like = {name: sum(abs(each.hour - hour) <= _NEAR for hour in grounding.hours) for name, each in readings.items()}
    is_morning = readings["am"].hour >= _FIRST_OF_MORNING
    return max(readings, key=lambda name: (readings[name] >= after, like[name], (name == "am") == is_morning))


def written(value: date | time, form: str, now: datetime) -> str:
    if not isinstance(value, datetime):
        value = datetime.combine(now, value) if isinstance(value, time) else datetime.combine(value, time.min)
    if "%z" in form:  # in the zone of `now` or else the device's, with the colon that Python 3.11 has no code for
        offset = (value.replace(tzinfo=now.tzinfo) if now.tzinfo else value.astimezone()).strftime("%z")
        form = form.replace("%z", f"{offset[:3]}:{offset[3:5]}")
    return value.strftime(form.replace("%Y", f"{value.year:04}"))


def _moments(grounding: Grounding, sources: Sources) -> Iterator[Candidate]:
    """Each time is joined with the date nearest to it, and without one it is the next such time."""
    now = sources.now
    dates = list(sources.mentions("date", in_context=grounding.in_context))
    times = list(sources.mentions("time", in_context=grounding.in_context))
    joined = set()
    for place, mention in times:
        clocks = mention.readings(now)
        dated = _nearest(place, dates, sources)
        days = dated[1].readings(now) if dated else {"": now.date(), "tomorrow": now.date() + timedelta(1)}
        late = timedelta(bool(dated) and NEXT_DAY in clocks)
        moments = {f"{a} {b}".strip(): datetime.combine(days[a] + late, clocks[b]) for a in days for b in clocks}
        day = _preferred(days, grounding)
        clock = _likeliest_time(clocks, grounding, now.time() if days.get(day) == now.date() else time.min)
        if not dated and clock is not None and clocks[clock] < now.time():
            day = "tomorrow"
        if dated and _gap(place, dated[0]) <= (_ADJACENT_WEAK if mention.is_weak else _ADJACENT):
            joined.add(dated[0])
            place = Place(place.text, min(place.start, dated[0].start), max(place.end, dated[0].end))
        values = {name: written(each, grounding.form, now) for name, each in moments.items()}
        yield Candidate(place, values, values.get(f"{day} {clock}".strip()), mention.is_weak)
    # A date alone is understood only where the traces show it to mean midnight.
    for place, mention in (each for each in dates if each[0] not in joined):
        days = mention.readings(now)
        values = (
            {"?midnight": written(days[day], grounding.form, now)}
            if (day := _preferred(days, grounding)) in days
            else {}
        )
        yield Candidate(place, values, values.get(_preferred(values, grounding)), is_weak=True)


def _nearest(place: Place, dates: Sequence[tuple[Place, Mention]], sources: Sources) -> tuple[Place, Mention] | None:
    """Returns the date of a time. One from an earlier turn counts only in an answer or a correction."""
    text = sources.texts[place.text]
    answers = any(each.rstrip().endswith(("?", "\uff1f")) for each in sources.texts[place.text + 1 : place.text + 2])
    answers = answers or sources.goes_on

    def distance(other: Place) -> tuple[float, int]:
        between = text[min(place.end, other.end) : max(place.start, other.start)]
        return _gap(place, other) + _ADJACENT * ("," in between), other.text

    found = [each for each in dates if each[0].text == place.text or (answers and each[0].text > place.text)]
    found = [
        each for each in found if not each[1].is_weak or _gap(place, each[0]) <= _ADJACENT or _is_on(each[0], sources)
    ]
    return min(found, key=lambda each: distance(each[0]), default=None)


def _is_on(place: Place, sources: Sources) -> bool:
    """Says whether an ordinal is a day, by the word before it."""
    return sources.texts[place.text][: place.start].lower().split()[-1:] in (["on"], ["am"])


def _gap(first: Place, second: Place) -> float:
    return max(first.start - second.end, second.start - first.end) if first.text == second.text else float("inf")
