"""Reply templates and questions are learnt from the traces' answers. One that could be false is not kept."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b

from agentx.artifacts.bundle.replies import LearntQuestion, LearntReply
from agentx.artifacts.records import Json, Tool, Trace, dump
from agentx.artifacts.schemas.structure import Signature, subschemas
from agentx.artifacts.turns import texts_of
from agentx.compiler.data.redaction import Redactor
from agentx.runtime.replies.calls import ToldCall, is_identifier, name_words, told_calls
from agentx.runtime.replies.checks import names_in, unfounded_numbers
from agentx.runtime.replies.language import COMMON_WORDS
from agentx.runtime.replies.phrases import units
from agentx.runtime.replies.plain import plain_reply
from agentx.runtime.replies.replies import Replies
from agentx.runtime.replies.wording import QUESTION_MARKS, Wording, render

_MIN_TRACES = 2  # with different calls and one wording. A single trace does not show which words are its own
_MIN_FOR_DOUBT = 3  # traces, for a wording that has words of the requests or leaves a part of the result out
_MAX_TRACES = 400  # of one tool in one language
_MAX_ANSWER = 400  # characters
_STATES = ("status", "state", "type", "kind")  # the keys of a result that mostly hold an enum
_SLOT = re.compile(r"\{\{ .*? \}\}")


@dataclass(frozen=True)
class _Sample:
    trace: Trace
    call: ToldCall
    source: str  # the answer as a template
    shown: frozenset[str]  # the values that it has, and those that are equal to them


def learn_replies(tools: Sequence[Tool], traces: Sequence[Trace], redactor: Redactor | None) -> tuple[LearntReply, ...]:
    """`traces` are not redacted yet. No template has text that the `redactor` would replace."""
    by_name = {tool.name: tool for tool in tools}
    groups = defaultdict[tuple[str, str, str], list[_Sample]](list)
    for language, trace in _answered([trace for trace in traces if trace.calls]):
        call, *others = told_calls(trace.calls, by_name)
        # A log has the agent's own defaults, which teach nothing.
        if not others and call.leaves and trace.answer != plain_reply(call, Wording(language)).text:
            groups[call.tool.name, language, call.shape()].append(_sample(trace, call))
    learnt = [each for key in sorted(groups) for each in _learn_shape(key[1], groups[key], redactor)]
    return tuple(learnt)


def learn_questions(
    tools: Sequence[Tool], traces: Sequence[Trace], redactor: Redactor | None
) -> tuple[LearntQuestion, ...]:
    """Keeps the most used wording for each set of missing arguments."""
    by_name = {tool.name: tool for tool in tools}
    groups = defaultdict[tuple[str, str, tuple[str, ...]], dict[str, list[Trace]]](lambda: defaultdict(list))
    for language, trace in _answered([trace for trace in traces if trace.missing]):
        if trace.missing and trace.missing.name in by_name and trace.answer.strip().endswith(QUESTION_MARKS):
            key = trace.missing.name, language, tuple(sorted(trace.missing.arguments))
            groups[key][" ".join(trace.answer.split())].append(trace)
    learnt = []
    for (name, language, keys), wordings in sorted(groups.items()):
        for text, own in sorted(wordings.items(), key=lambda item: (-len(item[1]), item[0])):
            if _is_general(text, by_name[name], language, own) and not _is_private(text, own, redactor):
                learnt.append(LearntQuestion(name, language, keys, text))
                break
    return tuple(learnt)


def _answered(traces: Sequence[Trace]) -> Iterator[tuple[str, Trace]]:
    """Yields the distinct traces that have an answer, with their languages, in an order that the files do not set."""
    usable = (trace for trace in traces if 0 < len(trace.answer.strip()) <= _MAX_ANSWER)
    distinct = {blake2b(dump(trace.to_json(), sort=True)).digest(): trace for trace in usable}
    counts = defaultdict[tuple[str, str], int](int)
    for _, trace in sorted(distinct.items()):
        language = Replies().wording(trace.to_request()).language
        key = trace.missing.name if trace.missing else trace.calls[-1].name, language
        counts[key] += 1
        if counts[key] <= _MAX_TRACES:
            yield language, trace


def _sample(trace: Trace, call: ToldCall) -> _Sample:
    """Replaces each value in the answer by its variable. Of equal values the result's counts, which comes first."""
    slots: dict[str, str] = {}
    texts = {path: text for path, value in call.leaves.items() if (text := _text(value))}
    for path, text in texts.items():
        slots.setdefault(text, path)
    for path, text in texts.items():
        slots.setdefault(text[0].upper() + text[1:], f"{path}|capitalize")
    values = "|".join(map(re.escape, sorted(slots, key=len, reverse=True))) or "(?!)"
    whole = re.compile(rf"(?<![A-Za-z\u00c0-\u1fff\d])(?<!\d[.,:])({values})(?![A-Za-z\u00c0-\u1fff\d]|[.,:]\d)")
    pieces = whole.split(" ".join(trace.answer.split()))
    source = "".join(f"{{{{ {slots[piece]} }}}}" if at % 2 else piece for at, piece in enumerate(pieces))
    said = {texts[slots[piece].removesuffix("|capitalize")] for piece in pieces[1::2]}
    is_text = not any(mark in piece for piece in pieces[::2] for mark in "{}")  # or Jinja would read it as code
    return _Sample(trace, call, source if is_text else "", frozenset(p for p, text in texts.items() if text in said))


