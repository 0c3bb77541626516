"""The collection turns answers into traces, keeps the valid and distinct ones, and sets some aside as a test split."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b
from random import Random

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Tool, Trace
from agentx.artifacts.references import dependencies
from agentx.compiler.synth import curriculum
from agentx.compiler.synth.chat import Reply
from agentx.compiler.synth.checks import TraceChecker
from agentx.compiler.synth.patterns import NOW, Filler, Pattern, read_answer
from agentx.compiler.synth.prompts import tool_of
from agentx.runtime.values.arguments import values_of

UNREADABLE = "could not be read"
REPEATED = "nearly repeated another"

_TRIES = 5  # of other values for a pattern whose trace fails a check
_MAX_OVERLAP = 0.85  # of two patterns' words
_TEST_EVERY = 16
_WORD = re.compile(r"\{[^{}\s]*\}|[^\W\u0e00-\U0010ffff]+|\w")  # a slot, a word, or a character where no spaces are


class Collection:
    def __init__(self, tools: Sequence[Tool], seeds: Sequence[Trace], earlier: Sequence[Trace]) -> None:
        """`earlier` are the traces of earlier runs, which new ones must not repeat."""
        self.dropped = Counter[str]()  # lines, by cause
        self._tools = tools
        self._checker = TraceChecker(tools, seeds)
        self._known = set[tuple[str, ...]]()
        self._patterns = defaultdict[tuple[str, ...], list[frozenset[str]]](list)  # by the tools of their plans
        for trace in (*seeds, *earlier):
            self._is_new(trace)

    def take(self, reply: Reply) -> list[Trace]:
        """Returns the traces of a reply that are worth keeping."""
        answer = read_answer(reply.text, is_cut_off=reply.is_cut_off)
        self.dropped[UNREADABLE] += answer.unreadable
        filler = Filler(answer.lists, self._tools, Random(reply.text))
        filled = []
        for pattern in answer.patterns:
            with suppress(InputError):
                filled.append((pattern, filler.fill(pattern)))
        self.dropped[UNREADABLE] += len(answer.patterns) - len(filled)
        self._checker.learn(trace for _, trace in filled)
        kept = []
        for pattern, trace in filled:
            for _ in range(_TRIES):
                trace = filler.fill(pattern) if self._checker.fault(trace) else trace
            trace = _finished(trace, pattern, reply.model)
            if fault := self._checker.fault(trace) or REPEATED * (not self._is_new(trace)):
                self.dropped[fault] += 1
            else:
                kept.append(trace)
        return kept

    def _is_new(self, trace: Trace) -> bool:
        """Remembers a trace, unless its words are another's, or its pattern is nearly one for the same tools."""
        said = _words(" >> ".join([*(turn.content for turn in trace.history if turn.role == "user"), trace.request]))
        pattern = _words(str(trace.labels["pattern"])) if "pattern" in trace.labels else said
        words = frozenset(pattern)
        alike = self._patterns[(tool_of(trace), *(call.name for call in trace.calls))]
        if self._known & {said, pattern} or any(len(words & each) > _MAX_OVERLAP * len(words | each) for each in alike):
            return False
        self._known |= {said, pattern}
        alike.append(words)
        return True


def is_for_test(trace: Trace) -> bool:
    """The pattern alone decides, so that no later run puts it on the other side."""
    return blake2b(" ".join(_words(trace.labels["pattern"])).encode()).digest()[0] % _TEST_EVERY == 0


def _words(text: str) -> tuple[str, ...]:
    return tuple(word.rstrip("0123456789}") if word[0] == "{" else word for word in _WORD.findall(text.casefold()))


def _finished(trace: Trace, pattern: Pattern, model: str) -> Trace:
    """Labels a trace, and leaves the time in its context only if some value may depend on it."""
    said = " ".join([*(turn.content for turn in trace.history), trace.request])
    values = (
        value for each in (trace.given, *(call.arguments for call in trace.calls)) for _, value in values_of(each)
    )
    texts = (each for each in values if isinstance(each, str) and not each.startswith("$"))
    is_timed = any(any(map(str.isdigit, each)) and each not in said for each in texts)
    context = trace.context if is_timed else trace.context.removeprefix(NOW).strip()
    labels = {"kind": _kind(trace, pattern.kind), "pattern": pattern.text}
    return replace(trace, context=context, generated_by=model, labels=labels)


def _kind(trace: Trace, heading: str) -> str:
    """What the trace shows counts before the heading that it stood under."""
    if trace.history:
        return curriculum.FOLLOW_UP
    if trace.missing:
        return curriculum.MISSING
    if len(trace.calls) > 1:
        return curriculum.REFERENCE if any(dependencies(trace.calls)) else curriculum.SEVERAL
    if trace.calls:
        return heading if heading in (curriculum.INDIRECT, curriculum.LOOK_ALIKE) else curriculum.PLAIN
    return heading if heading in (curriculum.NEGATION, curriculum.SMALL_TALK) else curriculum.UNSERVED
