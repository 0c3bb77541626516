"""Finds the values that a trace's calls copy from its text."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from agentx.artifacts import references
from agentx.artifacts.records import Call, Json, Trace
from agentx.compiler.train.augmentation.spoken_numbers import is_spoken
from agentx.runtime.values.mentions import find_mentions

_MAX_CHARACTERS = 200  # of a value
_LETTER = r"[0-9A-Za-z\u00c0-\u052f]"  # of the scripts that put spaces between words


class Argument(NamedTuple):
    tool: str
    key: str  # the innermost one
    is_text: bool


class CopiedValue(NamedTuple):
    argument: Argument
    value: Json
    words: str  # that say the value


def values_in(calls: Sequence[Call]) -> Iterator[tuple[Argument, Json]]:
    """Yields each text and each number, at any depth."""

    def walk(tool: str, key: str, value: Json) -> Iterator[tuple[Argument, Json]]:
        if isinstance(value, dict | list):
            for inner, item in value.items() if isinstance(value, dict) else ((key, item) for item in value):
                yield from walk(tool, inner, item)
        elif type(value) in (str, int, float):
            yield Argument(tool, key, isinstance(value, str)), value

    for earlier, call in enumerate(calls):
        yield from walk(call.name, "", references.decode(call.arguments, earlier))


def text_of(trace: Trace) -> str:
    return "\n".join([*(turn.content for turn in trace.history), trace.request])


@lru_cache(maxsize=8192)
def pattern_of(words: str) -> re.Pattern[str]:
    """Matches the words in any case, but not as a part of a longer word or number."""
    return re.compile(rf"(?<!{_LETTER})(?<!\d[.,:/-]){re.escape(words)}(?!{_LETTER}|[.,:/-]\d)", re.IGNORECASE)


def copied_values(trace: Trace) -> Iterator[CopiedValue]:
    text = text_of(trace)
    for argument, value in values_in(trace.calls):
        if 0 < len(str(value).strip()) <= _MAX_CHARACTERS:
            spaced = str(value).replace("_", " ")
            found = next(filter(None, (pattern_of(each).search(text) for each in (str(value), spaced))), None)
            if found:
                yield CopiedValue(argument, value, str(value) if str(value) in found[0] else found[0])
            elif argument.is_text and (plural := pattern_of(f"{spaced}s").search(text)):
                yield CopiedValue(argument, value, plural[0])
            elif not argument.is_text and (words := _spoken(value, trace.request)):
                yield CopiedValue(argument, value, words)


def _spoken(number: float, request: str) -> str:
    """Returns a number's words, or its digits in another form, such as "1,200" or "9.50"."""
    found = (each for each in find_mentions(request) if each.kind == "number")
    texts = (
        request[each.start : each.end] for each in found if number in map(float, each.readings(datetime.min).values())
    )
    return next((each for each in texts if is_spoken(each) or re.fullmatch("[0-9.,]+", each)), "")
