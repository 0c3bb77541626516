"""The samples of each epoch are the traces as a device would prompt them, varied as a device's prompts vary.

Traces seldom show all that a device may put around a request: earlier turns, the time, its own text, or calls that
have been made. A model that has never seen those is thrown by them, so some samples get them.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from random import Random

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Call, Missing, Tool, Trace, Turn
from agentx.artifacts.references import KEY, decode, references
from agentx.compiler.train.adapter.packing import Sample
from agentx.compiler.train.augmentation.insertion import Insertion
from agentx.compiler.train.composition.composer import Composer
from agentx.runtime.planner.input_processor import RESULT_TOKENS_FOR_PLAN
from agentx.runtime.prompt.renderer import Renderer
from agentx.runtime.values.arguments import asked_keys
from agentx.runtime.values.marks import by_tool, marked_tool

_SUBSTITUTED = 0.5  # of the copied values
_SUBSTITUTED_OF_FEW = 0.75  # where the traces are few
_GROUP = 8  # samples that get the same distractor, which a pack then holds once
_DISTRACTED = 0.12  # of the groups
_BEGUN = 0.1  # of the samples with several calls, of which the first have been made
_FINISHED = 0.04  # of the samples, whose calls have all been made
_MAX_TEXT = 80  # characters of a tool's description, as a distractor
_MAX_DESCRIPTION = 160  # characters of it, as a request
_CLOCKS = ("Today is %A, %Y-%m-%d. The time is %H:%M.", "%Y-%m-%dT%H:%M", "It is %H:%M on %A, %d %B %Y.")
_ANSWERS = ("Done.", "I did that.", "Here is what I found.", "That is done now.", "")


class Samples:
    def __init__(
        self,
        tools: Sequence[Tool],
        traces: Sequence[Trace],
        renderer: Renderer,
        stop: int,
        groundings: Sequence[Grounding] = (),
    ) -> None:
        """`stop` is the token that ends a plan."""
        self.traces = traces
        self.static = len(renderer.static)  # tokens, which all samples share
        self._tools = tools
        self._renderer = renderer
        self._stop = stop
        self._whole = [trace for trace in traces if not trace.missing]
        marked = list(map(Trace.as_marked, self._whole))
        self._insertion = Insertion([marked_tool(tool, by_tool(groundings)) for tool in tools], marked)
        self._composer = Composer(tools, by_tool(groundings), marked)
        uses = Counter(call.name for trace in traces for call in trace.calls)
        self._rarities = [1 / (2 + uses[tool.name]) for tool in tools]

    def plain(self, trace: Trace) -> Sample:
        return self._sample(trace, [], made=())

    def cost(self, trace: Trace) -> int:
        """Counts the tokens of a trace's plain sample, besides those that all samples share."""
        return len(self.plain(trace).inputs) - self.static

    def epoch(self, traces: Mapping[int, Trace], random: Random) -> Iterator[Sample]:
        """Yields a sample of each of these traces, which are given by their places, in a random order.

        Among them are composed traces, and about as many samples of descriptions as there are tools.
        """
        composer = self._composer
        share = max(composer.scarcity, min(1.0, len(traces) / len(self.traces)))
        made_up = [(-1, each) for each in (*composer.compose(random, share), *composer.describe(random, share))]
        shuffled = random.sample([*traces.items(), *made_up], len(traces) + len(made_up))
        for start in range(0, len(shuffled), _GROUP):
            facts, distract = self._distractor(random) if random.random() < _DISTRACTED else ([], _unchanged)
            for place, trace in shuffled[start : start + _GROUP]:
                trace = self._varied(trace, random) if place >= 0 else trace
                # An earlier turn might say a value that is to be missing.
                trace = trace if any(None in call.arguments.values() for call in trace.calls) else distract(trace)
                made = _with_results(trace.calls, random)[: _count_made(trace, random)]
                yield self._sample(trace, facts, made)._replace(trace=place)
            if random.random() < len(self._tools) * _GROUP / len(shuffled):
                yield self._described(random.choices(self._tools, self._rarities)[0], random)

    def _varied(self, trace: Trace, random: Random) -> Trace:
        if trace.missing:
            return trace.as_marked()
        rate = _SUBSTITUTED + (_SUBSTITUTED_OF_FEW - _SUBSTITUTED) * self._composer.scarcity
        trace = self._composer.substitution.apply(self._insertion.apply(trace.as_marked(), random), rate, random)
        return trace if trace.history else self._composer.roughen(trace, random)

    def _described(self, tool: Tool, random: Random) -> Sample:
        """Returns a sample that asks for a tool in the words of its description. It ends before the arguments."""
        text = tool.summary[:_MAX_DESCRIPTION].rstrip(".") or tool.name.replace("_", " ")
        prompt = self.plain(Trace(random.choice([text, text.lower()]), ())).prompt
        return Sample(prompt, self._renderer.plan_tokenizer.text(self._renderer.notation.head(tool.name)))

    def _sample(self, trace: Trace, facts: list[int], made: Sequence[Call]) -> Sample:
        renderer = self._renderer
        request = replace(trace.to_request(), made=tuple(made))
        progress = renderer.progress(request, RESULT_TOKENS_FOR_PLAN)
        prompt = [*renderer.static, *facts, *renderer.request(request), *progress]
        if trace.missing and trace.given is None and not self._lacks_all(trace.missing):  # the rest is not known
            return Sample(prompt, renderer.plan_tokenizer.text(renderer.notation.head(trace.missing.name)))
        return Sample(prompt, [*renderer.plan(trace, len(made)), self._stop])

    def _lacks_all(self, missing: Missing) -> bool:
        return any(tool.name == missing.name and asked_keys(tool) == {*missing.arguments} for tool in self._tools)

    def _distractor(self, random: Random) -> tuple[list[int], Callable[[Trace], Trace]]:
        """Returns the tokens of a device's text, and a change to a trace. Neither makes another plan right."""
        time = (datetime(2026, 1, 1) + timedelta(minutes=random.randrange(5_000_000))).strftime(random.choice(_CLOCKS))
        text = random.choice([time, random.choice(self._tools).summary[:_MAX_TEXT] or time])
        match random.randrange(6):
            case 0:
                return self._renderer.paragraph(text), _unchanged
            case 1:
                return [], lambda trace: replace(trace, context=trace.context or text)
            case 2:
                return [], lambda trace: replace(trace, history=(Turn("system", text), *trace.history))
        earlier = []
        for other in random.choices(self._whole, k=random.choice([1, 1, 2])):
            calls = _with_results(other.calls, random)
            earlier += [Turn("user", other.request), Turn("assistant", random.choice(_ANSWERS), calls)]
        return [], lambda trace: replace(trace, history=trace.history or tuple(earlier))


def _unchanged(trace: Trace) -> Trace:
    return trace


def _count_made(trace: Trace, random: Random) -> int:
    if any(None in call.arguments.values() for call in trace.calls):
        return 0
    if len(trace.calls) > 1 and random.random() < _BEGUN:
        return random.randrange(1, len(trace.calls))
    return len(trace.calls) if random.random() < _FINISHED else 0


def _with_results(calls: Sequence[Call], random: Random) -> tuple[Call, ...]:
    """A corpus keeps no results, so these are made up. Each has the keys that later calls refer to."""
    used = [found for at, call in enumerate(calls) for found in references(decode(call.arguments, at))]
    made = []
    for number, call in enumerate(calls, 1):
        keys = [key for found in used if found.call == number for key in re.findall(KEY, found.path)[:1]]
        record = {key: random.randrange(1000) for key in keys or ["id"]} | call.arguments
        made.append(replace(call, result=record if keys else random.choice([None, "ok", record])))
    return tuple(made)
