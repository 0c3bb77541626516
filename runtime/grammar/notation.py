"""Renders and parses plans as the model sees them: a call on each line, JSON values, references without quotes."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

from agentx.artifacts import references
from agentx.artifacts.bundle.manifest import Syntax, ToolAlias
from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import Call, Json, Schema, Tool
from agentx.artifacts.references import REFERENCE, Reference
from agentx.artifacts.schemas.structure import Signature, arrange
from agentx.runtime.values.arguments import Path, values_of

_AWAITED = "\0awaited"
_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*"|([][{}])')
_DECODER = json.JSONDecoder()
_ENCODER = json.JSONEncoder(ensure_ascii=False)


class Notation:
    def __init__(self, syntax: Syntax, aliases: Sequence[ToolAlias], tools: Sequence[Tool]) -> None:
        self.syntax = syntax
        self.aliases = {alias.tool: alias for alias in aliases}
        self._schemas: dict[str, Schema] = {tool.name: Signature.of(tool).schema for tool in tools}

    def render(self, calls: Sequence[Call], earlier: int = 0) -> str:
        return "\n".join(self.line(call, before) for before, call in enumerate(calls, earlier)) or self.syntax.nothing

    def parse(self, text: str, earlier: int = 0) -> tuple[Call, ...]:
        if text == self.syntax.nothing:
            return ()
        return tuple(self.call(line, before) for before, line in enumerate(self.split(text), earlier))

    def split(self, text: str) -> list[str]:
        """Returns each call's text, which this class calls its line."""
        lines = text.split("\n")
        return ["\n".join(lines[at : at + self.syntax.lines]) for at in range(0, len(lines), self.syntax.lines)]

    def last_start(self, text: bytes) -> int:
        """Returns the offset of the call that a text ends in."""
        return len(text) - len(text.split(b"\n", text.count(b"\n") // self.syntax.lines * self.syntax.lines)[-1])

    def head(self, tool: str) -> str:
        return self.syntax.before + self.aliases[tool].name

    def can_write(self, call: Call) -> bool:
        """Returns whether the call's tool has an alias, and its line would say which value is which argument."""
        if (alias := self.aliases.get(call.name)) is None:
            return False
        if alias.form == "bare":
            return call.arguments.keys() == alias.keys.keys()
        return alias.form == "object" or call.arguments.keys() <= alias.keys.keys()

    def line(self, call: Call, earlier: int) -> str:
        alias = self.aliases[call.name]
        arguments = references.decode(call.arguments, earlier)
        if alias.form == "object" or any(isinstance(value, dict | list) for value in arguments.values()):
            arguments = arrange(arguments, self._schemas[call.name], self._schemas[call.name])
        if alias.form == "object":
            parts = [write_value(arguments)]
        elif alias.form == "bare":
            parts = [write_value(arguments[key]) for key in alias.keys if key in arguments]
        else:
            parts = [f"{word}={write_value(arguments[key])}" for key, word in alias.keys.items() if key in arguments]
        rest = self.syntax.open + self.syntax.comma.join(parts) + self.syntax.close if parts else self.syntax.empty
        return self.head(call.name) + rest

    def opening(self, call: Call, key: str, earlier: int) -> str:
        """Returns a line up to the last word before the value of `key`. `call` has the arguments before that one."""
        alias = self.aliases[call.name]
        if key not in alias.keys or (alias.form == "bare" and not call.arguments):
            return self.head(call.name)
        line = self.line(Call(call.name, call.arguments | {key: None}), earlier)
        value = {"named": "=null", "bare": f"{self.syntax.comma}null", "object": '": null}'}[alias.form]
        return line.removesuffix(end) if line.endswith(end := value + self.syntax.close) else self.head(call.name)

    def call(self, line: str, earlier: int) -> Call:
        for alias in self.aliases.values():
            if line.startswith(head := self.syntax.before + alias.name):
                with suppress(ValueError, RecursionError):
                    arguments = self._arguments(line.removeprefix(head), alias)
                    if any(found.call > earlier for found in references.references(arguments)):
                        raise PlanError(f"call {earlier + 1} uses the result of a call that does not come before it")
                    return Call(alias.tool, references.encode(arguments, earlier))
        raise PlanError(f"line {earlier + 1} of the plan is not a call: {line[:200]}")

    def awaited(self, start: str) -> tuple[str, Path] | None:
        """Returns the tool and the argument of a value that follows this start of a line, if one can."""
        before = self.syntax.before.rpartition("\n")[2]
        for alias in self.aliases.values():
            if start.startswith(head := before + alias.name):
                text = start.removeprefix(head)
                written = text + write_value(_AWAITED) + closers(text.removeprefix(self.syntax.open))
                with suppress(ValueError, RecursionError):
                    arguments = self._arguments(written + self.syntax.close, alias, whole=False)
                    return next(((alias.tool, path) for path, each in values_of(arguments) if each == _AWAITED), None)
        return None

    def _arguments(self, text: str, alias: ToolAlias, *, whole: bool = True) -> dict[str, Json]:
        syntax = self.syntax
        if text == syntax.empty and alias.form == "named":
            return {}
        arguments: Json = {}
        at = _skip(text, 0, syntax.open)
        if alias.form == "object":
            arguments, at = _read_value(text, at)
        else:
            for key, word in alias.keys.items():
                opening = (syntax.comma if arguments else "") + (f"{word}=" if alias.form == "named" else "")
                if (alias.form == "bare" and whole) or text.startswith(opening, at):
                    arguments[key], at = _read_value(text, _skip(text, at, opening))
        if text[at:] != syntax.close or not isinstance(arguments, dict):
            raise ValueError("not this tool's arguments")
        return arguments


def write_value(value: Json) -> str:
    if isinstance(value, Reference):
        return repr(value)
    if isinstance(value, list):
        return f"[{', '.join(map(write_value, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{write_value(key)}: {write_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # 3.0 is an integer to JSON Schema, but not to the grammar of one
    if isinstance(value, float) and 1e-12 < abs(value) < 1e28:
        return format(Decimal(repr(value)), "f")  # the grammar of a number with bounds has no exponents
    return _ENCODER.encode(value)


def _read_value(text: str, at: int) -> tuple[Json, int]:
    if reference := REFERENCE.match(text, at):
        return Reference(int(reference[1]), reference[2]), reference.end()
    closer = {"[": "]", "{": "}"}.get(text[at : at + 1])
    if closer is None:
        value, at = _DECODER.raw_decode(text, at)
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError("not a JSON number")
        if isinstance(value, str):
            value.encode()  # refuses half of a surrogate pair
        return value, at
    items: list[Json] = []
    at += 1
    while not text.startswith(closer, at):
        item, at = _read_value(text, _skip(text, at, ", " if items else ""))
        if closer == "}":
            if not isinstance(item, str):
                raise ValueError("not a key")
            value, at = _read_value(text, _skip(text, at, ": "))
            item = (item, value)
        items.append(item)
    return (dict(items) if closer == "}" else items), at + 1


def closers(text: str) -> str:
    """Returns the brackets that close all that is open."""
    due = ""
    for found in _BRACKETS.findall(text):
        due = {"[": f"]{due}", "{": f"}}{due}", "": due}.get(found, due[1:])
    return due


def _skip(text: str, at: int, expected: str) -> int:
    if not text.startswith(expected, at):
        raise ValueError(f"{expected!r} is missing")
    return at + len(expected)
