"""Redaction finds private text in traces, and replaces it with made-up text of the same kind.

A replacement is the same wherever its value stands in one trace, so a plan still copies it from the request. It is
drawn from the trace's other text, so it says nothing of the value, and is the same in every build.
"""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from agentx.artifacts.cache import digest_of
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Call, Json, Tool, Trace, Turn, dump
from agentx.artifacts.references import REFERENCE
from agentx.artifacts.schemas.validation import CallChecker
from agentx.artifacts.turns import without_calls
from agentx.runtime.grammar.aliases import words_of

_log = logging.getLogger("agentx")
_RULES = 1  # raised with any change to what is found or made, so that bundles are rebuilt
EMAIL = "email address"
STREET = "street address"
PHONE = "phone number"
KEY = "key"
CUSTOM = "match"
_ROADS = "street|st|road|rd|avenue|ave|lane|ln|drive|boulevard|blvd|court|terrace|parkway|highway|crescent"
_NAMED_ROADS = "Way|Place|Square|Close|Dr|Ct"  # common words too, so only in a name with capitals
_LINKS = "the|a|an|to|of|on|in|at|and|for|from|down|up|my|minutes?|hours?|miles?|am|pm"
_PATTERNS = {
    KEY: r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=]{0,8000}(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
    r"|(?a:(?<![\w-])(?:[spr]k[-_]|gh[opsur]_|github_pat_|glpat-|xox[a-z]-|hf_|AKIA|ASIA|AIza|eyJ)"
    r"(?=[\w.-]{0,200}[\dA-Z])[\w.-]{15,2000}\w"
    r"|(?<![\w/.-])(?=[\w-]{0,64}\d[A-Za-z]{1,8}\d)[A-Za-z\d]{32,2000}(?![\w/]))",
    EMAIL: r"(?a:(?<![\w.+%-])\w[\w.+%-]{0,63})@[\w-]{1,63}(?:\.[\w-]{1,63}){0,6}\.[A-Za-z]{2,24}",
    STREET: rf"\b\d{{1,5}}[A-Za-z]? (?:(?i:(?:(?!(?:{_LINKS}) )[\w'.-]{{1,30}} ){{1,3}}(?:{_ROADS}))"
    rf"|(?:[A-Z][\w'.-]{{0,30}} ){{1,3}}(?:{_NAMED_ROADS}))\b",
    PHONE: r"(?a:(?<![\w$+(-])(?<!\d[.,:/])(?:\+\d(?:[ .()-]{0,2}\d){6,14}|\(\d{2,5}\)(?:[ .-]?\d){5,10}"
    r"|(?!\d\d[.-]\d\d[.-]\d{4})0\d(?:[ .-]?\d){7,11}|(?:1[ .-])?\d{3}[ .-]\d{3}[ .-]\d{4}|\d{3}-\d{4}|\d{10,11}"
    r"|\d{3}-\d{4}-\d{4})(?![\w-]|[.,:/]\d))",
}
_ARGUMENTS = {  # whose names say what their values are, as words with spaces between
    KEY: re.compile(r"\b(pass ?(word|phrase|code|wd)|pin|secret|(api|access|secret|private) ?key|(?<!page )token)$"),
    PHONE: re.compile(r"\b(phone|telephone|mobile)( number)?$"),
}
_NAMES = ("alder", "birch", "cedar", "elm", "fern", "hazel", "ivy", "juniper", "laurel", "maple", "olive", "rowan")
_LINE = 7  # the last digits of a phone number, which stay the same with and without its codes


@dataclass(frozen=True)
class _Found:
    kind: str
    text: str
    joined: tuple[bool, bool] = (False, False)  # whether it stood within a word, at its start and at its end

    @classmethod
    def of(cls, kind: str, match: re.Match[str]) -> "_Found":
        before = match.string[: match.start()][-1:]
        after = match.string[match.end() :][:1]
        return cls(kind, match[0], (before.isalnum(), after.isalnum()))

    @property
    def identity(self) -> str:
        return re.sub(r"\D", "", self.text)[-_LINE:] if self.kind == PHONE else self.text.casefold()


class Redactor:
    def __init__(self, patterns: Sequence[str] = ()) -> None:
        """Adds the user's `patterns` to the built-in ones. They may be names, so a bundle keeps only their digest."""
        self.digest = digest_of(dump([_RULES, *sorted(set(patterns))]))
        self._patterns = [(kind, re.compile(pattern)) for kind, pattern in _PATTERNS.items()]
        self._custom = list(map(_compiled, sorted(set(patterns))))

    def find(self, trace: Trace) -> list[_Found]:
        earlier = [[call.arguments, call.result] for turn in trace.history for call in turn.calls]
        found = list(_named([*(call.arguments for call in trace.calls), trace.given, *earlier]))

        def note(text: str) -> str:
            found.extend(_Found.of(CUSTOM, hit) for own in self._custom for hit in own.finditer(text) if hit[0].strip())
            for kind, pattern in self._patterns:
                found.extend(_Found.of(kind, each) for each in pattern.finditer(text))
                text = pattern.sub("\0", text) if found else text  # so that a key's digits are no phone number too
            return text

        _rewritten(trace, note, numbers=False)
        return list(dict.fromkeys(found))

    def redact(self, trace: Trace) -> Trace:
        """Returns the redacted trace. If it changes, it loses its own results and answer, which no bundle holds."""
        if not (found := self.find(trace)):
            return trace
        # The history's calls have no say in the other replacements, so those are the same for bundles that drop them.
        spoken = replace(trace, history=without_calls(trace.history))
        in_text = self.find(spoken)
        order = {each.identity: number for number, each in enumerate(found, len(in_text))}
        order |= {each.identity: number for number, each in enumerate(in_text)}
        found.sort(key=lambda each: -len(each.text))
        variants = re.compile("|".join(f"({_variants(each)})" for each in found), re.IGNORECASE)
        blanked = _rewritten(spoken, lambda text: variants.sub("0", text))
        rest = dump(replace(blanked, generated_by="", outcome="", handed_over=False).to_json(), sort=True)

        def replacement(match: re.Match[str]) -> str:
            each = found[(match.lastindex or 1) - 1]
            return _fake_value(each.kind, match[0], hashlib.sha256(b"%d %b" % (order[each.identity], rest)).digest())

        return _rewritten(trace, lambda text: variants.sub(replacement, text))

    def redact_all(self, tools: Sequence[Tool], traces: Sequence[Trace], *, trained: bool) -> list[Trace]:
        """Only a `trained` bundle has the calls of earlier turns, so only there do they say what is private."""
        checker = CallChecker(tools)
        if not trained:
            traces = [replace(trace, history=without_calls(trace.history)) for trace in traces]
        pairs = [(trace, self.redact(trace)) for trace in traces]
        kept = [new for old, new in pairs if new is old or not checker.fault(new.calls)]
        _log.info("Traces with text that is redacted: %s", f"{sum(new is not old for old, new in pairs):,}")
        if lost := len(traces) - len(kept):
            _log.warning("traces that are left out, since their schemas allow no made-up value: %s", f"{lost:,}")
        return kept