def _text(value: Json) -> str:
    if isinstance(value, str):
        return value if value.strip() else ""
    return "" if type(value) not in (int, float) else str(int(value) if value == int(value) else value)


def _learn_shape(language: str, samples: Sequence[_Sample], redactor: Redactor | None) -> Iterator[LearntReply]:
    """Yields the wordings of calls of one shape. Each is for the flags and enums that it has been seen with."""
    tool = samples[0].call.tool
    enums = [value for schema in subschemas(Signature.of(tool).schema) for value in schema.get("enum", ())]
    groups = defaultdict[tuple[str, str], list[_Sample]](list)
    for sample in samples:
        hidden = {path: value for path, value in sample.call.leaves.items() if path not in sample.shown}
        flags = [path for path, value in hidden.items() if _is_flag(path, value, enums)]
        groups[sample.source, sample.call.shape(flags)].append(sample)
    for (source, _), own in sorted(groups.items(), key=lambda item: (-len(item[1]), item[0])):
        leaves = own[0].call.leaves
        # What never varied may be what the wording depends on.
        fixed = tuple(path for path in leaves if all(each.call.leaves[path] == leaves[path] for each in own))
        shape = own[0].call.shape(fixed)
        if not source or len({each.call.shape(leaves) for each in own}) < _MIN_TRACES:
            continue
        rivals = sum(each.call.shape(fixed) == shape for each in samples) - len(own)
        traces = [each.trace for each in own]
        is_safe = (
            rivals < len(own)
            and _tells_result(own, fixed, is_undisputed=not rivals)
            and _is_general(_SLOT.sub("_", source), tool, language, traces)
            and not _is_private(
                f"{source} {json.dumps([[p, leaves[p]] for p in fixed], ensure_ascii=False)}", traces, redactor
            )
            and all(render(source, each.call.variables) == " ".join(each.trace.answer.split()) for each in own)
        )
        if is_safe:
            yield LearntReply(tool.name, language, source, fixed, shape)


def _is_flag(path: str, value: Json, enums: Sequence[Json]) -> bool:
    return isinstance(value, bool) or value in enums or name_words(path)[-1] in _STATES


def _tells_result(own: Sequence[_Sample], fixed: Sequence[str], *, is_undisputed: bool) -> bool:
    """Says whether a wording shows what varies in the result. "It is warm" hides the degrees that it depends on."""
    sample = own[0]
    leaves = sample.call.leaves
    arguments = [value for path, value in leaves.items() if not _is_of_result(path)]
    news = [path for path in leaves if _is_of_result(path) and path not in fixed and leaves[path] not in arguments]
    hidden = [path for path in news if path not in sample.shown and not is_identifier(path)]
    shows_some = any(path in sample.shown for path in news)
    return not hidden or (shows_some and is_undisputed and len(own) >= _MIN_FOR_DOUBT)


def _is_of_result(path: str) -> bool:
    return path == "result" or path.startswith(("result.", "result["))


def _is_general(text: str, tool: Tool, language: str, traces: Sequence[Trace]) -> bool:
    """Says whether a wording has no number, date or name of its own, and no words that only its traces brought."""
    described = f"{' '.join(name_words(tool.name))} {tool.description} {dump(tool.parameters).decode()}".casefold()
    general = COMMON_WORDS | set(units(described.replace("_", " ")))
    names = {name.casefold() for name in names_in(text, with_openers=True)} - general
    inner = {name.casefold() for name in names_in(text, with_openers=False)} - general
    around = {word for trace in traces for each in (trace.context, *texts_of(trace.history)) for word in units(each)}
    asked = {word for trace in traces for word in units(trace.request)}
    is_echo = not asked.isdisjoint(set(units(text)) - general)
    return not (
        unfounded_numbers(text, "")
        or (inner and language != "de")  # German gives every noun a capital
        or names & around
        or (is_echo and len({trace.request for trace in traces}) < _MIN_FOR_DOUBT)
    )


def _is_private(text: str, traces: Sequence[Trace], redactor: Redactor | None) -> bool:
    if not redactor:
        return False
    known = {found.text.casefold() for trace in traces for found in redactor.find(trace)}
    return bool(redactor.find(Trace(text))) or any(each in text.casefold() for each in known)
