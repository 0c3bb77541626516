"""Reads times of day and durations."""

from collections.abc import Iterator, Sequence
from datetime import time
from fractions import Fraction
from typing import NamedTuple

from agentx.runtime.values.mentions.mention import Mention, Readings, fixed
from agentx.runtime.values.mentions.tokens import Match, Rule, Token, matches, rewrite

DAY = 86_400  # seconds
NEXT_DAY = "next day"  # the reading of a time such as "tonight at 1"
_NEAR = 2  # tokens
_NIGHT = 17  # the value of that daytime
_DAWN = 5  # o'clock. An earlier time of "tonight" is on the next day
_WORKDAY = 8  # o'clock, from which a range of the morning may reach past noon
_DAYS = ("day", "weekday")
_ROUND_MINUTES = (5, 10, 20, 25)  # that people say before "past" and "to" without a unit
_OF_DAY = "(?:(?:(?:in the|at) (?=daytime))? (?P<period>period|(?<=the|at) daytime))"
_PERIOD = f"{_OF_DAY}?"


class Clock(NamedTuple):
    hour: int
    seconds: int  # past that hour, or before it if negative
    is_definite: bool  # whether the hour counts to 24
    period: int | None  # the first of the twelve hours that it lies in
    is_weak: bool


class Length(NamedTuple):
    """A month has no fixed number of seconds."""

    seconds: Fraction
    months: Fraction


def join_times(tokens: Sequence[Token]) -> Sequence[Token]:
    """Makes one token of each time of day, and then of each duration."""
    return rewrite(tokens, _RULES)


def _clock(match: Match, hour: Fraction | int, minutes: Fraction | int = 0, *, is_weak: bool = False) -> Token | None:
    if hour % 1 or (minutes * 60) % 1 or not (0 <= hour <= 24 and -60 < minutes < 60):
        return None
    period = match.get("period")
    digits = next((each.digits for each in match.tokens if each.digits), "")
    is_named = any(each.symbol == "named_hour" for each in match.tokens)
    is_definite = hour > 12 or not hour or is_named or (digits.startswith("0") and period is None)
    is_weak = is_weak and period is None
    first = None if period is None else int(period)
    return match.token("time", Clock(int(hour), int(minutes * 60), is_definite, first, is_weak))


def _in_figures(match: Match) -> Token | None:
    hour, minute, *second = match.get("clock")
    return _clock(match, hour, minute + Fraction(sum(second), 60))


def _with_point(match: Match) -> Token | None:
    """Reads "7.30 pm"."""
    hour, point, minute = match.tokens[0].digits.partition(".")
    is_marked = match.all("mark") or match.all("period")
    if not (point and hour.isdecimal() and minute.isdecimal() and len(minute) == 2):
        return None
    is_dotted = (
        bool(match.all("stop"))
        and 0 < int(minute) <= 12
        and (match.all("next") or not match.before or match.follows("until"))
    )
    is_date = any(map(match.follows, ("on", "the"))) or (is_dotted and not match.follows("at"))  # as "24.12." is
    return _clock(match, int(hour), int(minute), is_weak=not is_marked) if is_marked or not is_date else None


def _around_hour(match: Match) -> Token | None:
    """Reads "ten past three", "a quarter to four" and "fünf vor halb drei"."""
    minutes = match.get("minutes") or match.get("count", 1) * match.get("part", 0) * 60
    has_unit = match.get("unit") == 60
    if (match.all("unit") and not has_unit) or not 0 < minutes < 60:
        return None
    is_before = bool(match.all("before"))
    # "10 to 11" and "for 4 after 7" are seldom one time.
    is_weak = bool(match.all("minutes")) and not (has_unit or match.all("past") or match.all("half"))
    is_clock = match.follows("at") or (match.follows("other") and is_before and minutes > 12 >= match.get("hour"))
    is_range = match.tokens[0].digits and not is_clock
    if is_weak and (minutes not in _ROUND_MINUTES or is_range):
        return None
    minutes = (-minutes if is_before else minutes) - 30 * bool(match.all("half"))
    return _clock(match, match.get("hour") or 1, minutes, is_weak=is_weak and not match.all("mark"))


def _behind_hour(match: Match) -> Token | None:
    """Reads "acht Uhr dreißig" and its like in Chinese."""
    minutes = match.get("minutes") or match.get("count", 1) * match.get("part", 0) * 60
    if match.all("minutes") and len(match.all("minutes")[0].digits) == 1 and not match.all("unit"):
        return None  # as in "8 Uhr 2 Personen"
    if match.all("counted") and minutes % 15:
        return None
    hour = 1 if match.get("hour") is None else match.get("hour")
    return _clock(match, hour, -minutes if match.all("before") else minutes) if match.get("unit", 60) == 60 else None


def _half_past(match: Match) -> Token | None:
    """Reads the British "half three". What German's "viertel vier" means depends on the region."""
    return _clock(match, match.get("hour"), 30) if match.get("part") * 2 == 1 else match.token("time", None)


