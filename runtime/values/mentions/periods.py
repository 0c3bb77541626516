"""Reads a period, such as "last month", as its first day or its last. Only traces can say which an argument takes."""

from datetime import date, datetime, timedelta

from agentx.runtime.values.mentions.mention import Readings
from agentx.runtime.values.mentions.times import DAY
from agentx.runtime.values.mentions.tokens import Match, Token


def month_start(day: date, months: int) -> date:
    """Returns the first day of the month that is so many after this day's."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, 1)


def period(match: Match) -> Token:
    """Reads "this week", "next year" and "last May". A week starts on Monday."""
    shift = int(match.get("shift"))

    def read(now: datetime) -> Readings:
        if match.all("month"):
            ahead = int(match.get("month")) - now.month
            is_this_year = shift * ahead > 0
            return _months(month_start(now, ahead + 12 * shift * (not is_this_year)), 1)
        if match.all("months"):
            months = int(match.get("months"))
            return _months(month_start(now, shift * months - (now.month - 1) % months), months)
        monday = now.date() + timedelta(7 * shift - now.weekday())
        return {"?start": monday, "?end": monday + timedelta(6)} if match.get("unit") == 7 * DAY else {}

    return match.token("date", read)


def named_period(match: Match) -> Token:
    """Reads "May", "May 2027" and "2027", which may also be a name or a number."""

    def read(now: datetime) -> Readings:
        month = int(match.get("month", 1))
        if match.all("year"):
            return _months(date(int(match.get("year")), month, 1), 1 if match.all("month") else 12)
        sides = {"ahead": (month - now.month) % 12, "back": -((now.month - month) % 12)}
        ends = ((side, _months(month_start(now, steps), 1)) for side, steps in sides.items())
        return {f"{name} {side}": day for side, both in ends for name, day in both.items()}

    return match.token("weak_date", read)


def _months(first: date, count: int) -> Readings:
    return {"?start": first, "?end": month_start(first, count) - timedelta(1)}