def warn_of_private_text(traces: Sequence[Trace], *, trained: bool) -> None:
    """Warns of each kind of private text. A build's log is often public, so only a value's start is shown."""
    redactor = Redactor()
    found = [redactor.find(trace) for trace in traces]
    harm = "The bundle holds it as text" + ", and trained weights can give traces away too" * trained
    for kind, number in Counter(kind for each in found for kind in dict.fromkeys(one.kind for one in each)).items():
        first = next(one.text for each in found for one in each if one.kind == kind)
        start = first[: min(4, len(first) // 4)]
        have = "trace has" if number == 1 else "traces have"
        article = "an" if kind == EMAIL else "a"
        what = f"{number:,} {have} what looks like {article} {kind}"
        _log.warning("%s", f'{what}, such as "{start}...". {harm}, unless you pass --redact')


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f'--redact-pattern "{pattern[:60]}": not a regular expression: {error}') from None


def _variants(found: _Found) -> str:
    """Returns a pattern for a value as a plan may write it: in another case, or with other phone punctuation."""
    if found.kind == PHONE:
        return rf"{re.escape(found.text)}|(?<!\d)\d{{0,8}}{'[ .()-]{0,2}'.join(found.identity)}(?!\d)"
    start = not found.joined[0] and found.text[0].isalnum()
    end = not found.joined[1] and found.text[-1].isalnum()
    return "(?<![A-Za-z0-9])" * start + re.escape(found.text) + "(?![A-Za-z0-9])" * end


def _fake_value(kind: str, text: str, seed: bytes) -> str:
    name = _NAMES[seed[0] % len(_NAMES)]
    number = int.from_bytes(seed[1:5])
    if kind == PHONE:
        digits = list(f"{'12' * 8}555{number % 10_000:04}")
        return "".join(digits.pop() if each.isdigit() else each for each in reversed(text))[::-1]
    if text.isdecimal():  # it may stand as a number in the arguments
        return str(int.from_bytes(seed))[: len(text)]
    if kind == EMAIL:
        return f"{name}{number % 100}@example.com"
    if kind == KEY:
        return seed.hex()[:12]
    made = f"{1 + number % 199} {name.title()} Street" if kind == STREET else name.title()
    return made.lower() if text.islower() else made


def _named(value: Json, kind: str = "") -> Iterator[_Found]:
    """Yields the values of arguments whose names say that they are private."""
    if isinstance(value, dict):
        for key, item in value.items():
            words = " ".join(words_of(key[-64:]))
            yield from _named(item, next((own for own, names in _ARGUMENTS.items() if names.search(words)), kind))
    elif isinstance(value, list):
        for item in value:
            yield from _named(item, kind)
    elif kind and type(value) in (str, int) and (text := str(value).strip()):
        fits = not REFERENCE.fullmatch(text) if kind == KEY else re.fullmatch(r"[ +().-]*([0-9][ ().-]*){7,15}", text)
        if fits:
            yield _Found(kind, text)


def _rewritten(trace: Trace, change: Callable[[str], str], numbers: bool = True) -> Trace:
    def walk(value: Json, nested: bool = True) -> Json:
        if isinstance(value, dict):
            return {change(key) if nested else key: walk(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(walk, value))
        if numbers and type(value) is int and (text := change(str(value))) != str(value):
            return int(text) if text.isdecimal() else text
        return change(value) if isinstance(value, str) and not REFERENCE.fullmatch(value) else value

    def rewrite(turn: Turn) -> Turn:
        messages = turn.messages and tuple(map(rewrite, turn.messages))
        made = tuple(Call(call.name, walk(call.arguments, nested=False), walk(call.result)) for call in turn.calls)
        return Turn(turn.role, change(turn.content), made, messages=messages)

    request = change(trace.request)
    history = tuple(map(rewrite, trace.history))
    calls = tuple(Call(call.name, walk(call.arguments, nested=False)) for call in trace.calls)
    given = trace.given and walk(trace.given, nested=False)
    context = change(trace.context)
    return replace(
        trace, request=request, calls=calls, history=history, context=context, given=given, answer="", labels={}
    )
