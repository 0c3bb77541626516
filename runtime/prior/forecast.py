"""The likely next calls of a plan."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.manifest import Slot
from agentx.artifacts.records import Call, Json, Tool
from agentx.runtime.examples import Examples
from agentx.runtime.prior.reading import Reading
from agentx.runtime.prior.steps import Neighbour, step_choice
from agentx.runtime.prior.values import ABSENT, UNKNOWN, value_choice

_NEIGHBOURS = 16
_SHARPNESS = 6.0  # of a neighbour's weight in its nearness
_NAME_WEIGHT = 1.4
_BEAM = 24
_VALUES = 8


@dataclass(frozen=True)
class Guess:
    """A call, or its start: `unknown` is the argument whose value comes next, or "" for all that follows the name."""

    call: Call
    chance: float
    unknown: str | None = None


def neighbours(examples: Examples, nearness: Array) -> list[Neighbour]:
    nearest = np.argsort(-nearness, kind="stable")[:_NEIGHBOURS]
    weights = np.exp(_SHARPNESS * (nearness[nearest] - nearness.max(initial=0)))
    return [Neighbour(examples.steps(i), weight) for i, weight in zip(nearest, weights / weights.sum(), strict=True)]


class Prior:
    def __init__(self, arrays: Arrays, tools: Sequence[Tool]) -> None:
        self.arrays, self.tools = arrays, tools
        self.labels = {tool.name: label for label, tool in enumerate(tools)}
        self.slots: list[list[Slot]] = [[] for _ in tools]
        for slot in msgspec.json.decode(arrays["slots"].tobytes(), type=list[Slot]):
            self.slots[self.labels[slot.tool]].append(slot)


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
        for slot in self._prior.slots[label]:
            candidates = value_choice(reading, label, slot)
            chances = candidates.choice.chances(self._prior.arrays["weights"])
            chances[ABSENT] *= not slot.required
            rare = np.setdiff1d(np.argsort(-chances, kind="stable")[_VALUES:], [ABSENT, UNKNOWN])
            chances[UNKNOWN] += chances[rare].sum()  # or leaving the argument out would gain from their loss
            chances[rare] = 0
            grown = [entry for entry in beam if entry[3] is not None]
            for index in np.flatnonzero(chances).tolist():
                share = chances[index] / (chances.sum() + 1e-30)
                place = frozenset(range(candidates.starts[index], candidates.ends[index]))
                value = {} if index in (ABSENT, UNKNOWN) else {slot.key: candidates.values[index]}
                grown += [
                    (chance * share, arguments | value, taken | place, slot.key if index == UNKNOWN else None)
                    for chance, arguments, taken, unknown in beam
                    if unknown is None and taken.isdisjoint(place)
                ]
            beam = sorted(grown, key=lambda entry: -entry[0])[:_BEAM]
        merged: dict[str, Guess] = {}
        total = sum(entry[0] for entry in beam)
        for chance, arguments, _, unknown in beam:
            key = json.dumps([arguments, unknown])
            before = merged[key].chance if key in merged else 0
            merged[key] = Guess(Call(name, arguments), before + chance / total, unknown)
        return list(merged.values())
