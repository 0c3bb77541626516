"""Reads a teacher's answer: lists of values, and patterns with slots for them. `prompts` describes the format."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import starmap
from random import Random
from typing import NamedTuple

from agentx.artifacts.errors import InputError
from agentx.artifacts.json_text import parse_json
from agentx.artifacts.records import Call, Json, Missing, Schema, Tool, Trace, Turn
from agentx.artifacts.references import map_leaves
from agentx.compiler.synth.curriculum import KINDS, PLAIN
from agentx.runtime.values.arguments import Path, map_values, types_of, value_schemas
from agentx.runtime.values.clock import stated_date

NOW = "Today is Wednesday, 2026-03-11. The time is 10:15."

_MAX_LINE = 8000  # characters
_SLOT = re.compile(r"\{([\w.-]+)\}")
_HEADING = re.compile(r"(?!.*=>)#+\s*([\w-]*)")
_LIST = re.compile(rf"{_SLOT.pattern}\s*=(?!>)(.*)")
_BULLET = re.compile(r"\A[-*] +")
_NUMBER = re.compile(r"\A[0-9]{1,3}\. +")  # of a line in a numbered answer. Else it may be a day, as in "3. März"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")
_BARE_KEY = re.compile(r"[\w.-]+")
_CONTEXT = re.compile(r"\[([^\]]*)\]\s+")
_TOKEN = re.compile(rf'"(?:[^"\\]|\\.)*+"|{_SLOT.pattern}|[()\[\]{{}},:;=?]|[^\s"()\[\]{{}},:;=?]+|"')
_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
_UNSAID = "\0"  # stands for `?`


class Value(NamedTuple):
    words: str
    meaning: Json = None  # None where the value is the words themselves


class Exchange(NamedTuple):
    """An exchange is a turn of the user with its calls, and the assistant's words if the conversation goes on."""

    request: str
    calls: tuple[Call, ...]
    reply: str = ""


@dataclass(frozen=True)
class Pattern:
    kind: str
    context: str
    exchanges: tuple[Exchange, ...]

    @property
    def text(self) -> str:
        """Returns the user's turns, with their slots."""
        return " >> ".join(each.request for each in self.exchanges)


@dataclass
class Answer:
    patterns: list[Pattern] = field(default_factory=list)
    lists: dict[str, list[Value]] = field(default_factory=dict)
    unreadable: int = 0  # lines


def read_answer(text: str, *, is_cut_off: bool = False) -> Answer:
    """Reads all the lines that can be read. The last line of an answer that is cut off may only look whole."""
    answer = Answer(unreadable=is_cut_off)
    kind = PLAIN
    lines = text.rpartition("</think>")[2].split("\n")
    lines = [_BULLET.sub("", each.strip()) for each in (lines[:-1] if is_cut_off else lines)]
    numbered = [bool(_NUMBER.match(each)) for each in lines if "=>" in each]
    is_numbered = 2 * sum(numbered) > len(numbered)
    for line in (_NUMBER.sub("", each) if is_numbered else each for each in lines):
        if heading := _HEADING.match(line):
            kind = heading[1].lower() if heading[1].lower() in KINDS else PLAIN
        elif found := _LIST.match(line):
            answer.lists.setdefault(found[1], []).extend(_values(found[2]))
        elif "=>" in line:
            try:
                answer.patterns.append(_pattern(kind, line))
            except InputError:
                answer.unreadable += 1
    return answer


def needs_quotes(key: str) -> bool:
    return not _BARE_KEY.fullmatch(key)


def line_of(trace: Trace) -> str:
    """Writes a trace as a line without slots."""
    turns: list[str] = []
    for turn in (each for each in trace.history if each.role in ("user", "assistant")):
        if turn.calls and turns:
            turns[-1] += f" => {_calls_text(turn.calls)}"
        turns.append(turn.content)
    plan = _calls_text(trace.calls) or "none"
    if trace.missing:
        unsaid = dict.fromkeys(trace.missing.arguments, _UNSAID)
        plan = _calls_text([Call(trace.missing.name, (trace.given or {}) | unsaid)])
        plan += " (the arguments that were said are not recorded here. Your lines must have them)" * (
            trace.given is None
        )
    line = f"[{trace.context}] " * bool(trace.context) + " >> ".join([*turns, f"{trace.request} => {plan}"])
    return " ".join(line.split())


