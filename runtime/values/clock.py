"""Says what "now" is for a request, and takes the sentences that only tell it out of a context."""

import re
from contextlib import suppress
from datetime import date, datetime, time

from agentx.runtime.values.mentions import find_mentions

_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_CLOCK = re.compile(r"(?<![0-9:])([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?(?:\s*([ap])\.?m\b)?", re.IGNORECASE)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_AFTERNOON = ("下午", "傍晚", "晚上")
_FAR_APART = (datetime(2001, 1, 1), datetime(2050, 7, 7))
_SENTENCE = re.compile(r"(?<=[.!?\u3002]\s)|(?<=\n)")
# With its dates and times taken out, a sentence that tells the time has only these left.
_OF_CLOCKS = re.compile(
    r"(?:\b(?:the|today|s|is|it|time|date|day|now|right|current|currently|local|on|at|and|datetime|timestamp|utc|z"
    r"|heute|ist|es|uhr|der|die|das|aktuelles?|uhrzeit|zeit|datum|jetzt|und)\b|[今天是现在时间日期当前上下午傍晚早\W\d_])*+",
    re.IGNORECASE,
)


def stated_date(text: str) -> date | None:
    """Returns the first date with a year."""
    with suppress(ValueError):
        if found := _ISO.search(text):
            return date.fromisoformat(found[0])
    for mention in (each for each in (find_mentions(text) if text else ()) if each.kind == "date"):
        first, second = ([*mention.readings(now).values()] for now in _FAR_APART)
        if len(first) == 1 and first == second:
            return date.fromordinal(first[0].toordinal())
    return None


def stated_time(text: str) -> time | None:
    if not (found := _CLOCK.search(text)):
        return None
    hour, minute, second = (int(part or 0) for part in found.groups()[:3])
    half = "p" if text[: found.start()].rstrip().endswith(_AFTERNOON) else (found[4] or "").lower()
    return time(hour % 12 + 12 * (half == "p") if half else hour, minute, second)


def now_in(context: str, clock: datetime) -> datetime:
    """Returns the context's first date and first time. The `clock` gives what the context lacks."""
    told = stated_time(context)
    return datetime.combine(stated_date(context) or clock.date(), clock.time() if told is None else told)


def clock_sentences(now: datetime) -> str:
    """Tells the time as a context does, in English whatever the locale."""
    return f"Today is {_WEEKDAYS[now.weekday()]}, {now.date().isoformat()}. The time is {now:%H:%M}."


def without_clock(context: str) -> str:
    return "".join(each for each in _SENTENCE.split(context) if not _tells_the_time(each)).strip()


def _tells_the_time(sentence: str) -> bool:
    if not (stated_date(sentence) or _CLOCK.search(sentence)):
        return False
    rest = list(sentence)
    for mention in (each for each in find_mentions(sentence) if each.kind in ("date", "time")):
        rest[mention.start : mention.end] = " " * (mention.end - mention.start)
    return bool(_OF_CLOCKS.fullmatch("".join(rest)))