def _in_groups(match: Match) -> Token | None:
    """Reads "six thirty" and "seven oh five"."""
    *zero, minutes = match.all("minutes")
    is_time = (zero[0].value == 0 and minutes.value < 10) if zero else minutes.value >= 10
    is_spoken = not minutes.digits or match.all("period")
    return _clock(match, match.get("hour"), minutes.value, is_weak=True) if is_time and is_spoken else None


def _length(match: Match) -> Token:
    count = match.get("count", 1) * match.get("part", 1) + match.get("times", 1) * match.get("more", 0)
    is_months = match.all("unit")[0].symbol == "months"
    size = count * match.get("unit")
    return match.token("length", Length(Fraction(0), size) if is_months else Length(size, Fraction(0)))


def _sum(match: Match) -> Token | None:
    first = match.get("first")
    second = match.get("second")
    if first.months or 0 < second.seconds < first.seconds:
        return match.token("length", Length(first.seconds + second.seconds, first.months + second.months))
    return None


def _with_minutes(match: Match) -> Token | None:
    """Reads "an hour twenty", "1h30" and "two minutes thirty"."""
    seconds = match.get("hours").seconds
    minutes = match.get("minutes")
    is_round = minutes in (15, 30, 45) or (
        minutes in range(10, 60, 5) and not (match.tokens[-1].digits or match.all("word"))
    )
    if 0 < seconds < 600 and not seconds % 60 and is_round:
        return match.token("length", Length(seconds + minutes, Fraction(0)))
    is_minutes = 0 < seconds < DAY and not seconds % 3600 and 5 <= minutes < 60
    return match.token("length", Length(seconds + 60 * minutes, Fraction(0))) if is_minutes else None


def _one_night(match: Match) -> Token | None:
    is_one = match.get("count") == 1 and match.get("night") == _NIGHT and not match.follows("at")
    return match.token("stay", Length(Fraction(DAY), Fraction(0))) if is_one else None


_HOUR = "(?P<half>half_to)? (?P<hour>number|named_hour) (?P<mark>oclock)?"
_MINUTES = "(?:(?:a|(?P<count>number))? (?P<part>fraction) | (?P<minutes>number) (?!nights) (?P<unit>unit)?)"
_SIDE = "(?:(?P<past>past)|after|(?P<before>to|before))"
_MORE = "(?:(?:and (?:a|(?P<times>number)))? (?P<more>fraction))"
_SUM: Rule = ("(?P<first>length) (?:comma|and)? (?P<second>length)", _sum)
_COUNTS = "unit|money|nights"  # behind a number that is no part of a time
_RULES: list[Rule] = [
    (f"(?P<clock>clock) oclock? {_PERIOD}", _in_figures),
    (
        f"number (?P<mark>oclock)? (?!{_COUNTS}) {_PERIOD} (?=(?P<stop>stop) (?P<next>at|until|number|time)?|)",
        _with_point,
    ),
    (f"(?<!from) {_MINUTES} {_SIDE} {_HOUR} (?!{_COUNTS}) {_PERIOD}", _around_hour),
    (f"(?P<before>short) {_MINUTES} {_HOUR}", _around_hour),
    (f"half_to (?P<hour>number) oclock? {_PERIOD}", lambda match: _clock(match, match.get("hour"), -30)),
    ("(?<=oclock) number number", lambda match: None if match.tokens[0].value else match.tokens[1]),
    (f"(?P<hour>number|a) oclock (?P<before>short)? {_MINUTES} {_PERIOD} (?=(?P<counted>counted)|)", _behind_hour),
    (f"(?P<hour>number|a) oclock {_PERIOD}", _behind_hour),
    (f"(?P<hour>number) (?P<minutes>number number) (?!{_COUNTS}) {_PERIOD}", _in_groups),
    (f"(?<!month) (?P<hour>number) (?P<minutes>number) (?!{_COUNTS}|number) {_PERIOD}", _in_groups),
    (f"(?:^|(?<=at|other)) number? (?P<part>fraction) (?P<hour>number) (?!{_COUNTS}) {_PERIOD}", _half_past),
    (f"(?P<hour>number) {_OF_DAY}", lambda match: _clock(match, match.get("hour"))),
    ("number? (?P<hour>named_hour)", lambda match: _clock(match, match.get("hour"))),
    ("(?:a|(?P<count>number))? (?P<part>fraction) of? a? (?P<unit>unit|months)", _length),
    (f"(?:a|(?P<count>number)) (?P<unit>unit|months) {_MORE}?", _length),
    ("(?P<unit>unit) and a (?P<more>fraction)", _length),
    _SUM,
    _SUM,
    ("(?P<hours>length) (?P<minutes>number) (?!money|month|counted|nights) (?=(?P<word>word)|)", _with_minutes),
    ("(?P<count>number) nights", lambda match: match.token("stay", Length(match.get("count") * DAY, Fraction(0)))),
    ("(?P<count>number) (?P<night>daytime)", _one_night),
]


