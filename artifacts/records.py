"""Tools, calls and traces, and their native JSON."""

import json
from dataclasses import dataclass, field
from typing import Any

from agentx.artifacts.errors import InputError

Json = Any
Schema = dict[str, Any]

ROLES = ("system", "user", "assistant", "tool")
MAX_NAME_LENGTH = 256

_KINDS: dict[type, str] = {
    str: "a string",
    list: "an array",
    dict: "an object",
    bool: "a boolean",
    int: "a number",
    float: "a number",
    type(None): "null",
}


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Schema

    @classmethod
    def from_json(cls, value: Json) -> "Tool":
        record = _expect(value, dict, "a tool")
        name = _required(record, "name", str, "a tool")
        if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
            raise InputError(f"a tool's name must be 1 to {MAX_NAME_LENGTH} printable characters, not {name[:60]!r}")
        for foreign in ("inputSchema", "input_schema"):
            if foreign in record and "parameters" not in record:
                raise InputError(f'tool "{name}" has "{foreign}"; the native format calls it "parameters"')
        parameters = _optional(record, "parameters", dict) or {"type": "object", "properties": {}}
        return cls(name, _optional(record, "description", str) or "", parameters)

    def to_json(self) -> dict[str, Json]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}

    @property
    def summary(self) -> str:
        """The first line of the description."""
        return self.description.strip().partition("\n")[0].strip()


@dataclass(frozen=True)
class Call:
    """One call of a plan. `arguments` is native JSON: a reference is a string such as "$1.email"."""

    name: str
    arguments: dict[str, Json] = field(default_factory=dict)
    result: Json = None

    @classmethod
    def from_json(cls, value: Json) -> "Call":
        record = _expect(value, dict, "a call")
        name = _required(record, "name", str, "a call")
        return cls(name, _optional(record, "arguments", dict) or {}, record.get("result"))

    def to_json(self) -> dict[str, Json]:
        result = {} if self.result is None else {"result": self.result}
        return {"name": self.name, "arguments": self.arguments, **result}


@dataclass(frozen=True)
class Turn:
    """An earlier turn of the conversation."""

    role: str
    content: str

    @classmethod
    def from_json(cls, value: Json) -> "Turn":
        record = _expect(value, dict, "a turn of the history")
        role = _required(record, "role", str, "a turn of the history")
        if role not in ROLES:
            raise InputError(f'"role" must be one of {", ".join(ROLES)}, not {role[:60]!r}')
        return cls(role, _optional(record, "content", str) or "")

    def to_json(self) -> dict[str, Json]:
        return {"role": self.role, "content": self.content}


@dataclass(frozen=True)
class Trace:
    """A request and its right plan. No calls means that no tool applies."""

    request: str
    calls: tuple[Call, ...] = ()
    history: tuple[Turn, ...] = ()
    context: str = ""
    answer: str = ""

    @classmethod
    def from_json(cls, value: Json) -> "Trace":
        request, history = request_from_json(value)
        calls = tuple(Call.from_json(call) for call in _required(value, "calls", list, "a trace"))
        context, answer = _optional(value, "context", str), _optional(value, "answer", str)
        return cls(request, calls, history, context or "", answer or "")

    def to_json(self) -> dict[str, Json]:
        history = [turn.to_json() for turn in self.history]
        optional = {"history": history, "context": self.context, "answer": self.answer}
        record = {"request": self.request, "calls": [call.to_json() for call in self.calls]}
        return record | {key: value for key, value in optional.items() if value}


def request_from_json(value: Json) -> tuple[str, tuple[Turn, ...]]:
    """The request and the history of a record, whatever else it holds."""
    record = _expect(value, dict, "a record")
    request = _required(record, "request", str, "a record")
    if not request.strip():
        raise InputError('"request" is empty')
    return request, tuple(Turn.from_json(turn) for turn in _optional(record, "history", list) or ())


def dump(value: Json) -> bytes:
    """Compact JSON. Keys keep their order, because the order of a tool's properties is that of its arguments."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _expect(value: Json, kind: type, what: str) -> Json:
    if not isinstance(value, kind):
        raise InputError(f"{what} must be {_KINDS[kind]}, not {_KINDS.get(type(value), type(value).__name__)}")
    return value


def _required(record: dict[str, Json], key: str, kind: type, what: str) -> Json:
    if key not in record:
        found = ", ".join(f'"{name[:40]}"' for name in list(record)[:6]) or "no keys"
        raise InputError(f'{what} needs "{key}"; this one has {found}')
    return _expect(record[key], kind, f'"{key}"')


def _optional(record: dict[str, Json], key: str, kind: type) -> Json:
    return None if record.get(key) is None else _expect(record[key], kind, f'"{key}"')
