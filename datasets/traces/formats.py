"""Lists the formats of traces. A record has the first format in `READERS` that recognises it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from agentx.artifacts.errors import InputError
from agentx.artifacts.json_text import parse_json, structured
from agentx.artifacts.records import TRACE_KEYS, Call, Json, Trace, required
from agentx.artifacts.references import encode
from agentx.artifacts.schemas.definitions import read_definitions
from agentx.datasets.traces import bfcl, chats, hermes, otel
from agentx.datasets.traces.base import UNREADABLE, Entry, LeftOut, LoggedCall, Reader
from agentx.datasets.traces.conversations.calls import read_call, read_calls, stray_call
from agentx.datasets.traces.conversations.fields import is_mistake
from agentx.datasets.traces.conversations.mistakes import NOT_TO_LEARN, calls_made, plan_of

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,20})?")
_NUMERIC = ("integer", "number")
_NATIVE_CALL = {"name", "arguments", "result"}


def _is_native(record: dict[str, Json]) -> bool:
    return "calls" in record or (isinstance(record.get("request"), str) and "response" not in record)


def _read_native(record: dict[str, Json]) -> Iterator[Entry]:
    for key in ("calls", "history"):
        if isinstance(record.get(key), str):
            record[key] = structured(record[key], key) or []
    if isinstance(record.get("history"), list):
        record["history"] = list(map(_native_turn, record["history"]))
    calls = record.get("calls")
    if not isinstance(calls, list) or (record.keys() <= TRACE_KEYS and all(map(_is_native_call, calls))):
        yield Entry(record.get("tools"), Trace.from_json(record))
        return
    trace = Trace.from_json(record | {"calls": []})
    steps = [_native_step(call, number) for number, call in enumerate(calls)]
    if not steps and (stray := stray_call(record, TRACE_KEYS)):
        steps = [stray]
    yield Entry(record.get("tools"), _with_plan(trace, steps, record))


def _native_turn(turn: Json) -> Json:
    """A turn's calls may be written in all the ways that a trace's may."""
    if not isinstance(turn, dict) or "calls" not in turn:
        return turn
    calls = structured(turn["calls"], "calls")
    if isinstance(calls, list) and not all(map(_is_native_call, calls)):
        calls = [call.to_json() for call in calls_made([_native_step(each, at) for at, each in enumerate(calls)])]
    return turn | {"calls": calls}


def _is_native_call(call: Json) -> bool:
    return isinstance(call, dict) and call.keys() <= _NATIVE_CALL and not isinstance(call.get("arguments"), str)


def _native_step(call: Json, number: int) -> LoggedCall:
    step = read_call(call)
    if step.fault and step.fault.cause == UNREADABLE:
        raise InputError(step.fault.message)
    return replace(step, call=replace(step.call, result=call.get("result")), round=number)


def _with_plan(trace: Trace, steps: list[LoggedCall], record: dict[str, Json]) -> Trace | LeftOut:
    calls = NOT_TO_LEARN if is_mistake(record) else plan_of(steps)
    return calls if isinstance(calls, LeftOut) else replace(trace, calls=calls)


def _is_xlam(record: dict[str, Json]) -> bool:
    return "query" in record and ("answers" in record or "answer" in record)


def _read_xlam(record: dict[str, Json]) -> Iterator[Entry]:
    trace = Trace.from_json({"request": required(record, "query", str, "an xLAM record"), "calls": []})
    key = "answer" if "answer" in record and "answers" not in record else "answers"
    steps = read_calls(required(record, key, object, "an xLAM record"), key)
    for earlier, step in enumerate(steps):
        step.call = Call(step.call.name, encode(_with_numbers(step.call, record.get("tools")).arguments, earlier))
    if not steps and (stray := stray_call(record, TRACE_KEYS)):
        steps = [stray]
    yield Entry(record.get("tools"), _with_plan(trace, steps, record))


def _with_numbers(call: Call, tools: Json) -> Call:
    """Sets of this layout often quote a number whose parameter is an `int` or a `float`."""
    quoted = [key for key, value in call.arguments.items() if isinstance(value, str) and _NUMBER.fullmatch(value)]
    schemas = [tool.parameters for tool in read_definitions(tools) if tool.name == call.name] if quoted else []
    known = schemas[0].get("properties") if schemas else None
    for key in quoted if isinstance(known, dict) else ():
        if known and isinstance(known.get(key), dict) and known[key].get("type") in _NUMERIC:
            call.arguments[key] = parse_json(call.arguments[key])
    return call


_UNTAGGED = Reader(lambda _: False, chats.read_chat)  # only on demand: it takes Hermes's tags for text
READERS = {
    "native": Reader(_is_native, _read_native),
    "bfcl": Reader(bfcl.is_case, bfcl.read_case),
    "xlam": Reader(_is_xlam, _read_xlam),
    "otel": Reader(otel.is_spans, otel.read_span),
    "hermes": Reader(hermes.is_tagged, hermes.read_tagged),
    "openai": _UNTAGGED,
    "anthropic": _UNTAGGED,
    "sharegpt": _UNTAGGED,
}


def recognise(value: Json) -> str | None:
    if isinstance(value, dict):
        for name, reader in READERS.items():
            if reader.recognises(value):
                return name
    return None
