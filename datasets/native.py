"""Tools and traces in the native format, read and checked."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json, Tool, Trace
from agentx.artifacts.validation import CallChecker, check_tool
from agentx.datasets.documents import Record, parse_json, read_records

MAX_TOOLS = 2_000
_SHOWN_FAULTS = 10
_log = logging.getLogger("agentx")


def read_tools(paths: Sequence[Path]) -> list[Tool]:
    if not paths:
        raise InputError("no tools were given. Name their file with --tools")
    found: dict[str, tuple[Tool, str]] = {}
    for path in paths:
        record = None
        for record in read_records(path):
            with _at(record):
                tool = Tool.from_json(record.value)
                check_tool(tool)
                first, place = found.setdefault(tool.name, (tool, record.place))
                if first != tool:
                    raise InputError(f'the tool "{tool.name}" is defined differently at {place}')
                if len(found) > MAX_TOOLS:
                    raise InputError(f"there are more than {MAX_TOOLS:,} tools, which is the limit")
        if record is None:
            raise InputError(f"{path}: has no tools. It should hold a JSON array of name, description and parameters")
    return [tool for tool, _ in found.values()]


def read_traces(paths: Sequence[Path], tools: Sequence[Tool]) -> list[Trace]:
    """The traces that fit the tools. Each other one is reported, and a file with none that fits is an error."""
    checker = CallChecker(tools)
    traces: list[Trace] = []
    for path in paths:
        before, faults = len(traces), []
        for record in read_records(path):
            with _at(record):
                trace = Trace.from_json(_with_parsed_arguments(record.value))
            if fault := checker.fault(trace.calls):
                faults.append(f"{record.place}: {fault}")
            else:
                traces.append(trace)
        if faults and len(traces) == before:
            raise InputError(f"none of the {len(faults):,} traces in {path} fits the tools. The first: {faults[0]}")
        if len(traces) == before:
            _log.warning("%s: has no traces", path)
        for fault in faults[:_SHOWN_FAULTS]:
            _log.warning("%s. This trace is skipped", fault)
        if len(faults) > _SHOWN_FAULTS:
            _log.warning("%s: %s traces in all are skipped, because they do not fit the tools", path, len(faults))
    return traces


def _with_parsed_arguments(value: Json) -> Json:
    """Chat APIs log a call's arguments as a string of JSON."""
    calls = value.get("calls") if isinstance(value, dict) else None
    for call in calls if isinstance(calls, list) else ():
        if isinstance(call, dict) and isinstance(call.get("arguments"), str):
            try:
                call["arguments"] = parse_json(call["arguments"].strip() or "{}")
            except InputError as error:
                raise InputError(f'"arguments" is a string, and {error}') from None
    return value


@contextmanager
def _at(record: Record) -> Iterator[None]:
    try:
        if record.fault:
            raise InputError(record.fault)
        yield
    except InputError as error:
        raise InputError(f"{record.place}: {error}") from None
