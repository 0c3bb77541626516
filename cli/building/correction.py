"""Asks for a plan in the terminal, one argument at a time, and takes only what fits the schemas."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.errors import InputError
from agentx.artifacts.json_text import parse_loosely
from agentx.artifacts.records import Call, Json, Missing, Schema, Tool, Trace
from agentx.artifacts.schemas.structure import Signature
from agentx.artifacts.schemas.validation import CallChecker
from agentx.cli.output import safe, say
from agentx.compiler.data.grounding.observations import sources_of
from agentx.runtime.prompt.descriptions import arguments_in_brief
from agentx.runtime.values.arguments import is_array, types_of, value_schemas
from agentx.runtime.values.clock import stated_date
from agentx.runtime.values.marks import by_tool
from agentx.runtime.values.readings import MARKED, candidates
from agentx.runtime.values.sources import Sources

_NONE = "-"
_UNSAID = "?"
_MAX_LISTED = 40  # tools


class Corrector:
    def __init__(self, tools: Sequence[Tool], groundings: Sequence[Grounding]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._groundings = by_tool(groundings)
        self._checker = CallChecker(tools)
        self._lenient = CallChecker(map(_argument_by_argument, tools))

    def correct(self, trace: Trace) -> Trace:
        """Returns the trace with the plan that was typed in. Raises `EOFError` if the input ends before."""
        say(f"Enter keeps what is in brackets, {_NONE} leaves it out, and {_UNSAID} says that a value was not said.")
        before = trace.as_called().calls
        blank = replace(trace, calls=(), missing=None, given=None, answer="")
        calls: list[Call] = []
        while tool := self._tool(len(calls) + 1, old := before[len(calls)] if len(calls) < len(before) else None):
            arguments, unsaid = self._arguments(tool, old.arguments if old else {}, len(calls), trace)
            if unsaid:
                return replace(blank, missing=Missing(tool.name, unsaid), given=None if calls else arguments)
            if fault := self._checker.examine(Call(tool.name, arguments), len(calls)):
                say(f"  {fault.message}")
            else:
                calls.append(Call(tool.name, arguments))
        return replace(blank, calls=tuple(calls))

    def _tool(self, number: int, old: Call | None) -> Tool | None:
        """Takes a name, or any part of one that only one tool has."""
        while True:
            typed = _ask(f"call {number}: tool", old.name if old else "no more")
            if typed == _NONE or not (typed or old):
                return None
            typed = typed or (old.name if old else "")
            found = [typed] if typed in self._tools else [e for e in self._tools if typed.casefold() in e.casefold()]
            if len(found) == 1:
                return self._tools[found[0]]
            say(f"  Choose one of {', '.join((found or list(self._tools))[:_MAX_LISTED])}")

    def _arguments(
        self, tool: Tool, old: dict[str, Json], earlier: int, trace: Trace
    ) -> tuple[dict[str, Json], tuple[str, ...]]:
        """Returns the values, and the keys of the required ones that were not said."""
        signature = Signature.of(tool)
        arguments: dict[str, Json] = {}
        unsaid = []
        for key, brief in zip(signature.properties, arguments_in_brief(tool), strict=True):
            while True:
                typed = _ask(f"  {brief}", json.dumps(old[key], ensure_ascii=False) if key in old else "")
                if key in signature.required and typed == _UNSAID:
                    unsaid.append(key)
                    break
                if typed in (_NONE, _UNSAID) or not (typed or key in old):
                    if key not in signature.required:
                        break
                    say(f"  This is required. Type a value, or {_UNSAID} if the request does not say it")
                    continue
                values = list(self._readings(typed, tool, key, trace)) if typed else [old[key]]
                faults = [self._lenient.examine(Call(tool.name, {key: each}), earlier) for each in values]
                if None in faults:
                    arguments[key] = values[faults.index(None)]
                    break
                say(f"  {next(filter(None, faults)).message}")
        return arguments, tuple(unsaid)

    def _readings(self, typed: str, tool: Tool, key: str, trace: Trace) -> Iterator[Json]:
        """Yields what the typed text may mean: a date in words, itself, JSON, or items with commas between."""
        schema = value_schemas(tool).get((key,), {})
        grounding = self._groundings.get(tool.name, {}).get((key,))
        if grounding and grounding.kind in MARKED and (stated_date(trace.context) or "date" not in grounding.kind):
            found = candidates(grounding, schema, Sources((typed,), 1, sources_of(trace).now))
            yield from (each.chosen for each in found if each.chosen and each.place[1:] == (0, len(typed)))
        if types_of(schema) == {"string"} and not is_array(tool, key) and not typed.startswith('"'):
            yield typed
        with suppress(InputError):
            yield parse_loosely(typed)
        if is_array(tool, key) and not typed.startswith("["):
            with suppress(InputError):
                yield parse_loosely(f"[{typed}]")
            yield [each.strip() for each in typed.split(",")]
        yield typed


def _argument_by_argument(tool: Tool) -> Tool:
    """Returns the tool without the rules that only a whole call can meet."""
    signature = Signature.of(tool)
    defined: Schema = {key: signature.schema[key] for key in ("$defs", "definitions") if key in signature.schema}
    return replace(tool, parameters={"type": "object", "properties": dict(signature.properties), **defined})


def _ask(question: str, default: str) -> str:
    while True:
        with suppress(UnicodeError):  # as from a character that was half erased
            return input(safe(question + f" [{default}]" * bool(default) + ": ")).strip()
