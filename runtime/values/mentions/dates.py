"""Reads dates. A date's token holds a reader, since what it means depends on the day on which it is said."""

from calendar import monthrange
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from fractions import Fraction
from typing import cast

from agentx.runtime.values.mentions.mention import Mention, Reader, Readings, fixed, mapped
from agentx.runtime.values.mentions.periods import month_start, named_period, period
from agentx.runtime.values.mentions.times import DAY, Length
from agentx.runtime.values.mentions.tokens import Match, Rule, Token, rewrite

_WEEK = 7 * DAY
_NIGHT = 17  # as a daytime
_RECENT = 31  # days, within which a day of the year that has passed is more likely meant than the one to come
_MAX_ACROSS = 10  # days of a range that reaches into another month without naming it
_NO_LENGTH = Length(Fraction(0), Fraction(0))
_YEARS = range(1900, 2200)
_MONTH = "(?:(?P<month>month) | the? (?P<shift>shift)? (?P<months>months))"
_YEAR = "(?:(?:comma|of|in)? (?P<year>year) | (?:comma|of)? (?P<years>shift months))?"


def join_dates(tokens: Sequence[Token]) -> Sequence[Token]:
    return rewrite(tokens, _RULES)


def date_mentions(tokens: Sequence[Token]) -> Iterator[Mention]:
    """Yields the dates. A moment, such as "in two hours", is both a date and a time."""
    symbols = ["until" if each.symbol in ("to", "and") else each.symbol for each in tokens]
    for at, token in enumerate(tokens):
        if token.symbol == "weak_date" and symbols[max(0, at - 2) : at] == ["date", "until"]:
            yield Mention("date", token.start, token.end, _in_range(token.value, tokens[at - 2].value, "ahead"))
        elif token.symbol == "weak_date" and symbols[at + 1 : at + 3] == ["until", "date"]:
            yield Mention("date", token.start, token.end, _in_range(token.value, tokens[at + 2].value, "back"))
        elif token.symbol in ("date", "weak_date"):
            yield Mention("date", token.start, token.end, token.value, is_weak=token.symbol == "weak_date")
        elif token.symbol == "relative":
            yield Mention("date", token.start, token.end, fixed({}), days=token.value)
        elif token.symbol == "moment":
            yield Mention("date", token.start, token.end, mapped(token.value, datetime.date))
            yield Mention("time", token.start, token.end, mapped(token.value, datetime.time))


def _in_range(day: Reader, other: Reader, side: str) -> Reader:
    """Reads a day by the month of a range's other end, as in "May 3rd to 5th" and "the 28th to the 2nd of May"."""

    def beside(end: date) -> date:
        near = day(datetime.combine(end, time.min)).get(side)
        in_month = next(iter(day(datetime(end.year, end.month, 1)).values()), None)
        if not (found := near if near and abs((near - end).days) <= _MAX_ACROSS else in_month):
            raise ValueError("no such day")
        if side == "back" and found > end:
            raise ValueError("no range")
        return cast(date, found)

    def read(now: datetime) -> Readings:
        ends, later = ({(at.month, at.day) for at in other(now + timedelta(days)).values()} for days in (0, 40))
        return mapped(other, beside)(now) if ends and ends == later else day(now)  # or else it names no month

    return read


