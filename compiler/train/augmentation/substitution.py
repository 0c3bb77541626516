"""Value substitution makes a new trace of an old one, by changing copied values in both its text and its calls.

A model that sees each request many times learns its values by heart. With other values each time, it learns to copy.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from random import Random

from agentx.artifacts import references
from agentx.artifacts.records import Call, Json, Tool, Trace
from agentx.artifacts.schemas.structure import Signature
from agentx.artifacts.schemas.validation import CallChecker
from agentx.compiler.train.augmentation.copied_values import CopiedValue, copied_values, pattern_of, text_of, values_in
from agentx.compiler.train.augmentation.generated_values import ValueGenerator
from agentx.runtime.values.mentions import find_mentions, language_of

_MIN_COPIED = 0.5  # of an argument's values, under which one that stands in the text may do so by chance
_FEW = 16  # values of an argument, with which half of those that are drawn are made up
_BETWEEN = 0.5  # of the drawn integers, which are not a trace's own but lie between two
_ENOUGH = 8  # values of an argument, with fewer of which it borrows those of other tools' arguments of its name


class Substitution:
    def __init__(self, tools: Sequence[Tool], traces: Sequence[Trace], generator: ValueGenerator | None = None) -> None:
        """The `generator` makes up more values for the arguments that have few."""
        self._generator = generator
        self._required = {tool.name: Signature.of(tool).required for tool in tools}
        self._checker = CallChecker(tools)
        values = Counter(argument for trace in traces for argument, _ in values_in(trace.calls))
        found = defaultdict(list)
        for trace in traces:
            for copied in copied_values(trace):
                found[copied.argument].append(copied if copied.argument.is_text else _in_digits(copied))
        own = {
            argument: list(dict.fromkeys(copies))
            for argument, copies in found.items()
            if len(copies) >= _MIN_COPIED * values[argument]
        }
        by_key = defaultdict[tuple[str, bool], list[CopiedValue]](list)
        for argument, copies in own.items():
            by_key[argument.key, argument.is_text] += copies
        self._donors = {
            each: copies if len(copies) >= _ENOUGH else by_key[each.key, each.is_text] for each, copies in own.items()
        }

    def apply(self, trace: Trace, rate: float, random: Random) -> Trace:
        """Replaces each copied value, with the probability `rate`, by one that another trace gives that argument."""
        for copied in dict.fromkeys(copied_values(trace)):
            if random.random() < rate and (new := self.other(copied, trace, random)):
                trace = self.replace(trace, copied, new)
        return trace

    def other(self, copied: CopiedValue, trace: Trace, random: Random) -> CopiedValue | None:
        """Draws a value that could stand in this one's place."""
        return self._generated(copied, trace, random) or self._draw(copied, random)

    def replace(self, trace: Trace, old: CopiedValue, new: CopiedValue) -> Trace:
        """Returns the trace itself where the change could make it wrong."""
        changed = _substitute(trace, old, new)
        # A number in words can run into the next one, as in "ninety six twenty".
        is_spoken = not new.argument.is_text and new.words[:1].isalpha()
        is_garbled = is_spoken and len(list(copied_values(changed))) < len(list(copied_values(trace)))
        return trace if is_garbled or self._checker.fault(changed.calls) else changed

    def _generated(self, copied: CopiedValue, trace: Trace, random: Random) -> CopiedValue | None:
        """An optional text is known by what it is, such as a city, so a made-up one cannot take its place."""
        tool, key, _ = copied.argument
        if not self._generator or random.random() > _FEW / (
            _FEW + len(self._donors.get(copied.argument, ())) ** 2 / _FEW
        ):
            return None
        groundings = self._generator.groundings.get(tool, {}).values()
        grounding = next((each for each in groundings if each.path[-1] == key), None)
        if not grounding or (grounding.kind == "text" and grounding.path[0] not in self._required[tool]):
            return None
        said = self._generator.draw(tool, grounding.path, language_of(trace.request), random)
        return said and copied._replace(value=said.value, words=said.words)

    def _draw(self, copied: CopiedValue, random: Random) -> CopiedValue | None:
        if not (donors := self._donors.get(copied.argument)):
            return None
        donor = random.choice(donors)
        if type(donor.value) is int and random.random() < _BETWEEN:
            bounds = sorted([donor.value, int(random.choice(donors).value)])
            return donor._replace(value=(number := random.randint(*bounds)), words=str(number))
        return donor


def _in_digits(number: CopiedValue) -> CopiedValue:
    return number._replace(words=str(number.value))


def _substitute(trace: Trace, old: CopiedValue, new: CopiedValue) -> Trace:
    """Returns the trace as it is where the change could make it wrong."""
    pattern = pattern_of(old.words)
    calls = [call for turn in trace.history for call in turn.calls]
    others = [str(value) for _, value in (*values_in(trace.calls), *values_in(calls)) if value != old.value]
    if any(pattern.search(other) or (other and pattern_of(other).search(old.words)) for other in others):
        return trace
    if sum(value == old.value for _, value in values_in(trace.calls)) > len(pattern.findall(text_of(trace))):
        return trace  # one of them may be equal by chance, as the two counts of "1 pie and a tea" are
    if pattern.search(trace.context) or pattern_of(new.words).search(text_of(trace)):
        return trace
    if not old.argument.is_text and _says_number(pattern.sub("", text_of(trace)), old.value):
        return trace  # in other words too, such as "two" or "1,720", which would stay

    def text(words: str) -> str:
        return pattern.sub(lambda _: new.words, words)

    def leaf(value: Json) -> Json:
        return new.value if value == old.value and not isinstance(value, bool) else value

    def arguments(call: Call, earlier: int) -> Json:
        """Changes decoded values, so that a text such as "$1" is never taken for a reference."""
        return references.encode(references.map_leaves(references.decode(call.arguments, earlier), leaf), earlier)

    def changed(calls: Sequence[Call]) -> tuple[Call, ...]:
        return tuple(
            Call(call.name, arguments(call, earlier), references.map_leaves(call.result, leaf))
            for earlier, call in enumerate(calls)
        )

    history = tuple(replace(turn, content=text(turn.content), calls=changed(turn.calls)) for turn in trace.history)
    return replace(trace, request=text(trace.request), calls=changed(trace.calls), history=history)


def _says_number(text: str, value: Json) -> bool:
    numbers = (each for each in find_mentions(text) if each.kind == "number" and not each.is_weak)
    return any(float(reading) == value for each in numbers for reading in each.readings(datetime.min).values())
