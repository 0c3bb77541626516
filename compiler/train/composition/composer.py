"""The composer chooses which traces to make, and how many. The fewer the user's are, the more it makes of each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from random import Random

from agentx.artifacts.records import Call, Tool, Trace
from agentx.artifacts.schemas.structure import Signature
from agentx.artifacts.schemas.validation import CallChecker
from agentx.compiler.data.small_talk import unserved_requests
from agentx.compiler.train.augmentation.copied_values import copied_values
from agentx.compiler.train.augmentation.generated_values import ValueGenerator
from agentx.compiler.train.augmentation.phrasebook import ASIDES
from agentx.compiler.train.augmentation.substitution import Substitution
from agentx.compiler.train.composition import follow_ups
from agentx.compiler.train.composition.arguments import Phrases
from agentx.compiler.train.composition.conjunction import imperative, joined, negated, polite, repeated
from agentx.compiler.train.composition.noise import reworded, with_aside
from agentx.compiler.train.composition.omission import Omission, omission_of, placeholder_for
from agentx.runtime.values.arguments import asked_keys
from agentx.runtime.values.clock import without_clock
from agentx.runtime.values.marks import ByTool, marked_tool
from agentx.runtime.values.mentions import language_of

_FEW = 60  # traces, which get `_FOR_FEW` composed ones each. More traces get fewer in all
_FOR_FEW = 2.5
_FOR_EACH = 0.06  # composed traces for each trace, however many there are
_JOINED_FOR_SYNTHETIC = 0.08  # more with several actions, of which a teacher writes few for their many tokens
_DESCRIBED = 10  # a tool gets this many over two more than its traces
_MAX_DESCRIBED = 40
_MAX_CALLS = 3  # of a trace that is composed from
_MAX_CHARACTERS = 200  # of its request
_VARIED = 0.7  # of its values
_REWORDED = 0.4  # of the requests, where the traces are fewest
_WITH_ASIDE = 0.3
_SHARING = 0.5  # of the joined requests that could share a value
_TRIES = 4

Maker = Callable[[Random], Trace | None]


def scarcity(traces: int) -> float:
    """Returns 1 for as few traces as a developer writes in an hour, and less for more."""
    return min(1.0, _FEW / max(1, traces))


class Composer:
    """It takes the tools as they are defined, and the traces as plans write them."""

    def __init__(self, tools: Sequence[Tool], groundings: ByTool, traces: Sequence[Trace]) -> None:
        marked = [marked_tool(tool, groundings) for tool in tools]
        values = ValueGenerator(tools, groundings, traces)
        self.substitution = Substitution(marked, traces, values)
        self._tools = {tool.name: tool for tool in tools}
        self._checker = CallChecker(marked)
        self._asked = {tool.name: asked_keys(tool) if tool.name in groundings else frozenset() for tool in tools}
        self._take(traces)
        self._phrases = Phrases(tools, values, self._sources)
        uses = Counter(call.name for trace in traces for call in trace.calls)
        self._rarities = [_DESCRIBED / (2 + uses[name]) for name in self._tools]
        self._unserved = unserved_requests(tools, traces)
        self.scarcity = scarcity(len(traces))

    def within(self, traces: Sequence[Trace]) -> "Composer":
        """Returns a composer that takes its wordings from these traces alone."""
        composer = copy(self)
        composer._take(traces)
        return composer

    def vary(self, random: Random, share: float) -> Iterator[Trace]:
        """Yields so many of the user's traces, with other values."""
        return (self.roughen(self._source(random), random) for _ in range(_rounded(len(self._sources) * share, random)))

    def compose(self, random: Random, share: float = 1.0, *, conversations: bool = True) -> Iterator[Trace]:
        """Yields the traces that go with one pass over this `share` of the user's."""
        count = len(self._sources) * (_FOR_FEW * self.scarcity**1.5 + _FOR_EACH) * share
        makers: dict[Maker, float] = {self._asking: 1.6, self._several: 2.2, self._repeated: 0.8, self._negated: 1.1}
        makers |= {self._extended: 2.5 * self.scarcity, self._small_talk: 0.4 * self.scarcity}
        makers |= {self._longer: 1.2 * self.scarcity} if self._listing else {}
        if conversations:
            makers |= {self._answer: 1.2, self._correction: 1.2, self._carried_over: 0.8, self._agreement: 0.5}
        chosen = random.choices(list(makers), list(makers.values()), k=_rounded(count, random))
        joins = round(_JOINED_FOR_SYNTHETIC * share * sum(each.is_made_up for each in self._sources))
        for maker in (*chosen, *random.choices([self._several, self._repeated], [3, 1], k=joins)):
            made = (maker(random) for _ in range(_TRIES))
            if trace := next((each for each in made if each and not self._checker.fault(each.calls)), None):
                yield trace if trace.history else self.roughen(trace, random)

    def roughen(self, trace: Trace, random: Random) -> Trace:
        """Makes some requests less familiar, where the traces are few."""
        trace = reworded(trace, random) if random.random() < _REWORDED * self.scarcity else trace
        return with_aside(trace, random) if random.random() < _WITH_ASIDE * self.scarcity else trace

    def describe(self, random: Random, share: float = 1.0) -> Iterator[Trace]:
        """Yields requests in the words of the tools' definitions, mostly for the tools with few traces."""
        count = min(_MAX_DESCRIBED, sum(self._rarities) * self.scarcity**0.5) * share
        for tool in random.choices(list(self._tools.values()), self._rarities, k=_rounded(count, random)):
            if (trace := self._phrases.described(tool, random)) and not self._checker.fault(trace.calls):
                found = self._omission(trace, random) if random.random() < 0.2 else None
                trace = found.asking() if found else trace
                yield self.roughen(polite(trace, random) if random.random() < 0.3 else trace, random)

    def _take(self, traces: Sequence[Trace]) -> None:
        self._sources = [each for each in traces if _stands_alone(each) and not self._checker.fault(each.calls)]
        self._listing = [each for each in self._sources if len(each.calls) == 1 and _has_list(each.calls[0])]
        self._alike = defaultdict[tuple[str, str], list[Trace]](list)
        for trace in self._sources:
            self._alike[_setting(trace)].append(trace)

    def _source(self, random: Random, among: Sequence[Trace] = ()) -> Trace:
        return self.substitution.apply(random.choice(among or self._sources), _VARIED, random)

    def _omission(self, trace: Trace, random: Random) -> Omission | None:
        places = [(at, key) for at, call in enumerate(trace.calls) for key in sorted(self._asked[call.name])]
        return omission_of(trace, *random.choice(places)) if places else None

    def _asking(self, random: Random) -> Trace | None:
        if not (found := self._omission(self._source(random), random)):
            return None
        trace = found.asking(placeholder_for(found, random))
        if random.random() < 0.25 and (second := self._omission(trace, random)):
            trace = second.asking()
        return polite(trace, random) if random.random() < 0.3 else trace

    def _answer(self, random: Random) -> Trace | None:
        if not (found := self._omission(self._source(random), random)):
            return None
        schema = Signature.of(self._tools[found.trace.calls[found.call].name]).properties[found.key]
        about = str(schema.get("description", "")) if isinstance(schema, dict) else ""
        question = f"{about.rstrip('.')}?" if 0 < len(about) < 40 and random.random() < 0.4 else ""
        return follow_ups.answer(found, question, placeholder_for(found, random), random)

    def _correction(self, random: Random) -> Trace | None:
        earlier = self._source(random)
        found = self._with_one_change(earlier, random)
        return follow_ups.correction(earlier, found, random) if found else None

    def _with_one_change(self, trace: Trace, random: Random, key: str = "") -> Omission | None:
        """Changes one short value of a single call, and returns where that is said."""
        copied = [each for each in copied_values(trace) if each.argument.key == (key or each.argument.key)]
        if (
            len(trace.calls) > 1
            or not copied
            or not (new := self.substitution.other(old := random.choice(copied), trace, random))
        ):
            return None
        changed = self.substitution.replace(trace, old, new)
        keys = [key for key, value in changed.calls[0].arguments.items() if value != trace.calls[0].arguments[key]]
        found = omission_of(changed, 0, keys[0]) if len(keys) == 1 else None
        return found if found and found.words.count(" ") < 4 else None

    def _agreement(self, random: Random) -> Trace | None:
        earlier = self._source(random)
        if len(earlier.calls) > 1 or not (extended := self._phrases.extended(earlier, random)):
            return None
        keys = [key for key in extended.calls[0].arguments if key not in earlier.calls[0].arguments]
        added = extended.request.removeprefix(earlier.request.rstrip(".!?")).strip(" ,.!?")
        if not keys or len(added) >= len(earlier.request):
            return None
        return follow_ups.agreement(earlier, replace(extended, request=added), random)

    def _repeated(self, random: Random) -> Trace | None:
        trace = self._source(random)
        if _has_list(trace.calls[0]) or not (second := self._with_one_change(trace, random)):
            return None
        third = self._with_one_change(trace, random, second.key) if random.random() < 0.2 else None
        others = [second, third] if third and third.words != second.words else [second]
        first = omission_of(trace, 0, second.key)
        return repeated(first, others, random) if first else None

    def _carried_over(self, random: Random) -> Trace | None:
        """Takes a value from a request for another tool, which has an argument of its name, or a name too."""
        if not (found := self._omission(trace := self._source(random), random)) or len(trace.calls) > 1:
            return None
        value = trace.calls[0].arguments[found.key]
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        for other in random.choices(self._alike[_setting(trace)] or self._sources, k=8):
            for each in copied_values(other) if len(other.calls) == 1 and type(value) in (str, int, float) else ():
                is_like = each.argument.key == found.key or (each.words.istitle() and found.words.istitle())
                if is_like and each.argument.tool != trace.calls[0].name:
                    earlier = self.substitution.replace(other, each, each._replace(value=value, words=found.words))
                    return None if earlier is other else follow_ups.carried_over(found, earlier, random)
        return None

    def _several(self, random: Random) -> Trace | None:
        """Two calls of a tool that takes a list may be meant as one, so those are not joined."""
        first = self._source(random)
        second = self._source(random, self._alike[_setting(first)])
        listing = {call.name for call in first.calls if _has_list(call)}
        if any(call.name in listing or call in first.calls for call in second.calls):
            return None
        if random.random() < _SHARING and (sharing := self._sharing(first, second, random)):
            return joined(first, sharing, random)
        if random.random() < 0.12 and imperative(first) and not (refused := negated(first, random)).calls:
            return joined(refused, second, random)
        return joined(first, second, random) if len(first.calls) + len(second.calls) <= _MAX_CALLS + 1 else None

    def _sharing(self, first: Trace, second: Trace, random: Random) -> Trace | None:
        """Gives the second request a value of the first one's, which it then does not say again."""
        given = {each.argument.key: each for each in copied_values(first)}
        shared = [each for each in copied_values(second) if each.argument.key in given]
        if len(second.calls) > 1 or first.calls[0].name == second.calls[0].name or not shared:
            return None
        old = random.choice(shared)
        changed = self.substitution.replace(second, old, given[old.argument.key]._replace(argument=old.argument))
        if changed is second or old.argument.key not in changed.calls[0].arguments:
            return None
        found = omission_of(changed, 0, old.argument.key)
        return replace(changed, request=follow_ups.with_pronoun(found, random)) if found else None

    def _negated(self, random: Random) -> Trace | None:
        trace = self._source(random)
        return negated(trace, random) if imperative(trace) or random.random() < 0.1 else None

    def _extended(self, random: Random) -> Trace | None:
        trace = self._source(random)
        return self._phrases.extended(trace, random) if len(trace.calls) == 1 else None

    def _longer(self, random: Random) -> Trace | None:
        return self._phrases.lengthened(self._source(random, self._listing), random)

    def _small_talk(self, random: Random) -> Trace | None:
        aside = Trace(random.choice(ASIDES))
        return random.choice([aside, random.choice(self._unserved)]) if self._unserved else aside


def _has_list(call: Call) -> bool:
    return any(isinstance(value, list) for value in call.arguments.values())


def _stands_alone(trace: Trace) -> bool:
    return not trace.history and 0 < len(trace.calls) <= _MAX_CALLS and len(trace.request) <= _MAX_CHARACTERS


def _setting(trace: Trace) -> tuple[str, str]:
    """Requests go together if they have the same language and context."""
    return language_of(trace.request), without_clock(trace.context)


def _rounded(count: float, random: Random) -> int:
    return int(count + random.random())
