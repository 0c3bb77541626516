"""A guess is a value that the model found unlikely, and wrote only because the grammar left it nothing better."""

import math
from collections.abc import Iterator

from agentx.runtime.decoding.loop import Decoded
from agentx.runtime.grammar.matcher import STRINGS
from agentx.runtime.grammar.notation import Notation

_MIN_PROB = 0.2  # of a value's start. Where it ends is often in doubt even if it is right
_START = 2  # bytes, with the quotation mark


def guessed_arguments(decoded: Decoded, notation: Notation) -> Iterator[tuple[int, str]]:
    """Yields the place of a call and the key of each argument whose first text is a guess."""
    text = decoded.text.encode()
    seen = set()
    for string in STRINGS.finditer(text):
        before = text[: string.start()]
        if not (argument := notation.awaited(before.rpartition(b"\n")[2].decode())) or len(argument[1]) > 1:
            continue
        place = before.count(b"\n") // notation.syntax.lines, argument[1][0]
        start = range(string.start(), string.start() + _START)
        probs = [prob for span, prob in decoded.probs if span.start < start.stop and start.start < span.stop]
        if place not in seen and math.prod(probs) < _MIN_PROB:
            yield place
        seen.add(place)


def probability_outside_texts(decoded: Decoded) -> float:
    """Returns the joint probability of the tokens that have no part in any string."""
    strings = [range(*each.span()) for each in STRINGS.finditer(decoded.text.encode())]
    outside = (p for span, p in decoded.probs if not any(span.start < s.stop and s.start < span.stop for s in strings))
    return math.prod(outside)
