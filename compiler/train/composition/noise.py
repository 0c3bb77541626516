"""Makes a request less familiar and leaves its values alone.

A model that knows only a few wordings takes any other for small talk, and finds a value only between the words that it
has seen around it.
"""

import re
from dataclasses import replace
from random import Random

from agentx.artifacts.records import Trace
from agentx.compiler.train.augmentation.copied_values import copied_values, pattern_of
from agentx.compiler.train.augmentation.phrasebook import ASIDES, OTHER_WORDS
from agentx.runtime.values.mentions import find_mentions, language_of

_WORD = re.compile(r"(?<![\w'])[A-Za-z]{3,}(?![\w'])")
_KEPT = {"and", "then", "not", "also", "plus", "without", "non"}  # since a plan depends on them
_REPLACED = 0.3  # of the words


def with_aside(trace: Trace, random: Random) -> Trace:
    """Adds a remark that asks for nothing."""
    if language_of(trace.request) != "en":
        return trace
    aside = random.choice(ASIDES)
    request = trace.request.strip()
    ends_in_text = any(each.argument.is_text and request.endswith(each.words) for each in copied_values(trace))
    if ends_in_text or random.random() < 0.6:
        return replace(trace, request=aside + random.choice([", ", ". ", ", so ", " - "]) + request)
    return replace(trace, request=request + " " + aside if request[-1] in ".?!" else f"{request}, {aside}")


def reworded(trace: Trace, random: Random) -> Trace:
    """Drops some words and replaces others, outside the values."""
    if not trace.calls or language_of(trace.request) != "en":
        return trace
    values = [found.span() for each in copied_values(trace) for found in pattern_of(each.words).finditer(trace.request)]
    values += [(each.start, each.end) for each in find_mentions(trace.request)] if values else []

    def other(word: re.Match[str]) -> str:
        is_kept = word[0].lower() in _KEPT or any(start < word.end() and word.start() < end for start, end in values)
        is_beside = any(word.end() + 1 == start or end + 1 == word.start() for start, end in values)
        if is_kept or random.random() > _REPLACED:
            return word[0]
        return random.choice(["", *random.sample(OTHER_WORDS, 2)]) if not is_beside else random.choice([word[0], ""])

    return replace(trace, request=" ".join(_WORD.sub(other, trace.request).split())) if values else trace