class Filler:
    """The filler makes traces of one answer's patterns. It deals a list's values out in turn, to use them all."""

    def __init__(self, lists: Mapping[str, Sequence[Value]], tools: Sequence[Tool], random: Random) -> None:
        self._lists = lists
        self._tools = {tool.name: tool for tool in tools}
        self._random = random
        self._left: dict[str, list[Value]] = {}
        self._schemas: dict[str, dict[Path, Schema]] = {}

    def fill(self, pattern: Pattern) -> Trace:
        """Raises `InputError` for a slot that has no list, or that the conversation does not say."""
        texts = [pattern.context, *(text for each in pattern.exchanges for text in (each.request, each.reply))]
        drawn: dict[str, Value] = {}
        for slot in _SLOT.findall(" ".join(texts)):
            drawn[slot] = drawn.get(slot) or self._draw(slot, list(drawn.values()))
        *earlier, last = (
            Exchange(_said(request, drawn), tuple(self._call(each, drawn) for each in calls), _said(reply, drawn))
            for request, calls, reply in pattern.exchanges
        )
        history = []
        for request, calls, reply in earlier:
            history += [Turn("user", request), Turn("assistant", reply, () if any(map(_unsaid, calls)) else calls)]
        context = _said(pattern.context, drawn)
        context = context if stated_date(context) else f"{NOW} {context}".strip()
        if asking := next(filter(_unsaid, last.calls), None):
            missing = Missing(asking.name, _unsaid(asking))
            given = {key: value for key, value in asking.arguments.items() if key not in missing.arguments}
            return Trace(
                last.request,
                (),
                tuple(history),
                context,
                missing=missing,
                given=given if len(last.calls) == 1 else None,
            )
        return Trace(last.request, last.calls, tuple(history), context)

    def _draw(self, slot: str, taken: Sequence[Value]) -> Value:
        name = slot if slot in self._lists else _list_of(slot)
        if not (values := self._lists.get(name)):
            raise InputError(f"there is no list {name}")
        for _ in range(2 * len(values)):
            left = self._left[name] = self._left.get(name) or self._random.sample(values, len(values))
            value = left.pop()
            if all(str(value.meaning or value.words) != str(each.meaning or each.words) for each in taken):
                break
        return value

    def _call(self, call: Call, drawn: Mapping[str, Value]) -> Call:
        if call.name in self._tools and call.name not in self._schemas:
            self._schemas[call.name] = value_schemas(self._tools[call.name])
        schemas = self._schemas.get(call.name, {})
        known = {path[0] for path in schemas}
        # A short argument may be a second value, as {plant2} is.
        arguments = {
            key if key in known or _list_of(key) not in known else _list_of(key): value
            for key, value in call.arguments.items()
        }

        def filled(path: Path, value: Json) -> Json:
            if not isinstance(value, str):
                return value
            if not ((slot := _SLOT.fullmatch(value)) and slot[1] in drawn):
                return _said(value, drawn)
            words, meaning = drawn[slot[1]]
            if meaning is None and "string" not in types_of(schemas.get(path, {"type": "string"})):
                with suppress(InputError):
                    return parse_json(words)
            return words if meaning is None else meaning

        return Call(call.name, map_values(arguments, filled))


def _list_of(slot: str) -> str:
    return slot.rstrip("0123456789").rstrip("_")


def _said(text: str, drawn: Mapping[str, Value]) -> str:
    if unknown := [slot for slot in _SLOT.findall(text) if slot not in drawn]:
        raise InputError(f"the conversation does not say {unknown[0]}")
    return _SLOT.sub(lambda slot: drawn[slot[1]].words, text)


def _unsaid(call: Call) -> tuple[str, ...]:
    """Returns the keys of the arguments that have `?` at any depth."""
    leaves: dict[str, list[Json]] = {key: [] for key in call.arguments}
    for key, value in call.arguments.items():
        map_leaves(value, leaves[key].append)
    return tuple(key for key, found in leaves.items() if _UNSAID in found)


def _calls_text(calls: Sequence[Call]) -> str:
    def written(key: str, value: Json) -> str:
        name = json.dumps(key, ensure_ascii=False) if needs_quotes(key) else key
        return f"{name}={'?' if value == _UNSAID else json.dumps(value, ensure_ascii=False)}"

    return "; ".join(f"{call.name}({', '.join(starmap(written, call.arguments.items()))})" for call in calls)


def _values(text: str) -> Iterator[Value]:
    for item in text.split("|"):
        words, arrow, meaning = map(str.strip, item.partition("->"))
        if words and not (_SLOT.search(words) or _CONTROL.search(words)):
            with suppress(InputError):
                yield Value(words, parse_json(meaning) if arrow else None)


def _pattern(kind: str, line: str) -> Pattern:
    if len(line) > _MAX_LINE or _CONTROL.search(line):
        raise InputError("the line is too long, or has control characters")
    context = _CONTEXT.match(line)
    turns = [each.strip() for each in line[context.end() if context else 0 :].split(" >> ")]
    if len(turns) % 2 == 0 or "=>" not in turns[-1] or any("=>" in each for each in turns[1::2]):
        raise InputError("the turns do not alternate")
    exchanges = []
    for turn, reply in zip(turns[::2], [*turns[1::2], ""], strict=True):
        request, _, plan = map(str.strip, turn.partition("=>"))
        if not request or (not plan and not reply):
            raise InputError("a request or its plan is empty")
        exchanges.append(Exchange(request, () if plan.lower() in ("", "none") else tuple(_calls(plan)), reply))
    return Pattern(kind, context[1] if context else "", tuple(exchanges))


def _calls(text: str) -> Iterator[Call]:
    """Reads calls such as `f({a}, b=[1, {c}]); g()`, by rewriting each one's arguments as a JSON object."""
    while text:
        name, _, text = text.partition("(")
        tokens = []
        for token in _TOKEN.finditer(text):
            if token[0] == ")":
                break
            tokens.append(token[0])
        else:
            raise InputError("a call does not end")
        yield Call(name.strip(), parse_json(f"{{{''.join(_as_json(tokens))}}}"))
        text = text[token.end() :].lstrip("; ")


def _as_json(tokens: Sequence[str]) -> Iterator[str]:
    brackets = ["{"]
    for before, token, after in zip([",", *tokens], tokens, [*tokens[1:], ","], strict=False):
        if slot := _SLOT.fullmatch(token):
            is_short = brackets[-1:] == ["{"] and before in (",", "{")
            yield f"{json.dumps(slot[1])}:" * is_short + json.dumps(token)
        elif after in ("=", ":") and not token.startswith('"'):
            yield json.dumps(token)
        else:
            brackets = [*brackets, token] if token in ("[", "{") else brackets[:-1] if token in ("]", "}") else brackets
            yield {"=": ":", "?": json.dumps(_UNSAID), **_CONSTANTS}.get(token, token) + " "
