"""Long quotations, cut to their first words for the model and made whole again in its plan.

A quotation is mostly copied into an argument, so the model would pay for each of its tokens twice, and might miscopy.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from agentx.artifacts import references
from agentx.artifacts.records import Call, Json, Trace
from agentx.runtime.prior.words import QUOTED

_MARK = "..."
_LONG = 6  # words
_KEPT = 2
_MAX_CHARACTERS = 20_000  # of a request; what lies behind them stays whole
_WORD = re.compile(r"\S+")


class Abridgement:
    def __init__(self, request: str) -> None:
        self._wholes: dict[str, str] = {}  # by their short forms
        parts, done = [], 0
        for quote in QUOTED.finditer(request, 0, _MAX_CHARACTERS):
            start, end = quote.span(quote.lastindex or 0)
            # A request that is one quotation and nothing else says there what to do.
            if quote[0] != request.strip() and (short := self._short(request[start:end], request)):
                self._wholes[short] = request[start:end]
                parts += [request[done:start], short]
                done = end
        self.request = "".join(parts) + request[done:]

    def shorten(self, trace: Trace) -> Trace:
        shorts = {whole: short for short, whole in self._wholes.items()}
        return replace(trace, request=self.request, calls=_swap(trace.calls, shorts))

    def restore(self, calls: Sequence[Call]) -> tuple[Call, ...]:
        return _swap(calls, self._wholes)

    def _short(self, whole: str, request: str) -> str | None:
        """The fewest first words that tell it from the other quotations, and from all that the request says itself."""
        ends = [word.end() for word in _WORD.finditer(whole)]
        for end in ends[_KEPT - 1 : _LONG - 2] if len(ends) >= _LONG else ():
            short = whole[:end] + _MARK
            if short not in request and self._wholes.get(short, whole) == whole:
                return short
        return None


def abridge(trace: Trace) -> Trace:
    return Abridgement(trace.request).shorten(trace)


def _swap(calls: Sequence[Call], texts: dict[str, str]) -> tuple[Call, ...]:
    if not texts:
        return tuple(calls)
    pattern = re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))))

    def leaf(value: Json) -> Json:
        return pattern.sub(lambda found: texts[found[0]], value) if isinstance(value, str) else value

    return tuple(
        Call(call.name, references.encode(references.map_leaves(references.decode(call.arguments, n), leaf), n))
        for n, call in enumerate(calls)
    )
