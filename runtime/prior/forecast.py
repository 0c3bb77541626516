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
from agentx.runtime.prior.words import Words

_NEIGHBOURS = 16
_SHARPNESS = 6.0  # of a neighbour's weight in its nearness
_CUE_SMOOTHING = 2.0
_MIN_TOOL_CHANCE = 0.02  # under it, a tool's arguments are not worked out
_BEAM = 8
_VALUES = 8


@dataclass(frozen=True)
class Guess:
    """A call, or its start: `unknown` is the argument whose value comes next, or "" for all that follows the name."""

    call: Call
    chance: float
    unknown: str | None = None


def cue_strengths(words: Words, arrays: Arrays, own: Array | None = None) -> Array:
    """Words x labels. `own` has the labels of a request that was itself counted, to take it out again."""
    known = arrays["cue_words"]
    rows = np.minimum(np.searchsorted(known, words.codes), len(known) - 1)
    found = (known[rows] == words.codes)[:, None]
    both, total = arrays["cue_counts"][rows].astype(np.float32), arrays["cue_totals"][rows, None]
    if own is not None:
        both, total = both - own, total - 1
    rates = arrays["cue_rates"]
    return np.asarray(found * np.maximum((both - rates * total) / (total + _CUE_SMOOTHING) / (1.05 - rates), 0))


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
        self._prior, self._chances, self._near = prior, chances, near
        words = Words(request)
        self.start = Reading.start(words, cue_strengths(words, prior.arrays))

    def after(self, reading: Reading, call: Call) -> Reading:
        return reading.after(call, self._prior.labels[call.name])

    def steps(self, reading: Reading) -> tuple[dict[int, float], float]:
        """The chance of each tool coming next if the plan goes on, and the chance that it does not."""
        labels, choice = step_choice(reading, self._chances, self._near)
        chances = choice.chances(self._prior.arrays["weights"])
        going_on = chances[:-1] / (chances[:-1].sum() + 1e-30)
        return dict(zip(labels[:-1].tolist(), going_on.tolist(), strict=True)), float(chances[-1])

    def guesses(self, reading: Reading, tools: dict[int, float]) -> list[Guess]:
        found = []
        for label, chance in tools.items():
            name = self._prior.tools[label].name
            calls = self._calls(reading, label) if chance >= _MIN_TOOL_CHANCE else [Guess(Call(name), 1, "")]
            found += [Guess(guess.call, chance * guess.chance, guess.unknown) for guess in calls]
        return found

    def _calls(self, reading: Reading, label: int) -> list[Guess]:
        """A beam over the arguments, in which no two take the same word of the request."""
        name = self._prior.tools[label].name
        beam: list[tuple[float, dict[str, Json], frozenset[int], str | None]] = [(1.0, {}, frozenset(), None)]
        for slot in self._prior.slots[label]:
            candidates = value_choice(reading, label, slot)
            chances = candidates.choice.chances(self._prior.arrays["weights"])
            chances[ABSENT] *= not slot.required
            grown = [entry for entry in beam if entry[3] is not None]
            for index in np.argsort(-chances, kind="stable")[:_VALUES].tolist():
                share = chances[index] / (chances.sum() + 1e-30)
                place = frozenset(range(candidates.starts[index], candidates.ends[index]))
                value = {} if index in (ABSENT, UNKNOWN) else {slot.key: candidates.values[index]}
                grown += [
                    (chance * share, arguments | value, taken | place, slot.key if index == UNKNOWN else None)
                    for chance, arguments, taken, unknown in beam
                    if unknown is None and share > 0 and taken.isdisjoint(place)
                ]
            beam = sorted(grown, key=lambda entry: -entry[0])[: 2 * _BEAM]
        merged: dict[str, Guess] = {}
        total = sum(entry[0] for entry in beam)
        for chance, arguments, _, unknown in beam:
            key = json.dumps([arguments, unknown])
            before = merged[key].chance if key in merged else 0
            merged[key] = Guess(Call(name, arguments), before + chance / total, unknown)
        return sorted(merged.values(), key=lambda guess: -guess.chance)[:_BEAM]
