"""Findings record what reading leaves out or finds doubtful, so that nothing is skipped without a word."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from agentx.artifacts.errors import InputError

_SHOWN = 5  # of each cause
_log = logging.getLogger("agentx")


class PlacedError(InputError):
    """The message of this error already starts with the file and the line."""


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except PlacedError:
        raise
    except InputError as error:
        raise PlacedError(f"{place}: {error}") from None


class Findings:
    def __init__(self, refusal: str = "") -> None:
        """With a `refusal`, anything that would be skipped is an error, whose message ends with that sentence."""
        self._refusal = refusal
        self._counts = Counter[tuple[str, str]]()  # by what is skipped, and why
        self._lines: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._notes: dict[str, int] = {}

    @property
    def skipped_traces(self) -> dict[str, int]:
        return {cause: count for (what, cause), count in self._counts.items() if what == "trace"}

    def skip(self, place: str, cause: str, message: str, what: str = "trace") -> None:
        self._record(what, cause, f"{place}: {message}", f". This {what} is skipped")

    def conflict(self, place: str, message: str) -> None:
        self._record("", "", f"{place}: {message}", "")

    def warn(self, message: str) -> None:
        self._notes[message] = logging.WARNING

    def note(self, message: str) -> None:
        self._notes[message] = logging.INFO

    def report(self) -> None:
        for (what, cause), count in self._counts.items():
            for line in self._lines[what, cause]:
                _log.warning("%s", line)
            if count > _SHOWN:
                total = f"{what}s in all are skipped for {cause}" if what else "tools in all have several schemas"
                _log.warning("%s", f"{count:,} {total}")
        for message, level in self._notes.items():
            _log.log(level, "%s", message)

    def _record(self, what: str, cause: str, line: str, outcome: str) -> None:
        if self._refusal:
            raise PlacedError(f"{line}. {self._refusal}")
        self._counts[what, cause] += 1
        if self._counts[what, cause] <= _SHOWN:
            self._lines[what, cause].append(line + outcome)
