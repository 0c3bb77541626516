"""Checks before any training that each pin can come out right, today and on any later day."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Tool, Trace, Turn, without_results
from agentx.compiler.data.comparison import is_right
from agentx.compiler.data.grounding.observations import observe
from agentx.compiler.data.redaction import Redactor
from agentx.runtime.planner.pins import Pins, calls_at
from agentx.runtime.values.arguments import value_schemas
from agentx.runtime.values.clock import now_in, stated_date
from agentx.runtime.values.marks import ByTool, by_tool
from agentx.runtime.values.readings import MARKED, candidates

_TWO_DAYS = (datetime(2030, 1, 1, 9, 0), datetime(2032, 7, 17, 10, 30))


def name_of(pin: Trace) -> str:
    return f'the pin "{pin.request[:80]}" ({pin.origin})'


def stored_pins(pins: Sequence[Trace], redactor: Redactor | None) -> list[Trace]:
    """Returns the pins without results, answers and labels. A redacted pin would match no request, so none may be."""
    for pin in pins:
        if redactor and (found := redactor.find(pin)):
            cause = f"a pin has what looks like private text ({found[0].kind}), and a bundle holds pins word for word"
            raise InputError(f"{pin.origin}: {cause}. Change that text, or move the pin to the traces")
    return list(map(_stored, pins))


def _stored(pin: Trace) -> Trace:
    spoken = (each for each in pin.history if each.role in ("user", "assistant"))
    history = tuple(Turn(each.role, each.content, without_results(each.calls)) for each in spoken)
    return replace(pin, calls=without_results(pin.calls), history=history, answer="", outcome="", labels={})


def check_pins(pins: Sequence[Trace], tools: Sequence[Tool], groundings: Sequence[Grounding]) -> None:
    named = {tool.name: tool for tool in tools}
    grounded = by_tool(groundings)
    index = Pins(pins)
    for pin in pins:
        if not stated_date(pin.context) and (words := _relative_words(pin, named, grounded)):
            advice = 'Give it a "context" such as "Today is Friday, 2026-03-13. The time is 10:15."'
            raise InputError(f'{name_of(pin)} has "{words}", but does not say when that was said. {advice}')
        other = index.find(pin.to_request()) or pin
        calls = calls_at(now_in(pin.context, _TWO_DAYS[0]), other, named, grounded)
        if other is not pin and not is_right(replace(other, calls=() if other.missing else tuple(calls)), pin):
            raise InputError(f"{name_of(pin)} has another plan than the same request at {other.origin}. Remove one")


def _relative_words(pin: Trace, tools: dict[str, Tool], groundings: ByTool) -> str:
    """Returns the words for a value of the pin that mean another on another day, if there are any."""
    for (name, path), observations in observe([pin.as_called()]).items():
        grounding = groundings.get(name, {}).get(path)
        schema = value_schemas(tools[name]).get(path, {})
        for seen in observations if grounding and grounding.kind in MARKED else ():
            assert grounding
            first, second = (candidates(grounding, schema, replace(seen.sources, now=now)) for now in _TWO_DAYS)
            moving = [one for one, two in zip(first, second, strict=False) if one.values != two.values]
            if moving and not any(seen.value in each.values.values() for each in first if each not in moving):
                return seen.sources.words(moving[0].place)
    return ""
