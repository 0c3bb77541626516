"""Defines tools, calls and traces, and their native JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from agentx.artifacts.errors import InputError

Json = Any
Schema = dict[str, Any]

ROLES = ("system", "user", "assistant", "tool")
MAX_NAME_LENGTH = 256

# A tool may be marked with one of these effects.
READS = "reads"
ADDS = "adds"
DESTROYS = "destroys"

DONE = "done"  # the outcome of a trace that is worth learning from

# Marks are written as MCP's annotations, in which the first of these that holds counts.
_HINTS = {READS: ("readOnlyHint", True), DESTROYS: ("destructiveHint", True), ADDS: ("destructiveHint", False)}
_TEXTS = ("context", "answer", "generated_by", "outcome")
TRACE_KEYS = frozenset(("request", "calls", "history", *_TEXTS, "missing", "given", "tools"))
_KINDS: dict[type, str] = {
    str: "a string",
    list: "an array",
    dict: "an object",
    bool: "a boolean",
    int: "a number",
    float: "a number",
    type(None): "null",
}


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: Schema
    effect: str = ""  # empty where it is not marked

    @classmethod
    def from_json(cls, value: Json) -> "Tool":
        record = expect(value, dict, "a tool")
        name = required(record, "name", str, "a tool")
        if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
            raise InputError(f"a tool's name must be 1 to {MAX_NAME_LENGTH} printable characters, not {name[:60]!r}")
        parameters = optional(record, "parameters", dict) or {"type": "object", "properties": {}}
        hints = record["annotations"] if isinstance(record.get("annotations"), dict) else {}
        given = {key: optional(hints, key, bool) for key, _ in _HINTS.values()}
        effect = next((effect for effect, (key, wanted) in _HINTS.items() if given[key] is wanted), "")
        return cls(name, optional(record, "description", str) or "", parameters, effect)

    def to_json(self) -> dict[str, Json]:
        marks = {"annotations": dict([_HINTS[self.effect]])} if self.effect else {}
        return {"name": self.name, "description": self.description, "parameters": self.parameters, **marks}

    def with_mark_of(self, other: "Tool") -> "Tool":
        """Returns the tool as destructive if another definition of it is. No other mark carries over."""
        return replace(self, effect=DESTROYS) if other.effect == DESTROYS else self

    @property
    def summary(self) -> str:
        """Returns the first line of the description."""
        return self.description.strip().partition("\n")[0].strip()


@dataclass(frozen=True, slots=True)
class Call:
    """A call is one step of a plan. Its `arguments` are native JSON: a reference is a string such as "$1.email"."""

    name: str
    arguments: dict[str, Json] = field(default_factory=dict)
    result: Json = None

    @classmethod
    def from_json(cls, value: Json) -> "Call":
        record = expect(value, dict, "a call")
        name = required(record, "name", str, "a call")
        return cls(name, optional(record, "arguments", dict) or {}, record.get("result"))

    def to_json(self) -> dict[str, Json]:
        result = {} if self.result is None else {"result": self.result}
        return {"name": self.name, "arguments": self.arguments, **result}


@dataclass(frozen=True, slots=True)
class Turn:
    """A turn is an earlier message of the conversation. One turn holds all that the assistant did for a request."""

    role: str
    content: str
    calls: tuple[Call, ...] = ()  # that the assistant made, with their results. References count within the turn
    # A turn that was joined from several messages keeps their texts, for prompts that show no calls. JSON has none.
    messages: "tuple[Turn, ...] | None" = field(default=None, compare=False, repr=False, kw_only=True)

    @classmethod
    def from_json(cls, value: Json) -> "Turn":
        record = expect(value, dict, "a turn of the history")
        role = required(record, "role", str, "a turn of the history")
        if role not in ROLES:
            raise InputError(f'"role" must be one of {", ".join(ROLES)}, not {role[:60]!r}')
        calls = tuple(map(Call.from_json, optional(record, "calls", list) or ()))
        if calls and role != "assistant":
            raise InputError(f'only a turn of the assistant can have "calls", and this one has the role "{role}"')
        return cls(role, optional(record, "content", str) or "", calls)

    def to_json(self) -> dict[str, Json]:
        calls = {"calls": [call.to_json() for call in self.calls]} if self.calls else {}
        return {"role": self.role, "content": self.content, **calls}


@dataclass(frozen=True, slots=True)
class Request:
    """A request is what the user asks, with all that the planner may read besides."""

    text: str
    history: tuple[Turn, ...] = ()
    context: str = ""
    made: tuple[Call, ...] = ()  # the calls that have been made for it, with results. A plan's references count them

    def with_note(self, note: str) -> "Request":
        """Returns the request with one more line in its context."""
        return replace(self, context="\n".join(filter(None, [self.context, note])))


@dataclass(frozen=True, slots=True)
class Missing:
    """This says that a request wants a tool, and lacks the values of these arguments."""

    name: str
    arguments: tuple[str, ...]

    @classmethod
    def from_json(cls, value: Json) -> "Missing":
        record = expect(value, dict, '"missing"')
        name = required(record, "name", str, '"missing"')
        keys = [expect(key, str, "a missing argument") for key in required(record, "arguments", list, '"missing"')]
        if not keys:
            raise InputError('"missing" must name at least one argument')
        return cls(name, tuple(dict.fromkeys(keys)))

    def to_json(self) -> dict[str, Json]:
        return {"name": self.name, "arguments": list(self.arguments)}


@dataclass(frozen=True, slots=True)
class Trace:
    """A trace is a request with its right plan. With no calls, either no tool applies or a value is `missing`."""

    request: str
    calls: tuple[Call, ...] = ()
    history: tuple[Turn, ...] = ()
    context: str = ""
    answer: str = ""
    generated_by: str = ""  # the model that made it up, if one did
    outcome: str = ""  # of the run that it was logged from, if it was
    missing: Missing | None = field(default=None, kw_only=True)
    given: dict[str, Json] | None = field(default=None, kw_only=True)  # the arguments that are not `missing`
    handed_over: bool = field(default=False, kw_only=True)  # whether a user made the request, and a model only the plan
    labels: Mapping[str, Json] = field(default_factory=dict, compare=False, repr=False, kw_only=True)  # the user's own
    is_pinned: bool = field(default=False, compare=False, repr=False, kw_only=True)
    origin: str = field(default="", compare=False, repr=False, kw_only=True)  # its file and line
    # These are the calls as a plan writes them: with the words for some values, and null for those that are missing.
    marked: tuple[Call, ...] | None = field(default=None, compare=False, repr=False, kw_only=True)

    @classmethod
    def from_json(cls, value: Json) -> "Trace":
        request, history = request_from_json(value)
        calls = tuple(Call.from_json(call) for call in required(value, "calls", list, "a trace"))
        missing = None if value.get("missing") is None else Missing.from_json(value["missing"])
        if missing and calls:
            raise InputError('a trace with "missing" cannot have calls, since the agent asks before it calls any tool')
        texts = (optional(value, key, str) or "" for key in _TEXTS)
        given = value["given"] if missing and isinstance(value.get("given"), dict) else None
        labels = {key: each for key, each in value.items() if key not in TRACE_KEYS}
        handed_over = value.get("handed_over") is True
        return cls(
            request, calls, history, *texts, missing=missing, given=given, handed_over=handed_over, labels=labels
        )

    def to_json(self) -> dict[str, Json]:
        history = [turn.to_json() for turn in self.history]
        extras = {"history": history} | {key: getattr(self, key) for key in _TEXTS}
        extras |= {"missing": self.missing and self.missing.to_json(), "handed_over": self.handed_over}
        record = {"request": self.request, "calls": [call.to_json() for call in self.calls]}
        given = {} if self.given is None else {"given": self.given}
        return record | {key: value for key, value in extras.items() if value} | given

    @property
    def is_made_up(self) -> bool:
        """Says whether a model wrote the request too."""
        return bool(self.generated_by) and not self.handed_over

    def as_marked(self) -> "Trace":
        return self if self.marked is None else replace(self, calls=self.marked, marked=None)

    def as_called(self) -> "Trace":
        """Returns a trace with `missing` as one whose call has just the arguments that were given."""
        return replace(self, calls=(Call(self.missing.name, self.given or {}),)) if self.missing else self

    def to_request(self) -> Request:
        return Request(self.request, self.history, self.context)


class Planned(Protocol):
    """A trace and a plan both have calls, or else what is missing."""

    @property
    def calls(self) -> Sequence[Call]: ...

    @property
    def missing(self) -> Missing | None: ...


def without_results(calls: Sequence[Call]) -> tuple[Call, ...]:
    return tuple(Call(call.name, call.arguments) for call in calls)


def request_from_json(value: Json) -> tuple[str, tuple[Turn, ...]]:
    """Returns the request and the history of a record, whatever else it holds."""
    record = expect(value, dict, "a record")
    request = required(record, "request", str, "a record")
    if not request.strip():
        raise InputError('"request" is empty')
    return request, tuple(Turn.from_json(turn) for turn in optional(record, "history", list) or ())


def dump(value: Json, sort: bool = False) -> bytes:
    """Returns compact JSON. Keys keep their order by default, since a tool's properties order its arguments."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=sort).encode()


def expect(value: Json, kind: type, what: str) -> Json:
    if not isinstance(value, kind):
        raise InputError(f"{what} must be {_KINDS[kind]}, not {_KINDS.get(type(value), type(value).__name__)}")
    return value


def required(record: dict[str, Json], key: str, kind: type, what: str) -> Json:
    if key not in record:
        found = ", ".join(f'"{name[:40]}"' for name in list(record)[:6]) or "no keys"
        raise InputError(f'{what} needs "{key}"; this one has {found}')
    return expect(record[key], kind, f'"{key}"')


def optional(record: dict[str, Json], key: str, kind: type) -> Json:
    return None if record.get(key) is None else expect(record[key], kind, f'"{key}"')
