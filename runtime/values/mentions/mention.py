"""A mention is a span of text that says a number, a duration, a date or a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

Kind = Literal["number", "duration", "date", "time"]
Readings = Mapping[str, Any]  # what some words may mean, by the names of those readings, with the usual one first
Reader = Callable[[datetime], Readings]


@dataclass(frozen=True)
class Mention:
    """Its readings are `Fraction`s for a number and for a duration's seconds, and else `date`s or `time`s."""

    kind: Kind
    start: int
    end: int
    reader: Reader
    is_weak: bool = False  # whether it is of this kind only where one is expected, as a bare "7" may be a time
    days: int = 0  # from the date that was said before it, as for "the day after". It has no readings of its own

    def readings(self, now: datetime) -> Readings:
        """Returns none for words that are not understood in whole, such as "the Tuesday after Easter"."""
        try:
            return self.reader(now)
        except (ValueError, OverflowError):  # no such day
            return {}

    def overlaps(self, start: int, end: int) -> bool:
        return self.start < end and start < self.end


def fixed(readings: Readings) -> Reader:
    return lambda _: readings


def mapped(reader: Reader, change: Callable[..., object]) -> Reader:
    return lambda now: {name: change(value) for name, value in reader(now).items()}
