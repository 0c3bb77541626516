"""The likely next calls of a plan."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from agentx.artifacts.arrays import Array, Arrays, greatest
from agentx.artifacts.manifest import Slot
from agentx.artifacts.records import Call, Json, Tool
from agentx.runtime.examples import Examples
from agentx.runtime.prior.reading import Reading
from agentx.runtime.prior.steps import Neighbour, step_choice
from agentx.runtime.prior.values import ABSENT, UNKNOWN, Argument, value_choices

_NEIGHBOURS = 16
_SHARPNESS = 6.0  # of a neighbour's weight in its nearness
_NAME_WEIGHT = 1.4
_BEAM = 24
_VALUES = 8
_MIN_SHARE = 0.002


@dataclass(frozen=True)
class Guess:
    """A call, or its start: `unknown` is the argument whose value comes next, or "" for all that follows the name."""

    call: Call
    chance: float
    unknown: str | None = None


def neighbours(examples: Examples, nearness: Array) -> list[Neighbour]:
    nearest = greatest(nearness, _NEIGHBOURS)
    weights = np.exp(_SHARPNESS * (nearness[nearest] - nearness.max(initial=0)))
    return list(map(Neighbour, map(examples.steps, nearest.tolist()), (weights / weights.sum()).tolist()))


class Prior:
    def __init__(self, arrays: Arrays, tools: Sequence[Tool]) -> None:
        self.arrays, self.tools = arrays, tools
        self.labels = {tool.name: label for label, tool in enumerate(tools)}
        self.arguments: list[list[Argument]] = [[] for _ in tools]
        for slot in msgspec.json.decode(arrays["slots"].tobytes(), type=list[Slot]):
            self.arguments[self.labels[slot.tool]].append(Argument(slot))


class Forecast:
    """The prior, applied to one request."""

    def __init__(self, prior: Prior, request: str, chances: Array, near: Sequence[Neighbour]) -> None:
        self.start = Reading.start(request, prior.arrays)
        # The selector knows next to nothing of a tool without traces, so the words of its name speak for it.
        named = np.where(prior.arrays["label_counts"] == 0, _NAME_WEIGHT * self.start.cues.max(axis=0), 0)
        self._prior, self._chances, self._near = prior, np.clip(named, chances, 1), near

    def after(self, reading: Reading, call: Call) -> Reading:
        return reading.after(call, self._prior.labels[call.name])

    def steps(self, reading: Reading) -> tuple[dict[int, float], float]:
        """The chance of each tool coming next if the plan goes on, and the chance that it does not."""
        labels, choice = step_choice(reading, self._chances, self._near, np.arange(len(self._prior.tools)))
        chances = choice.chances(self._prior.arrays["weights"])
        if not reading.calls:
            chances[-1] *= self._prior.arrays["caution"][0]
            chances /= chances.sum()
        going_on = chances[:-1] / (chances[:-1].sum() + 1e-30)
        return dict(zip(labels[:-1].tolist(), going_on.tolist(), strict=True)), float(chances[-1])

    def name(self, label: int) -> str:
        return self._prior.tools[label].name

    def guesses(self, reading: Reading, label: int) -> list[Guess]:
        """How a call of this tool may go."""
        # The fewer traces a tool has, the more of its arguments is left to the model.
        known = 1 - 1 / (2 + float(self._prior.arrays["label_counts"][label]))
        found = [Guess(guess.call, known * guess.chance, guess.unknown) for guess in self._calls(reading, label)]
        return [*found, Guess(Call(self.name(label)), 1 - known, "")]

    def _calls(self, reading: Reading, label: int) -> list[Guess]:
        """A beam over the arguments, in which no two take the same word of the request."""
        name = self.name(label)
        beam: list[tuple[float, dict[str, Json], frozenset[int], str | None]] = [(1.0, {}, frozenset(), None)]
        arguments = self._prior.arguments[label]
        for argument, candidates in zip(arguments, value_choices(reading, label, arguments), strict=True):
            slot, grown = argument.slot, [entry for entry in beam if entry[3] is not None]
            for index, share in _likely(candidates.choice.chances(self._prior.arrays["weights"]), slot.required):
                place = candidates.places[index]
                value = {} if index in (ABSENT, UNKNOWN) else {slot.key: candidates.values[index]}
                grown += [
                    (chance * share, given | value, taken.union(place), slot.key if index == UNKNOWN else None)
                    for chance, given, taken, unknown in beam
                    if unknown is None and taken.isdisjoint(place)
                ]
            beam = sorted(grown, key=lambda entry: -entry[0])[:_BEAM]
        merged: dict[str, Guess] = {}
        total = sum(entry[0] for entry in beam)
        for chance, given, _, unknown in beam:
            key = repr((given, unknown))
            before = merged[key].chance if key in merged else 0
            merged[key] = Guess(Call(name, given), before + chance / total, unknown)
        return list(merged.values())


def _likely(chances: Array, required: bool) -> list[tuple[int, float]]:
    """The few likely candidates. The others count as unknown, or absence would gain from their loss."""
    chances[ABSENT] *= not required
    chances /= chances.sum() + 1e-30
    best = greatest(chances, _VALUES).tolist()
    shares = {index: float(chances[index]) for index in (ABSENT, *best) if index != UNKNOWN}
    shares = {index: share for index, share in shares.items() if share >= _MIN_SHARE}
    return [*shares.items(), (UNKNOWN, max(1 - sum(shares.values()), 1e-9))]