def _moved(day: date, length: Length, sign: int) -> date:
    if length.months % 1 or length.seconds % DAY:
        raise ValueError("not whole days")
    first = month_start(day, sign * int(length.months))
    kept = first.replace(day=min(day.day, monthrange(first.year, first.month)[1]))
    return kept + timedelta(sign * int(length.seconds // DAY))


def _nearest(today: date, candidates: Callable[[int], date], reach: int, recent: int) -> Readings:
    """Reads a day that comes round, such as "May 3": as the next such day, or as the last."""
    days = []
    for step in range(-reach, reach + 1):
        with suppress(ValueError):
            days.append(candidates(step))
    readings = {"ahead": min(day for day in days if day >= today), "back": max(day for day in days if day <= today)}
    return dict(reversed(readings.items())) if (today - readings["back"]).days <= recent else readings


def _of_year(now: datetime, year: int | None, month: int, day: int) -> Readings:
    if year is not None:
        return {"": date(year if year >= 100 else 1969 + (year - 69) % 100, month, day)}  # as strptime has "85"
    return _nearest(now.date(), lambda step: date(now.year + step, month, day), 8, _RECENT)


def _day_of_month(match: Match) -> Token | None:
    """Reads "May 3rd", "3 May 2027", "the 20th" and "the 2nd of next month"."""
    day = match.get("day")
    if day not in range(1, 32) or match.get("months", 1) != 1 or not _in_years(match):
        return None

    def read(now: datetime) -> Readings:
        if match.all("month"):
            return _of_year(now, _year(match, now), int(match.get("month")), int(day))
        if match.all("months"):
            return {"": month_start(now, int(match.get("shift", 0))).replace(day=int(day))}
        return _nearest(now.date(), lambda step: month_start(now, step).replace(day=int(day)), 3, 0)

    return match.token("date" if match.all("month") or match.all("months") else "weak_date", read)


def _behind_dash(match: Match) -> Token | None:
    """Reads the "5" of "May 3-5"."""
    return _day_of_month(match) if match.before and match.before.digits else None


def _in_figures(match: Match) -> Token:
    [token] = match.tokens
    first, second, *year = token.value

    def read(now: datetime) -> Readings:
        if token.symbol == "iso":
            return {"": date(*token.value)} if first in _YEARS else {}
        orders = {"day first": (second, first)} | ({} if token.symbol == "dotted" else {"month first": (first, second)})
        orders = {name: order for name, order in orders.items() if order[0] <= 12}
        readings = {name: _of_year(now, year[0] if year else None, *order) for name, order in orders.items()}
        if len(set(orders.values())) == 1:
            return next(iter(readings.values()))
        # Neither order is the usual one, so only traces can say which is meant.
        return {f"?{name}": next(iter(each.values())) for name, each in readings.items()}

    return match.token("date" if year else "weak_date", read)


def _dotted(match: Match) -> Token | None:
    """Reads the German "3.4."."""
    day, point, month = match.tokens[0].digits.partition(".")
    if not (point and day.isdecimal() and month.isdecimal() and int(day) <= 31 and int(month) <= 12):
        return None
    return match.token("weak_date", lambda now: _of_year(now, None, int(month), int(day)))


def _spoken_year(match: Match) -> Token | None:
    """Reads "twenty twenty-six", which could also be a time."""
    clock = match.tokens[0].value
    is_year = clock and clock.is_weak and clock.hour == 20 and 20 * 60 <= clock.seconds < 40 * 60
    return match.token("year", 2000 + clock.seconds // 60) if is_year else None


def _year_of_1900s(match: Match) -> Token | None:
    """Reads "nineteen ninety"."""
    century, year = (each.value for each in match.tokens)
    return match.token("year", 1900 + year) if century == 19 and year in range(60, 100) else None


def _in_years(match: Match) -> bool:
    """Tells "next year" from "next month", which has the same symbols."""
    return all(each.value == 12 for each in match.all("years")[1:])


def _year(match: Match, now: datetime) -> int | None:
    year = now.year + match.get("years") if match.all("years") else match.get("year")
    return year and int(year)


def _year_and_mark(match: Match) -> Token | None:
    """A Chinese year looks like so many years. One that is cut short or spelt out is not understood."""
    year = match.get("length").months / 12
    return match.token("year", year) if year in _YEARS else match.token("vague", None) if year >= 1 else None


def _holiday(match: Match) -> Token | None:
    month, day = divmod(int(match.get("holiday")), 100)
    return match.token("date", lambda now: _of_year(now, _year(match, now), month, day)) if _in_years(match) else None


def _in_month(match: Match) -> Token | None:
    """Reads "the end of May" and "the first Monday of next month"."""

    def pick(first: date) -> date:
        days = [first.replace(day=day + 1) for day in range(monthrange(first.year, first.month)[1])]
        days = [day for day in days if match.get("weekday", day.weekday()) == day.weekday()]
        if (place := int(match.get("place"))) > len(days):
            raise ValueError("no such day")
        return days[place - (place > 0)]

    def read(now: datetime) -> Readings:
        if match.all("month") and (year := _year(match, now)):
            return {"": pick(date(year, int(match.get("month")), 1))}
        if match.all("month"):
            return _nearest(now.date(), lambda step: pick(date(now.year + step, int(match.get("month")), 1)), 8, 0)
        return {"": pick(month_start(now, int(match.get("shift", 0))))}

    is_place = match.get("place") == -1 or match.all("place")[0].symbol != "shift"
    return match.token("date", read) if is_place and _in_years(match) and match.get("months", 1) == 1 else None


def _weekday(match: Match) -> Token | None:
    """Reads "Friday", "next Friday" and "Friday last week". A week starts on Monday."""
    weekday = int(match.get("weekday"))
    shift = match.get("shift")

    def read(now: datetime) -> Readings:
        today = now.date()
        in_week = today + timedelta(weekday - today.weekday() + 7 * int(shift or 0))
        ahead = today + timedelta((weekday - today.weekday() - 1) % 7 + 1)
        back = today - timedelta((today.weekday() - weekday - 1) % 7 + 1)
        if match.all("week") or (shift and abs(shift) > 1):
            return {"": in_week}
        if shift:
            return {"by week": in_week, "nearest": ahead} if shift > 0 else {"nearest": back, "by week": in_week}
        if weekday == today.weekday():
            return {"": today} if shift == 0 else {"ahead": ahead, "today": today, "back": back}
        return {"ahead": ahead, "back": back}

    return match.token("weekdate", read) if match.get("week", _WEEK) == _WEEK else None


def _with_weekday(match: Match) -> Token:
    """Reads "Friday, May 3", which is not understood if that is no Friday."""

    def read(now: datetime) -> Readings:
        return {name: day for name, day in match.get("date")(now).items() if day.weekday() == match.get("weekday")}

    return match.token("date", read)


def _from_now(match: Match) -> Token:
    length = match.get("length")
    sign = -1 if match.all("back") else 1
    if length.seconds % DAY:
        return match.token("moment", lambda now: {"": now + timedelta(seconds=sign * float(length.seconds))})
    return match.token("date", lambda now: {"": _moved(now.date(), length, sign)})


def _near_today(match: Match) -> Token | None:
    """Reads "tomorrow" and "three days from today"."""
    length = match.get("length", _NO_LENGTH)
    days = timedelta(int(match.get("days")))
    if length.seconds % DAY or (days and length.seconds % _WEEK):
        return None
    return match.token("date", lambda now: {"": _moved(now.date() + days, length, 1)})


def _from_date(match: Match) -> Token | None:
    """Reads "a week from Friday" and "the day before Christmas"."""
    length = match.get("length") or _NO_LENGTH._replace(seconds=match.get("unit"))
    sign = -1 if match.all("back") else 1
    # "A week from Friday" names a day, where "three days from May 6" is a stay that starts on one.
    if length.seconds % (_WEEK if match.all("by_weeks") else DAY):
        return None
    return match.token("date", mapped(match.get("date"), lambda day: _moved(day, length, sign)))


def _weekday_from_date(match: Match) -> Token:
    sign = -1 if match.all("back") else 1

    def move(day: date) -> date:
        return day + timedelta(sign * ((sign * (int(match.get("weekday")) - day.weekday()) - 1) % 7 + 1))

    return match.token("date", mapped(match.get("date"), move))


def _relative(match: Match) -> Token | None:
    """Reads "the day after", "the night before that" and "the week after"."""
    days = match.get("unit", DAY * (match.get("daytime") == _NIGHT)) / DAY
    return match.token("relative", int(-days if match.all("back") else days)) if days in (1, 7) else None


def _since(match: Match) -> Token:
    def read(now: datetime) -> Readings:
        readings = match.get("date")(now)
        return {"": readings["back"]} if "back" in readings else readings

    return match.tokens[0]._replace(value=read)


def _is_weeks(length: Length) -> bool:
    return length.seconds > 0 and not length.seconds % _WEEK


def _unclear(match: Match) -> Token:
    return match.token("date", fixed({}))


_DAY = "(?P<day>ordinal|number)"
_WEEKDAY = "(?P<weekday>weekday)"
_RULES: list[Rule] = [
    ("number", lambda match: match.token("year", value) if (value := match.tokens[0].value) in _YEARS else None),
    ("(?<=ordinal|month|comma) time", _spoken_year),
    ("(?<=ordinal|comma) number number", _year_of_1900s),
    ("(?P<length>length) (?=month)", _year_and_mark),
    ("iso|dotted|slashed", _in_figures),
    ("number stop", _dotted),
    (f"the? (?P<place>ordinal|shift) {_WEEKDAY} (?:of|in) {_MONTH} (?:(?<=month) {_YEAR})?", _in_month),
    (f"the? (?P<place>edge) of? {_MONTH} (?!number|ordinal) (?:(?<=month) {_YEAR})?", _in_month),
    (f"{_MONTH} (?P<place>edge_of)", _in_month),
    (f"(?:(?P<year>year)|(?P<years>shift months)) (?:on|of)? (?P<month>month) {_DAY}", _day_of_month),
    (f"the? (?P<day>ordinal) of? (?P<month>month) (?!ordinal) {_YEAR}", _day_of_month),
    (f"(?P<month>month) the? {_DAY} {_YEAR}", _day_of_month),
    (f"the? (?P<day>number) stop? of? (?P<month>month) {_YEAR}", _day_of_month),
    ("the? (?P<day>ordinal) of (?:the | (?P<shift>shift)) (?P<months>months)", _day_of_month),
    ("the? (?P<day>ordinal) (?P<shift>shift) (?P<months>months)", _day_of_month),
    ("(?P<shift>shift) (?P<months>months) (?:on|of)? the? (?P<day>ordinal)", _day_of_month),
    ("the? (?P<day>ordinal) (?!weekday)", _day_of_month),
    ("(?<=on|until) (?P<day>number) stop", _day_of_month),
    ("(?<=date until) (?P<day>number) (?!counted|money)", _behind_dash),
    ("(?P<years>shift months) (?:on|of)? (?P<holiday>holiday)", _holiday),
    ("(?P<holiday>holiday) (?P<years>shift months)", _holiday),
    ("(?P<holiday>holiday) (?P<year>year)?", _holiday),
    ("(?P<length>length) from (?P<days>day)", _near_today),
    ("(?P<length>length) day", lambda match: _unclear(match) if _is_weeks(match.get("length")) else None),
    ("(?P<days>day)", _near_today),
    (f"{_WEEKDAY} comma? (?P<date>date|weak_date)", _with_weekday),
    (f"the? {_WEEKDAY} (?:after|(?P<back>before)) (?P<date>date)", _weekday_from_date),
    (f"the {_WEEKDAY} (?:after|before) (?!time|shift)", _unclear),
    (f"{_WEEKDAY} comma? (?:of|in)? the? (?P<shift>shift) (?P<week>unit)", _weekday),
    (f"(?P<shift>shift) (?P<week>unit) comma? (?:on|of)? {_WEEKDAY}", _weekday),
    (f"(?P<shift>shift)? {_WEEKDAY} (?!after_next)", _weekday),
    (f"the? {_WEEKDAY} (?P<shift>after_next)", _weekday),
    ("weekdate", lambda match: match.tokens[0]._replace(symbol="date")),
    (
        "(?:(?P<length>length) | the? (?P<unit>unit)) (?:after|(?P<back>before)) (?P<date>date)",
        _from_date,
    ),
    ("(?P<length>length) (?P<by_weeks>from|on) (?P<date>date)", _from_date),
    ("(?P<date>date) in (?P<length>length)", _from_date),
    ("length ago date | date before length", _unclear),
    ("in (?P<length>length) (?:from now)?", _from_now),
    ("(?P<length>length) (?:from now | hence | (?P<back>ago))", _from_now),
    ("length later", lambda match: match.token("moment", fixed({}))),  # than some other time
    ("(?P<back>before) (?P<length>length)", _from_now),
    ("(?<=since) (?P<date>date|weak_date)", _since),
    ("the (?:(?P<unit>unit)|(?P<daytime>daytime)) (?:after|(?P<back>before)) (?:that|(?=stop|comma|$))", _relative),
    # What is left bears on a date, and changes the meaning of one beside it.
    ("(?:date|weak_date) (?:of|in)? the? (?:shift months | unit after_next)", _unclear),
    ("date before shift (?!unit|months) | shift months (?:on|of)? date", _unclear),
    ("(?:the shift | the? (?:after_next|edge of? the? shift?)) (?:unit|months|month)", _unclear),
    ("(?P<shift>shift) (?:(?P<unit>unit)|(?P<months>months)|(?P<month>month))", period),
    ("(?P<shift>shift) date", lambda match: _unclear(match) if match.get("shift") else None),  # not "coming tomorrow"
    ("(?:every|ordinal|the daytime (?:after|before)|vague (?:of|after|before)?) date", _unclear),
    ("vague weak_date", _unclear),
    ("date (?:of|in|after|before)? the? (?:shift? vague | month | after_next)", _unclear),
    ("date (?:of|after|before) date", _unclear),
    ("length (?:after|before) (?:the|other) word{1,3} (?:on date)?", _unclear),
    ("shift? vague | every (?:unit|months|daytime)", _unclear),
    ("(?<=in|from|since|until) (?=month|year) (?P<month>month)? (?P<year>year)?", named_period),
]