def time_mentions(tokens: Sequence[Token]) -> Iterator[Mention]:
    """Yields the times, and as weak ones the bare numbers that could be an hour."""
    symbols = [token.symbol for token in tokens]
    periods = [at for at, symbol in enumerate(symbols) if symbol in ("period", "daytime")]
    for at, token in enumerate(tokens):
        is_count = symbols[at + 1 : at + 2] == ["counted"] and symbols[at - 1 : at] != ["at"]
        if token.symbol == "number" and token.value in range(25) and not is_count:
            clock = Clock(int(token.value), 0, not 0 < token.value <= 12, None, is_weak=True)
        elif token.symbol == "time":
            clock = token.value
        else:
            continue
        if not clock:
            yield Mention("time", token.start, token.end, fixed({}))
        elif symbols[at + 1 : at + 2] == ["zone"]:
            yield Mention("time", token.start, tokens[at + 1].end, fixed({}))
        elif symbols[max(0, at - 2) : at] in (["length", "before"], ["length", "after"]):
            yield Mention("time", tokens[at - 2].start, token.end, fixed({}), clock.is_weak)
        else:
            clock = _in_period(clock, tokens, at, [place for place in periods if _bears_on(tokens, place, at)])
            yield Mention("time", token.start, token.end, fixed(_readings(clock)), clock.is_weak)


def _bears_on(tokens: Sequence[Token], period: int, hour: int) -> bool:
    """Says whether a word such as "tonight" is near a time or in its clause. That of "the morning report" is not."""
    between = tokens[min(period, hour) + 1 : max(period, hour)]
    around = [each.symbol for each in tokens[max(0, period - 2) : period + 2]]
    if period > hour + _NEAR and around == ["word", "the", "daytime", "word"]:
        return False
    return len(between) <= _NEAR or not any(each.symbol in ("comma", "stop") for each in between)


def _in_period(clock: Clock, tokens: Sequence[Token], at: int, periods: Sequence[int]) -> Clock:
    """Gives a time the nearest of the `periods` that bear on it."""
    if clock.period is None and periods:
        first = int(tokens[min(periods, key=lambda place: abs(place - at + 0.5))].value)
        start = _other_end(tokens[max(0, at - 2) : at][::-1])
        is_past_noon = not first and start and start.hour >= _WORKDAY and clock.hour % 12 < _DAWN - 1
        clock = clock._replace(period=12 if is_past_noon else first)  # as in "the morning from 9 to 1"
    elif clock.period is None and (end := _other_end(tokens[at + 1 : at + 3])) and end.period == 12:
        clock = clock._replace(period=12 * (clock.hour % 12 <= end.hour % 12))  # as in "7 to 9pm"
    is_at_night = any(tokens[place].value > 12 and tokens[place - 1].symbol in _DAYS for place in periods)
    is_early = clock.hour < _DAWN if clock.is_definite else clock.period == 0 and clock.hour % 12 < _DAWN
    if is_at_night and is_early and sum(each.symbol in _DAYS for each in tokens) == 1:
        return clock._replace(hour=24 + clock.hour % 12, is_definite=True)
    return clock


def _other_end(beside: Sequence[Token]) -> Clock | None:
    """Returns the time of two tokens beside a time, if those make it one end of a range."""
    if len(beside) < 2 or beside[0].symbol not in ("to", "until"):
        return None
    if beside[1].symbol == "number" and beside[1].value in range(13):
        return Clock(int(beside[1].value), 0, is_definite=False, period=None, is_weak=True)
    return beside[1].value if beside[1].symbol == "time" else None


def duration_mentions(tokens: Sequence[Token]) -> Iterator[Mention]:
    for token in tokens:
        if token.symbol in ("length", "stay"):
            readings = {} if token.value.months else {"": token.value.seconds}
            yield Mention("duration", token.start, token.end, fixed(readings))
    for match in matches(tokens, "(?:day|weekday) (?P<night>daytime)"):
        if match.get("night") == _NIGHT:  # as in "a room for tonight"
            night = match.token("stay", None)
            yield Mention("duration", night.start, night.end, fixed({"?night": Fraction(DAY)}), is_weak=True)


def _readings(clock: Clock) -> Readings:
    def at(hour: int) -> time:
        minutes, second = divmod((hour * 3600 + clock.seconds) % DAY, 60)
        return time(*divmod(minutes, 60), second)

    if not clock.is_definite and clock.period is None:
        return dict(zip(("am", "pm"), sorted([at(clock.hour), at(clock.hour + 12)]), strict=True))
    first = clock.period or 0
    hour = clock.hour if clock.is_definite else first + (clock.hour - first) % 12
    hour += 12 * (clock.hour == 12 and not hour and clock.seconds < 0)  # "ten to twelve in the morning"
    return {NEXT_DAY if hour * 3600 + clock.seconds >= DAY else "": at(hour)}
